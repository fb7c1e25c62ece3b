"""Proximal Newton where an iteration is one pass over the chunks, from the optimum of a sample.

For few coefficients the pass also sums the Hessian, and the slopes that the last step predicted
certify the new model. For many, L-BFGS models the Hessian, and a certificate takes its own passes.
"""

import copy
import functools
import math
from collections.abc import Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.dask.first_pass import Overview
from fastlin.data.dask.source import Summable
from fastlin.objective import dask_sums, rounding
from fastlin.objective.certificate import ASSUMED_CURVATURE, may_be_unbounded
from fastlin.objective.dask_sums import Dual, Recipe, Sums
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.first_order.lbfgs import Lbfgs
from fastlin.solvers.line_search import OBJECTIVE_NOISE
from fastlin.solvers.routing import choose_solver
from fastlin.solvers.sampling import SAMPLE_STEPS

LARGEST_HESSIAN = 3000  # coefficients; 72 MB from each chunk
SAMPLE_TOL = 1e-3
MOST_ATTEMPTS = 20  # at one step
FIRST_DAMPING, LEAST_DAMPING, DAMPING_RISE, DAMPING_FALL = 1e-2, 1e-6, 8, 4


class DaskNewton(Solver):
    """`problem` is that of the sample, whose coordinates it works in."""

    def __init__(
        self,
        problem: Problem,
        tol: float,
        seed: int,
        source: Summable,
        overview: Overview,
        recipe: Recipe,
    ) -> None:
        super().__init__(problem, tol, seed)
        self._source, self._recipe, self._n_intercepts = source, recipe, recipe.width or 1
        self._is_exact = len(problem.null_point.coef) <= LARGEST_HESSIAN
        self.name = "newton" if self._is_exact else "quasi_newton"
        self.rows = dask_sums.AllChunks(source, recipe)
        self._whole = whole = copy.copy(problem)
        whole.data = problem.data.described_as(overview.means, overview.variances)
        self._basis, self._scales = (
            CentredBasis(whole),
            np.append(whole.data.scales, 1).repeat(self._n_intercepts),
        )

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """What the sample can tell apart, all the rows can."""
        return rounding.verified(self._whole, penalty, found, tol, is_sample=True)

    def measure(self, model: Floats, dual: Dual | None = None) -> Sums:
        share = functools.partial(dask_sums.evaluate, self._recipe, model, self._is_exact, dual)
        sums = self._source.sum(share, dask_sums.add)
        if not self.problem.fit_intercept:
            sums.gradient[-self._n_intercepts :] = sums.dual_gradient[-self._n_intercepts :] = 0
        return sums

    def _first_model(self, penalty: kernels.Penalty, start: Iterate | None) -> tuple[Floats, Sums]:
        problem, null = self.problem, self.starting_point(penalty, None)
        if start is None and len(problem.weights) >= 5 * len(null.coef):
            start = choose_solver("auto", problem, penalty, SAMPLE_TOL, self.seed).run(
                penalty, None, SAMPLE_STEPS
            )
        if start is not None:
            sums = self.measure(model := np.append(start.coef, start.intercept))
            if sums.loss + penalty.value(start.coef) <= 1.1 * null.loss + penalty.value(null.coef):
                return model, sums
        return (model := np.append(null.coef, null.intercept)), self.measure(model)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        steps = self._newton if self._is_exact else self._quasi_newton
        return steps(
            penalty, penalty.with_free(self._n_intercepts), *self._first_model(penalty, start)
        )

    def _newton(
        self, penalty: kernels.Penalty, extended: kernels.Penalty, model: Floats, sums: Sums
    ) -> Iterator[Iterate]:
        """A failed step raises the damping, which shortens it most where curvature is lacking."""
        problem, damping, objective = self.problem, 0.0, sums.loss + extended.value(model)
        while True:
            for attempt in range(MOST_ATTEMPTS):
                shorter = None
                proposal, gradient = self._newton_step(extended, model, sums, damping)
                found = self.measure(
                    proposal, Dual(model, proposal - model) if problem.loss.is_convex else None
                )
                gain = objective - found.loss - extended.value(proposal)
                if gain >= -OBJECTIVE_NOISE * objective:
                    break
                shorter = None if attempt else self._shortened(extended, model, proposal - model)
                if shorter is not None:
                    proposal, found = shorter, self.measure(shorter)._replace(loss_gap=math.inf)
                    if (gain := objective - found.loss - extended.value(proposal)) > 0:
                        break
                damping = max(DAMPING_RISE * damping, FIRST_DAMPING)
            else:
                yield Iterate(*self._recipe.split(model), objective, objective)
                return
            model, sums, objective, gap = proposal, found, objective - gain, math.inf
            if problem.loss.is_convex and not (
                sums.n_escaping and may_be_unbounded(problem, penalty)
            ):
                gradient += sums.dual_gradient
                gap = sums.loss_gap + self._gaps(extended, model, gradient, sums)[0]
            least = problem.floor if problem.loss.is_convex else self.target(objective) / 1000
            if gap == math.inf and gain <= least and not damping and shorter is None:
                yield Iterate(*self._recipe.split(model), objective, max(gain, 0.0), "decrement")
            else:
                yield Iterate(*self._recipe.split(model), objective, min(gap, objective))
            is_near = gain <= self.target(objective) / 100 or damping < LEAST_DAMPING
            damping = 0.0 if is_near else damping / DAMPING_FALL

    def _shortened(self, penalty: kernels.Penalty, model: Floats, step: Floats) -> Floats | None:
        """A part of a failed step to try before damping, if any."""
        return None

    def _quasi_newton(
        self, penalty: kernels.Penalty, extended: kernels.Penalty, model: Floats, sums: Sums
    ) -> Iterator[Iterate]:
        memory, shape = Lbfgs(self.seed), self._basis.spiked_diagonal(self.problem.null_point)
        while True:
            position, gradient = self._position(model), self._centred(sums.gradient)
            step = (
                np.append(*self._basis.model(memory.minimise(extended, position, gradient, *shape)))
                - model
            )
            ceiling = (sums.loss + extended.value(model)) * (1 + OBJECTIVE_NOISE)
            for attempt in range(MOST_ATTEMPTS):
                found = self.measure(trial := extended.project(model + step / 3**attempt))
                if found.loss + extended.value(trial) <= ceiling:
                    model, sums = trial, found
                    break
            memory.learn(self._position(model) - position, self._centred(sums.gradient) - gradient)
            yield self._certified(penalty, model, sums)

    def _gaps(
        self, penalty: kernels.Penalty, model: Floats, gradient: Floats, sums: Sums
    ) -> tuple[float, ...]:
        curvature = float(sums.hessian[-1, -1])
        return penalty.gaps(
            model, gradient, self._scales, math.sqrt(2 * sums.loss * curvature), curvature
        )

    def _newton_step(
        self, penalty: kernels.Penalty, model: Floats, sums: Sums, damping: float
    ) -> tuple[Floats, Floats]:
        """The minimiser of the damped quadratic model, and the gradient that is predicted there."""
        stiffness = sums.secant
        if np.ndim(stiffness) == 0:
            stiffness = np.diag(
                self._scales**2 * self.problem.total_curvature(self.problem.null_point)
            )
        hessian, proposal = np.ascontiguousarray(sums.hessian + damping * stiffness), model.copy()
        if not self.problem.fit_intercept:
            hessian[-self._n_intercepts :] = hessian[:, -self._n_intercepts :] = 0
        dual_norm, gradient = math.sqrt(2 * sums.loss * sums.hessian[-1, -1]), sums.gradient.copy()
        kernels.GramQuadratic(hessian, threads.checkpoint).minimise(
            penalty, proposal, gradient, dual_norm / 100, 0.0
        )
        if damping:
            gradient -= damping * stiffness @ (proposal - model)
            gradient[-self._n_intercepts :] *= self.problem.fit_intercept
        return proposal, gradient

    def _position(self, model: Floats) -> Floats:
        return self._basis.position_of(*self._recipe.split(model))

    def _centred(self, gradient: Floats) -> Floats:
        return self._basis.centre(*self._recipe.split(gradient))

    def _certified(self, penalty: kernels.Penalty, model: Floats, sums: Sums) -> Iterate:
        """The dual point is the slopes after a Newton step on the intercepts."""
        (coef, intercept), gradient = self._recipe.split(model), self._centred(sums.gradient)
        objective, step = sums.loss + penalty.value(coef), np.zeros(len(model))
        plain, factor, shrunken, distance = self._gaps(penalty, coef, gradient, sums)
        guess = min(plain, shrunken + (1 - factor) ** 2 * sums.loss)
        if guess == math.inf or not self.problem.loss.is_convex:
            estimate = distance / (2 * sums.hessian[-1, -1] * ASSUMED_CURVATURE)
            return Iterate(coef, intercept, objective, min(estimate, objective), "gradient")
        if guess > self.target(objective) / 2:
            return Iterate(
                coef,
                intercept,
                objective,
                min(max(guess, 2 * self.target(objective)), objective),
                "gradient",
            )
        step[len(coef) :] = np.linalg.lstsq(sums.hessian, -sums.gradient[len(coef) :], 1e-14)[0]
        at_dual = self.measure(model, Dual(model, step))
        plain, factor, shrunken, _ = self._gaps(penalty, coef, at_dual.dual_gradient, sums)
        gap = plain + at_dual.loss_gap
        if factor < 1 and gap > self.target(objective):
            gap = min(gap, shrunken + self.measure(model, Dual(model, step, factor)).loss_gap)
        return Iterate(coef, intercept, objective, min(gap, objective))
