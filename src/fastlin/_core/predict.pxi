# Prediction: scores, probabilities, and shortcuts for a few rows, where the usual set-up would take
# longer than the arithmetic. A shortcut returns None if it does not apply.
#
# Uses: buffers, simd, elementary, matrix.

cdef enum:
    FEW_PRODUCTS = 100_000  # entries of X; with more, blocks and threads repay their set-up
    FEW_ROWS = 4  # rows of X; with more, packing the basis into strips repays its cost


cdef struct Table:  # a float64 array in C order
    const double* values
    Py_ssize_t size, width
    int ndim


cdef Table read_table(array) noexcept:
    """A view of a float64 array in C order, which the caller keeps alive. Else its size is -1."""
    cdef Py_buffer view
    cdef Table table = Table(NULL, -1, 0, 0)
    try:
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    except (BufferError, TypeError, ValueError):
        return table
    if view.format[0] == b"d" and view.format[1] == 0 and view.ndim and <size_t> view.buf % 8 == 0:
        table = Table(<const double*> view.buf, view.len // 8, view.shape[view.ndim - 1], view.ndim)
    PyBuffer_Release(&view)
    return table


def few_scores(X, coef, intercept):
    """The scores of one model on a small, finite, C-ordered float64 X, and else None."""
    cdef Table rows = read_table(X), model = read_table(coef)
    cdef Py_ssize_t p = rows.width, i
    if not (rows.ndim == 2 and 0 < rows.size <= FEW_PRODUCTS and model.size == model.width == p):
        return None
    cdef double shift = intercept.item() if isinstance(intercept, np.ndarray) else intercept
    scores = np.empty(rows.size // p)
    cdef double* out = doubles(scores, 1)
    for i in range(rows.size // p):
        out[i] = dot(p, rows.values + i * p, model.values) + shift
        if not fabs(out[i]) < INFINITY:
            return None
    return scores


def binary_probabilities(log_odds, bint as_logs):
    """The probabilities of the two classes, or their logarithms.

    They never tie for a positive score, so their argmax agrees with the predicted label.
    """
    cdef Py_ssize_t n = len(log_odds), i
    out = np.empty((n, 2))
    cdef const double* z = doubles(log_odds, n)
    cdef double* pair = doubles(out, 2 * n)
    cdef double size, tail, larger, smaller
    with nogil:
        for i in range(n):
            size = fabs(z[i])
            tail = vector_exp(-min(size, 700.0)) * (size < 700)  # the limit of vector_exp
            larger = -vector_log1p(tail) if as_logs else 1 / (1 + tail)
            smaller = larger - size if as_logs else larger * tail
            smaller -= DBL_EPSILON / 2 if smaller == larger and z[i] > 0 else 0.0
            pair[2 * i] = smaller if z[i] > 0 else larger
            pair[2 * i + 1] = larger if z[i] > 0 else smaller
    return out


def scores_pass(Matrix X, Py_ssize_t start, Py_ssize_t stop, coef, double intercept, scores):
    """Fill in the scores of these rows, and return whether all are finite."""
    cdef const double* w = doubles(coef, X.n_columns)
    cdef double* z = doubles(scores, stop)
    cdef Py_ssize_t i, end, n_faults = 0
    with nogil:
        while start < stop:
            end = min(start + X.chunk, stop)
            X.dots(start, end, w, z + start, False)
            for i in range(start, end):
                n_faults += not fabs(z[i]) < INFINITY
                z[i] += intercept
            start = end
    return n_faults == 0


def few_rbf_values(X, basis, double gamma):
    """The RBF kernel between a few finite float64 rows and a basis, and else None."""
    cdef Table rows = read_table(X), points = read_table(basis)
    cdef Py_ssize_t p = rows.width, i, j, k
    if not (rows.ndim == points.ndim == 2 and points.width == p and 0 < rows.size <= FEW_ROWS * p):
        return None
    cdef Py_ssize_t count = points.size // p
    values = np.empty((rows.size // p, count))
    cdef Scratch scratch = Scratch(p)
    cdef double* out = doubles(values, 0)
    cdef double* steps = scratch.numbers()
    if not dot(rows.size, rows.values, rows.values) < 1e100:
        return None
    for i in range(rows.size // p):
        for j in range(count):
            for k in range(p):
                steps[k] = rows.values[i * p + k] - points.values[j * p + k]
            out[i * count + j] = dot(p, steps, steps)
    for k in range(rows.size // p * count):
        out[k] = vector_exp(max(-gamma * out[k], -EXP_LIMIT))
    return values
