"""The state of stochastic gradient descent on one linear model, and its steps.

It lowers the mean loss plus the penalty, one row at a time. The model is held in the lazy form of
dual averaging, as _core/sgd.pxi describes: a `pull` (minus the summed gradients) and a `stiffness`
for each column, and the `mass` of all the steps so far. `training.py` decides when to stop.

The default rule needs no scaling and no tuning. Each column is measured in its own spread. Steps
are implicit (Toulis and Airoldi, 2017), so none overshoots. Step t moves its row's score by about 1
/ sqrt(t / d) of a Newton step on that row, where d counts the coefficients that the data decide and
the penalty does not. Where the penalty decides, the rate becomes 1 / (alpha t).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.centring import Centred
from fastlin.data.design import Design
from fastlin.losses import Loss
from fastlin.solvers.stochastic.stream import Moments, spread_out

TARGET, WEIGHT, OFFSET, SCORE = range(4)  # the columns of the kernel's table
PULL, STIFFNESS = range(2)  # and of its state
# Of a Newton step, at first; larger steps end noisier, and smaller ones unfinished.
STEP_SHARE = 0.5
INTERCEPT_SHARE = 0.2  # the same for the intercept, whose rate is set separately
HELD_BOOST = 60  # factor on the steps if the ridge outweighs the data in every column, as on text
# A stage's steps over all those before it; the rate is set afresh for each stage.
STAGE_GROWTH = 0.5
SHORTEST_STAGE = 16  # rows; a shorter stage would spend most of its time on setting the rate
LONGEST_STAGE = 100_000  # rows; Ctrl-C is noticed between stages
LANE_ROWS = 8000  # rows in a stage; from here, two threads (lanes) take half each, and are averaged
CURVATURE_ROWS = 500  # recent rows that estimate the loss's curvature, which need only be rough
IMMOVABLE = 1e300  # the stiffness of a column that has not varied, so that it takes no steps
SAME_MODEL = 1e-10  # a relative difference that may be rounding, after a move to another processor


def _shallow_copy[T](original: T) -> T:
    """`copy.copy` goes through pickling's protocol, which a small batch would notice."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin


class Rows(NamedTuple):
    """A batch that is ready for steps."""

    matrix: kernels.Matrix
    table: Floats
    design: Design
    """In the caller's coordinates, as `Run.model` is."""


class Run:
    def __init__(self, loss: Loss, penalty: kernels.Penalty, fit_intercept: bool) -> None:
        self.loss, self.fit_intercept, self.n_steps = loss, fit_intercept, 0
        self._strengths = *penalty.terms, penalty.weights
        self._state = np.zeros((penalty.size + 1, 2))
        self._state[:, STIFFNESS] = np.append(
            np.ones(penalty.size), 1 if fit_intercept else IMMOVABLE
        )
        self._centre, self._squares = np.zeros(penalty.size), np.ones(penalty.size)
        self._mass = self._rate = 0.0
        self._moments, self._n_seen = Moments(penalty.size), 0
        self._secant = np.zeros(2)  # a running ratio, which stands in for the loss's curvature
        self._sums = np.zeros(penalty.size + 2)  # of the models so far, and their count

    def copy(self) -> Run:
        """A run that can take steps without changing this one, whose arrays may be read-only."""
        twin = _shallow_copy(self)
        twin._state, twin._sums = np.array(self._state), np.array(self._sums)
        twin._moments = _shallow_copy(self._moments)
        return twin

    def widen(self, places: Indices, n_columns: int) -> None:
        """Move the columns to `places`, among new ones that were zero in every row so far."""
        state = np.zeros((n_columns + 1, 2))
        state[:, STIFFNESS] = self._state[0, STIFFNESS]  # a named schedule needs them all equal
        state[np.append(places, -1)] = self._state
        self._state = state
        self._sums = np.append(spread_out(self._sums[:-2], places, n_columns), self._sums[-2:])
        self._centre = spread_out(self._centre, places, n_columns)
        self._squares = spread_out(self._squares, places, n_columns)
        self._moments.widen(places, n_columns)

    def continue_from(self, coef: Floats, intercept: float) -> None:
        """Take this model in place of the run's own, if they differ, and restart the average."""
        own_coef, own_intercept = self.model(averaged=True)
        if own_intercept == intercept and (own_coef == coef).all():
            return
        own, given = np.append(own_coef, own_intercept), np.append(coef, intercept)
        if (np.abs(given - own) > SAME_MODEL * np.abs(own)).any():
            self._sums = np.zeros(len(self._sums))
            self.set_model(coef, intercept)

    def configure(self, loss: Loss, penalty: kernels.Penalty) -> None:
        """Carry on from the same model, with a loss and a penalty that may have changed."""
        self.loss = loss
        if penalty.terms != self._strengths[:2]:
            model, self._strengths = self.model(), (*penalty.terms, penalty.weights)
            self._mass = 0.0  # the old gradients would outweigh the new penalty for ever
            self.set_model(*model)

    def penalty(self) -> kernels.Penalty:
        return kernels.ElasticNet(len(self._centre), *self._strengths)

    def _shrinkage(self) -> tuple[Floats | float, Floats | float]:
        l1, l2, weights = self._strengths
        masses = self._mass if weights is None else self._mass * weights
        return l1 * masses, l2 * masses

    def model(self, averaged: bool = False) -> tuple[Floats, float]:
        """The coefficients and the intercept: the latest, or on request their running average."""
        if averaged and self._sums[-1]:
            return self._sums[:-2] / self._sums[-1], float(self._sums[-2] / self._sums[-1])
        model = kernels.sgd_model(self.penalty(), self._state, self._mass, IMMOVABLE)
        return model[:-1], float(model[-1] * self.fit_intercept - self._centre.dot(model[:-1]))

    def set_model(self, coef: Floats, intercept: float) -> None:
        """Set the state to one that gives this model."""
        (threshold, ridge), (pulls, stiffness) = self._shrinkage(), self._state[:-1].T
        # A column that has not varied yet gets no steps, but must hold a coefficient it is given.
        stiffness[(stiffness >= IMMOVABLE) & (coef != 0)] = 1.0
        moved = (
            coef * (np.where(stiffness < IMMOVABLE, stiffness, 0) + ridge)
            + np.sign(coef) * threshold
        )
        pulls[:] = np.where(coef == 0, np.minimum(np.maximum(pulls, -threshold), threshold), moved)
        if self.fit_intercept:
            self._state[-1, PULL] = (intercept + self._centre @ coef) * self._state[-1, STIFFNESS]

    def read(
        self, data: Centred, targets: Floats, weights: Floats, offset: Floats | None,
        rescales: bool, is_stream: bool = False,
    ) -> Rows:  # fmt: skip
        """Prepare a batch. With `rescales`, columns are measured in their spreads so far.

        A column that does not vary loses its coefficient, unless later batches may need it.
        """
        data.columns()  # which checks X
        if rescales and weights.any():
            model = self.model()
            if self.n_steps == 0 and self.loss.is_of_residual and not (model[0].any() or model[1]):
                model = model[0], self.loss.best_constant(targets, weights / weights.sum())
            self._moments.add(data, float(weights.sum()))
            self._n_seen += int(np.count_nonzero(weights))
            self._centre, self._squares = self._moments.basis(self.fit_intercept)
            varies = self._squares > 1e-200
            self._state[:-1, STIFFNESS] = np.where(varies, self._squares, IMMOVABLE)
            coef, intercept = model
            if not is_stream:
                intercept += float(self._centre[~varies] @ coef[~varies])
                coef = coef * varies
            self.set_model(coef, intercept)
        table = np.zeros((len(targets), 4))
        table[:, TARGET], table[:, WEIGHT] = targets, weights
        table[:, OFFSET] = 0.0 if offset is None else offset
        design = data.unshifted_design
        centred = design.shifted(self._centre) if self._centre.any() else design
        return Rows(centred.by_rows(), table, design)

    def steps(
        self,
        rows: Rows,
        order: Indices,
        schedule: Callable[[Floats], Floats] | None = None,
        average_from: float = math.inf,
    ) -> None:
        """Step on these rows, by the default rule or at the rates `schedule` gives for each t."""
        if schedule is None and self.n_steps == 0 and len(order):
            rows.table[:, SCORE] = self.model()[1] + rows.table[:, OFFSET]
            self._measure_curvature(rows.table[order[:CURVATURE_ROWS]])
        while len(order):
            length = max(STAGE_GROWTH * self.n_steps, SHORTEST_STAGE, len(self._centre) / 100)
            if self.n_steps + 1 < average_from:
                length = min(length, average_from - 1 - self.n_steps)
            length = int(min(length, LONGEST_STAGE))
            stage, order = order[:length], order[length:]
            if schedule is None:
                rates = np.full(len(stage), self._default_rate(len(stage)))
            else:
                rates = schedule(self.n_steps + 1.0 + np.arange(len(stage), dtype=np.float64))
            self._stage(rows, stage, rates, schedule is None, self.n_steps + 1 >= average_from)
            self.n_steps += len(stage)
            if schedule is None:
                self._measure_curvature(rows.table.take(stage[-CURVATURE_ROWS:], axis=0))

    def _stage(
        self, rows: Rows, order: Indices, rates: Floats, is_default: bool, averages: bool
    ) -> None:
        n_lanes = 2 if is_default and len(order) >= LANE_ROWS else 1
        states = [self._state, self._state.copy()] if n_lanes == 2 else [self._state]
        sums = [np.zeros(len(self._sums)) if averages else None for _ in states]
        kernel, penalty = self.loss.kernel(), self.penalty()

        def lane(k: int) -> float:
            part = slice(k * len(order) // n_lanes, (k + 1) * len(order) // n_lanes)
            return kernels.sgd_steps(
                rows.matrix, kernel, penalty, rows.table, order[part], n_lanes * rates[part],
                states[k], self._mass, is_default, sums[k],
            )  # fmt: skip

        threads.checkpoint()
        self._mass = sum(threads.map_tasks(lane, n_lanes)) / n_lanes
        if n_lanes == 2:
            self._state += states[1]
            self._state /= 2
        for part in sums:
            if part is not None:
                part[-2] -= self._centre @ part[:-2]
                self._sums += part

    def _measure_curvature(self, table: Floats) -> None:
        """Update the estimate of the curvature, as the slopes' sizes over the residuals' sizes.

        That is a secant, which unlike a second derivative also exists for piecewise linear losses.
        """
        targets, weights, _, scores = np.ascontiguousarray(table.T)
        slopes = np.empty(len(table))
        self.loss.kernel().evaluate(targets, scores, np.ones(len(table)), slopes, slopes.copy())
        force, total = weights.dot(np.abs(slopes)), weights.sum()
        if self.loss.is_of_residual:
            distance = weights @ np.abs((scores - targets) * (slopes != 0))
        # Margins have a natural scale of about 2. The secant falls as the classes come apart, and
        # the added 0.05 keeps it from reaching zero, which would make the steps infinite.
        else:
            force, distance = force + 0.05 * total, 2 * total
        self._secant = self._secant * 0.5 ** (len(table) / CURVATURE_ROWS) + (force, distance)

    def _default_rate(self, length: int) -> float:
        """The weight of each step in the next stage. Also sets the intercept's stiffness."""
        force, distance = self._secant.tolist()
        curvature = force / distance if force and distance else 1.0
        curvature *= self._moments.total / self._n_seen
        penalty, t = self.penalty(), self.n_steps + length / 2
        norm, square, held, n_varying = kernels.sgd_mobility(
            penalty, self._state, self._mass, self._squares, curvature
        )
        # How far a step should move its score. norm² / square is the effective count of columns.
        reach = STEP_SHARE / curvature / math.sqrt(1 + t / (1 + norm**2 / max(square, 1e-300)))
        # The noise of a long step is harmless if the ridge holds nearly every coefficient. The
        # sixth power keeps the boost small until it does.
        reach *= 1 + HELD_BOOST * (held / max(n_varying, 1)) ** 6
        rate = reach / norm if norm > 1e-300 else self._rate or reach
        if self._mass:  # under a ridge, equal weights give the rate 1 / (alpha t)
            ceiling = self._mass / self.n_steps * (1 if penalty.has_ridge else 2)
            rate = min(rate, max(ceiling, reach / max(n_varying, 1)))
        if self.fit_intercept:
            own_rate = INTERCEPT_SHARE / curvature / math.sqrt(4 + t)
            self._state[-1] *= rate / own_rate / self._state[-1, STIFFNESS]
        self._rate = rate
        return rate
