"""What other libraries call: shared datasets, Gram matrices, and their own losses and penalties."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from catalogue import L1InPython, PoissonInPython
from numpy.testing import assert_allclose
from problems import features, response
from scipy.special import expit

import fastlin
from fastlin import losses, penalties

STORES = pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
PENALTIES = pytest.mark.parametrize(
    "penalty", [None, penalties.L1(0.05), penalties.L2(0.1)], ids=repr
)


class Logit(losses.Custom):
    def derivatives(self, y, z):
        return np.logaddexp(0, -y * z), -y * expit(-y * z), expit(z) * expit(-z)


@STORES
@PENALTIES
def test_a_subset_of_columns_keeps_the_gram_matrix(store, penalty):
    X = features(300, 12)
    y, columns = response(X), [7, 2, 3]
    X[:, 2] += 1e9
    data = fastlin.Dataset(store(X))
    fastlin.solve(data, y)
    part = data.on_columns(columns)
    assert part.centred(None, True).hessian is not None
    found, expected = (fastlin.solve(given, y, penalty=penalty) for given in (part, X[:, columns]))
    assert_allclose([*found.coef, found.intercept], [*expected.coef, expected.intercept])


@STORES
def test_threads_share_a_dataset(store):
    X = features(400, 90)
    data = fastlin.Dataset(store(X))

    def objective(given, k):
        weights, penalty = (
            1 + np.arange(400) % (1 + k % 3),
            penalties.ElasticNet(0.01 * (1 + k % 5), k % 2),
        )
        return fastlin.solve(
            given, response(X, k), penalty=penalty, sample_weight=weights
        ).objective

    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda k: objective(data, k), range(60)))
    assert_allclose(found, [objective(X, k) for k in range(60)], rtol=1e-6)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
def test_many_targets(loss):
    X = features(200, 8)
    Y = np.sign([response(X, seed) for seed in range(40)]).T
    found = [fit.coef for fit in fastlin.solve_many(X, Y, loss, penalties.L1(0.02))]
    assert_allclose(
        found, [fastlin.solve(X, y, loss, penalties.L1(0.02)).coef for y in Y.T], atol=1e-8
    )


@PENALTIES
@pytest.mark.parametrize("shape", [(100, 10), (20, 50)])
def test_gram_matrix_in_place_of_X(penalty, shape):
    X = features(*shape)
    X[:, 3] = 0
    y, options = response(X), {"penalty": penalty, "fit_intercept": False}
    found = fastlin.solve(fastlin.Gram(X.T @ X, len(X)), X.T @ y, **options)
    assert_allclose(found.coef, fastlin.solve(X, y, **options).coef, atol=1e-6)


def test_a_bad_gram_matrix_is_refused():
    with pytest.raises(ValueError, match="semi-definite"):
        fastlin.Gram([[1, 2], [2, 1]], 5)
    with pytest.raises(ValueError, match="fit_intercept=False"):
        fastlin.solve(fastlin.Gram([[1]], 5), [1])


def test_largest_alpha_has_its_closed_form():
    X = features(50, 9)
    y = response(X)
    assert fastlin.largest_alpha(X, y) == pytest.approx(np.abs((y - y.mean()) @ X).max() / 50)


@STORES
@pytest.mark.parametrize("n", [100, 40_000])
@pytest.mark.parametrize("level", [0, 12])
def test_custom_poisson_loss_against_statsmodels(store, n, level):
    X = features(n, 5)
    y = np.random.default_rng(0).poisson(np.exp(level + X[:, 0] - X[:, 1] / 2))
    fit = fastlin.solve(store(X), y, PoissonInPython())
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit().params
    reached = oracle.objective(X, y, PoissonInPython(), None, fit.coef, fit.intercept)
    best = oracle.objective(X, y, PoissonInPython(), None, expected[1:], expected[0])
    assert fit.converged
    assert reached == pytest.approx(best, rel=fit.gap + 1e-9)


@STORES
@pytest.mark.parametrize("shape", [(200, 6), (100, 400)])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_custom_loss_matches_the_compiled_one(store, shape, ratio):
    X = features(*shape)
    found, expected = (
        fastlin.solve(store(X), np.sign(response(X)), loss, penalties.ElasticNet(0.02, ratio))
        for loss in (Logit(), losses.Logistic())
    )
    assert found.objective == pytest.approx(expected.objective)


@pytest.mark.parametrize("loss", [losses.Squared(), Logit()], ids=["squared", "custom"])
@pytest.mark.parametrize("width", [8, 5000])
def test_custom_penalty_matches_the_compiled_one(loss, width):
    X = features(100, 8) * np.geomspace(0.1, 100, 8)
    y, X = np.sign(response(X)), sp.csr_array(np.pad(X, ((0, 0), (width - 8, 0))))
    found, expected = (fastlin.solve(X, y, loss, kind(0.03)) for kind in (L1InPython, penalties.L1))
    assert found.objective == pytest.approx(expected.objective)
    assert_allclose(found.coef, expected.coef, atol=1e-4)


@pytest.mark.parametrize(
    ("derivatives", "error", "message"),
    [
        (lambda y, z: (np.exp(z) - y * z, np.exp(z) - y, np.exp(z)), ValueError, "subtract"),
        (lambda y, z: (np.nan, 0, 1), ValueError, "not finite"),
        (lambda y, z: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_custom_loss_is_reported(derivatives, error, message):
    loss = type("Faulty", (losses.Custom,), {"derivatives": staticmethod(derivatives)})()
    with pytest.raises(error, match=message):
        fastlin.solve(features(30, 2), np.full(30, 20.0), loss)
