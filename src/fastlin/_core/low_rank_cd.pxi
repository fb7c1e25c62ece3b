# Coordinate descent on an L-BFGS model, whose Hessian is a diagonal plus a matrix of low rank.
#
# Uses: buffers, simd, penalty, cd.


cdef class LowRankQuadratic(Quadratic):
    """gradient . d + d' (diag(diagonal) + U diag(signs) U') d / 2."""

    cdef Py_ssize_t size, rank
    cdef const double* diagonal
    cdef const double* U
    cdef const double* signs
    cdef double* slopes  # without the low-rank part
    cdef double* projections  # signs * U' d
    cdef object owners

    def __init__(self, diagonal, factors, signs):
        self.size, self.rank = len(diagonal), len(signs)
        self.diagonal, self.signs = doubles(diagonal, self.size), doubles(signs, self.rank)
        self.U = doubles(factors, self.size * self.rank)
        # The negative terms can cancel the diagonal, so a floor keeps each curvature positive.
        scales = np.sqrt(np.maximum(diagonal + np.square(factors) @ signs, 1e-8 * diagonal))
        self.scales = doubles(scales, self.size)
        self.owners = diagonal, factors, signs, scales

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return self.slopes[j] + dot(self.rank, self.U + j * self.rank, self.projections)

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        cdef Py_ssize_t k
        self.slopes[j] += step * self.diagonal[j]
        for k in range(self.rank):
            self.projections[k] += step * self.signs[k] * self.U[j * self.rank + k]

    def minimise(self, ElasticNet penalty, start, gradient, orders, double accuracy):
        """Sweep in each of the orders, until the moves are `accuracy` times the first sweep's."""
        coef, slopes, projections = start.copy(), gradient.copy(), np.zeros(self.rank)
        cdef double* w = doubles(coef, self.size)
        cdef const Py_ssize_t* visits
        cdef double decrease, goal = -1
        self.slopes, self.projections = doubles(slopes, self.size), doubles(projections, self.rank)
        for order in orders:
            visits = integers(order, self.size)
            with nogil:
                decrease = self.descend(penalty, w, self.size, visits, 0)
            if decrease <= max(goal, 0):
                break
            goal = max(goal, accuracy * accuracy * decrease)
        return coef
