"""Dask input as `Rows`, and the sums that Newton's method takes over them.

Each chunk becomes a problem in memory, and gives back sums of a size that does not depend on its
rows. A model is one vector: the coefficients, and then the intercepts.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.centring import Centred
from fastlin.data.dask.first_pass import Overview, overview_of
from fastlin.data.dask.sample import Sample
from fastlin.data.dask.source import Chunk, Summable
from fastlin.data.dataset import Dataset
from fastlin.data.design import Design
from fastlin.losses import Loss
from fastlin.objective.certificate import wipes_out_a_slope
from fastlin.objective.multinomial import MultinomialProblem, exact_hessian
from fastlin.objective.precise_sums import split
from fastlin.objective.problem import Point, Problem


class Recipe(NamedTuple):
    """How a chunk's rows become those of one fit."""

    loss: Loss
    width: int
    """The scores of each row."""
    shift: Floats | None
    target_shift: float
    labels: AnyArray | None
    """Those of the fit's classes, sorted. Rows with other labels get no weight."""
    targets: Floats
    """For each label, what the loss takes it for."""
    factors: Floats
    """For each of the sorted labels, or for all rows: what turns a weight into its share."""

    def problem(self, chunk: Chunk) -> tuple[Problem, float]:
        """The chunk's problem, and its share of the whole weight."""
        design, weights = chunk.design, chunk.weights * self.factors[0]
        if self.labels is None:
            targets = np.asarray(chunk.y, np.float64) - self.target_shift
        else:
            codes = self.labels.searchsorted(chunk.y).clip(max=len(self.labels) - 1)
            targets = self.targets[codes]
            weights = chunk.weights * self.factors[codes] * (self.labels[codes] == chunk.y)
        if self.shift is not None:
            design = design.shifted(self.shift)
        share = float(weights.sum())
        data = Centred(design, weights / share if share else None, False)
        if self.width > 1:
            offset = None if chunk.offset is None else chunk.offset.ravel()
            return MultinomialProblem(data, self.loss, targets, offset, self.width), share
        return Problem(data, self.loss, targets, chunk.offset), share


class AllChunks(NamedTuple):
    """The `Rows` of one fit on Dask."""

    source: Summable
    recipe: Recipe
    overview: Overview

    @classmethod
    def of(cls, data: Dataset, sample: Problem) -> AllChunks:
        """Each chunk gets the labels, weights and shifts that made `sample` out of `data`."""
        assert isinstance(data, Sample)
        labels, rows = None, np.zeros(1, np.intp)
        if data.overview.has_classes:
            labels, rows = np.unique(data.y, return_index=True)
        shifts, factors = (sample.data.shift, sample.target_shift), sample.weights / data.weights
        recipe = Recipe(
            sample.loss, sample.width, *shifts, labels, sample.targets[rows], factors[rows]
        )
        return cls(data.source, recipe, data.overview)

    @property
    def lightest(self) -> float:
        """A lower bound on the share of any row that has weight."""
        factors = self.recipe.factors
        return self.overview.lightest * float(factors[factors > 0].min())

    def sum[T](self, measure: Callable[[Problem, float], T], merge: Callable[[T, T], T]) -> T:
        return self.source.sum(functools.partial(_measured, self.recipe, measure), merge)

    def edited(self, edit: Callable[[Chunk], Chunk]) -> AllChunks:
        """Each chunk passes through `edit` as it is read. Their new moments take a pass."""
        source = _Edited(self.source, edit)
        return AllChunks(source, self.recipe, overview_of(source, self.overview.has_classes, 0.0))

    def transformed(self, change: Callable[[Design], Design], sample: Problem) -> AllChunks:
        """The rows of `sample`, which was made by applying `change` to the shifted sample."""
        old = self.recipe
        target_shift = old.target_shift + sample.target_shift
        recipe = old._replace(shift=sample.data.shift, target_shift=target_shift)
        return self._replace(recipe=recipe).edited(functools.partial(_changed, old.shift, change))


class _Edited(NamedTuple):
    source: Summable
    edit: Callable[[Chunk], Chunk]

    def sum[T](self, share: Callable[[Chunk], T | None], merge: Callable[..., Any]) -> T:
        return self.source.sum(functools.partial(_share_of_edited, self.edit, share), merge)


def _share_of_edited[T](
    edit: Callable[[Chunk], Chunk], share: Callable[[Chunk], T | None], chunk: Chunk
) -> T | None:
    chunk = edit(chunk)
    return share(chunk) if chunk.weights.any() else None


def _changed(shift: Floats | None, change: Callable[[Design], Design], chunk: Chunk) -> Chunk:
    design = chunk.design if shift is None else chunk.design.shifted(shift)
    return chunk._replace(design=change(design))


def _measured[T](recipe: Recipe, measure: Callable[[Problem, float], T], chunk: Chunk) -> T | None:
    problem, share = recipe.problem(chunk)
    return measure(problem, share) if share else None


class Dual(NamedTuple):
    """`scale` times the slopes that are predicted, from those at `origin`, after `step`."""

    origin: Floats
    step: Floats
    scale: float = 1.0


class Sums(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats
    """In the coefficients of all the columns or of some, and then the intercepts."""
    secant: Any
    """For a loss with straight tails, the Hessian of their slope over their residual. Else 0."""
    loss_gap: float
    """The loss's share of the gap. It is infinite if there is no dual point."""
    dual_gradient: Floats
    """X' dual. With a whole Hessian, the caller has to add the gradient that it predicted."""
    escapes: float
    """Above 0 if the step wipes out a row's slope, and so may be heading for infinity."""

    def merged(self, other: Sums) -> Sums:
        return Sums._make(map(operator.add, self, other, strict=True))

    @property
    def curvature(self) -> float:
        """That of the loss in an intercept."""
        return float(self.hessian[-1, -1])

    @property
    def dual_norm(self) -> float:
        """As `Problem.dual_norm`."""
        return math.sqrt(2 * self.loss * self.curvature)


def _with_intercepts(problem: Problem, gradient: Floats, slopes: Floats) -> Floats:
    return np.append(gradient, slopes.reshape(len(problem.weights), -1).sum(axis=0))


def _hessian(problem: Problem, point: Point, columns: Indices | None) -> Floats:
    if columns is not None and not len(columns):
        if isinstance(problem, MultinomialProblem):
            return problem.class_curvature(point)
        return np.asarray(point.curvatures.sum()[None, None])
    if columns is not None:
        problem, places = problem.on_columns(columns * problem.width)
        point = point.with_coef(point.coef[places])
    if not isinstance(problem, MultinomialProblem):
        return problem.design.gram(point.curvatures, (None,))
    by_class = np.argsort(np.arange(len(point.coef) + problem.width) % problem.width, kind="stable")
    return np.asarray(exact_hessian(problem, point, by_class)[np.ix_(*[by_class.argsort()] * 2)])


def _secant(problem: Problem, point: Point) -> Floats | float:
    if not (isinstance(problem.kernel, kernels.Piecewise) and problem.kernel.lower > -np.inf):
        return 0.0
    ratios = np.abs(point.slopes) / (np.abs(point.scores - problem.targets) + 1e-300)
    return problem.design.gram(ratios, (None,))


def evaluate(
    model: Floats, columns: Indices | None, dual: Dual | None, problem: Problem, share: float
) -> Sums:
    """One chunk's share of the sums, with the Hessian on these `columns`, or on all."""
    is_whole = columns is None
    point = problem.evaluate_with_gradient(*split(problem, model))
    gradient = _with_intercepts(problem, problem.gradient(point), point.slopes)
    hessian, secant = _hessian(problem, point, columns), _secant(problem, point) if is_whole else 0
    loss_gap, dual_gradient, escapes = math.inf, np.zeros(len(model)), False
    if dual is not None:
        is_here = np.array_equal(dual.origin, model)
        origin = point if is_here else problem.evaluate(*split(problem, dual.origin))
        change = problem.slope_change(origin, *split(problem, dual.step))
        predicted = slopes = origin.slopes + change
        if isinstance(problem.kernel, kernels.Piecewise):
            slopes = problem.kernel.confine(problem.targets, problem.weights, predicted)
        unpredicted = slopes - predicted if is_whole else slopes
        if unpredicted.any():
            dual_gradient = _with_intercepts(problem, problem.combine(unpredicted), unpredicted)
        loss_gap = problem.loss_gap(point, slopes, dual.scale)
        escapes = problem.width == 1 and wipes_out_a_slope(problem, origin, change)
    sums = point.loss, gradient, hessian, secant, loss_gap, dual_gradient, escapes
    return Sums._make(share * np.asarray(value) for value in sums)


def losses_along(
    model: Floats, step: Floats, lengths: Floats, problem: Problem, share: float
) -> Floats:
    """One chunk's share of the loss at the model plus each multiple of the step."""
    start, end = (problem.evaluate(*split(problem, at)) for at in (model, model + step))
    change = end.scores - start.scores
    points = (
        problem.point(start.coef, start.intercept, start.scores + t * change) for t in lengths
    )
    return np.asarray(share * np.array([point.loss for point in points]))
