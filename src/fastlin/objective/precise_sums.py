"""Precise sums over the rows, which may be in memory or in chunks.

A model is one vector: the coefficients, and then the intercepts. `chosen` lists places in it.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastlin.arrays import Floats, Indices, Intercept
from fastlin.data.dense import DenseDesign
from fastlin.data.factor import stacked_triangle, tall_triangle
from fastlin.objective.problem import Point, Problem


class Rows(Protocol):
    def sum[T](self, measure: Callable[[Problem, float], T], merge: Callable[[T, T], T]) -> T:
        """`measure` of each chunk's problem and its share of the whole weight, merged."""


class InMemory(NamedTuple):
    problem: Problem

    def sum[T](self, measure: Callable[[Problem, float], T], merge: Callable[[T, T], T]) -> T:
        return measure(self.problem, 1.0)


class Sums(NamedTuple):
    totals: Floats
    """Whatever is simply added up."""
    gradient: Floats
    """In twice the usual precision, as two rows that add up to it."""
    root: Floats
    """A triangular factor."""

    def merged(self, other: Sums) -> Sums:
        (first, first_low), (second, second_low) = self.gradient, other.gradient
        high = first + second
        from_second = high - first
        lost = (first - (high - from_second)) + (second - from_second)  # Knuth's two-sum
        gradient = np.array([high, first_low + second_low + lost])
        return Sums(self.totals + other.totals, gradient, stacked_triangle([self.root, other.root]))


def split(problem: Problem, model: Floats) -> tuple[Floats, Intercept]:
    """The coefficients and the intercept."""
    coef, intercepts = model[: -problem.width], model[-problem.width :]
    return coef, intercepts if problem.width > 1 else float(intercepts[0])


def scores(problem: Problem, model: Floats) -> Floats:
    """Without the offset."""
    by_class = np.ascontiguousarray(model.reshape(-1, problem.width).T)
    parts = [problem.design.multiply_precisely(own[:-1], own[-1]) for own in by_class]
    return np.column_stack([high + low for high, low in parts]).ravel()


def point_at(problem: Problem, model: Floats) -> Point:
    offset = 0.0 if problem.offset is None else problem.offset
    return problem.point(*split(problem, model), scores(problem, model) + offset)


def precise_point(problem: Problem, coef: Floats, intercept: Intercept) -> Point:
    return point_at(problem, np.append(coef, intercept))


def loss(model: Floats, problem: Problem, share: float) -> float:
    """One chunk's share of the loss."""
    return share * point_at(problem, model).loss


def gradient(problem: Problem, dual: Floats) -> Floats:
    """[X, 1]' dual, as `Sums` holds it."""
    transposes = problem.design.T, DenseDesign(np.ones((1, problem.design.n_rows)))
    table = dual.reshape(-1, problem.width)
    by_class = np.ascontiguousarray((_summing_to_zero(table) if problem.width > 1 else table).T)
    parts = [np.hstack([part.multiply_precisely(own) for part in transposes]) for own in by_class]
    return np.stack(parts, axis=2).reshape(2, -1)


def _summing_to_zero(table: Floats) -> Floats:
    """Each row on a grid so coarse that it adds up exactly, as slopes over the classes must.

    A large column would turn the rounding of that sum into a pull on all the classes at once.
    """
    rows, largest = np.arange(len(table)), np.abs(table).argmax(axis=1)
    coarse = np.ldexp(4.0, np.frexp(table[rows, largest])[1])[:, None]
    table = (table + coarse) - coarse
    table[rows, largest] -= table.sum(axis=1)
    return table


def root(problem: Problem, factors: Callable[[slice], Floats], chosen: Indices) -> Floats:
    """The triangular factor of the weighted rows of [X, 1], on the chosen places.

    For a run of rows, `factors` gives an array by row, copy and class. Each copy of a row enters
    with its factors for the classes.
    """
    design, (columns, classes) = problem.design, np.divmod(chosen, problem.width)
    used, places = np.unique(columns, return_inverse=True)
    used = used[used < design.n_columns]
    if len(used) < design.n_columns:
        design = design.take_columns(used if len(used) else np.zeros(1, np.intp))
    design.rows  # noqa: B018  (convert sparse columns before the threads need them)

    def weighted_rows(start: int, stop: int) -> Floats:
        block = np.ones((stop - start, len(used) + 1))
        block[:, :-1] = design.to_array(start, stop)[:, : len(used)]
        copies = factors(slice(start, stop))
        is_used = copies.any(axis=2)
        return np.asarray(block[is_used.nonzero()[0]][:, places] * copies[is_used][:, classes])

    return tall_triangle(weighted_rows, design.n_rows, len(chosen), problem.width)


def one_copy(factors: Floats) -> Callable[[slice], Floats]:
    """For `root`, where a row has one score and one factor."""
    return lambda rows: factors[rows, None, None]
