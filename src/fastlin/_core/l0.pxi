# The inner loops of the search for the best subset of columns, in solvers/search/l0.py.
#
# Uses: buffers, simd.

cdef enum:
    STEADY_SWEEPS = 3  # sweeps in a row with the same support, to stop; a refit finds the values
    MOST_THRESHOLD_SWEEPS = 50  # per call; the support is only a proposal, so it need not settle


def hard_threshold_sweeps(hessian, coef, correlations, order, double price):
    """Minimise a quadratic plus `price` for each non-zero, one coordinate at a time, in place.

    `correlations` is minus the gradient at `coef`.
    """
    cdef Py_ssize_t size = len(coef), j, k, n_steady = 0
    cdef const double* H = doubles(hessian, size * size)
    cdef const Py_ssize_t* visits = integers(order, size)
    cdef double* w = doubles(coef, size)
    cdef double* correlation = doubles(correlations, size)
    cdef double curvature, new
    with nogil:
        for _ in range(MOST_THRESHOLD_SWEEPS):
            n_steady += 1
            for k in range(size):
                j = visits[k]
                curvature = H[j * size + j]
                new = w[j] + correlation[j] / curvature if curvature > 0 else 0.0
                new = new if curvature * new * new > 2 * price else 0.0
                if new != w[j]:
                    axpy(size, w[j] - new, H + j * size, correlation)
                    n_steady *= (new == 0) == (w[j] == 0)
                    w[j] = new
            if n_steady == STEADY_SWEEPS:
                break


def exchange_gains(table, lost, correlations, unexplained):
    """Overwrite table[i, j] with the fall in the loss if column j replaced chosen column i.

    Dropping column i frees one unit direction. `lost[i]` is the fit's component along it, and
    table[i, j] on entry is column j's. `correlations` and `unexplained` are those of a `Subset`.
    """
    cdef Py_ssize_t count = len(lost), size = len(correlations), i, j
    cdef double* freed = doubles(table, count * size)
    cdef const double* taken = doubles(lost, count)
    cdef const double* correlation = doubles(correlations, size)
    cdef const double* left = doubles(unexplained, size)
    cdef double own, combined
    with nogil:
        for i in range(count):
            own = taken[i]
            for j in range(size):
                combined = correlation[j] + own * freed[j]
                freed[j] = 0.5 * (combined * combined / (left[j] + freed[j] * freed[j]) - own * own)
            freed += size
