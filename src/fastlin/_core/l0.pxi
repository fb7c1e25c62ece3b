# The inner loops of the search for the best subset of columns.

cdef enum:
    STEADY_SWEEPS = 3  # that leave the support as it is; a refit will find the values
    MOST_THRESHOLD_SWEEPS = 50


def hard_threshold_sweeps(hessian, coef, pulls, order, double price):
    """Minimise a quadratic plus `price` for each non-zero, one coordinate at a time, in place.

    `pulls` is minus the gradient at `coef`.
    """
    cdef Py_ssize_t size = len(coef), j, k, n_steady = 0
    cdef const double* H = doubles(hessian, size * size)
    cdef const Py_ssize_t* visits = integers(order, size)
    cdef double* w = doubles(coef, size)
    cdef double* pull = doubles(pulls, size)
    cdef double curvature, new
    with nogil:
        for _ in range(MOST_THRESHOLD_SWEEPS):
            n_steady += 1
            for k in range(size):
                j = visits[k]
                curvature = H[j * size + j]
                new = w[j] + pull[j] / curvature if curvature > 0 else 0.0
                new = new if curvature * new * new > 2 * price else 0.0
                if new != w[j]:
                    axpy(size, w[j] - new, H + j * size, pull)
                    n_steady *= (new == 0) == (w[j] == 0)
                    w[j] = new
            if n_steady == STEADY_SWEEPS:
                break


def exchange_gains(table, lost, pulls, leftovers):
    """Turn `table` into the gain of exchanging its row's column for its column's, in place.

    Dropping column i takes `lost[i]` off the whitened fit, and frees `table[i, j]` of column j.
    """
    cdef Py_ssize_t count = len(lost), size = len(pulls), i, j
    cdef double* freed = doubles(table, count * size)
    cdef const double* taken = doubles(lost, count)
    cdef const double* pull = doubles(pulls, size)
    cdef const double* left = doubles(leftovers, size)
    cdef double own, force
    with nogil:
        for i in range(count):
            own = taken[i]
            for j in range(size):
                force = pull[j] + own * freed[j]
                freed[j] = 0.5 * (force * force / (left[j] + freed[j] * freed[j]) - own * own)
            freed += size
