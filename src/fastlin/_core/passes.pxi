# Passes that use each chunk of rows twice while it is in cache. Each covers rows start..stop, and
# returns that block's share of a sum.


def loss_pass(
    Matrix X, Py_ssize_t start, Py_ssize_t stop, Loss loss, targets, weights, offset,
    coef, double intercept, scores, slopes, curvatures,
):
    """The gradient followed by the loss, in one array. Fills in the three vectors of rows."""
    out = np.zeros(X.n_columns + 1)
    cdef double* gradient = doubles(out, X.n_columns + 1)
    cdef const double* y = doubles(targets, stop)
    cdef const double* s = doubles(weights, stop)
    cdef const double* shift = doubles(offset, stop)
    cdef const double* w = doubles(coef, X.n_columns)
    cdef double* z = doubles(scores, stop)
    cdef double* u = doubles(slopes, stop)
    cdef double* h = doubles(curvatures, stop)
    cdef Py_ssize_t i, end
    with nogil:
        while start < stop:
            end = min(start + X.chunk, stop)
            X.dots(start, end, w, z + start, False)
            for i in range(start, end):
                z[i] += intercept + shift[i] if shift else intercept
            gradient[X.n_columns] += loss.total(
                end - start, y + start, z + start, s + start, u + start, h + start
            )
            X.axpys(start, end, u + start, gradient, False)
            start = end
    return out


def hessian_pass(Matrix X, Py_ssize_t start, Py_ssize_t stop, curvatures, vector, double constant):
    """X' diag(curvatures) (X vector + constant)."""
    out = np.zeros(X.n_columns)
    cdef double* product = doubles(out, X.n_columns)
    cdef const double* h = doubles(curvatures, stop)
    cdef const double* v = doubles(vector, X.n_columns)
    cdef Scratch scratch = Scratch(X.chunk)
    cdef double* z = <double*> scratch.start
    cdef Py_ssize_t i, end
    with nogil:
        while start < stop:
            end = min(start + X.chunk, stop)
            X.dots(start, end, v, z, False)
            for i in range(end - start):
                z[i] = h[start + i] * (z[i] + constant)
            X.axpys(start, end, z, product, False)
            start = end
    return out
