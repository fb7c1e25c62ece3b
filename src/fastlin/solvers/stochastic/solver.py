"""Stochastic gradient descent by its default rule, as a solver. It promises no gap."""

from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.solvers.base import Solver
from fastlin.solvers.stochastic.run import Run
from fastlin.solvers.stochastic.training import Schedule, Training


class SGD(Solver):
    name, promises_gap, has_plain_objective = "sgd", False, False

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, run = self.problem, Run(self.problem.loss, penalty, self.problem.fit_intercept)
        point, weights = self.starting_point(penalty, start), problem.weights * len(problem.weights)
        run.set_model(point.coef, point.intercept + problem.intercept_shift(point.coef))
        rows = run.read(
            problem.data, problem.targets + problem.target_shift, weights, problem.offset, True
        )
        training = Training(Schedule(), np.random.default_rng(self.seed))
        for _ in training.passes(run, rows, np.flatnonzero(weights)):
            coef, intercept = run.model()
            point = problem.evaluate(coef, intercept - problem.intercept_shift(coef))
            yield Iterate.at(point, penalty, *certify(problem, penalty, point, 0.0, None)[:2])
