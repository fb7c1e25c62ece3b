# The multinomial loss: its value, gradient, Hessian products, duality gap and dual sweep.
#
# Scores, slopes and coefficients are stored by rows, with a column for each of `width` classes.
#
# Uses: buffers, simd, elementary, losses, matrix.


cdef double softmax_rows(
    Py_ssize_t n, Py_ssize_t width, const double* y, const double* z, const double* s,
    double* slopes,
) noexcept nogil:
    """The weighted loss. The slopes are s times the probabilities, less 1 for the label."""
    cdef Py_ssize_t i, k, label
    cdef double total = 0, top, others, own, scale
    cdef double* row
    for i in range(n):
        top = z[i * width]
        for k in range(width):
            top = max(top, z[i * width + k])
        for k in range(width):
            slopes[i * width + k] = max(z[i * width + k] - top, -EXP_LIMIT)
        own = slopes[i * width + <Py_ssize_t> y[i]]
        if own == -EXP_LIMIT:  # add back what the clipping took off the loss
            total += s[i] * (top - z[i * width + <Py_ssize_t> y[i]] - EXP_LIMIT)
    for k in range(n * width):
        slopes[k] = vector_exp(slopes[k])
    for i in range(n):
        row, label = slopes + i * width, <Py_ssize_t> y[i]
        own, row[label] = row[label], 0
        others = total_of(width, row)
        total += s[i] * log1p(others / own)
        row[label], scale = -others, s[i] / (own + others)
        for k in range(width):
            row[k] *= scale
    return total


cdef void softmax_curve(
    Py_ssize_t n, Py_ssize_t width, const double* y, const double* s, const double* slopes,
    double* change,
) noexcept nogil:
    """Turn a change in the scores into the change in the slopes."""
    cdef Py_ssize_t i, k, label
    cdef double own, mean
    for i in range(n):
        # Measured from the label's change, so that nothing cancels when its probability is near 1.
        label = <Py_ssize_t> y[i]
        own = change[label]
        for k in range(width):
            change[k] -= own
        mean = dot(width, slopes, change) / s[i] if s[i] else 0.0
        for k in range(width):
            change[k] = slopes[k] * (change[k] - mean)
        change[label] -= s[i] * mean
        slopes, change = slopes + width, change + width


def softmax_loss(
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, labels, scores, weights, slopes
):
    """The weighted loss of these rows. Fills in their slopes."""
    cdef const double* y = doubles(labels, stop)
    cdef const double* s = doubles(weights, stop)
    cdef const double* z = doubles(scores, stop * width)
    cdef double* u = doubles(slopes, stop * width)
    cdef double total = 0
    cdef Py_ssize_t i
    with nogil:
        for i from start <= i < stop by BLOCK_ROWS:
            total += softmax_rows(
                min(BLOCK_ROWS, stop - i), width, y + i, z + i * width, s + i, u + i * width
            )
    return total


def softmax_pass(
    Matrix X, Py_ssize_t start, Py_ssize_t stop, labels, weights, offset, coef, intercept,
    scores, slopes,
):
    """The gradient in the coefficients, then that in the intercepts, then the loss.

    With `scores` of None, it instead multiplies the Hessian at `slopes` by coef and intercept.
    """
    cdef Py_ssize_t width = len(intercept), size = X.n_columns * width, i, end, count
    out = np.zeros(size + width + 1)
    cdef double* sums = doubles(out, size + width + 1)
    cdef const double* y = doubles(labels, stop)
    cdef const double* s = doubles(weights, stop)
    cdef const double* shift = doubles(offset, stop * width)
    cdef const double* w = doubles(coef, size)
    cdef const double* b = doubles(intercept, width)
    cdef double* all_scores = doubles(scores, stop * width)
    cdef double* all_slopes = doubles(slopes, stop * width)
    cdef Scratch scratch = Scratch(X.buffer_size() + BLOCK_ROWS * width)
    cdef double* buffer = scratch.numbers()
    cdef double* z = buffer + X.buffer_size()
    cdef double* u
    with nogil:
        while start < stop:
            end, u = min(start + BLOCK_ROWS, stop), all_slopes + start * width
            count = end - start
            if all_scores:
                z = all_scores + start * width
            X.block_dots(start, end, width, w, z, buffer)
            for i in range(count):
                axpy(width, 1, b, z + i * width)
            if shift:
                axpy(count * width, 1, shift + start * width, z)
            if all_scores:
                sums[size + width] += softmax_rows(count, width, y + start, z, s + start, u)
            else:
                softmax_curve(count, width, y + start, s + start, u, z)
                u = z
            for i in range(count):
                axpy(width, 1, u + i * width, sums + size)
            X.block_axpys(start, end, width, u, sums, buffer, True)
            start = end
    return out


def softmax_change(Py_ssize_t width, labels, weights, slopes, change):
    """Turn a change in the scores into the change in the slopes, in place."""
    cdef Py_ssize_t n = len(labels)
    cdef const double* y = doubles(labels, n)
    cdef const double* s = doubles(weights, n)
    cdef const double* u = doubles(slopes, n * width)
    cdef double* out = doubles(change, n * width)
    with nogil:
        softmax_curve(n, width, y, s, u, out)


def softmax_gap(
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, labels, scores, weights, dual, double scale
):
    """These rows' share of the gap.

    It is the Kullback-Leibler divergence of the dual point's probabilities from those of the
    scores, and is infinite if a probability is negative by more than rounding.
    """
    cdef const double* y = doubles(labels, stop)
    cdef const double* s = doubles(weights, stop)
    cdef const double* z = doubles(scores, stop * width)
    cdef const double* u = doubles(dual, stop * width)
    cdef Scratch scratch = Scratch(3 * BLOCK_ROWS * width)
    cdef double* probs = scratch.numbers()
    cdef double* terms = probs + BLOCK_ROWS * width
    cdef double total = 0, factor, least = 0
    cdef Py_ssize_t first, i, k, count, label
    cdef const double* row
    with nogil:
        for first from start <= first < stop by BLOCK_ROWS:
            count = min(BLOCK_ROWS, stop - first)
            total += softmax_rows(count, width, y + first, z + first * width, s + first, terms)
            for i in range(count):
                factor, label = scale / max(s[first + i], 1e-300), <Py_ssize_t> y[first + i]
                row = z + (first + i) * width
                for k in range(width):
                    probs[i * width + k] = factor * u[(first + i) * width + k]
                    total -= scale * u[(first + i) * width + k] * (row[k] - row[label])
                probs[i * width + label] += 1
            for k in range(count * width):
                least = min(least, probs[k])
            for k in range(count * width):
                terms[k] = max(probs[k], 0.0) * vector_log(max(probs[k], 0.0))
            for i in range(count):
                total += s[first + i] * total_of(width, terms + i * width)
    return total if least >= -1e-15 else INFINITY


def softmax_dual_sweep(
    Matrix X, labels, weights, offset, norms, order, probs, coef, intercept, double inverse_l2,
    double intercept_norm,
):
    """As `dual_sweep`, where a row's dual value is its probabilities, less 1 for its label."""
    cdef Py_ssize_t width = len(intercept), count = len(order), n = X.n_rows, i, k, visit
    cdef const double* y = doubles(labels, n)
    cdef const double* s = doubles(weights, n)
    cdef const double* shift = doubles(offset, n * width)
    cdef const double* norm = doubles(norms, n)
    cdef const Py_ssize_t* visits = integers(order, count)
    cdef double* all_probs = doubles(probs, n * width)
    cdef double* w = doubles(coef, X.n_columns * width)
    cdef double* b = doubles(intercept, width)
    cdef Scratch scratch = Scratch(3 * width + X.buffer_size())
    cdef double* z = scratch.numbers()
    cdef double* new = z + width
    cdef double* old
    cdef double gain = 0, q
    with nogil:
        for visit in range(count):
            i = visits[visit]
            X.row_prefetch(visits[min(visit + 1, count - 1)], visits[min(visit + 2, count - 1)])
            X.block_dots(i, i + 1, width, w, z, z + 3 * width)
            old, q = all_probs + i * width, s[i] * (norm[i] + intercept_norm)
            for k in range(width):
                z[k] += b[k] + q * old[k] + (shift[i * width + k] if shift else 0.0)
            damped_softmax(width, z, q, new, z + 2 * width)
            for k in range(width):
                z[k], old[k] = s[i] * (old[k] - new[k]), new[k]
                b[k] += intercept_norm * z[k]
                gain += 0.5 * (norm[i] + intercept_norm) * z[k] * z[k]
                z[k] *= inverse_l2
            X.block_axpys(i, i + 1, width, z, w, z + 3 * width, True)
    return gain


cdef void damped_softmax(
    Py_ssize_t width, const double* z, double q, double* probs, double* logs
) noexcept nogil:
    """Solve probs = softmax(z - q probs), by Newton's method on their logarithms."""
    cdef Py_ssize_t k
    cdef double top = z[0], total, level, spread, largest, step
    for k in range(width):
        top = max(top, z[k])
    for k in range(width):
        logs[k] = z[k] - top
    for attempt in range(MOST_NEWTON_STEPS):
        for k in range(width):
            probs[k] = vector_exp(clip(logs[k], -EXP_LIMIT, EXP_LIMIT))
        total = total_of(width, probs)
        level = spread = largest = 0
        for k in range(width):
            probs[k] /= total
            step = probs[k] / (1 + q * probs[k])
            level += step * (z[k] - q * probs[k] - logs[k])
            spread += step
        if attempt and top < 1e-4:  # the next visit to this row corrects what is left
            break
        for k in range(width):
            step = (z[k] - q * probs[k] - logs[k] - level / spread) / (1 + q * probs[k])
            logs[k] += clip(step, -2, 2)  # the linear model of exp holds only nearby
            largest = max(largest, fabs(step))
        top = largest * largest  # roughly the error that is left
