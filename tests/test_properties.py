"""Awkward shapes, scales and sparsity, with the certificate checked by cvxpy."""

import numpy as np
import oracle
import pytest
from catalogue import refusals
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from problems import LAYOUTS, SOLVERS

import fastlin
from fastlin import penalties


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(2, 50)), draw(st.sampled_from([1, 2, 5, 17, 70]))
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < draw(st.sampled_from([0.1, 0.5, 1])))
    X *= 10.0 ** (draw(st.integers(0, 3)) * rng.uniform(-1, 1, p))
    if draw(st.booleans()):
        X[:, -1] = X[:, 0]
    loss = draw(st.sampled_from(list(oracle.LOSSES)))
    y = rng.standard_normal(n) if loss.is_of_residual else rng.choice([-1.0, 1.0], n)
    y[:2] = -1, 1
    alpha, ratio = 10.0 ** draw(st.integers(-3, 0)), draw(st.sampled_from([0, 0.5, 1]))
    options = {
        "sample_weight": rng.exponential(size=n) if draw(st.booleans()) else None,
        "fit_intercept": draw(st.booleans()),
        "bounds": draw(st.sampled_from([None, None, (0, np.inf), (-0.1, 0.1), (1e-4, 1)])),
    }
    return X, y, loss, penalties.ElasticNet(alpha, ratio), options


@settings(max_examples=250)
@given(problems(), st.sampled_from(list(LAYOUTS)))
def test_default_fit_converges_with_a_true_certificate(problem, layout):
    assert checked_fit(problem, layout).converged


@pytest.mark.filterwarnings("ignore::fastlin.ConvergenceWarning")
@pytest.mark.parametrize("solver", [*SOLVERS, "sgd"])
@settings(max_examples=40, suppress_health_check=[HealthCheck.filter_too_much])
@given(problems(), st.sampled_from(list(LAYOUTS)))
def test_no_solver_claims_more_than_it_reached(solver, problem, layout):
    _, _, loss, penalty, options = problem
    if reasons := refusals(loss, penalty, solver, options["bounds"]):
        with pytest.raises(ValueError, match="|".join(reasons)):
            checked_fit(problem, layout, solver=solver)
    assume(not reasons)  # so that only fits count as examples
    checked_fit(problem, layout, solver=solver, max_iter=50)


def checked_fit(problem, layout, **more):
    X, y, loss, penalty, options = problem
    fit = fastlin.solve(LAYOUTS[layout](X), y, loss, penalty, **options, **more)
    reached = oracle.objective(X, y, loss, penalty, fit.coef, fit.intercept, **options)
    best = oracle.optimum(X, y, loss, penalty, **options)
    assert reached - best <= (fit.gap + 1e-8) * reached + 1e-12
    return fit
