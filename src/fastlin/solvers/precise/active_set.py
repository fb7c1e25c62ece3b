"""The minimum of a quadratic plus the penalty, by an active-set method (Lawson and Hanson, 1974).

    gradient . d + |root d|² / 2 + penalty(coef + d)

Coefficients are either held, usually at a kink or a bound, or in the support, where the penalty is
smooth. Each round takes Newton steps on the support, holding each coefficient that meets a kink,
and then releases the held one that most wants to move. The steps go through a QR factor of the
support's columns, so columns that agree to a dozen digits are still told apart.
"""

import numpy as np
import scipy.linalg

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import EPSILON, Floats, Indices
from fastlin.data.factor import QR_PIVOT, stacked_triangle

ROUNDS_PER_COEFFICIENT = 5  # a guard against cycling in rounding errors
GRADIENT_ROUNDING = 16 * EPSILON  # of the terms that a gradient is the sum of
SMALLEST_PIVOT = 64 * EPSILON  # with less, a step would add more error than it removes
REAL_SAVING = 1e-9  # of the penalty's slopes; a smaller imbalance among them is rounding


class Quadratic:
    """|root d|² / 2 plus the penalty, to be minimised with one gradient after another."""

    def __init__(self, root: Floats, penalty: kernels.Penalty) -> None:
        # The ridge joins the quadratic, which leaves a penalty of kinks alone.
        self.ridge = penalty.ridge()
        if self.ridge.any() or len(root) < penalty.size:
            root = stacked_triangle([root, np.diag(np.sqrt(self.ridge))])
        self.kinks = penalty.without_ridge()
        norms = np.linalg.norm(root, axis=0)
        self.units = np.where(norms > 0, norms, 1.0)
        self.columns = root / self.units
        # A ridge gives a column a part that no other has, however small.
        self.has_own_part = np.sqrt(self.ridge) > SMALLEST_PIVOT * self.units
        self._last: tuple[Indices, tuple[Floats, Floats, Indices]] | None = None

    def minimise(self, gradient: Floats, coef: Floats) -> tuple[Floats, Floats]:
        """The minimiser, and the step to it, which keeps the digits that adding it would lose."""
        search = _ActiveSet(self, gradient, coef)
        search.descend()
        for _ in range(ROUNDS_PER_COEFFICIENT * len(coef)):
            threads.checkpoint()
            if not search.release_one():
                break
            search.descend()
        return search.coef, search.step

    def factor(self, places: Indices) -> tuple[Floats, Floats, Indices]:
        """Q and R for as many of these columns as are independent, and which those are."""
        if len(places) == len(self.units) and self.has_own_part.all():
            return np.eye(len(places)), self.columns, places  # which are triangular already
        if self._last is None or not np.array_equal(self._last[0], places):
            q, r, order = scipy.linalg.qr(self.columns[:, places], pivoting=True)
            is_kept = (np.abs(r.diagonal()) > QR_PIVOT) | self.has_own_part[places[order]]
            r, kept = r[:, : is_kept.sum()], places[order[is_kept]]
            if not is_kept[: len(kept)].all():
                q, r = scipy.linalg.qr(self.columns[:, kept])
            self._last = places, (q, r, kept)
        return self._last[1]


class _ActiveSet:
    def __init__(self, quadratic: Quadratic, gradient: Floats, coef: Floats) -> None:
        size, self._kinks = len(coef), quadratic.kinks
        self._units, self._columns = quadratic.units, quadratic.columns
        self._has_own_part = quadratic.has_own_part
        self._has_zero_kink = self._kinks.thresholds() > 0
        self._first_gradient = gradient + quadratic.ridge * coef

        self.coef, self.step = coef.copy(), np.zeros(size)
        self._image = np.zeros(size)  # root @ step, kept up to date as that product would cancel
        self._is_refused = np.zeros(size, bool)
        # On the support: the penalty's slope, and the interval in which that slope holds.
        self._slopes, high = self._kinks.subgradients(coef)
        self._floors, self._ceilings = self._pieces(np.sign(coef))
        self._q, self._r, self._support = quadratic.factor(np.flatnonzero(self._slopes == high))

    def _pieces(self, signs: Floats) -> tuple[Floats, Floats]:
        """The ends of the smooth piece of the penalty on this side of zero."""
        floors = np.where(self._has_zero_kink & (signs > 0), 0.0, -np.inf)
        ceilings = np.where(self._has_zero_kink & (signs < 0), 0.0, np.inf)
        return self._kinks.project(floors), self._kinks.project(ceilings)

    def descend(self) -> None:
        """Reach the minimum over the support, or over what kinks leave of it."""
        while count := len(self._support):
            support, q, r = self._support, self._q[:, :count], self._r[:count]
            slopes = (self._first_gradient[support] + self._slopes[support]) / self._units[support]
            image = -(scipy.linalg.solve_triangular(r, slopes, trans="T") + self._image @ q)
            direction = scipy.linalg.solve_triangular(r, image) / self._units[support]
            length, place = self._first_kink(support, direction)
            self._image += min(length, 1.0) * (q @ image)
            if length >= 1:
                self._move(support, direction)
                return
            self._is_refused[support[place]] |= length == 0
            self._move(support, length * direction, place)
            self._hold(place)

    def release_one(self) -> bool:
        """Let the held coefficient that most wants to move do so. False if none wants to."""
        gradient = self._first_gradient + self._image @ self._columns * self._units
        low, high = self._kinks.subgradients(self.coef)
        noise = np.abs(self._first_gradient) + np.linalg.norm(self._image) * self._units
        urges = np.maximum(low + gradient, -gradient - high) - GRADIENT_ROUNDING * noise
        urges[self._support] = urges[self._is_refused] = 0
        j = int(np.argmax(urges / self._units))
        if not urges[j] > 0:
            return False
        sign = 1.0 if -gradient[j] > high[j] else -1.0
        self._slopes[j] = high[j] if sign > 0 else low[j]
        floors, ceilings = self._pieces(np.full(len(low), np.sign(self.coef[j]) or sign))
        self._floors[j], self._ceilings[j] = floors[j], ceilings[j]
        if self._is_independent(j) or self._exchange(j, sign, urges[j] / self._units[j]):
            self._q, self._r = scipy.linalg.qr_insert(
                self._q, self._r, self._columns[:, j], len(self._support), "col"
            )
            self._support = np.append(self._support, j)
        return True

    def _is_independent(self, j: int) -> bool:
        rest = self._columns[:, j] @ self._q[:, len(self._support) :]
        return bool(self._has_own_part[j] or np.linalg.norm(rest) > QR_PIVOT)

    def _exchange(self, j: int, sign: float, urge: float) -> bool:
        """Shift weight to column j from those of the support that it is a combination of.

        That changes no score, so it pays only if it lowers the penalty, and goes on up to a kink.
        Returns whether the column can then join the support.
        """
        count, moving = len(self._support), np.append(self._support, j)
        parts = scipy.linalg.solve_triangular(
            self._r[:count], self._columns[:, j] @ self._q[:, :count]
        )
        direction = sign * np.append(-parts, 1.0) / self._units[moving]
        changes = self._slopes[moving] * direction
        length, place = self._first_kink(moving, direction)
        # A kink beyond all the weight that there is to shift may come from rounding in `parts`.
        # It does not if the gradient, which is precise, promises the same saving.
        is_near = length <= 2 * np.abs(self.coef[moving]) @ self._units[moving]
        is_real = is_near or (length < np.inf and abs(changes.sum() + urge) < urge / 10)
        if not (is_real and changes.sum() < -REAL_SAVING * np.abs(changes).sum()):
            self._is_refused[j] = True
            return False
        self._move(moving, length * direction, place)
        if place == count:
            return False
        self._hold(place)
        self._is_refused[j] = not self._is_independent(j)
        return not self._is_refused[j]

    def _first_kink(self, moving: Indices, direction: Floats) -> tuple[float, int]:
        """How far the direction can be followed, and the place in `moving` that stops it."""
        ends = np.where(direction > 0, self._ceilings[moving], self._floors[moving])
        with np.errstate(all="ignore"):
            lengths = np.where(direction != 0, (ends - self.coef[moving]) / direction, np.inf)
        place = int(lengths.argmin())
        return float(lengths[place]), place

    def _move(self, moving: Indices, change: Floats, landing: int | None = None) -> None:
        """The coefficient at the place `landing` ends exactly on its kink."""
        floors, ceilings = self._floors[moving], self._ceilings[moving]
        new = np.clip(self.coef[moving] + change, floors, ceilings)
        if landing is not None:
            to_floor, to_ceiling = new[landing] - floors[landing], ceilings[landing] - new[landing]
            new[landing] = floors[landing] if to_floor < to_ceiling else ceilings[landing]
        self.coef[moving] = new
        self.step[moving] += change

    def _hold(self, place: int) -> None:
        self._q, self._r = scipy.linalg.qr_delete(self._q, self._r, place, which="col")
        self._support = np.delete(self._support, place)
