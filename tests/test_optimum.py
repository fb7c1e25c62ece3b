"""One suite over every loss, penalty, layout and solver, against cvxpy."""

import functools
import warnings

import numpy as np
import oracle
import pytest
from problems import LAYOUTS, PENALTIES, SOLVERS, problem

import fastlin
from fastlin import losses, penalties

SHAPES = {"tall": (60, 8), "wide": (30, 90)}
each_loss = pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
each_penalty = pytest.mark.parametrize("penalty", PENALTIES)


@functools.cache
def solved(loss, penalty, shape):
    X, y = problem(loss, *SHAPES[shape])
    return X, y, oracle.optimum(X, y, loss, PENALTIES[penalty])


def assert_optimal(fit, X, y, loss, penalty, best, **options):
    reached = oracle.objective(X, y, loss, penalty, fit.coef, fit.intercept, **options)
    assert fit.converged
    assert fit.objective == pytest.approx(reached, rel=1e-9, abs=1e-13)
    assert reached - best <= (fit.gap + 1e-9) * reached + 1e-12
    assert fit.gap <= loss.default_tol


@each_loss
@pytest.mark.parametrize(
    ("penalty", "shape"),
    [(name, shape) for name in PENALTIES for shape in SHAPES if (name, shape) != ("none", "wide")],
)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_default_fit_is_the_optimum(loss, penalty, shape, layout, dtype):
    X, y, best = solved(loss, penalty, shape)
    fit = fastlin.solve(LAYOUTS[layout](X.astype(dtype)), y, loss, PENALTIES[penalty])
    assert_optimal(fit, X, y, loss, PENALTIES[penalty], best)


@each_loss
@each_penalty
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("layout", ["C", "csr"])
def test_named_solver_reaches_the_optimum_or_lists_those_that_can(loss, penalty, solver, layout):
    X, y, best = solved(loss, penalty, "tall")
    arguments = LAYOUTS[layout](X), y, loss, PENALTIES[penalty]
    try:
        fit = fastlin.solve(*arguments, solver=solver)
    except ValueError as error:
        able = [name for name in SOLVERS if f"'{name}'" in str(error).partition("one of")[2]]
        fit = fastlin.solve(*arguments, solver=able[0])
    assert fit.converged
    assert oracle.objective(X, y, loss, PENALTIES[penalty], *fit[:2]) <= best * (
        1 + loss.default_tol
    )


@each_loss
@each_penalty
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize("layout", ["F", "csr"])
def test_weights_offsets_bounds_and_free_features(loss, penalty, fit_intercept, bounded, layout):
    X, y = problem(loss, seed=3)
    rng, penalty = np.random.default_rng(0), PENALTIES[penalty]
    if penalty is not None:
        weights = [0, 1, 2, 0.5, 0, 1, 3, 1]
        penalty = penalties.ElasticNet(penalty.alpha, penalty.l1_ratio, weights=weights)
    options = {
        "sample_weight": rng.integers(0, 4, len(y)),
        "offset": rng.standard_normal(len(y)) / 2,
        "fit_intercept": fit_intercept,
        "bounds": ([0, -0.1, 0.05, *[-np.inf] * 5], 0.4) if bounded else None,
    }
    fit = fastlin.solve(LAYOUTS[layout](X), y, loss, penalty, **options)
    best = oracle.optimum(X, y, loss, penalty, **options)
    assert_optimal(fit, X, y, loss, penalty, best, **options)
    assert fit_intercept or fit.intercept == 0
    assert not bounded or (fit.coef[:3] >= [0, -0.1, 0.05]).all() & (fit.coef <= 0.4).all()


@each_loss
@pytest.mark.parametrize("penalty", ["l1", "l2", "elastic_net"])
@pytest.mark.parametrize("solver", ["auto", "sgd", *SOLVERS])
def test_every_reported_gap_bounds_the_distance(loss, penalty, solver):
    X, y, best = solved(loss, penalty, "wide")
    fits = []
    with warnings.catch_warnings(action="ignore", category=fastlin.ConvergenceWarning):
        try:
            options = {"solver": solver, "callback": fits.append, "max_iter": 30}
            fastlin.solve(LAYOUTS["csr"](X), y, loss, PENALTIES[penalty], **options)
        except ValueError:
            pytest.skip("the solver does not take this problem")
    assert fits
    for fit in fits:
        reached = oracle.objective(X, y, loss, PENALTIES[penalty], fit.coef, fit.intercept)
        assert fit.gap_kind != "duality" or reached - best <= (fit.gap + 1e-10) * reached


@pytest.mark.parametrize(
    ("loss", "solver"), [(losses.Absolute(), "auto"), (losses.Squared(), "quasi_newton")], ids=str
)
@pytest.mark.parametrize("bounds", [(0.01, 1), (-0.02, 0.02)])
def test_working_sets_keep_the_coefficients_at_a_bound(loss, solver, bounds):
    X, y = problem(loss, 60, 400)
    fit = fastlin.solve(X, y, loss, PENALTIES["l1"], bounds=bounds, solver=solver)
    best = oracle.optimum(X, y, loss, PENALTIES["l1"], bounds=bounds)
    assert_optimal(fit, X, y, loss, PENALTIES["l1"], best, bounds=bounds)
