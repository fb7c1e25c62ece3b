"""Warm starts for all training folds at once, by one Newton step from the path on all rows.

On tall data, a fold's optimum is so near that of all rows that an exact Newton step usually reaches
it. Gradients, Hessians and gaps are all sums over the test folds. So one pass over X gives the
steps for every fold and alpha, and a second certifies them, as in `solvers.newton.factored`.
"""

import math

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.design import Design
from fastlin.data.hessian import Hessian
from fastlin.fitting.driver import Driver
from fastlin.objective.iterate import Iterate
from fastlin.selection.folds import FoldGrams
from fastlin.solvers.costs import FEW_COLUMNS

# So that the Hessians of all the fits take at most a quarter of X's memory.
ROWS_PER_HESSIAN_ROW = 4


def is_worthwhile(n_rows: int, n_columns: int, n_fits: int) -> bool:
    """Whether Newton's method runs the fits, and their Hessians take a small share of X."""
    return n_columns <= FEW_COLUMNS and ROWS_PER_HESSIAN_ROW * n_fits * n_columns <= n_rows


class FoldSteps:
    """A model here is a row of coefficients that ends in the intercept, as solvers see it."""

    def __init__(
        self, driver: Driver, alphas: Floats, coefs: Floats, intercepts: Floats, grams: FoldGrams
    ) -> None:
        """`driver` found this path. A fold's alphas are these over its share of the weight."""
        problem = self._problem = driver.problem
        shares = np.array([problem.weights[fold.train].sum() for fold in grams.folds])
        shifts = [problem.intercept_shift(coef) for coef in coefs]
        models = np.column_stack([coefs, intercepts - shifts])
        # The steps start from these, which are about the fits on all rows at the folds' alphas.
        self._origins = _moved_along_path(models, np.log(alphas), -math.log(shares.mean()))
        self._models = np.empty((len(shares), *models.shape))
        self._objectives, self._gaps = np.empty((2, len(shares), len(models)))

        sums = grams.per_fold(self._derivatives)
        for fold, k in np.ndindex(self._gaps.shape):
            own = sums[np.arange(len(shares)) != fold, k].sum(axis=0) / shares[fold]
            self._step(fold, k, driver.penalty(float(alphas[k] / shares[fold])), own)
        losses, gaps = grams.per_fold(self._outcomes).sum(axis=0) / shares[:, None]
        self._objectives += losses
        self._gaps += gaps

    def start(self, fold: int, k: int) -> Iterate | None:
        """The model for this training fold at the k-th alpha, with its gap.

        None if the step overshot, to twice the loss of the null model.
        """
        model, objective = self._models[fold, k], float(self._objectives[fold, k])
        if not objective < 2 * self._problem.null_point.loss:
            return None
        return Iterate(model[:-1], float(model[-1]), objective, min(self._gaps[fold, k], objective))

    def _at_origins(self, block: Floats, rows: Indices) -> Floats:
        """The scores, slopes and curvatures of these rows, each with a row per alpha."""
        problem, values = self._problem, np.empty((3, len(self._origins), len(rows)))
        values[0] = _scores(self._origins, block)
        targets, weights = problem.targets[rows], problem.weights[rows]
        for scores, slopes, curvatures in values.swapaxes(0, 1):
            problem.kernel.evaluate(targets, scores, weights, slopes, curvatures)
        return values

    def _derivatives(self, _: int, part: Design, rows: Indices) -> Floats:
        """At each origin, the Gram matrix of [X, 1] under its curvatures, and then the gradient."""
        block = part.to_array(0, len(rows))
        _, slopes, curvatures = self._at_origins(block, rows)
        gradients = np.column_stack([slopes @ block, slopes.sum(axis=1)])
        grams = [part.gram(own, (None,)) for own in curvatures]
        return np.concatenate([grams, gradients[:, None]], axis=1)

    def _step(self, fold: int, k: int, penalty: kernels.Penalty, sums: Floats) -> None:
        problem, origin = self._problem, self._origins[k]
        gram, slopes = sums[:-1], sums[-1]
        hessian = Hessian(problem.design, problem.weights, problem.fit_intercept, gram=gram)
        slope_sum = slopes[-1] * problem.fit_intercept
        gradient = slopes[:-1] - slope_sum * hessian.means
        dual_norm = math.sqrt(hessian.total)
        coef = hessian.minimise(penalty, origin[:-1], gradient, dual_norm)
        step = coef - origin[:-1]
        intercept = origin[-1] - slope_sum / hessian.total - hessian.means @ step
        self._models[fold, k] = np.append(coef, intercept)
        self._objectives[fold, k] = penalty.value(coef)
        self._gaps[fold, k] = penalty.gaps(
            coef, gradient + hessian.matrix @ step, problem.scales, dual_norm, hessian.total
        )[0]

    def _outcomes(self, tested: int, part: Design, rows: Indices) -> Floats:
        """What these rows add to the loss and to the gap of each fit that trains on them."""
        problem, block = self._problem, part.to_array(0, len(rows))
        targets, weights = problem.targets[rows], problem.weights[rows]
        origins, slopes, curvatures = self._at_origins(block, rows)
        sums, spare = np.zeros((2, *self._gaps.shape)), np.empty((2, len(rows)))
        for fold in np.flatnonzero(np.arange(len(self._models)) != tested):
            scores = _scores(self._models[fold], block)
            duals = slopes + curvatures * (scores - origins)
            for k, own in enumerate(scores):
                sums[0, fold, k] = problem.kernel.evaluate(targets, own, weights, *spare)
                sums[1, fold, k] = problem.kernel.gap(targets, own, weights, duals[k], 1.0)
        return sums


def _scores(models: Floats, block: Floats) -> Floats:
    return np.asarray(models[:, :-1] @ block.T + models[:, -1:])


def _moved_along_path(models: Floats, places: Floats, distance: float) -> Floats:
    """Each model moved along the path by this distance, on the line through a neighbour."""
    offsets = places - places[:, None]
    misses = np.where(offsets == 0, np.inf, np.abs(offsets - distance))
    neighbours = misses.argmin(axis=1)
    spans = places[neighbours] - places
    shares = np.clip(distance / np.where(spans == 0, np.inf, spans), -1, 1)
    return np.asarray(models + shares[:, None] * (models[neighbours] - models))
