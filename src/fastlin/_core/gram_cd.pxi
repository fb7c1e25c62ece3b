# Coordinate descent on a Gram matrix, mixed with exact solves on the support.
#
# The support is the set of coefficients that are at neither a kink of the penalty nor a bound.
# Sweeps find it, and a Cholesky solve lands on the optimum for that support. A solve runs once the
# sweeps since the last one have cost as much as it would, so neither method wastes much.
#
# Uses: buffers, simd, penalty, cholesky, cd.

cdef enum:
    SIGNAL_WORK = 200_000_000  # multiply-adds between checks for Ctrl-C, which need the GIL
    BLAS_SPEEDUP = 6  # multiply-adds of a factorisation in the time of one in a sweep
    MAX_SOLVES = 1000  # per call; a guard against cycling in rounding errors
    SWEEP_OVERHEAD = 16  # moves that cost as much as a sweep's visits to all the coordinates
    DAMPING_GROWTH = 30  # factor on the damping after each failure, so that few attempts are needed

cdef extern from *:
    """
    /* Added to the relative diagonal. On a singular support, the step then runs far along the null
       space, until a coefficient reaches zero. */
    #define LEAST_DAMPING 1e-13
    """
    const double LEAST_DAMPING


cdef class GramQuadratic(Quadratic):
    """A quadratic whose Hessian is the top left corner of `gram`.

    It keeps its factor between calls, so `gram` may change only through `replace`. Long solves
    call `checkpoint` now and then, which may raise to stop them.
    """

    cdef readonly object gram
    cdef object checkpoint
    cdef double* hessian
    cdef Py_ssize_t size, stride
    cdef double* slopes
    cdef double* shifts
    cdef double* half_solved
    cdef double* direction
    cdef double* origin
    cdef double damping, work
    cdef SubsetCholesky factor
    cdef Scratch storage

    def __init__(self, gram, checkpoint):
        self.checkpoint = checkpoint
        self.gram, self.stride = gram, len(gram)
        self.hessian = doubles(gram, self.stride * self.stride)
        self.factor = SubsetCholesky(self.stride)
        self.storage = Scratch(5 * self.stride)
        self.scales = <double*> self.storage.start
        self.shifts = self.scales + self.stride
        self.half_solved = self.shifts + self.stride
        self.direction = self.half_solved + self.stride
        self.origin = self.direction + self.stride
        self.damping = LEAST_DAMPING

    cdef double slope(self, Py_ssize_t j) noexcept nogil:
        return self.slopes[j]

    cdef void move(self, Py_ssize_t j, double step) noexcept nogil:
        axpy(self.size, step, self.hessian + j * self.stride, self.slopes)

    def replace(self, coordinates, products, means):
        """Set these rows and columns of `gram` to the columns of `products`, centred by `means`."""
        cdef Py_ssize_t count = len(coordinates), size = len(means), j, k, place, first
        cdef const Py_ssize_t* replaced = integers(coordinates, count)
        cdef const double* product = doubles(products, size * count)
        cdef const double* mean = doubles(means, size)
        with nogil:
            for k in range(count):
                if self.factor.is_member[replaced[k]]:
                    place = 0
                    while self.factor.members[place] != replaced[k]:
                        place += 1
                    self.factor.remove(place, self.half_solved)
            for j in range(size):
                for k in range(count):
                    self.hessian[j * self.stride + replaced[k]] = (
                        product[j * count + k] - mean[j] * mean[replaced[k]]
                    )
            for first in range(0, size, 64):  # 64 rows at a time, which stay in cache
                for k in range(count):
                    for j in range(first, min(first + 64, size)):
                        self.hessian[replaced[k] * self.stride + j] = (
                            self.hessian[j * self.stride + replaced[k]]
                        )

    def minimise(self, ElasticNet penalty, coef, gradient, double dual_norm, double accuracy):
        """Update `coef`, and the quadratic's `gradient` there, in place.

        Stops when a sweep's moves are `accuracy` times those of the first; with 0, at the optimum.
        """
        self.size = penalty.size
        self.slopes = doubles(gradient, self.size)
        cdef double* w = doubles(coef, self.size)
        cdef double decrease, goal = -1, swept = 0, unswitched = INFINITY
        cdef Py_ssize_t n_solves = 0
        cdef bint solved = False
        with nogil:
            self.read_diagonal(penalty)
            if self.factor.size:  # along a path, the last support is the best guess
                self.solve_on_support(penalty, w)
            while n_solves < MAX_SOLVES:
                decrease = self.descend(
                    penalty, w, self.size, NULL,
                    gradient_noise(reach_of(self.size, w, self.scales), dual_norm, 1) / 8,
                )
                if self.n_moves == 0 or decrease <= goal:
                    break
                if goal < 0:
                    goal = accuracy * accuracy * decrease
                if self.n_switches:
                    unswitched = INFINITY
                elif solved:
                    if not decrease < 0.5 * unswitched:  # repeated solves have stopped helping
                        break
                    unswitched = decrease
                swept += (self.n_moves + SWEEP_OVERHEAD) * self.size
                self.spend((self.n_moves + SWEEP_OVERHEAD) * self.size)
                solved = swept >= self.solve_cost(penalty, w)
                if solved:
                    self.solve_on_support(penalty, w)
                    swept = 0
                    n_solves += 1

    cdef int spend(self, double work) except -1 nogil:
        """Count these multiply-adds, and call `checkpoint` when enough have gathered."""
        self.work += work
        if self.work > SIGNAL_WORK:
            self.work = 0
            with gil:
                self.checkpoint()
        return 0

    cdef void read_diagonal(self, ElasticNet penalty) noexcept nogil:
        """Set `scales` and the factor's `shifts`, and drop the factor if its shifts changed."""
        cdef Py_ssize_t j
        cdef double diagonal, shift
        for j in range(self.size):
            diagonal = self.hessian[j * self.stride + j]
            shift = penalty.term(j).l2 + self.damping * diagonal
            if self.factor.is_member[j] and shift != self.shifts[j]:
                self.factor.truncate(0)
            self.scales[j], self.shifts[j] = sqrt(diagonal), shift

    cdef inline bint in_support(self, ElasticNet penalty, Py_ssize_t j, double w) noexcept nogil:
        return self.scales[j] > 0 and is_smooth_at(penalty.term(j), w)

    cdef double solve_cost(self, ElasticNet penalty, const double* w) noexcept nogil:
        """An estimate for `solve_on_support`, in the multiply-adds of a sweep."""
        cdef double support = 0, changes = 0
        cdef Py_ssize_t j
        cdef bint wanted
        for j in range(self.size):
            wanted = self.in_support(penalty, j, w[j])
            support += wanted
            changes += wanted != self.factor.is_member[j]
        # Each coordinate that still switches is likely to cost the solve one more step.
        changes = min(changes, support / 3)
        return support * support * (changes / (2 * BLAS_SPEEDUP) + self.n_switches)

    cdef int factor_support(self, ElasticNet penalty, const double* w) except -1 nogil:
        """Update the factor to the support of w, with more damping if it is not definite."""
        cdef Py_ssize_t j, place, count = 0
        for place in range(self.factor.size):
            j = self.factor.members[place]
            count += not self.in_support(penalty, j, w[j])
        # Removing many members one at a time would cost more than factoring afresh.
        if 4 * BLAS_SPEEDUP * count > self.factor.size + 64:
            self.factor.truncate(0)
        for place in range(self.factor.size - 1, -1, -1):
            j = self.factor.members[place]
            if not self.in_support(penalty, j, w[j]):
                self.factor.remove(place, self.half_solved)
                self.spend(self.factor.size * self.factor.size)
        while self.damping < 1:
            count = 0
            for j in range(self.size):
                if self.in_support(penalty, j, w[j]) and not self.factor.is_member[j]:
                    self.factor.members[self.factor.size + count] = j
                    count += 1
            if count == 0 or self.factor.extend(count, self.hessian, self.stride, self.shifts):
                break
            self.factor.truncate(0)
            self.damping *= DAMPING_GROWTH
            self.read_diagonal(penalty)
        return self.spend(<double> count * self.factor.size * self.factor.size / BLAS_SPEEDUP)

    cdef int solve_on_support(self, ElasticNet penalty, double* w) except -1 nogil:
        """Take Newton steps with the signs fixed, dropping each coordinate that meets a kink."""
        cdef Py_ssize_t j, place, blocked
        cdef double length, kink, landing = 0
        cdef Term term
        self.factor_support(penalty, w)
        memmove(self.origin, w, self.size * sizeof(double))
        for place in range(self.factor.size):
            j = self.factor.members[place]
            self.half_solved[place] = -self.slopes[j] - subgradients(penalty.term(j), w[j]).low
        self.factor.solve_lower(self.half_solved)
        while self.factor.size:
            self.factor.solve_upper(self.half_solved, self.direction)
            length, blocked = 1, -1
            for place in range(self.factor.size):
                j = self.factor.members[place]
                kink = next_kink(penalty.term(j), self.origin[j], self.direction[place])
                if fabs(kink - w[j]) < length * fabs(self.direction[place]):
                    length = fabs((kink - w[j]) / self.direction[place])
                    blocked, landing = place, kink
            for place in range(self.factor.size):
                j = self.factor.members[place]
                term = penalty.term(j)
                w[j] = clip(w[j] + length * self.direction[place], term.lower, term.upper)
                self.half_solved[place] *= 1 - length
            if blocked < 0:
                break
            w[self.factor.members[blocked]] = landing
            self.factor.remove(blocked, self.half_solved)
            self.spend(self.factor.size * self.factor.size)
        for j in range(self.size):
            if w[j] != self.origin[j]:
                self.move(j, w[j] - self.origin[j])
        return 0


cdef inline double next_kink(Term term, double sign, double direction) noexcept nogil:
    """The first zero or bound that a coefficient of this sign meets in this direction."""
    if direction > 0:
        return min(term.upper, 0.0) if sign < 0 < term.l1 else term.upper
    return max(term.lower, 0.0) if sign > 0 and term.l1 > 0 else term.lower
