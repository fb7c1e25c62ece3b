"""Every loss with every penalty, on every kind of data and by every solver.

Each combination either reaches an optimum that cvxpy or SciPy found, or is refused for a reason
that catalogue.py states. A new kind of data is one row in `KINDS`.
"""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from catalogue import ALL_LOSSES, ALL_PENALTIES, SOLVER_NEEDS, penalty_row, refusals
from problems import LAYOUTS, PENALTIES, problem
from threadpoolctl import threadpool_limits

import fastlin
from fastlin import losses, penalties

ORACLE_ERROR = 1e-7  # relative; how far above the optimum cvxpy and SciPy may stop


@pytest.fixture(autouse=True, scope="module")
def serial_blas():
    """On problems this small, BLAS's threads only spin, which slows a busy machine greatly."""
    with threadpool_limits(1):
        yield


class Setting(NamedTuple):
    shape: tuple = 90, 8
    is_weighted: bool = False  # rows and features have weights, some of them 0; rows have offsets
    fit_intercept: bool = True
    bounds: tuple | None = None


BOUNDS = [0, -0.1, 0.05, *[-np.inf] * 5], 0.4
SETTINGS = {
    "tall": Setting(),
    "wide": Setting(shape=(30, 90)),
    "weighted": Setting(is_weighted=True),
    "bounded": Setting(is_weighted=True, bounds=BOUNDS),
    "weighted_through_0": Setting(is_weighted=True, fit_intercept=False),
    "bounded_through_0": Setting(is_weighted=True, fit_intercept=False, bounds=BOUNDS),
}


class Case:
    """One problem. Its optimum is found once, for all the kinds of data and solvers."""

    def __init__(self, X, y, loss, penalty, **options):
        self.X, self.y, self.loss, self.penalty, self.options = X, y, loss, penalty, options

    def solve(self, store=np.asarray, **more):
        return fastlin.solve(store(self.X), self.y, self.loss, self.penalty, **self.options | more)

    def refusals(self, solver="auto"):
        return refusals(self.loss, self.penalty, solver, self.options.get("bounds"))

    def objective(self, coef, intercept):
        arguments = self.X, self.y, self.loss, self.penalty
        return oracle.objective(*arguments, coef, intercept, **self.options)

    def optimum_from(self, start):
        return oracle.optimum(self.X, self.y, self.loss, self.penalty, start=start, **self.options)

    @functools.cached_property
    def optimum(self):
        return self.optimum_from(None)


@functools.cache
def case_of(loss, penalty, setting):
    row, setting, rng = ALL_LOSSES[loss], SETTINGS[setting], np.random.default_rng(0)
    X, y = row.draw(*setting.shape, seed=3)
    options, weights = {"fit_intercept": setting.fit_intercept, "bounds": setting.bounds}, None
    if setting.is_weighted:
        offset = rng.standard_normal((len(y), y.max() + 1) if row.has_class_scores else len(y)) / 2
        options["offset"] = np.abs(offset) if row.is_nonnegative else offset
        options["sample_weight"] = rng.integers(0, 4, len(y))
        weights = [0, 1, 2, 0.5, 0, 1, 3, 1]
    return Case(X, y, loss, ALL_PENALTIES[penalty].make(weights=weights), **options)


def each_case(*settings, penalties=ALL_PENALTIES):
    """Parametrise a test by `case`. Wide data with no penalty has no optimum to speak of."""
    keys = [
        (loss, penalty, setting)
        for loss in ALL_LOSSES
        for penalty in penalties
        for setting in settings
        if (penalty, setting) != ("none", "wide")
    ]
    ids = ["-".join(map(str, key)) for key in keys]
    return pytest.mark.parametrize("case", keys, ids=ids, indirect=True)


@pytest.fixture
def case(request):
    return case_of(*request.param)


@contextlib.contextmanager
def noting(label):
    """Say which turn of a loop failed. A test for each turn would cost more than most fits."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        error.add_note(f"That was with {label}.")
        raise


def assert_feasible(fit, case):
    lower, upper = case.options.get("bounds") or (-np.inf, np.inf)
    assert ((lower <= fit.coef) & (fit.coef <= upper)).all()
    assert case.options.get("fit_intercept", True) or not np.any(fit.intercept)
    if ALL_LOSSES[case.loss].is_nonnegative:
        assert min(fit.coef.min(), fit.intercept) >= 0
    if penalty_row(case.penalty).is_ball:
        assert oracle.penalty_value(case.penalty, fit.coef) <= 1 + 1e-12


def assert_optimal(fit, case):
    assert_feasible(fit, case)
    reached, is_convex = case.objective(fit.coef, fit.intercept), ALL_LOSSES[case.loss].is_convex
    best = case.optimum if is_convex else case.optimum_from(fit)
    tol = 1e-4 if isinstance(case.loss, losses.Hinge | losses.EpsilonInsensitive) else 1e-6
    assert fit.converged
    assert fit.gap <= tol
    assert fit.objective == pytest.approx(reached, rel=1e-9, abs=1e-13)
    # Only a convex loss with a compiled penalty promises a bound. Other gaps are estimates.
    if is_convex and not isinstance(case.penalty, penalties.Separable):
        assert fit.gap_kind == "duality"
        tol = fit.gap
    assert reached - best <= (tol + 1e-9) * reached + 1e-12
    assert best <= reached * (1 + ORACLE_ERROR), "the oracle stopped early, and proves nothing"


def assert_optimal_or_refused(solve, case, reasons):
    if reasons:
        with pytest.raises(ValueError, match="|".join(reasons)):
            solve(case)
    else:
        assert_optimal(solve(case), case)


class Kind(NamedTuple):
    solve: Callable  # case -> fit
    refusals: Callable = lambda case: []  # case -> patterns, beyond those of every kind


def in_memory(store, dtype):
    return Kind(lambda case: case.solve(lambda X: store(X.astype(dtype))))


def on_dask(store, from_zero=False):
    """By default a fit starts at the optimum of a sample, which here holds every row.

    Only a fit from zero therefore has to find its way by passes over the chunks.
    """

    def in_chunks(X):
        chunks = da.from_array(X, ((len(X) - 11, 11), -1))
        return chunks.map_blocks(store, meta=store(X[:0]))

    def solve(case):
        n_scores = (case.y.max() + 1,) if ALL_LOSSES[case.loss].has_class_scores else ()
        start = np.zeros((*n_scores, case.X.shape[1])) if from_zero else None
        with dask.config.set(scheduler="synchronous"):  # threads would only slow such small chunks
            return case.solve(in_chunks, start=start)

    def dask_refusals(case):
        row = ALL_LOSSES[case.loss]
        is_net = case.penalty is None or type(case.penalty) in oracle.ELASTIC_NETS
        if case.loss == losses.Squared() or (row.is_smooth and not row.is_nonnegative and is_net):
            return []
        return ["Dask input needs a smooth loss other than the noisy OR, with no penalty, L1, L2"]

    return Kind(solve, dask_refusals)


def by_gram_matrix(case):
    """Weigh and centre X and y as the documentation says, and then put back what that left out."""
    if case.loss != losses.Squared():
        return case.solve(lambda X: fastlin.Gram(X.T @ X, len(X)), fit_intercept=False)
    weights = case.options.get("sample_weight", np.ones(len(case.y)))
    table = np.column_stack([case.X, case.y - case.options.get("offset", 0)])
    means = np.average(table, axis=0, weights=weights) * case.options["fit_intercept"]
    rows = (table - means) * np.sqrt(weights)[:, None]
    X, y = rows[:, :-1], rows[:, -1]
    gram, options = fastlin.Gram(X.T @ X, weights.sum()), {"bounds": case.options["bounds"]}
    fit = fastlin.solve(gram, X.T @ y, case.loss, case.penalty, fit_intercept=False, **options)
    objective = fit.objective + np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2) / weights.sum() / 2
    return fit._replace(
        intercept=means[-1] - means[:-1] @ fit.coef,
        objective=objective,
        gap=fit.gap * fit.objective / objective,
    )


def gram_refusals(case):
    return [] if case.loss == losses.Squared() else ["A Gram matrix needs the squared loss"]


KINDS = {
    **{name: in_memory(store, np.float64) for name, store in LAYOUTS.items()},
    **{f"{name}_float32": in_memory(store, np.float32) for name, store in LAYOUTS.items()},
    "gram": Kind(by_gram_matrix, gram_refusals),
    "dask_from_zero": on_dask(np.asarray, from_zero=True),
    "dask_csr": on_dask(sp.csr_array),
}


@each_case(*SETTINGS)
def test_every_kind_of_data_gives_the_optimum_or_is_refused(case):
    for name, kind in KINDS.items():
        with noting(name):
            assert_optimal_or_refused(kind.solve, case, case.refusals() + kind.refusals(case))


@each_case("tall", "bounded")
def test_every_solver_gives_the_optimum_or_is_refused(case):
    for solver in SOLVER_NEEDS:
        reasons = case.refusals(solver)
        if solver == "auto" or (solver == "sgd" and not reasons):
            continue  # SGD promises no optimum; test_stochastic.py says how close it comes
        for layout in "C", "csr":
            solve = functools.partial(Case.solve, store=LAYOUTS[layout], solver=solver)
            with noting(f"{solver}-{layout}"):
                assert_optimal_or_refused(solve, case, reasons)


@each_case("tall", "weighted", "bounded", penalties=PENALTIES)
def test_a_refusal_lists_the_solvers_that_take_the_problem(case):
    able = {solver for solver in SOLVER_NEEDS if not case.refusals(solver)}
    for solver in SOLVER_NEEDS.keys() - able:
        with pytest.raises(ValueError, match="use one of") as refusal:
            case.solve(solver=solver)
        assert set(re.findall(r"'(\w+)'", str(refusal.value).partition("one of")[2])) == able


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (losses.Hinge(), {}, "L0 penalty needs a smooth loss"),
        (losses.Cauchit(), {}, "L0 penalty needs a convex loss"),
        (losses.Multinomial(), {}, "L0 penalty needs a loss of one score"),
        (losses.Squared(), {"bounds": (0, 1)}, "L0 penalty takes no bounds"),
        (losses.Squared(), {"solver": "cd"}, r"cannot take the L0 penalty; use one of \['auto'\]"),
    ],
)
def test_what_the_l0_penalty_refuses(loss, options, message):
    with pytest.raises(ValueError, match=message):
        fastlin.solve(*ALL_LOSSES[loss].draw(30, 4, 0), loss, penalties.L0(0.01), **options)


@pytest.mark.filterwarnings("ignore::fastlin.ConvergenceWarning")
@each_case("wide", penalties=PENALTIES)
def test_every_gap_on_the_way_bounds_the_distance(case):
    for solver in [solver for solver in SOLVER_NEEDS if not case.refusals(solver)]:
        fits = []
        with noting(solver):
            case.solve(LAYOUTS["csr"], solver=solver, callback=fits.append, max_iter=30)
            assert fits
            for fit in [fit for fit in fits if fit.gap_kind == "duality"]:
                reached = case.objective(fit.coef, fit.intercept)
                assert reached - case.optimum <= (fit.gap + 1e-10) * reached


@pytest.mark.parametrize(
    ("loss", "solver"), [(losses.Absolute(), "auto"), (losses.Squared(), "quasi_newton")], ids=str
)
@pytest.mark.parametrize("bounds", [(0.01, 1), (-0.02, 0.02)])
def test_working_sets_keep_the_coefficients_at_a_bound(loss, solver, bounds):
    case = Case(*problem(loss, 60, 400), loss, PENALTIES["l1"], bounds=bounds)
    assert_optimal(case.solve(solver=solver), case)
