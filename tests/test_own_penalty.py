"""Penalties that are written in Python, against independent optima."""

import cvxpy as cp
import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from catalogue import PoissonInPython
from numpy.testing import assert_allclose
from problems import features, response

import fastlin
from fastlin import losses, penalties


class Absolute(penalties.Separable):
    def value(self, coef):
        return np.abs(coef)

    def prox(self, coef, steps):
        return coef - np.clip(coef, -steps, steps)


class WithConjugate(Absolute):
    def conjugate(self, slopes):
        return np.where(np.abs(slopes) <= 1, 0, np.inf)


class TowardsOne(penalties.Separable):
    """|w - 1|, as a sum."""

    def value(self, coef):
        return np.abs(coef - 1).sum()

    def prox(self, coef, steps):
        return coef - np.clip(coef - 1, -steps, steps)


class Count(penalties.Separable):
    def value(self, coef):
        return coef != 0

    def prox(self, coef, steps):
        return np.where(coef**2 > 2 * steps, coef, 0)


LOSSES = [losses.Squared(), losses.Logistic(), losses.Huber(1.0), losses.Multinomial()]
SHAPES = [(80, 6), (50, 700)]


def problem(loss, shape):
    X = features(*shape)
    y = response(X)
    edges = np.quantile(y, [1 / 3, 2 / 3] if loss == losses.Multinomial() else [0.5])
    return X, y if loss.is_of_residual else np.digitize(y, edges)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("setting", ["plain", "weights", "bounds"])
@pytest.mark.parametrize("kind", [Absolute, WithConjugate])
def test_it_is_the_lasso(loss, shape, setting, kind):
    X, y = problem(loss, shape)
    weights = np.r_[0.0, 2.0, np.ones(shape[1] - 2)] if setting == "weights" else None
    bounds = (-0.2, 0.3) if setting == "bounds" else None
    found, expected = (
        fastlin.solve(X, y, loss, own(0.05, weights=weights), bounds=bounds, tol=tol)
        for own, tol in ((kind, None), (penalties.L1, 1e-10))
    )
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    if kind is WithConjugate and setting == "plain":
        assert found.gap_kind == "duality"
        assert found.objective * (1 - found.gap) <= expected.objective * (1 + 1e-11)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_penalty_whose_minimum_is_not_at_zero(store):
    X = np.pad(features(30, 4), ((0, 0), (0, 500)))
    y, w, b = response(X), cp.Variable(504), cp.Variable()
    optimum = oracle.minimum(cp.sum_squares(X @ w + b - y) / 60 + 0.1 * cp.norm1(w - 1), [])
    fit = fastlin.solve(store(X), y, penalty=TowardsOne(0.1))
    assert fit.objective == pytest.approx(optimum, rel=1e-6)
    assert_allclose(fit.coef[4:], 1)


@pytest.mark.parametrize("loss", LOSSES[:2], ids=repr)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_path_finds_its_own_alphas(loss, shape):
    X, y = problem(loss, shape)
    found, expected = (
        fastlin.solve_path(X, y, loss, kind(), 8, eps=0.05) for kind in (Absolute, penalties.L1)
    )
    assert_allclose(found.alphas, expected.alphas)
    assert_allclose(found.objectives, expected.objectives, rtol=2e-6)


def test_a_penalty_that_jumps_at_zero_finds_the_support_in_wide_data():
    X = np.random.default_rng(0).standard_normal((200, 1000))
    fit = fastlin.solve(X, X[:, [5, 70]] @ [3.0, -2.0], penalty=Count(0.1))
    assert_allclose(fit.coef[fit.coef.nonzero()], [3, -2], rtol=1e-5)


def test_faulty_penalties_are_reported():
    class Wrong(Absolute):
        def conjugate(self, slopes):
            return -np.ones(len(slopes))

    X, y = problem(losses.Squared(), SHAPES[0])
    with pytest.raises(ValueError, match="conjugate is below"):
        fastlin.solve(X, y, penalty=Wrong(0.1))
    with pytest.raises(ValueError, match="value must have an entry for each"):
        fastlin.solve(X, y, penalty=TowardsOne(0.1, weights=np.arange(6)))


class HalfSquare(penalties.Separable):
    def value(self, coef):
        return coef**2 / 2

    def prox(self, coef, steps):
        return coef / (1 + steps)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize(
    ("own", "compiled"), [(HalfSquare, penalties.L2), (Absolute, penalties.L1)], ids=["l2", "l1"]
)
@pytest.mark.parametrize("alpha", [1e-3, 0.1, 10])
@pytest.mark.parametrize("difference", [1e-5, 1e-8, 1e-10])
@pytest.mark.filterwarnings("ignore::fastlin.ConvergenceWarning")
def test_it_still_holds_a_column_and_its_near_copy(loss, own, compiled, alpha, difference):
    X, y = problem(loss, (300, 3))
    X = np.c_[X, X[:, 0] + difference * np.random.default_rng(1).standard_normal(300)]
    found, expected = (fastlin.solve(X, y, loss, kind(alpha)) for kind in (own, compiled))
    # Choosing between the two copies can gain a little, and the fit may warn that it has not.
    assert found.gap < 1e-4
    assert found.objective == pytest.approx(expected.objective, rel=found.gap + 1e-6)


def test_a_penalty_that_is_infinite_at_zero():
    class Barrier(penalties.Separable):
        def value(self, coef):
            return coef - 1 - np.log(coef, out=np.full(len(coef), -np.inf), where=coef > 0)

        def prox(self, coef, steps):
            return (coef - steps + np.sqrt((coef - steps) ** 2 + 4 * steps)) / 2

    X, y = problem(losses.Squared(), SHAPES[0])
    w, b = cp.Variable(6), cp.Variable()
    total = cp.sum_squares(X @ w + b - y) / 160 + 0.1 * cp.sum(w - 1 - cp.log(w))
    fit = fastlin.solve(X, y, penalty=Barrier(0.1))
    assert fit.objective == pytest.approx(oracle.minimum(total, []), rel=2e-6)


class HalfSquareWithConjugate(HalfSquare):
    conjugate = HalfSquare.value


@pytest.mark.parametrize("loss", [*LOSSES, losses.SquaredEpsilonInsensitive(0.3)], ids=repr)
@pytest.mark.parametrize("kind", [HalfSquare, HalfSquareWithConjugate])
@pytest.mark.parametrize("shape", [(20, 40), (50, 700)])
def test_more_coefficients_in_use_than_rows(loss, kind, shape):
    X, y = problem(loss, shape)
    found, expected = (fastlin.solve(X, y, loss, own(0.05)) for own in (kind, penalties.L2))
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)


@pytest.mark.parametrize("seed", range(8))
def test_proximal_gradient_on_counts_in_the_millions(seed):
    X = features(200, 5)
    y = np.random.default_rng(seed).poisson(1e6 * np.exp(X[:, 0] / 3))
    found, expected = (
        fastlin.solve(X, y, PoissonInPython(), kind(10.0)) for kind in (Absolute, penalties.L1)
    )
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)


def test_bounds_can_make_a_feature_not_worth_its_price():
    # Free, the coefficient would be 3 and gain 4.5. At its bound it gains 0.295, and costs 0.5.
    fit = fastlin.solve([[-1], [1]], [-3, 3], penalty=Count(0.5), bounds=(-0.1, 0.1))
    assert (fit.coef[0], fit.objective) == (0, 4.5)
