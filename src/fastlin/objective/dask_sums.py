"""A smooth loss on chunks. Each chunk becomes an in-memory problem, and gives back sums.

A model is one vector: the coefficients, and then the intercepts.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats
from fastlin.data.centring import Centred
from fastlin.data.dask.source import Chunk, Summable
from fastlin.losses import Loss
from fastlin.objective.certificate import wipes_out_a_slope
from fastlin.objective.multinomial import MultinomialProblem, exact_hessian
from fastlin.objective.problem import Point, Problem


class Recipe(NamedTuple):
    """How a chunk's rows become those of one fit."""

    loss: Loss
    width: int
    """The number of classes of the multinomial loss, or 0."""
    shift: Floats | None
    target_shift: float
    labels: AnyArray | None
    targets: Floats
    factors: Floats
    """For each of the sorted labels, or for all rows: what turns a weight into its share."""

    def problem(self, chunk: Chunk) -> tuple[Problem, float]:
        """The chunk's problem, and its share of the whole weight."""
        design, weights = chunk.design, chunk.weights * self.factors[0]
        if self.labels is None:
            targets = np.asarray(chunk.y, np.float64) - self.target_shift
        else:
            codes = self.labels.searchsorted(chunk.y).clip(max=len(self.labels) - 1)
            targets, weights = (
                self.targets[codes],
                chunk.weights * self.factors[codes] * (self.labels[codes] == chunk.y),
            )
        if self.shift is not None:
            design = design.shifted(self.shift)
        share = float(weights.sum())
        data = Centred(design, weights / share if share else None, False)
        if self.width:
            offset = None if chunk.offset is None else chunk.offset.ravel()
            return MultinomialProblem(data, self.loss, targets, offset, self.width), share
        return Problem(data, self.loss, targets, chunk.offset), share

    def split(self, model: Floats) -> tuple[Floats, Any]:
        return (
            (model[: -self.width], model[-self.width :])
            if self.width
            else (model[:-1], float(model[-1]))
        )


class AllChunks(NamedTuple):
    """The chunks as the precise solver reads them."""

    source: Summable
    recipe: Recipe

    def sum[T](self, measure: Callable[[Problem, float], T], merge: Callable[[T, T], T]) -> T:
        return self.source.sum(functools.partial(_measured, self.recipe, measure), merge)


def _measured[T](recipe: Recipe, measure: Callable[[Problem, float], T], chunk: Chunk) -> T | None:
    problem, share = recipe.problem(chunk)
    return measure(problem, share) if share else None


class Sums(NamedTuple):
    loss: Any
    gradient: Any
    hessian: Any
    """In the whole model, or in the intercepts alone."""
    secant: Any = 0.0
    """For a loss with straight tails, the Hessian of their slope over their residual."""
    loss_gap: Any = 0.0
    dual_gradient: Any = 0.0
    """X' dual, less what the Hessian predicts of it if that is whole."""
    n_escaping: Any = 0


class Dual(NamedTuple):
    """`scale` times the slopes that are predicted, from those at `origin`, after `step`."""

    origin: Floats
    step: Floats
    scale: float = 1.0


def add(first: Sums, second: Sums) -> Sums:
    return Sums(*(a + b for a, b in zip(first, second, strict=True)))


def _with_intercepts(problem: Problem, gradient: Floats, slopes: Floats) -> Floats:
    return np.append(gradient, slopes.reshape(len(problem.weights), -1).sum(axis=0))


def _hessian(problem: Problem, point: Point, is_whole: bool) -> Floats:
    if not isinstance(problem, MultinomialProblem):
        return (
            problem.design.gram(point.curvatures, (None,))
            if is_whole
            else point.curvatures.sum().reshape(1, 1)
        )
    if not is_whole:
        return problem.class_curvature(point)
    by_class = np.argsort(np.arange(len(point.coef) + problem.width) % problem.width, kind="stable")
    return np.asarray(exact_hessian(problem, point, by_class)[np.ix_(*[by_class.argsort()] * 2)])


def evaluate(
    recipe: Recipe, model: Floats, is_whole: bool, dual: Dual | None, chunk: Chunk
) -> Sums:
    problem, share = recipe.problem(chunk)
    point = problem.evaluate_with_gradient(*recipe.split(model))
    sums = Sums(
        point.loss,
        _with_intercepts(problem, problem.gradient(point), point.slopes),
        _hessian(problem, point, is_whole),
        dual_gradient=np.zeros(len(model)),
    )
    if (
        is_whole
        and isinstance(problem.kernel, kernels.Piecewise)
        and problem.kernel.lower > -np.inf
    ):
        ratios = np.abs(point.slopes) / (np.abs(point.scores - problem.targets) + 1e-300)
        sums = sums._replace(secant=problem.design.gram(ratios, (None,)))
    if dual is not None and share:
        origin = (
            point
            if np.array_equal(dual.origin, model)
            else problem.evaluate(*recipe.split(dual.origin))
        )
        change = problem.slope_change(origin, *recipe.split(dual.step))
        predicted = slopes = origin.slopes + change
        if isinstance(problem.kernel, kernels.Piecewise):
            slopes = problem.kernel.confine(problem.targets, problem.weights, predicted)
        unpredicted = slopes - predicted if is_whole else slopes
        if unpredicted.any():
            combined = _with_intercepts(problem, problem.combine(unpredicted), unpredicted)
            sums = sums._replace(dual_gradient=combined)
        sums = sums._replace(
            loss_gap=problem.loss_gap(point, slopes, dual.scale),
            n_escaping=not recipe.width and wipes_out_a_slope(problem, origin, change),
        )
    return Sums(*(share * value for value in sums))


def losses_along(
    recipe: Recipe, model: Floats, step: Floats, lengths: Floats, chunk: Chunk
) -> Floats:
    """The loss at the model plus each multiple of the step."""
    problem, share = recipe.problem(chunk)
    start, end = (problem.evaluate(*recipe.split(at)) for at in (model, model + step))
    change = end.scores - start.scores
    points = (
        problem.point(start.coef, start.intercept, start.scores + t * change) for t in lengths
    )
    return np.asarray(share * np.array([point.loss for point in points]))
