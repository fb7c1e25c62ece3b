"""Balls that are tight, middling and slack, on columns of unlike sizes."""

import oracle
import pytest
from catalogue import refusals
from problems import LAYOUTS, problem

import fastlin
from fastlin import penalties


@pytest.mark.parametrize("loss", [k for k, row in oracle.LOSSES.items() if row[1]], ids=repr)
@pytest.mark.parametrize("kind", [penalties.L1Ball, penalties.L2Ball])
@pytest.mark.parametrize("radius", [0.05, 1.0, 100.0])
def test_constrained_optimum(loss, kind, radius):
    (X, y), ball = problem(loss), kind(radius)
    X *= [1, 30, 0.1, 1, 1, 1, 1, 1]
    best = oracle.optimum(X, y, loss, ball)
    for solver, layout in ("auto", "C"), ("auto", "csr"), ("prox_grad", "C"):
        if not refusals(loss, ball, solver):
            fit = fastlin.solve(LAYOUTS[layout](X), y, loss, ball, solver=solver)
            assert oracle.penalty_value(ball, fit.coef) <= 1 + 1e-12
            assert fit.objective == pytest.approx(oracle.objective(X, y, loss, ball, *fit[:2]))
            assert fit.objective - best <= (fit.gap + 1e-9) * fit.objective
