# The hinge, Huber, quantile and epsilon-insensitive losses, as one loss with one dual.
#
# Each is the maximum of a concave quadratic over an interval of dual values, so they differ only in
# that interval, a zone of zero loss (epsilon), and how far the kink is rounded (smoothing).
#
# Uses: buffers, simd, losses, penalty.


cdef class Piecewise(Loss):
    """The largest u (z - y) - epsilon |u| - smoothing u^2 / 2, for u from lower to upper.

    With `is_of_margin`, those limits are for the label +1, and are mirrored for -1.
    """

    cdef readonly double lower, upper, epsilon, smoothing
    cdef readonly bint is_of_margin
    cdef double lean  # shifts the rounded zone of a `smoothed` loss, to centre it on the kink

    def __init__(
        self, double lower, double upper, double epsilon, double smoothing, bint is_of_margin
    ):
        self.lower, self.upper, self.is_of_margin = lower, upper, is_of_margin
        self.epsilon, self.smoothing = epsilon, smoothing

    def smoothed(self, double reach):
        """This loss with each kink rounded off, up to a distance of `reach` on both sides."""
        cdef double smoothing = 2 * reach / (self.upper - (0 if self.epsilon else self.lower))
        cdef Piecewise loss = Piecewise(
            self.lower, self.upper, max(self.epsilon - reach, 0), smoothing, self.is_of_margin
        )
        loss.lean = smoothing / 2
        return loss

    cdef inline Interval box(self, double y) noexcept nogil:
        """The interval of the dual value, for a row with this target."""
        cdef Interval box
        cdef bint is_mirrored = self.is_of_margin & (y < 0)
        box.low = -self.upper if is_mirrored else self.lower
        box.high = -self.lower if is_mirrored else self.upper
        return box

    cdef inline double best_dual(self, double y, double error, double stiffness) noexcept nogil:
        """The u that maximises `payoff`, with `stiffness` in place of the smoothing."""
        cdef Interval box = self.box(y)
        cdef double excess = error - clip(error, -self.epsilon, self.epsilon)
        return clip(excess / max(stiffness, 1e-200), box.low, box.high)

    cdef inline double payoff(self, double u, double error) noexcept nogil:
        return u * (error - 0.5 * self.smoothing * u) - self.epsilon * fabs(u)

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef double curvature = 1 / self.smoothing if self.smoothing else 1.0
        cdef double steepness = 1 / max(self.smoothing, 1e-200), half = 0.5 * self.smoothing
        cdef double epsilon = self.epsilon, lean = self.lean, error, excess, u, low, high, weight
        cdef Interval plus = self.box(1), minus = self.box(-1)
        cdef double plus_shift = lean * (plus.low + plus.high) if lean else 0.0
        cdef double minus_shift = lean * (minus.low + minus.high) if lean else 0.0
        cdef Py_ssize_t i
        for i in range(n):  # on local copies and without calls, so that it vectorises
            low, high = minus.low if y[i] < 0 else plus.low, minus.high if y[i] < 0 else plus.high
            error, weight = z[i] - y[i] + (minus_shift if y[i] < 0 else plus_shift), s[i]
            excess = (error - clip(error, -epsilon, epsilon)) * steepness
            u = clip(excess, low, high)
            values[i], slopes[i] = u * (error - half * u) - epsilon * fabs(u), weight * u
            # This is positive on the quadratic part of the loss, and the rest is straight.
            excess = min(excess - low, high - excess, fabs(error) - epsilon + 1e-300)
            curvatures[i] = weight * (curvature if excess > 0 else CURVATURE_FLOOR * curvature)

    cdef void divergences(
        self, Py_ssize_t n, const double* y, const double* z, const double* dual, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double error, best
        for i in range(n):
            error = z[i] - y[i]
            best = self.best_dual(y[i], error, self.smoothing)
            out[i] = self.payoff(best, error) - self.payoff(dual[i], error)

    cdef double dual_step(self, double y, double z, double q, double old) noexcept nogil:
        return self.best_dual(y, z - y + q * old, self.smoothing + q)

    cdef double slack(self, double y, double z, double dual) noexcept nogil:
        cdef Interval box = self.box(y)
        cdef double error = z - y - self.smoothing * dual
        cdef double rise = INFINITY, fall = INFINITY
        if dual < box.high:
            rise = (self.epsilon if dual >= 0 else -self.epsilon) - error
        if dual > box.low:
            fall = error + (self.epsilon if dual <= 0 else -self.epsilon)
        return min(rise, fall)

    def confine(self, targets, weights, dual):
        """The nearest weighted dual point within the limits."""
        cdef Py_ssize_t n = len(targets), i
        confined = np.empty(n)
        cdef const double* y = doubles(targets, n)
        cdef const double* s = doubles(weights, n)
        cdef const double* u = doubles(dual, n)
        cdef double* out = doubles(confined, n)
        cdef Interval box
        with nogil:
            for i in range(n):
                box = self.box(y[i])
                out[i] = clip(u[i], s[i] * box.low, s[i] * box.high) if s[i] else 0.0
        return confined
