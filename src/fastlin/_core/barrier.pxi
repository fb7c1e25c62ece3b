# The elementwise part of each step of the interior point method in solvers/kinked.
#
# Uses: buffers, simd.

cdef extern from *:
    """
    /* The share of the way to the nearest limit that a step may go, so that it stays inside. */
    #define TO_BOUNDARY 0.9995
    """
    const double TO_BOUNDARY


cdef class Barrier:
    """The primal and dual variables for each row of a `Program`, and their next steps.

    A row's residual is split into positive slacks, `above - below`. Its dual value lies `head`
    under its upper limit and `foot` over its lower one. At the optimum the complementary products
    above * head and below * foot are zero, and until then their sum is the gap.

    An iteration calls `weigh`; then `aim` and `follow`, once for Mehrotra's predictor and once for
    his corrector; and then `move`.
    """

    cdef readonly object residuals, headroom, footroom
    cdef readonly double primal_length, dual_length
    cdef object owners
    cdef Py_ssize_t n
    cdef bint is_linear
    cdef const double* low
    cdef const double* smoothing
    cdef const double* shares
    cdef double* r
    cdef double* head
    cdef double* foot
    cdef double* above
    cdef double* below
    cdef double* weights
    cdef double* r_step
    cdef double* dual_step
    cdef double* above_step
    cdef double* below_step

    def __init__(self, low, high, smoothing, shares, bint is_linear, residuals, typical):
        """Start midway between the dual limits, with slacks of a `typical` residual's size."""
        cdef Py_ssize_t n = len(low)
        state = np.zeros((10, n))
        state[0], state[1:3] = residuals, (high - low) / 2
        state[3] = np.maximum(residuals, 0) + typical
        state[4] = state[3] - residuals
        self.n, self.is_linear, self.owners = n, is_linear, (low, smoothing, shares)
        self.residuals, self.headroom, self.footroom = state[:3]
        self.low, self.shares = doubles(low, n), doubles(shares, n)
        self.smoothing, self.r = doubles(smoothing, n), doubles(state, 10 * n)
        self.head, self.foot, self.above = self.r + n, self.r + 2 * n, self.r + 3 * n
        self.below, self.weights, self.r_step = self.r + 4 * n, self.r + 5 * n, self.r + 6 * n
        self.dual_step, self.above_step = self.r + 7 * n, self.r + 8 * n
        self.below_step = self.r + 9 * n

    cpdef double gap(self):
        return dot(self.n, self.above, self.head) + dot(self.n, self.below, self.foot)

    def weigh(self):
        """How far each dual value moves with its residual."""
        weights = np.empty(self.n)
        cdef double* out = doubles(weights, self.n)
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = self.weights[i] = 1 / (
                self.smoothing[i] + self.above[i] / self.head[i] + self.below[i] / self.foot[i]
            )
        return weights

    cdef double centring(self) noexcept:
        """Mehrotra's target for the complementary products, per unit of a row's share.

        It is their mean, times the cube of the share of the gap that the predictor would leave.
        """
        cdef double left = 0, length = self.primal_length, moved, gap = self.gap()
        cdef Py_ssize_t i
        for i in range(self.n):
            moved = self.dual_length * self.dual_step[i]
            left += (self.above[i] + length * self.above_step[i]) * (self.head[i] - moved)
            left += (self.below[i] + length * self.below_step[i]) * (self.foot[i] + moved)
        left /= gap
        return left * left * left * gap / (2 * total_of(self.n, self.shares))

    def aim(self, bint corrects):
        """The dual values that the step would reach, if the residuals stayed as they are."""
        reached = np.empty(self.n)
        cdef double* out = doubles(reached, self.n)
        cdef double level = self.centring() if corrects else 0.0, moved, upper, lower, dual
        cdef double length = self.dual_length if corrects else 0.0
        cdef Py_ssize_t i
        for i in range(self.n):
            moved, dual = length * self.dual_step[i], self.low[i] + self.foot[i]
            upper = (level * self.shares[i] + self.above_step[i] * moved) / self.head[i]
            lower = (level * self.shares[i] - self.below_step[i] * moved) / self.foot[i]
            moved = self.weights[i] * (self.r[i] - self.smoothing[i] * dual - upper + lower)
            self.above_step[i], self.below_step[i], self.dual_step[i] = upper, lower, moved
            out[i] = dual + moved
        return reached

    def follow(self, change):
        """Complete the step for this change in the residuals, and find how far it can go."""
        memmove(self.r_step, doubles(change, self.n), self.n * sizeof(double))
        cdef double primal = TO_BOUNDARY, dual = TO_BOUNDARY, rise, fall
        cdef Py_ssize_t i
        for i in range(self.n):
            self.dual_step[i] += self.weights[i] * self.r_step[i]
            rise, fall = self.dual_step[i] / self.head[i], self.dual_step[i] / self.foot[i]
            self.above_step[i] += self.above[i] * (rise - 1)
            self.below_step[i] -= self.below[i] * (fall + 1)
            dual = max(dual, rise, -fall)
            primal = max(
                primal, -self.above_step[i] / self.above[i], -self.below_step[i] / self.below[i]
            )
        if not self.is_linear:
            primal = dual = max(primal, dual)
        self.primal_length, self.dual_length = TO_BOUNDARY / primal, TO_BOUNDARY / dual

    def move(self):
        axpy(self.n, self.primal_length, self.r_step, self.r)
        axpy(self.n, self.primal_length, self.above_step, self.above)
        axpy(self.n, self.primal_length, self.below_step, self.below)
        axpy(self.n, -self.dual_length, self.dual_step, self.head)
        axpy(self.n, self.dual_length, self.dual_step, self.foot)
