"""Fitting a sequence of alphas, each from the last."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data import checks
from fastlin.fitting import progress
from fastlin.fitting.driver import Driver, StartLike
from fastlin.fitting.many import summarise
from fastlin.fitting.results import Fit, Path
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import DEFAULT_MAX_ITER
from fastlin.solvers.routing import automatic, choose_freely
from fastlin.solvers.safeguard import Safeguard

type Starts = Callable[[int], Iterate | None]

NULL_MODEL_TOL = 1e-12  # the first alpha of a path zeroes the model only if it has all its digits


def largest_useful_alpha(driver: Driver) -> float:
    """The least alpha at which every penalised coefficient is as near zero as bounds allow."""
    problem, unit = driver.problem, driver.penalty(1.0)
    if driver.limit is not None:
        raise ValueError("A ball has no largest alpha.")
    weights = unit.weighted(1.0)
    lower = np.full(unit.size, -np.inf) if unit.lower is None else unit.lower
    upper = np.full(unit.size, np.inf) if unit.upper is None else unit.upper
    rest = unit.at_rest()
    # For these losses and no offset, `null_point` has the best intercept exactly.
    is_known = (problem.loss.is_quadratic or problem.loss.is_of_margin) and problem.offset is None
    # The penalised coefficients are pinned where the penalty wants them, and the others are fitted.
    pinned = np.where(weights > 0, rest, lower), np.where(weights > 0, rest, upper)
    others = kernels.ElasticNet(unit.size, 0.0, 0.0, None, *pinned)
    is_null = is_known and bool(weights.all()) and not rest.any()
    gradient = _gradient_at_optimum(problem, others, is_null)
    curvatures = problem.total_curvature(problem.null_point) * problem.scales**2
    return unit.largest_strength(gradient, curvatures, problem.null_point.loss)


def _gradient_at_optimum(problem: Problem, penalty: kernels.Penalty, is_null: bool) -> Floats:
    """That of the loss. `is_null` says that the optimum is the null model."""
    if problem.rows is not None:  # the null model is the sample's, and a rescue would cost passes
        solver = automatic(problem, penalty, NULL_MODEL_TOL, 0)
        return solver.gradient(penalty, solver.run(penalty, None, DEFAULT_MAX_ITER))
    if is_null:
        return certify(problem, penalty, problem.null_point, np.inf, None).gradient
    solver = choose_freely(problem, penalty, NULL_MODEL_TOL, 0)
    found = Safeguard(solver, choose_freely).run(penalty, None, DEFAULT_MAX_ITER)
    return solver.gradient(penalty, found)


def alpha_grid(driver: Driver, alphas: int | ArrayLike, eps: float) -> Floats:
    """The given alphas, or that many from the largest useful one down to `eps` times it."""
    if driver.limit is not None:
        raise ValueError("A path needs a penalty with an alpha; a ball has none.")
    if not isinstance(alphas, Integral):
        given = checks.check_weights("alphas", alphas).copy()
        if not len(given):
            raise ValueError("alphas is empty.")
        return given
    count, ratio = checks.check_count("alphas", alphas), checks.check_number("eps", eps, 1e-300, 1)
    return (largest_useful_alpha(driver) or 1.0) * np.geomspace(1, ratio, count)


def fit_path(
    driver: Driver, alphas: Floats, start: StartLike | None, starts: Starts | None = None
) -> tuple[Path, str]:
    """The fits in the order of `alphas`, and a complaint if some did not converge.

    Each goes on from the one before, unless `starts` gives it a start of its own, with its gap.
    """
    coefs = np.zeros((len(alphas), *driver.layout.shape))
    fits: dict[int, Fit] = {}
    complaints = []
    progress.expect(len(alphas))
    last = driver.starting_iterate(start, float(alphas.max()))
    for index in np.argsort(-alphas, kind="stable").tolist():
        alpha = float(alphas[index])
        if starts is None:
            fit, last = driver.fit(alpha, last)
        else:
            fit, last = driver.fit(alpha, starts(index), has_gap=True)
        coefs[index] = fit.coef
        fits[index] = Fit(coefs[index], *fit[1:])
        if driver.complaint:
            complaints.append(f"At alpha={alpha:g}: {driver.complaint}")
        if driver.was_stopped:
            break
    done = sorted(fits)
    if len(done) < len(alphas):
        alphas, coefs = alphas[done], coefs[done]
    return Path(alphas, coefs, [fits[index] for index in done]), summarise(complaints)
