# The `Loss` interface, and the squared, truncated squared and logistic losses.
#
# A call handles a run of rows, with targets y, scores z and sample weights s. A row's slope and
# curvature are the first and second derivatives of its loss in z. Its dual value is the variable of
# the loss's convex conjugate, which equals the slope at the optimum.
#
# Uses: buffers, simd, elementary.

cdef enum:
    LOSS_RUN = 1024  # the most rows that one call gets, so that its values fit on the stack
    MOST_NEWTON_STEPS = 60  # for one row's equation; only a guard, as the loops stop on convergence

cdef extern from *:
    """
    /* The least curvature, relative to the loss's own scale. It keeps Newton steps finite where the
       loss is a straight line. */
    #define CURVATURE_FLOOR 1e-10
    """
    const double CURVATURE_FLOOR


cdef inline double step_to_slope(
    double wanted, double slope, double curvature, double score
) noexcept nogil:
    """The change in the score that should bring its slope to `wanted`.

    This is a Newton step on the logarithm of the slope, which is nearly straight in a link's tails.
    The step is limited to 4 + |score|, as a tiny curvature would send it arbitrarily far.
    """
    cdef double ratio = wanted / slope if slope else -1.0, reach = 4 + fabs(score)
    cdef double change = slope * log(max(ratio, 1e-9)) if ratio >= 0 else wanted - slope
    return clip(change / max(curvature, 1e-300), -reach, reach)


cdef inline bint misses_slope(double wanted, double slope) noexcept nogil:
    """Whether the slope is over 1% off. Closer than that, a Newton step predicts what is left."""
    return fabs(wanted - slope) > 0.01 * fabs(wanted) + 1e-30


cdef class Loss:
    """A loss needs only `derivatives`. The other methods have general, slower defaults."""

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        """Each row's loss, and s times its first and second derivatives in z."""

    cdef void divergences(
        self, Py_ssize_t n, const double* y, const double* z, const double* dual, double* out
    ) noexcept nogil:
        """Each row's share of the duality gap: loss(z) + conjugate(dual) - z dual.

        The share is 0 where `dual` is the slope at z. By default the conjugate is evaluated at the
        score whose slope is `dual`, which Newton's method finds. If it fails, the share is
        infinite.
        """
        cdef double ones[LOSS_RUN]
        cdef double scores[LOSS_RUN]
        cdef double values[LOSS_RUN]
        cdef double slopes[LOSS_RUN]
        cdef double curvatures[LOSS_RUN]
        cdef double steps[LOSS_RUN]
        cdef Py_ssize_t i, attempt, n_moving
        for i in range(n):
            ones[i], scores[i] = 1, z[i]
        for attempt in range(MOST_NEWTON_STEPS):
            self.derivatives(n, y, scores, ones, values, slopes, curvatures)
            n_moving = 0
            for i in range(n):
                if attempt == 0:
                    out[i] = values[i]
                steps[i] = step_to_slope(dual[i], slopes[i], curvatures[i], scores[i])
                if misses_slope(dual[i], slopes[i]):
                    n_moving += 1
            if n_moving == 0 or attempt == MOST_NEWTON_STEPS - 1:
                break
            axpy(n, 1, steps, scores)
        for i in range(n):
            out[i] += dual[i] * (scores[i] - z[i]) - values[i]
            out[i] += fabs(steps[i] * (dual[i] - slopes[i]))  # twice what one more step gains
            if misses_slope(dual[i], slopes[i]):
                out[i] = INFINITY

    cdef double dual_step(self, double y, double z, double q, double old) noexcept nogil:
        """One row's step of dual coordinate ascent: the u that is the slope at z - q (u - old).

        `q` is how far the row's score moves per unit of its dual value. The default is Newton's
        method within a bracket. It stops at steps under 0.1, in the score and relative to the
        slope, since the next visit to the row corrects what is left.
        """
        cdef double one = 1, score = z, low = -INFINITY, high = INFINITY
        cdef double value = 0, slope = 0, curvature = 0, excess, step = 0
        for _ in range(MOST_NEWTON_STEPS):
            self.derivatives(1, &y, &score, &one, &value, &slope, &curvature)
            excess = score - z + q * (slope - old)
            step = -excess / (1 + q * curvature)
            if not fabs(step * curvature) > 0.1 * fabs(slope) and not fabs(step) > 0.1:
                break
            low, high = (low, score) if excess > 0 else (score, high)
            score = score + step if low < score + step < high else (low + high) / 2
        return slope + curvature * step

    cdef double slack(self, double y, double z, double dual) noexcept nogil:
        """How far z can move before this dual value has to. Negative if it has to already."""
        return 0

    cdef double total(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef double values[LOSS_RUN]
        cdef double total = 0
        cdef Py_ssize_t i, run
        for i from 0 <= i < n by LOSS_RUN:
            run = min(n - i, LOSS_RUN)
            self.derivatives(run, y + i, z + i, s + i, values, slopes + i, curvatures + i)
            total += dot(run, values, s + i)
        return total

    def evaluate(self, targets, scores, weights, slopes, curvatures):
        """Return the weighted sum of the losses, and fill in their weighted derivatives."""
        cdef Py_ssize_t n = len(targets)
        cdef const double* y = doubles(targets, n)
        cdef const double* z = doubles(scores, n)
        cdef const double* s = doubles(weights, n)
        cdef double* first = doubles(slopes, n)
        cdef double* second = doubles(curvatures, n)
        cdef double total
        with nogil:
            total = self.total(n, y, z, s, first, second)
        return total

    def gap(self, targets, scores, weights, dual, double scale):
        """The loss's share of the duality gap, at `scale` times the weighted dual point."""
        cdef Py_ssize_t n = len(targets), i, k, run
        cdef const double* y = doubles(targets, n)
        cdef const double* z = doubles(scores, n)
        cdef const double* s = doubles(weights, n)
        cdef const double* u = doubles(dual, n)
        cdef double unweighted[LOSS_RUN]
        cdef double values[LOSS_RUN]
        cdef double total = 0
        with nogil:
            for i from 0 <= i < n by LOSS_RUN:
                run = min(n - i, LOSS_RUN)
                for k in range(run):
                    unweighted[k] = scale * u[i + k] / max(s[i + k], 1e-300)
                self.divergences(run, y + i, z + i, unweighted, values)
                for k in range(run):
                    values[k] = values[k] if s[i + k] else 0.0
                total += dot(run, values, s + i)
        return max(total, 0.0)


cdef class Squared(Loss):
    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double error, weight
        for i in range(n):
            error, weight = z[i] - y[i], s[i]
            values[i] = 0.5 * error * error
            slopes[i] = weight * error
            curvatures[i] = weight

    cdef void divergences(
        self, Py_ssize_t n, const double* y, const double* z, const double* dual, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double difference
        for i in range(n):
            difference = z[i] - y[i] - dual[i]
            out[i] = 0.5 * difference * difference

    cdef double dual_step(self, double y, double z, double q, double old) noexcept nogil:
        return (z - y + q * old) / (1 + q)


cdef class TruncatedSquared(Loss):
    """min((z - y)^2, cap), which is not convex."""

    cdef double cap

    def __init__(self, double cap):
        self.cap = cap

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double error, cap = self.cap
        for i in range(n):
            error = z[i] - y[i]
            values[i] = min(error * error, cap)
            curvatures[i] = 2 * s[i] if error * error < cap else 0.0
            slopes[i] = curvatures[i] * error


cdef inline double logistic_tail(double margin) noexcept nogil:
    """exp(-|margin|), the odds of the less likely label."""
    return vector_exp(-min(fabs(margin), EXP_LIMIT))


cdef class Logistic(Loss):
    """log(1 + exp(-y z)). Its slope is -y times `miss`, the probability of the other label."""

    cdef void derivatives(
        self, Py_ssize_t n, const double* y, const double* z, const double* s,
        double* values, double* slopes, double* curvatures,
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double label, weight, margin, tail, likelier, miss
        for i in range(n):
            label, weight, margin = y[i], s[i], y[i] * z[i]
            tail = logistic_tail(margin)
            likelier = 1 / (1 + tail)
            miss = tail * likelier if margin > 0 else likelier
            values[i] = max(-margin, 0.0) + vector_log1p(tail)
            slopes[i] = -label * weight * miss
            curvatures[i] = weight * max(tail * likelier * likelier, CURVATURE_FLOOR * miss)

    cdef void divergences(
        self, Py_ssize_t n, const double* y, const double* z, const double* dual, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef double margin, raw, miss, value
        for i in range(n):
            margin, raw = y[i] * z[i], -y[i] * dual[i]
            miss = clip(raw, 0, 1)
            value = (
                max(miss * margin, (miss - 1) * margin) + vector_log1p(logistic_tail(margin))
                + miss * vector_log(miss) + (1 - miss) * vector_log(1 - miss)
            )
            # The conjugate is infinite unless `raw` is a probability, to within rounding.
            out[i] = value if fabs(raw - miss) <= 1e-15 else INFINITY

    cdef double dual_step(self, double y, double z, double q, double old) noexcept nogil:
        # Solve margin = base + q miss(margin). The equation has one inflection, at 0, so Newton's
        # method converges as long as it stays on the root's side of that.
        cdef double margin = y * z, base = y * (z + q * old), miss = 0, rate = 0, step = 0
        cdef double side = 1 if base + 0.5 * q > 0 else -1
        for _ in range(100):
            margin = side * clip(side * (margin + step), 0, EXP_LIMIT)
            miss = 1 / (1 + exp(margin))
            rate = miss * (1 - miss)
            step = (base + q * miss - margin) / (1 + q * rate)
            step = clip(step, -EXP_LIMIT - margin, EXP_LIMIT - margin)
            if fabs(step) < 0.1:  # so short a step can be applied linearly, below
                break
        return -y * clip(miss - rate * step, 0, 1)
