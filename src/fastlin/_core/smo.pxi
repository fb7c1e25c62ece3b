# Sequential minimal optimisation (SMO) for kernel SVMs, on a working set.
#
# It lowers b' K b / 2 - y' b + epsilon |b| within bounds. Each step raises one coefficient and
# lowers another as much, which keeps the sum of b. The pair is chosen by the second-order rule of
# Fan, Chen and Lin (2005).
#
# Uses: buffers, elementary.

cdef enum:
    PLACE_BITS = 13  # low bits of a `ranked` key that hold an index, which allows 8192 rows


cdef inline int64_t ranked(double value, Py_ssize_t place) noexcept nogil:
    """An integer that sorts as `value` does, with `place` in its low bits.

    A maximum of such keys vectorises, where an argmax would not.
    """
    cdef Bits bits
    bits.number = value
    cdef int64_t key = <int64_t> bits.integer
    key ^= <int64_t> (<uint64_t> (key >> 63) >> 1)
    return (key & ~<int64_t> ((1 << PLACE_BITS) - 1)) | place


cdef inline Py_ssize_t place_of(int64_t key) noexcept nogil:
    return key & ((1 << PLACE_BITS) - 1)


def smo_steps(
    gram, coef, residuals, lower, upper, double epsilon, double tolerance, Py_ssize_t most_steps
):
    """Update `coef`, and `residuals` = y - K coef, until no violation exceeds `tolerance`.

    Returns the number of steps. `gram` may have padded rows.
    """
    cdef Py_ssize_t n = len(coef), i, j, k, n_steps = 0
    cdef const double[:, :] table = gram
    cdef double* b = doubles(coef, n)
    cdef double* r = doubles(residuals, n)
    cdef const double* low = doubles(lower, n)
    cdef const double* high = doubles(upper, n)
    cdef Scratch scratch = Scratch(3 * n)
    cdef double* diagonal = scratch.numbers()
    cdef double* up = diagonal + n  # r + up is the gain from raising a coefficient
    cdef double* down = up + n  # and r + down the loss from lowering it
    cdef const double* first
    cdef const double* second
    cdef int64_t best = ranked(-INFINITY, 0), worst, start = best
    cdef double top, excess, own, step, ceiling, floor
    if n > 1 << PLACE_BITS or table.strides[1] != sizeof(double) and n > 1:
        raise ValueError("The working set is too large, or its rows are not contiguous.")
    with nogil:
        for k in range(n):
            diagonal[k] = table[k, k]
            set_margins(b[k], low[k], high[k], epsilon, up + k, down + k)
            best = max(best, ranked(r[k] + up[k], k))
        while n_steps < most_steps:
            i = place_of(best)
            first, top, own = &table[i, 0], r[i] + up[i], diagonal[i]
            best = worst = start
            for k in range(n):
                excess = max(top - (r[k] + down[k]), 0.0)
                # Duplicate rows have no curvature between them, so it has a floor at rounding.
                step = excess / max(own + diagonal[k] - 2 * first[k], 1e-14 * fabs(own) + 1e-100)
                best = max(best, ranked(excess * step, k))
                worst = max(worst, ranked(excess, k))
            j, k = place_of(best), place_of(worst)
            if not top - (r[k] + down[k]) > tolerance:
                break
            second = &table[j, 0]
            ceiling = 0 if b[i] < 0 < epsilon else high[i]
            floor = 0 if b[j] > 0 and epsilon > 0 else low[j]
            step = (top - (r[j] + down[j])) / max(own + diagonal[j] - 2 * first[j], 1e-100)
            step = min(step, ceiling - b[i], b[j] - floor)
            b[i] = ceiling if step == ceiling - b[i] else b[i] + step
            b[j] = floor if step == b[j] - floor else b[j] - step
            set_margins(b[i], low[i], high[i], epsilon, up + i, down + i)
            set_margins(b[j], low[j], high[j], epsilon, up + j, down + j)
            best = start
            for k in range(n):
                r[k] -= step * (first[k] - second[k])
                best = max(best, ranked(r[k] + up[k], k))
            n_steps += 1
    return n_steps


cdef inline void set_margins(
    double b, double low, double high, double epsilon, double* up, double* down
) noexcept nogil:
    """Minus the slope of epsilon |b| as b rises, and as it falls. Infinite at a bound."""
    up[0] = -INFINITY if b >= high else epsilon if b < 0 else -epsilon
    down[0] = INFINITY if b <= low else -epsilon if b > 0 else epsilon
