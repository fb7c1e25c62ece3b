# Cholesky factors: one that is updated as columns enter and leave a subset of a Gram matrix, and
# the tiles of one that threads compute together.
#
# Uses: buffers, simd.


cdef class SubsetCholesky:
    """R' R = gram[members, members] + diag(shifts[members]), with R upper triangular by rows."""

    cdef Py_ssize_t size, stride
    cdef Py_ssize_t* members
    cdef Py_ssize_t* is_member
    cdef double* R
    cdef Scratch storage

    def __cinit__(self, Py_ssize_t capacity):
        # An odd number of cache lines, so that successive rows do not compete for one cache set.
        self.stride = (capacity + 7) // 16 * 16 + 8
        self.storage = Scratch((self.stride + 2) * capacity)
        self.R = <double*> self.storage.start
        self.members = <Py_ssize_t*> (self.R + self.stride * capacity)
        self.is_member = self.members + capacity

    cdef void truncate(self, Py_ssize_t size) noexcept nogil:
        while self.size > size:
            self.size -= 1
            self.is_member[self.members[self.size]] = False

    cdef bint extend(
        self, Py_ssize_t count, const double* gram, Py_ssize_t gram_stride, const double* shifts
    ) noexcept nogil:
        """Add the `count` indices that the caller wrote after `members`. False if not definite."""
        cdef Py_ssize_t a, b, total = self.size + count
        cdef const double* row
        for a in range(total):
            row = gram + self.members[a] * gram_stride
            for b in range(max(a, self.size), total):
                self.R[a * self.stride + b] = row[self.members[b]]
            if a >= self.size:
                self.R[a * self.stride + a] += shifts[self.members[a]]
        # LAPACK reads by columns, so it sees the lower triangular R'.
        cdef blas_int old = self.size, new = count, stride = self.stride, info = 0
        cdef double one = 1, minus_one = -1
        cdef double* border = self.R + self.size
        cdef double* corner = border + self.size * self.stride
        if old:
            dtrsm("R", "L", "T", "N", &new, &old, &one, self.R, &stride, border, &stride)
            dsyrk("L", "N", &new, &old, &minus_one, border, &stride, &one, corner, &stride)
        dpotrf("L", &new, corner, &stride, &info)
        if info:
            return False
        for a in range(self.size, total):
            self.is_member[self.members[a]] = True
        self.size = total
        return True

    cdef void remove(self, Py_ssize_t place, double* half_solved) noexcept nogil:
        """Drop a member by Givens rotations, which keep `half_solved` equal to R^-T b."""
        cdef Py_ssize_t a, b, size = self.size - 1
        cdef double* upper
        cdef double* lower
        cdef double radius, cosine, sine, above, below
        self.is_member[self.members[place]] = False
        memmove(self.members + place, self.members + place + 1, (size - place) * sizeof(Py_ssize_t))
        for a in range(place + 1):
            upper = self.R + a * self.stride + place
            memmove(upper, upper + 1, (size - place) * sizeof(double))
        for a in range(place, size):
            upper, lower = self.R + a * self.stride, self.R + (a + 1) * self.stride
            radius = hypot(upper[a], lower[a + 1])
            cosine, sine = upper[a] / radius, lower[a + 1] / radius
            for b in range(a, size):
                above, below = upper[b], lower[b + 1]
                upper[b], lower[b] = cosine * above + sine * below, cosine * below - sine * above
            above, below = half_solved[a], half_solved[a + 1]
            half_solved[a] = cosine * above + sine * below
            half_solved[a + 1] = cosine * below - sine * above
        self.size = size

    cdef void solve_lower(self, double* x) noexcept nogil:
        """x = R^-T x"""
        cdef Py_ssize_t a
        cdef const double* diagonal
        for a in range(self.size):
            diagonal = self.R + a * self.stride + a
            x[a] /= diagonal[0]
            axpy(self.size - a - 1, -x[a], diagonal + 1, x + a + 1)

    cdef void solve_upper(self, const double* b, double* x) noexcept nogil:
        """x = R^-1 b"""
        cdef Py_ssize_t a
        cdef const double* diagonal
        for a in range(self.size - 1, -1, -1):
            diagonal = self.R + a * self.stride + a
            x[a] = (b[a] - dot(self.size - a - 1, diagonal + 1, x + a + 1)) / diagonal[0]


def cholesky_tile(matrix, int first, int last, int start, int stop):
    """Finish rows first..last of columns start..stop of a lower Cholesky factor, in place.

    Earlier columns must be done, and the tile on the diagonal before those below it. Returns False
    if the matrix is not positive definite.
    """
    cdef blas_int size = len(matrix), height = last - first, width = stop - start, failed = 0
    cdef double* L = doubles(matrix, <Py_ssize_t> size * size)
    cdef double* pivots = L + <Py_ssize_t> start * size
    cdef double* rows = L + <Py_ssize_t> first * size
    cdef double one = 1, minus = -1
    with nogil:  # LAPACK sees the transpose
        if first == start:
            dsyrk("U", "T", &width, &start, &minus, pivots, &size, &one, rows + start, &size)
            dpotrf("U", &width, rows + start, &size, &failed)
        else:
            dgemm(
                "T", "N", &width, &height, &start, &minus, pivots, &size, rows, &size, &one,
                rows + start, &size,
            )
            dtrsm(
                "L", "U", "T", "N", &width, &height, &one, pivots + start, &size, rows + start,
                &size,
            )
    return not failed
