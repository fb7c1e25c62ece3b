"""The compiled operations on X and the vectorised losses, against NumPy."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from problems import LAYOUTS, features

from fastlin import threads
from fastlin.data.conversion import as_design


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (131, 29), (30, 530), (20_011, 67)])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_on_x(shape, layout, dtype):
    X, rng = features(*shape), np.random.default_rng(0)
    V, U, weights = rng.random((shape[1], 3)), rng.random((shape[0], 3)), rng.random(shape[0])
    with threads.team(2, X.size):
        design = as_design(LAYOUTS[layout](X.astype(dtype)))
        pairs = [
            (design.multiply(V[:, 0].copy()), X @ V[:, 0]),
            (design.combine(weights), weights @ X),
            (design.multiply_many(V), X @ V),
            (design.combine_many(U), X.T @ U),
            (design.moments(weights), [weights @ X, weights @ X**2]),
            (design.gram(weights), X.T * weights @ X),
        ]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("loss", oracle.LOSSES, ids=repr)
@pytest.mark.parametrize("label", [-1.0, 1.0])
def test_loss_and_slope_far_into_both_tails(loss, label):
    value, one, step = oracle.LOSSES[loss][0], np.ones(1), 1e-6
    for score in [*np.linspace(-24, 24, 58), -190.0, 190.0]:
        slope, curvature = np.empty(1), np.empty(1)
        found = loss.kernel().evaluate(label * one, np.array([score]), one, slope, curvature)
        assert found == pytest.approx(value(label, score), rel=1e-11, abs=1e-120)
        rise = value(label, score + step) - value(label, score - step)
        assert slope[0] == pytest.approx(rise / (2 * step), rel=1e-6, abs=1e-120)
