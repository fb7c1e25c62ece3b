# Fused passes over X, which use each chunk of rows twice while it is in cache.
#
# Each covers the rows start..stop. Those that return an array return these rows' share of a sum.
#
# Uses: buffers, simd, losses, matrix.


def loss_pass(
    Matrix X, Py_ssize_t start, Py_ssize_t stop, Loss loss, targets, weights, offset,
    coef, double intercept, scores, slopes, curvatures,
):
    """The gradient in `coef` and then the loss, in one array. Fills in the last three arguments."""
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


def left_out_pass(
    Matrix X, Py_ssize_t start, Py_ssize_t stop, basis, centre, models, gains, shares,
    double constant, residuals, least_rooms,
):
    """Compute ridge's leave-one-out residuals, (y - fit) / (1 - leverage), for many alphas.

    `residuals` has the axes row, target and alpha, and holds the targets on entry. With z = x basis
    - centre, a row's fit is z . models and its leverage is share (z^2 . gains + constant).
    `least_rooms` is lowered to each row's least 1 - leverage.
    """
    cdef Py_ssize_t p = X.n_columns, n_alphas = gains.shape[0], width = len(models), i, j, k, end
    cdef const double* rotation = doubles(basis, p * p)
    cdef const double* middle = doubles(centre, p)
    cdef const double* w = doubles(models, width * p)
    cdef const double* gain = doubles(gains, n_alphas * p)
    cdef const double* s = doubles(shares, stop)
    cdef double* out = doubles(residuals, stop * width)
    cdef double* least = doubles(least_rooms, stop)
    cdef Scratch scratch = Scratch((BLOCK_ROWS + 1) * p + X.buffer_size())
    cdef double* squares = scratch.numbers() + BLOCK_ROWS * p
    cdef double* z
    cdef double room
    with nogil:
        while start < stop:
            end, z = min(start + BLOCK_ROWS, stop), scratch.numbers()
            X.block_dots(start, end, p, rotation, z, squares + p)
            for i in range(start, end):
                for j in range(p):
                    z[j] -= middle[j]
                    squares[j] = z[j] * z[j]
                for j in range(n_alphas):
                    # The floor, at the size of rounding, avoids a division by zero.
                    room = max(1 - s[i] * (dot(p, squares, gain + j * p) + constant), 1e-16)
                    least[i] = min(least[i], room)
                    for k from j <= k < width by n_alphas:
                        out[i * width + k] = (out[i * width + k] - dot(p, z, w + k * p)) / room
                z += p
            start = end
