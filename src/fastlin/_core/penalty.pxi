# Penalties as the solvers see them: the interface, and the elastic net that implements it.
#
# The elastic net is a sum of one `Term` per coefficient, which the compiled solvers read directly.
#
# Uses: buffers, simd.

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, sqrt

# No strength zeroes a ridge, so its path starts where this share of it as an L1 term would.
cdef double RIDGE_L1_RATIO = 1e-3

cdef enum:
    MANY_TERMS = 200  # their costs take as long to compute as one call of NumPy

cdef struct Term:  # l1 |w| + l2 w^2 / 2 on [lower, upper]
    double l1, l2, lower, upper

cdef struct Interval:
    double low, high


cdef inline double term_minimiser(Term term, double slope, double curvature) noexcept nogil:
    """The w that minimises slope w + curvature w^2 / 2 + term(w). It may be infinite."""
    cdef double excess = fabs(slope) - term.l1
    cdef double free = copysign(excess / (curvature + term.l2), -slope) if excess > 0 else 0.0
    return clip(free, term.lower, term.upper)


cdef inline Interval subgradients(Term term, double w) noexcept nogil:
    cdef Interval found
    found.low = term.l2 * w + (term.l1 if w > 0 else -term.l1) if w > term.lower else -INFINITY
    found.high = term.l2 * w + (-term.l1 if w < 0 else term.l1) if w < term.upper else INFINITY
    return found


cdef inline bint is_smooth_at(Term term, double w) noexcept nogil:
    return term.lower < w < term.upper and (w != 0 or term.l1 == 0)


cdef inline double term_gap(Term term, double w, double pull) noexcept nogil:
    """term(w) + conjugate(pull) - w pull, which is 0 where pull is a subgradient at w."""
    cdef double best = term_minimiser(term, -pull, 0)
    if fabs(best) == INFINITY:
        return INFINITY
    return (best - w) * (pull - 0.5 * term.l2 * (best + w)) - term.l1 * (fabs(best) - fabs(w))


cdef inline double nudged_pull(Term term, double w, double gradient, double slack) noexcept nogil:
    """Minus the gradient, moved towards optimality by at most its rounding error."""
    cdef Interval optimal = subgradients(term, w)
    return clip(clip(-gradient, optimal.low, optimal.high), -gradient - slack, -gradient + slack)


cdef inline Py_ssize_t next_in_use(Py_ssize_t n, const double* w, Py_ssize_t j) noexcept nogil:
    """The first place from j on where w is not zero, or n. A wide model is nearly all zeros."""
    while j + 4 <= n and (fabs(w[j]) + fabs(w[j + 1])) + (fabs(w[j + 2]) + fabs(w[j + 3])) == 0:
        j += 4
    while j < n and w[j] == 0:
        j += 1
    return j


cdef inline double reach_of(Py_ssize_t n, const double* w, const double* scales) noexcept nogil:
    """The size of the terms that a score is the sum of."""
    cdef double reach = 0
    cdef Py_ssize_t j = next_in_use(n, w, 0)
    while j < n:
        reach += fabs(w[j]) * scales[j]
        j = next_in_use(n, w, j + 1)
    return reach


def reach(coef, column_scales):
    return reach_of(len(coef), doubles(coef, len(coef)), doubles(column_scales, len(coef)))


cdef inline double gradient_noise(double reach, double dual_norm, double curvature) noexcept nogil:
    """The rounding error in the gradient of a unit column: from its long sum, and from w."""
    return 1e-12 * dual_norm + 32 * DBL_EPSILON * curvature * reach


cdef class Penalty:
    """strength * sum_j weights_j r(w_j), within bounds. The arrays may be None.

    This class holds what all penalties share. A subclass adds the mathematics of its own r:
    `value`, `prox`, `gaps`, `candidates`, `largest_strength` and `as_elastic_net`.
    """

    cdef readonly Py_ssize_t size
    cdef readonly double strength
    cdef readonly object weights, lower, upper

    is_elastic_net = False
    is_smooth = False
    has_kinks = True

    def __init__(self, Py_ssize_t size, double strength, weights=None, lower=None, upper=None):
        self.size, self.strength = size, strength
        self.weights, self.lower, self.upper = weights, lower, upper

    def rebuilt(self, Py_ssize_t size, double factor, weights, lower, upper):
        """The same r at `factor` times the strength, with other weights and bounds."""
        raise NotImplementedError

    @property
    def holds_all(self):
        """Whether every coefficient is penalised."""
        return self.strength > 0 and (self.weights is None or bool(self.weights.all()))

    def is_free(self):
        """For each coefficient, whether it has no penalty. It may still have bounds."""
        return self.weighted(self.strength) == 0

    def weighted(self, double multiplier):
        """`multiplier` times each coefficient's weight."""
        if self.weights is not None:
            return multiplier * self.weights
        values = np.empty(self.size)
        values.fill(multiplier)  # np.full takes four times as long, which small fits notice
        return values

    def scaled(self, double factor):
        return self.rebuilt(self.size, factor, self.weights, self.lower, self.upper)

    def take(self, columns):
        """The penalty on these columns alone."""
        arrays = [a if a is None else a[columns] for a in (self.weights, self.lower, self.upper)]
        return self.rebuilt(len(columns), 1.0, *arrays)

    def with_free(self, Py_ssize_t count, double lower=-INFINITY):
        """This penalty, followed by `count` coefficients that have none."""
        tails = (self.weighted(1), 0), (self.lower, lower), (self.upper, INFINITY)
        arrays = [a if a is None else np.append(a, np.full(count, tail)) for a, tail in tails]
        return self.rebuilt(self.size + count, 1.0, *arrays)

    def repeated(self, Py_ssize_t count):
        """This penalty on `count` coefficients for each of its own, side by side."""
        own = self.weights, self.lower, self.upper
        arrays = [a if a is None else a.repeat(count) for a in own]
        return self.rebuilt(self.size * count, 1.0, *arrays)

    def at_rest(self):
        """The coefficients that the penalty alone would choose."""
        return self.project(np.zeros(self.size))

    def project(self, coef):
        """The nearest point within the bounds."""
        return coef if self.lower is None else np.clip(coef, self.lower, self.upper)


@cython.final
cdef class ElasticNet(Penalty):
    """sum_j weights_j (l1 |w_j| + l2 w_j^2 / 2), within bounds."""

    cdef double l1, l2
    cdef const double* weight_of
    cdef const double* lower_of
    cdef const double* upper_of

    is_elastic_net = True

    def __init__(self, Py_ssize_t size, double l1, double l2, weights=None, lower=None, upper=None):
        self.size, self.strength, self.l1, self.l2 = size, l1 + l2, l1, l2
        self.weights, self.weight_of = weights, doubles(weights, size)
        self.lower, self.lower_of = lower, doubles(lower, size)
        self.upper, self.upper_of = upper, doubles(upper, size)

    def rebuilt(self, Py_ssize_t size, double factor, weights, lower, upper):
        return ElasticNet(size, factor * self.l1, factor * self.l2, weights, lower, upper)

    @property
    def is_smooth(self):
        return self.l1 == 0 and self.lower is None

    @property
    def has_kinks(self):
        """Whether it has one at zero, which makes models sparse."""
        return self.l1 > 0

    @property
    def has_ridge(self):
        return self.l2 > 0

    @property
    def terms(self):
        """The strengths of the L1 and the L2 term, for whoever has to store them."""
        return self.l1, self.l2

    def thresholds(self):
        """For each coefficient, the largest gradient that leaves it at zero."""
        return self.weighted(self.l1)

    def ridge(self):
        """For each coefficient, the penalty's curvature."""
        return self.weighted(self.l2)

    def without_ridge(self):
        return ElasticNet(self.size, self.l1, 0.0, self.weights, self.lower, self.upper)

    def as_elastic_net(self, coef):
        return self

    def largest_strength(self, gradient, curvatures, double loss):
        """The least strength at which this gradient moves no penalised coefficient from rest."""
        weights, rest = self.weighted(self.l1 / self.strength or RIDGE_L1_RATIO), self.at_rest()
        lower, upper = (-INFINITY, INFINITY) if self.lower is None else (self.lower, self.upper)
        can_move = (weights > 0) & np.where(
            gradient < 0, (rest >= 0) & (upper > rest), (rest <= 0) & (lower < rest)
        )
        return float(np.max(np.abs(gradient[can_move]) / weights[can_move], initial=0.0))

    cdef inline Term term(self, Py_ssize_t j) noexcept nogil:
        cdef Term term
        cdef double weight = self.weight_of[j] if self.weight_of else 1.0
        term.l1, term.l2 = weight * self.l1, weight * self.l2
        term.lower = self.lower_of[j] if self.lower_of else -INFINITY
        term.upper = self.upper_of[j] if self.upper_of else INFINITY
        return term

    def value(self, coef):
        cdef const double* w = doubles(coef, self.size)
        cdef double total = 0
        cdef Term term
        cdef Py_ssize_t j = next_in_use(self.size, w, 0)
        while j < self.size:
            term = self.term(j)
            total += (term.l1 + 0.5 * term.l2 * fabs(w[j])) * fabs(w[j])
            j = next_in_use(self.size, w, j + 1)
        return total

    def prox(self, coef, gradient, curvatures):
        """The minimiser of the penalty plus gradient . d + sum_j curvatures_j d_j^2 / 2."""
        result = np.empty(self.size)
        cdef const double* w = doubles(coef, self.size)
        cdef const double* g = doubles(gradient, self.size)
        cdef const double* h = doubles(curvatures, self.size)
        cdef double* out = doubles(result, self.size)
        cdef Py_ssize_t j
        with nogil:
            for j in range(self.size):
                out[j] = term_minimiser(self.term(j), g[j] - h[j] * w[j] if h[j] else 0.0, h[j])
        return result

    def subgradients(self, coef):
        """The least and the greatest slope of each term at `coef`, which differ at a kink."""
        result = np.empty((2, self.size))
        cdef const double* w = doubles(coef, self.size)
        cdef double* out = doubles(result, 2 * self.size)
        cdef Interval found
        cdef Py_ssize_t j
        for j in range(self.size):
            found = subgradients(self.term(j), w[j])
            out[j], out[self.size + j] = found.low, found.high
        return result

    def rounding_costs(
        self, coef, column_scales, double dual_norm, double curvature, double objective,
        double gap, costs,
    ):
        """What `gaps` may have missed by forgiving each gradient its rounding error.

        An error e in a coefficient's gradient hides e times its distance from the optimum, and the
        penalty limits that distance. Returns the greatest cost, the error for a unit column, and
        the `reach_of` the model. `costs`, unless it is None, gets each column's cost as if all
        columns were like it.
        """
        cdef const double* w = doubles(coef, self.size)
        cdef const double* scales = doubles(column_scales, self.size)
        cdef double* out = doubles(costs, self.size)
        cdef double reach = reach_of(self.size, w, scales)
        cdef double noise = gradient_noise(reach, dual_norm, curvature)
        cdef double greatest = 0, error, cost, by_ridge
        cdef Term term
        cdef Py_ssize_t j, first = 0, stop = self.size
        if self.size > MANY_TERMS and not (out or self.weight_of or self.lower_of):
            first = column_scales.argmax()  # all terms are alike, so this one costs the most
            stop = first + 1
        for j in range(first, stop):
            term, error = self.term(j), noise * scales[j]
            cost = self.size * error * (term.upper - term.lower) if error else 0.0
            if term.l1:  # no optimum has more penalty than this whole objective
                cost = min(cost, 2 * objective * error / term.l1)
            if term.l2:
                by_ridge = self.size * error * error / (2 * term.l2)
                cost = min(cost, by_ridge + 2 * sqrt(gap * by_ridge))
            greatest = max(greatest, cost)
            if out:
                out[j] = cost
        return greatest, noise, reach

    def gaps(self, coef, gradient, column_scales, double dual_norm, double curvature):
        """The penalty's share of the duality gap, given X' dual as `gradient`.

        Returns that share; the factor that shrinks the dual point into the L1 constraints; the
        share at the shrunken point; and the squared distance from optimality, for unit columns.
        """
        cdef const double* w = doubles(coef, self.size)
        cdef const double* g = doubles(gradient, self.size)
        cdef const double* scales = doubles(column_scales, self.size)
        cdef Scratch scratch = Scratch(self.size)
        cdef Py_ssize_t* unsettled = <Py_ssize_t*> scratch.start
        # Coefficients so large that rounding hides the gradient must not pass as optimal.
        cdef double noise = min(
            gradient_noise(reach_of(self.size, w, scales), dual_norm, curvature), 1e-3 * dual_norm
        )
        cdef double plain = 0, shrunken = 0, factor = 1, distance = 0, pull, excess
        cdef Py_ssize_t j, k, count = 0
        cdef Interval optimal
        cdef Term term
        with nogil:
            for j in range(self.size):
                term = self.term(j)
                if w[j] == 0 and fabs(g[j]) <= term.l1:
                    continue
                unsettled[count] = j
                count += 1
                pull = nudged_pull(term, w[j], g[j], noise * scales[j])
                plain += term_gap(term, w[j], pull)
                optimal = subgradients(term, w[j])
                excess = pull - clip(pull, optimal.low, optimal.high)
                if excess != 0 and scales[j] > 0:
                    distance += (excess / scales[j]) * (excess / scales[j])
                if 0 < term.l1 < fabs(pull) and w[j] != (term.upper if pull > 0 else term.lower):
                    factor = min(factor, term.l1 / fabs(pull) * (1 - 2 * DBL_EPSILON))
            for k in range(count if factor < 1 else 0):
                j = unsettled[k]
                term = self.term(j)
                pull = factor * nudged_pull(term, w[j], g[j], noise * scales[j])
                shrunken += term_gap(term, w[j], pull)
        return max(plain, 0.0), factor, max(shrunken if factor < 1 else plain, 0.0), distance

    def candidates(self, coef, gradient, column_scales, double margin):
        """The columns that are in use, or within `margin` times their L1 weight of moving.

        Returns them with a priority: infinite if in use, else the violation for a unit column.
        """
        cdef const double* w = doubles(coef, self.size)
        cdef const double* g = doubles(gradient, self.size)
        cdef const double* scales = doubles(column_scales, self.size)
        columns, priorities = np.empty(self.size, np.intp), np.empty(self.size)
        cdef Py_ssize_t* found = integers(columns, self.size)
        cdef double* priority = doubles(priorities, self.size)
        cdef Py_ssize_t j, count = 0
        cdef double violation
        cdef Interval optimal
        cdef Term term
        with nogil:
            for j in range(self.size):
                term = self.term(j)
                if w[j] == 0 and fabs(g[j]) < (1 - margin) * term.l1:
                    continue
                optimal = subgradients(term, w[j])
                violation = max(optimal.low + g[j], -g[j] - optimal.high)
                if w[j] != 0 and term.lower < w[j] < term.upper:
                    violation = INFINITY
                if violation > -margin * term.l1 and (scales[j] > 0 or w[j] != 0):
                    found[count], priority[count] = j, violation / scales[j]
                    count += 1
        return columns[:count], priorities[:count]
