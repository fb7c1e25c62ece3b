"""Which method each typical problem gets, and what `verbose` says about it."""

import functools
import itertools

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

import fastlin
from fastlin import losses, threads
from fastlin.data.dask.sample import Sample
from fastlin.data.dask.source import Source
from fastlin.fitting.driver import Driver
from fastlin.penalties import L1, L2
from fastlin.solvers import routing
from fastlin.solvers.base import Fallback
from fastlin.solvers.coordinate.by_gram import GramCD
from fastlin.solvers.coordinate.descent import CoordinateDescent
from fastlin.solvers.dask.newton import DaskNewton
from fastlin.solvers.methods.base import Method, Ranking, listener
from fastlin.solvers.methods.task import Task
from fastlin.solvers.newton.loop import NewtonLoop, Solver

LOSSES = {
    "squared": losses.Squared(),
    "logistic": losses.Logistic(),
    "huber": losses.Huber(1.0),
    "squared hinge": losses.SquaredHinge(),
    "hinge": losses.Hinge(),
    "absolute": losses.Absolute(),
    "multinomial": losses.Multinomial(),
}
PENALTIES = {
    "none": lambda n: None,
    "l1": lambda n: L1(0.01),
    "l2": lambda n: L2(1 / n),
    "strong l2": lambda n: L2(100 / n),
}
SHAPES = {  # rows, columns, and for sparse X the entries of each row
    "tiny": (100, 10),
    "tall": (100_000, 50),
    "broad": (10_000, 500),
    "square": (1500, 1000),
    "wide": (500, 10_000),
    "short": (80, 2000),
    "text": (10_000, 40_000, 20),
    "long text": (60_000, 40_000, 10),
    "sparse tall": (20_000, 2000, 10),
}

# Each row has the solvers in the order of their turns.
# fmt: off
ROUTES = [
    ("tiny", "squared", "none", "LeastSquares"),
    ("tiny", "squared", "l1", "GramCD Newton"),
    ("tiny", "logistic", "l2", "Newton"),
    ("tiny", "logistic", "l1", "Newton"),
    ("tiny", "huber", "l2", "Newton InteriorPoint"),
    ("tiny", "hinge", "l2", "InteriorPoint"),
    ("tiny", "multinomial", "l2", "ExactMultinomialModel"),
    ("tall", "squared", "none", "LeastSquares"),
    ("tall", "squared", "l1", "GramCD Newton"),
    ("tall", "logistic", "l2", "Newton"),
    ("tall", "logistic", "l1", "Newton"),
    ("tall", "hinge", "l2", "RowGeneration InteriorPoint"),
    ("tall", "absolute", "none", "RowGeneration InteriorPoint"),
    ("tall", "multinomial", "l2", "KroneckerNewton ExactMultinomialModel"),
    ("broad", "squared", "l2", "LeastSquares"),
    ("broad", "squared", "l1", "CoordinateDescent GramCD Newton"),
    ("broad", "logistic", "none", "Newton"),
    ("broad", "logistic", "l2", "MatrixFreeModel Newton"),
    ("broad", "logistic", "l1", "CoordinateDescent Newton"),
    ("broad", "huber", "l1", "CoordinateDescent Newton ColumnGeneration"),
    ("broad", "multinomial", "l1", "QuasiNewton ExactMultinomialModel"),
    ("square", "squared", "none", "LeastSquares"),
    ("square", "squared", "l2", "LeastSquares"),
    ("square", "squared hinge", "l2", "DualCD MatrixFreeModel Newton InteriorPoint"),
    ("square", "hinge", "l2", "DualCD InteriorPoint"),
    ("square", "absolute", "l1", "ColumnGeneration"),
    ("wide", "squared", "l2", "RowSpace MatrixFreeModel"),
    ("wide", "squared", "l1", "CoordinateDescent"),
    ("wide", "logistic", "l2", "DualCD RowSpace MatrixFreeModel"),
    ("wide", "logistic", "l1", "CoordinateDescent"),
    ("wide", "absolute", "none", "RowSpace InteriorPoint"),
    ("wide", "absolute", "l1", "ColumnGeneration"),
    ("wide", "multinomial", "l2", "RowSpace KroneckerNewton"),
    ("text", "squared", "l2", "DualCD MatrixFreeModel"),
    ("text", "squared", "l1", "CoordinateDescent"),
    ("text", "logistic", "l2", "DualCD MatrixFreeModel"),
    ("text", "logistic", "l1", "CoordinateDescent"),
    ("text", "hinge", "l2", "DualCD InteriorPoint"),
    ("text", "multinomial", "l2", "MultinomialDualCD KroneckerNewton"),
    ("long text", "squared", "l1", "QuasiNewton CoordinateDescent"),
    ("long text", "logistic", "l1", "QuasiNewton CoordinateDescent"),
    ("long text", "squared hinge", "l2", "DualCD MatrixFreeModel"),
    ("sparse tall", "squared", "none", "LeastSquares"),
    ("sparse tall", "logistic", "strong l2", "DualCD MatrixFreeModel Newton"),
    ("sparse tall", "logistic", "l1", "CoordinateDescent"),
    ("tiny in chunks", "logistic", "l2", "SummedHessianModel"),
    ("tiny in chunks", "huber", "l1", "SummedHessianModel"),
    ("short in chunks", "logistic", "l1", "SummedHessianModel"),
    ("short in chunks", "multinomial", "l2", "SummedLbfgsModel"),
    ("wide in chunks", "squared", "l2", "SummedLbfgsModel"),
]
# fmt: on


@functools.cache
def matrix(shape):
    rng, (n, p, *per_row) = np.random.default_rng(0), SHAPES[shape]
    if not per_row:  # overlapping rows take no memory
        return np.lib.stride_tricks.sliding_window_view(rng.standard_normal(n + p - 1), p)
    size = n * per_row[0]
    arrays = np.full(size, per_row[0] ** -0.5), rng.integers(p, size=size)
    return sp.csr_array((*arrays, np.arange(n + 1) * per_row[0]), (n, p)).tocoo().tocsr()


def targets(loss, n):
    y = np.random.default_rng(1).standard_normal(n)
    if loss == "multinomial":
        return np.arange(n) % 5
    return y if LOSSES[loss].is_of_residual else np.sign(y)


def posed(shape, loss, penalty):
    X = matrix(shape.removesuffix(" in chunks"))
    n, y = X.shape[0], targets(loss, X.shape[0])
    if shape.endswith(" in chunks"):
        data = Sample.of(Source(da.from_array(X, (n // 2, -1)), y), LOSSES[loss].is_of_labels)
        driver = Driver(data, data.y, LOSSES[loss], PENALTIES[penalty](n), data.weights)
    else:
        driver = Driver(fastlin.Dataset(X), y, LOSSES[loss], PENALTIES[penalty](n))
    return driver.problem, driver.penalty(driver.alpha)


def turns(solver):
    if isinstance(solver, Fallback):
        return turns(solver._current) + turns(solver._make_second())
    return [solver]


def route(shape, loss, penalty, name="auto"):
    solver = routing.choose_solver(name, *posed(shape, loss, penalty), 1e-6, 0)
    return " ".join(
        type(each._model if type(each) in (NewtonLoop, DaskNewton) else each).__name__
        for each in turns(solver)
    )


@pytest.mark.parametrize(("shape", "loss", "penalty", "expected"), ROUTES)
def test_the_route_of_a_typical_problem(shape, loss, penalty, expected):
    assert route(shape, loss, penalty) == expected


@pytest.mark.parametrize(
    ("name", "shape", "loss", "penalty", "expected"),
    [
        ("cd", "tall", "squared", "l1", "GramCD CoordinateDescent"),
        ("cd", "broad", "squared", "l1", "CoordinateDescent"),
        ("cd", "tall", "logistic", "l2", "CoordinateDescent"),
        ("newton", "text", "logistic", "l2", "MatrixFreeModel"),
        ("newton", "broad", "logistic", "l1", "Newton"),
        ("newton", "tall", "huber", "l2", "Newton"),
        ("dual_cd", "tiny", "squared", "l2", "DualCD"),
        ("interior_point", "short", "huber", "l1", "ColumnGeneration"),
        ("quasi_newton", "tiny", "multinomial", "l2", "QuasiNewton"),
        ("prox_grad", "tall", "logistic", "l1", "ProxGrad"),
        ("sgd", "tall", "hinge", "l2", "SGD"),
    ],
)
def test_a_name_narrows_the_choice(name, shape, loss, penalty, expected):
    assert route(shape, loss, penalty, name) == expected


@pytest.mark.parametrize(("loss", "penalty"), list(itertools.product(LOSSES, ["none", "l1", "l2"])))
def test_a_refusal_lists_exactly_the_names_that_have_a_method(loss, penalty):
    able, refusals = [], []
    for name in routing._NEEDS:
        try:
            route("short", loss, penalty, name)
            able.append(name)
        except ValueError as error:
            refusals.append(str(error))
    assert len(able) > 1
    assert all(refusal.endswith(f"use one of {able}.") for refusal in refusals)


@pytest.mark.parametrize(
    ("loss", "penalty", "name"),
    [
        (losses.Hinge(), None, "auto"),
        (losses.NoisyOr(), None, "auto"),
        (losses.Logistic(), fastlin.penalties.L1Ball(1.0), "auto"),
        (losses.Logistic(), fastlin.penalties.L0(0.1), "auto"),
        (losses.Logistic(), None, "newton"),
    ],
)
def test_what_no_method_takes_in_chunks_is_refused(loss, penalty, name):
    X, y = da.from_array(matrix("tiny"), (50, -1)), targets("logistic", 100)
    sample = Sample.of(Source(X, y), has_classes=True)
    for given in (X, y), (sample, sample.y):
        with pytest.raises(ValueError, match="Dask input needs a smooth loss"):
            fastlin.solve(*given, loss, penalty, solver=name)


def test_verbose_says_that_the_rows_are_in_chunks(capsys):
    X = da.from_array(matrix("tiny"), (50, -1))
    fastlin.solve(X, targets("logistic", 100), losses.Logistic(), L2(0.1), verbose=True)
    assert "On chunks of 10 columns, chose Newton on sums over" in capsys.readouterr().err


def test_tiny_problems_may_share_a_route(monkeypatch):
    """A listener turns the sharing off, so each shape is estimated by itself."""
    cases = [("auto", "none"), ("auto", "l1"), ("auto", "l2"), ("cd", "l1"), ("newton", "l2")]
    for shape, (name, penalty) in itertools.product([(2, 64), (140, 140), (9000, 2)], cases):
        monkeypatch.setitem(SHAPES, str(shape), shape)
        token = listener.set(lambda topic, sentence: None)
        try:
            estimated = route(str(shape), "squared", penalty, name)
        finally:
            listener.reset(token)
        assert estimated == route("tiny", "squared", penalty, name)


def test_a_gram_matrix_from_an_earlier_fit_is_used():
    problem, penalty = posed("square", "squared", "l1")
    first = routing.automatic(problem, penalty, 1e-6, 0)
    assert isinstance(first._current, CoordinateDescent)
    problem.normal_equations()
    assert isinstance(turns(routing.automatic(problem, penalty, 1e-6, 0))[0], GramCD)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "multinomial"])
def test_the_estimates_ignore_the_number_of_threads(loss):
    heard = {1: [], 4: []}
    for n_threads, sentences in heard.items():
        token = listener.set(lambda topic, sentence, kept=sentences: kept.append(sentence))
        try:
            with threads.team(n_threads, 10**9):
                route("broad", loss, "l2")
        finally:
            listener.reset(token)
    assert heard[1] == heard[4] != []


class Endless(Solver):
    def iterate(self, penalty, start):
        return itertools.repeat(self.name)


class Stated(Method):
    """A method with a given cost in passes, whose solver only says its title."""

    name = "auto"

    def __init__(self, title, passes, patience=None, deadline=None):
        self.title, self.passes, self.n_estimates = title, passes, 0
        self.patience, self.deadline = lambda task: patience, lambda task: deadline

    def applies(self, kind):
        return self.passes is not None

    def cost(self, task):
        self.n_estimates += 1
        return self.passes * task.design.pass_work

    def build(self, task, rival_work):
        solver = Endless(*task.arguments)
        solver.name = self.title
        return solver


def iterations(count, *stages):
    solver = Ranking(*stages).solver(Task("auto", *posed("tiny", "logistic", "l2"), 1e-6, 0))
    return "".join(itertools.islice(solver.iterate(None, None), count))


def test_the_cheapest_runs_first_and_then_the_cheapest_of_a_later_stage():
    stages = (
        (Stated("a", 30), Stated("b", None)),
        (Stated("c", 25), Stated("d", 20, patience=2)),
        (Stated("e", 90), Stated("f", 40, patience=1)),
        (Stated("g", np.inf),),
    )
    assert iterations(6, *stages) == "ddffff"


def test_a_deadline_counts_the_iterations_of_all_earlier_methods():
    stages = (Stated("a", 20, patience=2),), (Stated("b", 30),), (Stated("c", 40, deadline=5),)
    assert iterations(7, *stages) == "aabbbcc"


def test_the_rivals_of_a_quick_method_are_estimated_only_when_it_overruns():
    quick, rival = Stated("a", 5, patience=2), Stated("b", 30)
    assert (iterations(2, (quick,), (rival,)), rival.n_estimates) == ("aa", 0)
    assert (iterations(3, (quick,), (rival,)), rival.n_estimates) == ("aab", 1)


def test_verbose_gives_the_estimates_and_the_hand_over(capsys):
    X = np.random.default_rng(0).standard_normal((1000, 400))
    fastlin.solve(X, X.sum(axis=1), penalty=L1(1e-3), verbose=True)
    said = capsys.readouterr().err
    assert "On 1000 x 400, chose coordinate descent on a working set (16.8 passes), over " in said
    assert "coordinate descent on the Gram matrix (21.0 passes)" in said
    assert "Handed over to coordinate descent on the Gram matrix." in said
    fastlin.solve(X, X.sum(axis=1), penalty=L1(1e-3))
    assert capsys.readouterr() == ("", "")


def test_verbose_says_a_repeated_choice_once(capsys):
    X = matrix("tiny")
    fastlin.solve_many(X, np.sign(X), losses.Logistic(), L2(0.1), verbose=True)
    assert capsys.readouterr().err.count("chose Newton with a factored Hessian") == 1
