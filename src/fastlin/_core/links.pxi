# More losses for two classes (probit, extreme value, noisy-or), and losses written in Python.
#
# The losses for classes are negative log-likelihoods of labels y = -1 or 1. They are computed in
# log space, so that they stay finite and accurate however wrong a score is.
#
# Uses: buffers, simd, elementary, losses.


cdef class Probit(Loss):
    """P(y = 1) is the normal distribution function at z. `hazard` is the inverse Mills ratio."""

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double margin, tail, hazard, excess
        cdef int depth
        for i in range(n):
            margin = min(y[i] * z[i], 25.0)  # beyond, the slope nears the slow subnormal range
            if margin > -20:
                tail = 0.5 * erfc(fabs(margin) / SQRT2)
                values[i] = -log1p(-tail) if margin > 0 else -log(tail)
                hazard = exp(-0.5 * margin * margin) / sqrt(2 * M_PI)
                hazard /= 1 - tail if margin > 0 else tail
                excess = hazard + margin
            else:  # erfc nears underflow, so use Laplace's continued fraction for the Mills ratio
                excess = 0
                for depth in range(12, 0, -1):
                    excess = depth / (excess - margin)
                hazard = excess - margin
                values[i] = 0.5 * margin * margin + log(hazard * sqrt(2 * M_PI))
            slopes[i], curvatures[i] = -y[i] * s[i] * hazard, s[i] * hazard * excess


cdef class ExtremeValue(Loss):
    """P(y = side) = 1 - exp(-exp(side z))."""

    cdef double side

    def __init__(self, double side):
        self.side = side

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double score, rate, probability, steepness, curvature
        for i in range(n):
            score = self.side * z[i]
            # Beyond these limits the loss goes on as a straight line, so nothing overflows.
            rate = exp(clip(score, -EXP_LIMIT, 200))
            if y[i] != self.side:
                values[i], steepness, curvature = rate * (1 + max(score - 200, 0.0)), rate, rate
            else:
                rate = min(rate, EXP_LIMIT)
                probability = -expm1(-rate)
                values[i] = -log1p(-exp(-rate)) if rate > 1 else -log(probability)
                values[i] -= min(score + EXP_LIMIT, 0.0)
                steepness = rate * exp(-rate) / probability
                curvature = steepness * max(rate / probability - 1, CURVATURE_FLOOR)
            slopes[i], curvatures[i] = -y[i] * s[i] * steepness, s[i] * curvature


cdef class NoisyOr(Loss):
    """P(y = 1) = 1 - exp(-z), for z >= 0."""

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double score, odds
        for i in range(n):
            if y[i] < 0:
                values[i], slopes[i], curvatures[i] = z[i], s[i], CURVATURE_FLOOR * s[i]
            else:
                score = clip(z[i], 1e-100, EXP_LIMIT)
                odds = 1 / expm1(score)
                values[i] = log1p(odds) if z[i] > 0 else 1e100
                slopes[i], curvatures[i] = -s[i] * odds, s[i] * odds * (1 + odds)

    cdef void divergences(
        self, Py_ssize_t n, const double* y, const double* z, const double* dual, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double odds
        for i in range(n):
            odds = -dual[i]
            if y[i] < 0:  # as z is not negative, any slope below 1 supports the loss
                out[i] = (1 - dual[i]) * z[i] if dual[i] <= 1 + 1e-12 else INFINITY
            elif odds < 0 or z[i] <= 0:
                out[i] = INFINITY
            else:
                out[i] = log1p(1 / expm1(min(z[i], EXP_LIMIT))) - log1p(odds) + odds * z[i]
                out[i] -= odds * log1p(1 / odds) if odds > 1e-300 else 0.0


cdef class CallbackLoss(Loss):
    """`function(y, z)` gives arrays of the values, slopes and curvatures."""

    cdef object function
    cdef readonly object failure  # the function's exception, which cannot pass through C loops

    def __init__(self, function):
        self.function = function

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            values[i] = slopes[i] = curvatures[i] = NAN
        with gil:
            try:
                if self.failure is None:
                    self.call(n, y, z, s, values, slopes, curvatures)
            except BaseException as error:
                self.failure = error

    cdef call(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ):
        given = np.empty((2, n))
        cdef double* table = doubles(given, 2 * n)
        cdef Py_ssize_t i
        for i in range(n):
            table[i], table[n + i] = y[i], z[i]
        found = np.array(np.broadcast_arrays(*self.function(given[0], given[1])), np.float64)
        table = doubles(found, 3 * n)
        for i in range(n):
            values[i], slopes[i] = table[i], s[i] * table[n + i]
            curvatures[i] = s[i] * table[2 * n + i]
