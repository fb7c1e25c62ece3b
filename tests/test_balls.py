import cvxpy as cp
import numpy as np
import oracle
import pytest
from problems import LAYOUTS, problem

import fastlin
from fastlin import penalties


@pytest.mark.parametrize("loss", [k for k, row in oracle.LOSSES.items() if row[1]], ids=repr)
@pytest.mark.parametrize(("ball", "norm"), [(penalties.L1Ball, 1), (penalties.L2Ball, 2)])
@pytest.mark.parametrize("radius", [0.05, 1.0, 100.0])
@pytest.mark.parametrize(("solver", "layout"), [("auto", "C"), ("auto", "csr"), ("prox_grad", "C")])
def test_constrained_optimum(loss, ball, norm, radius, solver, layout):
    if solver == "prox_grad" and not loss.is_smooth:
        pytest.skip("it needs a smooth loss")
    X, y = problem(loss)
    X *= [1, 30, 0.1, 1, 1, 1, 1, 1]
    w, b = cp.Variable(8), cp.Variable()
    mean_loss = cp.sum(oracle.LOSSES[loss][1](y, X @ w + b)) / len(y)
    best = oracle.minimum(mean_loss, [cp.norm(w, norm) <= radius])
    fit = fastlin.solve(LAYOUTS[layout](X), y, loss, ball(radius), solver=solver)
    assert np.linalg.norm(fit.coef, norm) <= radius * (1 + 1e-12)
    assert fit.objective == pytest.approx(oracle.objective(X, y, loss, None, *fit[:2]))
    assert fit.objective - best <= (fit.gap + 1e-7) * best
