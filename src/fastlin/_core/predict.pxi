from cpython.buffer cimport PyBUF_FORMAT

cdef enum:
    FEW_PRODUCTS = 100_000  # with more, blocks and threads repay their set-up


cdef struct Table:  # of float64, in C order
    const double* values
    Py_ssize_t size, width
    int ndim


cdef Table read_table(array) noexcept:
    """Its size is -1 if the array is of any other kind. The caller keeps the array alive."""
    cdef Py_buffer view
    cdef Table table = Table(NULL, -1, 0, 0)
    try:
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    except (BufferError, TypeError, ValueError):
        return table
    if view.format[0] == b"d" and view.format[1] == 0 and view.ndim:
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
    """The probabilities of the two classes, or their logarithms. The larger is never in a tie."""
    cdef Py_ssize_t n = len(log_odds), i
    out = np.empty((n, 2))
    cdef const double* z = doubles(log_odds, n)
    cdef double* pair = doubles(out, 2 * n)
    cdef double size, tail, larger, smaller
    with nogil:
        for i in range(n):
            size = fabs(z[i])
            tail = vector_exp(-min(size, 700.0)) * (size < 700)
            larger = -vector_log1p(tail) if as_logs else 1 / (1 + tail)
            smaller = larger - size if as_logs else larger * tail
            smaller -= DBL_EPSILON / 2 if smaller == larger and z[i] > 0 else 0.0
            pair[2 * i] = smaller if z[i] > 0 else larger
            pair[2 * i + 1] = larger if z[i] > 0 else smaller
    return out
