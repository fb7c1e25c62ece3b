"""Huber's joint estimate of the coefficients and the scale (Owen, 2007). It minimises

    mean(scale + 2 huber(r, epsilon scale) / scale) + ridge |w|²

where r are the residuals. At a fixed scale this is an ordinary Huber fit, and the value of that fit
is convex in the scale. A safeguarded secant method on the logarithm of the scale finds the minimum.
It stops at steps of about sqrt(tol) / 10, as the value is quadratic there. Two more fits, one on
either side, then bound the gap by convexity.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlin.arrays import Floats
from fastlin.fitting.results import Fit
from fastlin.objective.resolution import Resolution

SMALLEST_SCALE = 1e-13  # of y's spread; the optimum is at 0 if most rows can be fitted exactly
WIDEST = 0.9  # of a scale; the distance to its neighbours, where that scale is nearly 0
LONGEST_STEP = 4  # in the scale's logarithm; a secant can be far off where the value is nearly flat


class Trial(NamedTuple):
    """The fit at one scale."""

    scale: float
    fit: Fit
    sums: Callable[[float], Floats]
    """`clipped_sums` of its residuals, under weights that sum to 1."""
    most_sums: int = 100  # calls of `sums` that `best_scale` may make

    @property
    def value(self) -> float:
        return self.scale + 2 * self.fit.objective / self.scale

    @property
    def least(self) -> float:
        """A lower bound on the value at this scale."""
        return self.value - 2 * self.fit.gap * self.fit.objective / self.scale


def clipped_sums(residuals: Floats, weights: Floats, limit: float) -> Floats:
    """The weight of the rows beyond `limit`, and the weighted squares of the others."""
    is_clipped = np.abs(residuals) > limit
    return np.array([weights @ is_clipped, weights @ (residuals * ~is_clipped) ** 2])


def sums_on_dask(sample: Any, fit: Fit, limit: float) -> Floats:
    """The `clipped_sums` of this fit, over all the rows that the sample stands in for."""
    sums = sample.source.sum(functools.partial(_sums_of_chunk, fit, limit), np.add)
    return np.asarray(sums / sample.overview.weight)


def _sums_of_chunk(fit: Fit, limit: float, chunk: Any) -> Floats:
    residuals = chunk.y - chunk.design.multiply(fit.coef) - fit.intercept
    return clipped_sums(residuals, chunk.weights, limit)


def best_scale(trial: Trial, epsilon: float) -> float:
    """The best scale for these residuals: the root of mean(min(r² / scale², epsilon²)) = 1.

    Each round solves that equation for the rows that the last scale clips. If they alone pass 1,
    the scale doubles.
    """
    variance = trial.scale**2
    for _ in range(trial.most_sums):
        clipped, squares = trial.sums(epsilon * math.sqrt(variance))
        budget = 1 - epsilon**2 * clipped
        last, variance = variance, squares / budget if budget > 1e-9 else 4 * variance
        if variance in (last, 0):
            break
    return math.sqrt(variance)


def minimise(
    solve: Callable[[float, Fit | None], Trial],
    y: Floats,
    shares: Floats,
    epsilon: float,
    tol: float,
    most: int,
) -> tuple[Trial, float, int]:
    """The best trial, its relative gap, and the number of trials, which is at most `most`.

    `solve` takes a scale and a fit to start from. `shares` are the weights, which sum to 1.
    """
    distances = np.abs(y[shares > 0] - np.median(y[shares > 0]))
    spread = (
        float(np.median(distances[distances > 0]) if distances.any() else np.abs(y).max()) or 1.0
    )
    # `width` is the relative distance to the two fits that bound the gap.
    width, smallest = math.sqrt(tol) / 2 + 1e-7, SMALLEST_SCALE * spread
    trials, last = [solve(spread, None)], None
    low, high = math.log(smallest) - 1, math.log(2 * trials[0].value)
    while len(trials) < most:
        trial, x = trials[-1], math.log(trials[-1].scale)
        # The step to the best scale for the present residuals. Its sign says where the optimum is.
        plain_step = math.log(max(best_scale(trial, epsilon), trial.scale / 100)) - x
        low, high = (x, high) if plain_step > 0 else (low, x)
        step = plain_step
        # Plain steps are slow where most rows are clipped, so secants seek where they vanish.
        if last is not None and x != last[0]:
            rate = (last[1] - plain_step) / (x - last[0])
            step = plain_step / rate if rate > 1e-9 else 1e9 * plain_step
            step = max(min(step, LONGEST_STEP), -LONGEST_STEP)
        # The optimum is at a still smaller scale, but going there could gain less than tol.
        is_negligible = plain_step < 0 and trial.scale <= max(
            smallest, tol * min(trial.value, spread) / (4 * epsilon**2)
        )
        if abs(step) <= width / 5 or high - low <= width / 5 or is_negligible:
            break
        last, x = (x, plain_step), x + step if low < x + step < high else (low + high) / 2
        trials.append(solve(max(math.exp(x), smallest), trial.fit))
    best = middle = trials[-1]
    # Around a scale near 0, close neighbours would differ by less than their own gaps.
    if (clear := tol * min(best.value, spread) / (2 * epsilon**2)) > best.scale:
        middle, width = solve(clear, best.fit), WIDEST
    left, right = (solve(middle.scale * (1 + side * width), middle.fit) for side in (-1, 1))
    gap = max(best.value - _lower_bound(left, middle, right), 0.0)
    return best, Resolution.of_kinked_loss(spread).relative(gap, best.value), len(trials)


def _lower_bound(left: Trial, middle: Trial, right: Trial) -> float:
    """A lower bound on the value at every scale: between the three trials, and on either side.

    It uses that a convex function lies above the extension of each of its chords.
    """
    step = middle.scale - left.scale
    between = middle.least - max(left.value - middle.least, right.value - middle.least, 0)
    before = left.least - min(max(middle.value - left.least, 0) / step, 1) * left.scale
    # Beside huge outliers, a fall of a few ulps is rounding, which the extension would magnify.
    fall = max(middle.value - right.least - 4 * math.ulp(middle.value), 0)
    beyond = right.least - fall / step * middle.value
    return max(min(between, before, beyond), 0.0)


def at_zero_scale(fit: Fit, slopes: Floats, shares: Floats, epsilon: float) -> bool:
    """Whether this absolute-loss fit is the optimum, which it is if its dual point is feasible."""
    return fit.converged and epsilon**2 * float(slopes @ (slopes / np.maximum(shares, 1e-300))) <= 1
