# Coordinate descent on a quadratic plus the penalty, whatever the loss and the storage.
#
# `Quadratic` has the one sweep. Its subclasses say how to get a slope and how to follow a move:
# from the columns of X here, from a Gram matrix in gram_cd.pxi, and from an L-BFGS model in
# low_rank_cd.pxi.
#
# Uses: buffers, simd, penalty, matrix.


cdef class Quadratic:
    """A convex quadratic that can tell its slope along a coordinate, and follow a move."""

    cdef double* scales  # the square roots of the Hessian's diagonal
    # Counts for the last sweep. A switch is a move onto, off or across a kink of the penalty.
    cdef Py_ssize_t n_moves, n_switches

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return 0

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        pass

    cdef double descend(
        self, ElasticNet penalty, double* w, Py_ssize_t count, const Py_ssize_t* order, double noise
    ) noexcept nogil:
        """Minimise along each coordinate in turn. Returns a lower bound on the decrease.

        `noise` is the rounding error in the slope of a unit column. Callers pass at most an eighth
        of what the certificate forgives, so that a skipped move does not keep the gap open.
        """
        cdef double decrease = 0, curvature, new, step
        cdef Py_ssize_t j, k
        cdef bint switches
        cdef Term term
        self.n_moves = self.n_switches = 0
        for k in range(count):
            j = order[k] if order else k
            term = penalty.term(j)
            curvature = self.scales[j] * self.scales[j]
            if curvature == 0:
                w[j] = clip(0, term.lower, term.upper)
                continue
            new = term_minimiser(term, self.slope(j) - curvature * w[j], curvature)
            step = new - w[j]
            curvature += term.l2
            # Skip moves that only follow rounding errors, but always land on a kink.
            if step == 0 or (
                fabs(step) * curvature <= noise * self.scales[j] and is_smooth_at(term, new)
            ):
                continue
            switches = is_smooth_at(term, new) != is_smooth_at(term, w[j])
            self.n_switches += switches or (new * w[j] < 0 < term.l1)
            self.n_moves += 1
            self.move(j, step)
            w[j] = new
            decrease += 0.5 * curvature * step * step
        return decrease


cdef class ColumnQuadratic(Quadratic):
    """gradient . d + sum_i curvatures_i (x_i . d - means . d)^2 / 2, on chosen columns of X.

    It keeps X d, then means . d, in `state`, so a move costs only the column's non-zeros.
    `curvatures` may be None if they are all equal. `total` is their sum.
    """

    cdef Matrix transpose
    cdef Py_ssize_t size
    cdef const Py_ssize_t* columns
    cdef const double* gradient
    cdef const double* means
    cdef const double* curvatures
    cdef double* state
    cdef double total
    cdef object owners

    def __init__(
        self, Matrix transpose, columns, gradient, curvatures, double total, means, scales, state
    ):
        self.transpose, self.size, self.total = transpose, len(columns), total
        self.columns = integers(columns, self.size)
        self.gradient = doubles(gradient, self.size)
        self.curvatures = doubles(curvatures, transpose.n_columns)
        self.means = doubles(means, self.size)
        self.scales = doubles(scales, self.size)
        self.state = doubles(state, transpose.n_columns + 1)
        self.owners = columns, gradient, curvatures, means, scales, state

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t n = self.transpose.n_columns
        cdef double product = self.transpose.row_dot(self.columns[j], self.state, self.curvatures)
        if not self.curvatures:
            product *= self.total / n
        return self.gradient[j] + product - self.total * self.means[j] * self.state[n]

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        self.transpose.row_axpy(self.columns[j], step, self.state)
        self.state[self.transpose.n_columns] += step * self.means[j]

    def sweep(self, ElasticNet penalty, coef, order, double dual_norm):
        """One pass over the coordinates in `order`. Returns a lower bound on the decrease."""
        cdef Py_ssize_t count = len(order)
        cdef const Py_ssize_t* visits = integers(order, count)
        cdef double* w = doubles(coef, self.size)
        cdef double decrease
        with nogil:
            decrease = self.descend(
                penalty, w, count, visits,
                gradient_noise(reach_of(self.size, w, self.scales), dual_norm, 1) / 8,
            )
        return decrease

    def shift(self, steps):
        """Move every coordinate by its step."""
        cdef const double* step = doubles(steps, self.size)
        cdef Py_ssize_t j
        with nogil:
            for j in range(self.size):
                if step[j] != 0:
                    self.move(j, step[j])


def column_moments(Matrix transpose, Py_ssize_t start, Py_ssize_t stop, columns, weights, out):
    """For k in start..stop, the weighted sum of column columns[k] and of its square, to out[k]."""
    cdef const Py_ssize_t* column = integers(columns, stop)
    cdef const double* h = doubles(weights, transpose.n_columns)
    cdef double* sums = doubles(out, 2 * stop)
    cdef Py_ssize_t k
    with nogil:
        for k in range(start, stop):
            transpose.dots(column[k], column[k] + 1, h, sums + 2 * k, False)
            transpose.dots(column[k], column[k] + 1, h, sums + 2 * k + 1, True)
