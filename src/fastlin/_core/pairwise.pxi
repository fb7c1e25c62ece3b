# Blocks of kernel values: a matrix product in registers, and then the kernel's function in cache.
#
# Each value is summed in one fixed order, so it has the same bits in whichever block it lies.
#
# Uses: buffers, simd, elementary, sparse, gram.

cdef enum:
    POINT_GROUP = 4 + 4 * (LANES // 8)  # rows of a tile; AVX-512 has twice the registers
    POLYNOMIAL = 0
    RBF = 1
    SIGMOID = 2

KERNEL_STRIP = TILE_COLUMNS  # points in a strip of the basis, for the Python code that packs it


cdef inline void pair_tile(
    const double* points, int count, Py_ssize_t depth, const double* strip, bint subtracts,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """The dot products of these points with a strip, or minus half their squared distances."""
    cdef Pack sums[POINT_GROUP][TILE_PACKS]
    cdef Pack other
    cdef Py_ssize_t k, a, b
    for a in range(count):
        for b in range(TILE_PACKS):
            sums[a][b] = zero_pack()
    for k in range(depth):
        for a in range(count):
            for b in range(TILE_PACKS):
                other = load(strip + k * TILE_COLUMNS + b * LANES)
                if subtracts:
                    other -= points[a * depth + k]
                    sums[a][b] += other * other
                else:
                    sums[a][b] += other * points[a * depth + k]
    for a in range(count):
        for b in range(TILE_PACKS):
            store(out + a * stride + b * LANES, sums[a][b] * (-0.5 if subtracts else 1.0))


cdef void pair_strip(
    const double* points, Py_ssize_t n, Py_ssize_t depth, const double* strip, bint subtracts,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, whole = n - n % POINT_GROUP
    for i from 0 <= i < whole by POINT_GROUP:
        if subtracts:
            pair_tile(points + i * depth, POINT_GROUP, depth, strip, True, out + i * stride, stride)
        else:
            pair_tile(
                points + i * depth, POINT_GROUP, depth, strip, False, out + i * stride, stride
            )
    for i in range(whole, n):
        pair_tile(points + i * depth, 1, depth, strip, subtracts, out + i * stride, stride)


cdef class KernelBasis:
    """The points x_j of k(., x_j): their dense columns in strips, and sparse ones transposed.

    With `subtracts`, distances on the dense columns are summed from differences, which keeps their
    digits far from zero. `norms`, the squared norms of the points, then leave those columns out.
    """

    cdef int kind, degree
    cdef double gamma, coef0
    cdef bint subtracts
    cdef object strips, norms
    cdef Sparse transpose

    def __init__(self, formula, bint subtracts, strips, Sparse transpose, norms):
        name, self.gamma, self.degree, self.coef0 = formula
        self.kind = {"poly": POLYNOMIAL, "rbf": RBF, "sigmoid": SIGMOID}[name]
        self.subtracts, self.strips, self.transpose, self.norms = (
            subtracts, strips, transpose, norms
        )

    def values(self, dense, Sparse sparse, norms, Py_ssize_t start, Py_ssize_t stop):
        """k(x_i, x_j), with a row for each of the points start..stop."""
        cdef Py_ssize_t size = len(self.norms), depth = dense.shape[1], i, j, k
        cdef Py_ssize_t stride = len(self.strips) * TILE_COLUMNS
        block = np.empty((stop - start, stride))
        cdef double* out = doubles(block, (stop - start) * stride)
        cdef const double* points = doubles(dense, stop * depth)
        cdef const double* strips = doubles(self.strips, stride * depth)
        cdef const double* own = doubles(self.norms, size)
        cdef const double* theirs = doubles(norms, stop)
        with nogil:
            for j from 0 <= j < stride by TILE_COLUMNS:
                pair_strip(
                    points + start * depth, stop - start, depth, strips + j * depth,
                    self.subtracts, out + j, stride,
                )
            for i in range(start, stop):
                if sparse is not None:
                    for k in range(row_start(sparse.x, i), row_start(sparse.x, i + 1)):
                        sparse_axpy(
                            self.transpose.x, column_at(sparse.x, k),
                            value_at(sparse.x, k, False), out, False, 0,
                        )
                self.finish(size, out, theirs[i], own)
                out += stride
        return block[:, :size]

    cdef void finish(
        self, Py_ssize_t n, double* row, double norm, const double* norms
    ) noexcept nogil:
        """Turn a row of dot products into kernel values, in place."""
        cdef double gamma = self.gamma, coef0 = self.coef0, base
        cdef Py_ssize_t j
        cdef int power
        if self.kind == RBF:
            for j in range(n):
                row[j] = vector_exp(clip(gamma * (2 * row[j] - (norm + norms[j])), -EXP_LIMIT, 0))
        elif self.kind == SIGMOID:
            for j in range(n):
                row[j] = tanh(gamma * row[j] + coef0)
        else:
            for j in range(n):
                base, row[j], power = gamma * row[j] + coef0, 1, self.degree
                while power:
                    row[j] *= base if power & 1 else 1.0
                    base, power = base * base, power >> 1
