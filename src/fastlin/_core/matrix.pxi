# The `Matrix` interface: what the solvers need from X, whatever its storage.
#
# Every operation is on a range of rows, so that threads can share the work. An operation on columns
# is the same operation on the rows of the transpose.
#
# Uses: buffers.

cdef enum:
    # A Gram matrix is summed from panels: copies of a few rows of X, cut into strips of columns.
    STRIP = 8  # columns in a strip, so that each of its rows is one cache line
    # Rows in a panel. Three strips then fit the L1 cache, and do not compete for the same cache
    # sets, as they would at a power of two.
    PANEL_ROWS = 120
    BLOCK_ROWS = 64  # rows multiplied by several vectors at a time; their copy stays in cache
    CHUNK_ENTRIES = 1024  # entries of X that a fused pass reads at a time, to reuse from cache
    LOOKAHEAD = 3  # steps by which a row is prefetched, in methods that visit rows in random order


cdef inline double* panel_column(double* panel, Py_ssize_t j) noexcept nogil:
    """Where column j starts in a panel. Its entries are STRIP apart."""
    return panel + j // STRIP * (STRIP * PANEL_ROWS) + j % STRIP


cdef inline double read_value(const void* values, Py_ssize_t k, bint single) noexcept nogil:
    return (<const float*> values)[k] if single else (<const double*> values)[k]


cdef class Matrix:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef Py_ssize_t chunk  # how many rows a fused pass takes at a time

    # On rows start..stop. Vectors with an entry per row begin at row `start`.

    cdef void dots(
        self, Py_ssize_t start, Py_ssize_t stop, const double* v, double* out, bint squared
    ) noexcept nogil:
        """out = X v, with the entries of X squared on request."""

    cdef void axpys(
        self, Py_ssize_t start, Py_ssize_t stop, const double* a, double* out, bint squared
    ) noexcept nogil:
        """out += X' a, with the entries of X squared on request."""

    # The same for `width` vectors at once, side by side. `buffer` has room for `buffer_size()`.

    cdef void block_dots(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, const double* V, double* out,
        double* buffer,
    ) noexcept nogil:
        """out = X V"""

    cdef void block_axpys(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, const double* A, double* out,
        double* buffer, bint is_buffered,
    ) noexcept nogil:
        """out += X' A. With `is_buffered`, `block_dots` has just left these rows in `buffer`."""

    cdef Py_ssize_t buffer_size(self) noexcept nogil:
        return 0

    cdef void pack(
        self, Py_ssize_t start, Py_ssize_t stop, const double* factors, double* panel
    ) noexcept nogil:
        """Write the rows, each times its factor, into a panel."""

    # On one row, for coordinate methods. The matrix must be stored by rows.

    cdef double row_dot(self, Py_ssize_t i, const double* v, const double* weights) noexcept nogil:
        """sum_j x_ij v_j weights_j. The weights may be NULL."""
        return 0

    cdef void row_axpy(self, Py_ssize_t i, double a, double* out) noexcept nogil:
        """out += a x_i."""

    cdef void row_prefetch(self, Py_ssize_t i, Py_ssize_t later) noexcept nogil:
        """Start to load row i, and whatever is needed to find row `later`."""

    def multiply(self, Py_ssize_t start, Py_ssize_t stop, vector, out, bint squared):
        """out[start:stop] = X[start:stop] @ vector."""
        cdef const double* v = doubles(vector, self.n_columns)
        cdef double* target = doubles(out, stop)
        with nogil:
            while start < stop:
                self.dots(start, min(start + self.chunk, stop), v, target + start, squared)
                start += self.chunk

    def combine(self, Py_ssize_t start, Py_ssize_t stop, vector, bint squared):
        """vector[start:stop] @ X[start:stop]."""
        out = np.zeros(self.n_columns)
        cdef const double* a = doubles(vector, stop)
        cdef double* target = doubles(out, self.n_columns)
        with nogil:
            while start < stop:
                self.axpys(start, min(start + self.chunk, stop), a + start, target, squared)
                start += self.chunk
        return out

    def multiply_many(self, Py_ssize_t start, Py_ssize_t stop, vectors, out):
        """out[start:stop] = X[start:stop] @ vectors."""
        cdef Py_ssize_t width = vectors.shape[1], end
        cdef const double* V = doubles(vectors, self.n_columns * width)
        cdef double* target = doubles(out, stop * width)
        cdef Scratch scratch = Scratch(self.buffer_size())
        with nogil:
            while start < stop:
                end = min(start + BLOCK_ROWS, stop)
                self.block_dots(start, end, width, V, target + start * width, scratch.numbers())
                start = end

    def combine_many(self, Py_ssize_t start, Py_ssize_t stop, vectors):
        """X[start:stop].T @ vectors[start:stop]."""
        cdef Py_ssize_t width = vectors.shape[1], end
        out = np.zeros((self.n_columns, width))
        cdef const double* A = doubles(vectors, stop * width)
        cdef double* target = doubles(out, self.n_columns * width)
        cdef Scratch scratch = Scratch(self.buffer_size())
        with nogil:
            while start < stop:
                end = min(start + BLOCK_ROWS, stop)
                self.block_axpys(
                    start, end, width, A + start * width, target, scratch.numbers(), False
                )
                start = end
        return out

    def moments(self, Py_ssize_t start, Py_ssize_t stop, weights):
        """Two rows: the weighted sums of the columns over these rows, and of their squares."""
        out = np.zeros((2, self.n_columns))
        cdef const double* s = doubles(weights, stop)
        cdef double* sums = doubles(out, 2 * self.n_columns)
        cdef Py_ssize_t end
        with nogil:
            while start < stop:
                end = min(start + self.chunk, stop)
                self.axpys(start, end, s + start, sums, False)
                self.axpys(start, end, s + start, sums + self.n_columns, True)
                start = end
        return out
