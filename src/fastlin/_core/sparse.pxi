# `Matrix` for compressed sparse rows (CSR), and the loops that check, subset and transpose them.
#
# Values are float32 or float64, and indices have 32 or 64 bits and need not be sorted.
#
# Uses: buffers, simd, matrix.

cdef enum:
    # Entries of X to prefetch ahead; the processor's own prefetching lags while it also serves
    # scattered reads of a vector.
    STREAM_AHEAD = 512

cdef struct Compressed:
    void* values
    void* indices
    void* pointers
    bint single, wide  # whether the values are float32, and whether the indices have 64 bits


cdef inline Py_ssize_t read_index(const void* indices, Py_ssize_t k, bint wide) noexcept nogil:
    return (<const int64_t*> indices)[k] if wide else (<const int32_t*> indices)[k]


cdef inline Py_ssize_t row_start(Compressed x, Py_ssize_t i) noexcept nogil:
    return read_index(x.pointers, i, x.wide)


cdef inline Py_ssize_t column_at(Compressed x, Py_ssize_t k) noexcept nogil:
    return read_index(x.indices, k, x.wide)


cdef inline double value_at(Compressed x, Py_ssize_t k, bint squared) noexcept nogil:
    cdef double value = read_value(x.values, k, x.single)
    return value * value if squared else value


cdef inline void prefetch_entry(Compressed x, Py_ssize_t k) noexcept nogil:
    prefetch(<char*> x.values + k * (4 if x.single else 8))
    prefetch(<char*> x.indices + k * (8 if x.wide else 4))


cdef inline void write_index(void* indices, Py_ssize_t k, Py_ssize_t j, bint wide) noexcept nogil:
    if wide:
        (<int64_t*> indices)[k] = j
    else:
        (<int32_t*> indices)[k] = <int32_t> j


cdef inline void copy_entry(
    Compressed x, Py_ssize_t k, Compressed out, Py_ssize_t place, Py_ssize_t column
) noexcept nogil:
    if x.single:
        (<float*> out.values)[place] = (<float*> x.values)[k]
    else:
        (<double*> out.values)[place] = (<double*> x.values)[k]
    write_index(out.indices, place, column, x.wide)


cdef inline double product_at(
    Compressed x, Py_ssize_t k, const double* v, const double* weights, bint squared
) noexcept nogil:
    cdef Py_ssize_t j = column_at(x, k)
    return value_at(x, k, squared) * (v[j] * weights[j] if weights else v[j])


cdef inline double sparse_dot(
    Compressed x, Py_ssize_t i, const double* v, const double* weights, bint squared,
    Py_ssize_t ahead,
) noexcept nogil:
    """Row i times v, in four independent sums. It prefetches `ahead` entries on, unless 0."""
    cdef Py_ssize_t k = row_start(x, i), stop = row_start(x, i + 1)
    cdef double a = 0, b = 0, c = 0, d = 0
    while k + 4 <= stop:
        if ahead:
            prefetch_entry(x, k + ahead)
        a += product_at(x, k, v, weights, squared)
        b += product_at(x, k + 1, v, weights, squared)
        c += product_at(x, k + 2, v, weights, squared)
        d += product_at(x, k + 3, v, weights, squared)
        k += 4
    for k in range(k, stop):
        a += product_at(x, k, v, weights, squared)
    return (a + b) + (c + d)


cdef inline void sparse_axpy(
    Compressed x, Py_ssize_t i, double a, double* out, bint squared, Py_ssize_t ahead
) noexcept nogil:
    cdef Py_ssize_t k = row_start(x, i), stop = row_start(x, i + 1), m
    while k + 4 <= stop:
        if ahead:
            prefetch_entry(x, k + ahead)
        for m in range(4):
            out[column_at(x, k + m)] += a * value_at(x, k + m, squared)
        k += 4
    for k in range(k, stop):
        out[column_at(x, k)] += a * value_at(x, k, squared)


cdef class Sparse(Matrix):
    """The arrays of a CSR matrix. Nothing but `inspect` may run until the indices are checked."""

    cdef Compressed x
    cdef object owners

    def __init__(self, values, indices, pointers, Py_ssize_t n_columns):
        self.n_rows, self.n_columns = len(pointers) - 1, n_columns
        self.x.single, self.x.wide = values.itemsize == 4, indices.itemsize == 8
        self.x.pointers = address(pointers, self.n_rows + 1, indices.itemsize)
        cdef Py_ssize_t n_stored = row_start(self.x, self.n_rows)
        self.x.values = address(values, n_stored, values.itemsize)
        self.x.indices = address(indices, n_stored, indices.itemsize)
        self.owners = values, indices, pointers
        self.chunk = 1 + CHUNK_ENTRIES * self.n_rows // (n_stored + self.n_rows + 1)

    cdef void dots(
        self, Py_ssize_t start, Py_ssize_t stop, const double* v, double* out, bint squared
    ) noexcept nogil:
        cdef Compressed x = self.x
        cdef Py_ssize_t i
        for i in range(start, stop):
            out[i - start] = sparse_dot(x, i, v, NULL, squared, STREAM_AHEAD)

    cdef void axpys(
        self, Py_ssize_t start, Py_ssize_t stop, const double* a, double* out, bint squared
    ) noexcept nogil:
        cdef Compressed x = self.x
        cdef Py_ssize_t i
        for i in range(start, stop):
            if squared or a[i - start] != 0:  # squares see every entry, which finds any NaN
                sparse_axpy(x, i, a[i - start], out, squared, 2 * STREAM_AHEAD)

    cdef void block_dots(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, const double* V, double* out,
        double* buffer,
    ) noexcept nogil:
        cdef Compressed x = self.x
        cdef Py_ssize_t i, k, line, last = row_start(x, stop) - 1
        cdef const double* ahead
        memset(out, 0, (stop - start) * width * sizeof(double))
        for i in range(start, stop):
            for k in range(row_start(x, i), row_start(x, i + 1)):
                # Rows of V are read in scattered order, so prefetch the one six entries on.
                ahead = V + column_at(x, min(k + 6, last)) * width
                for line from 0 <= line < min(width, 32) + 7 by 8:
                    prefetch(ahead + line)
                axpy(width, value_at(x, k, False), V + column_at(x, k) * width, out)
            out += width

    cdef void block_axpys(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, const double* A, double* out,
        double* buffer, bint is_buffered,
    ) noexcept nogil:
        cdef Compressed x = self.x
        cdef Py_ssize_t i, k
        for i in range(start, stop):
            for k in range(row_start(x, i), row_start(x, i + 1)):
                axpy(width, value_at(x, k, False), A, out + column_at(x, k) * width)
            A += width

    cdef void pack(
        self, Py_ssize_t start, Py_ssize_t stop, const double* factors, double* panel
    ) noexcept nogil:
        cdef Compressed x = self.x
        cdef Py_ssize_t i, k
        memset(panel, 0, (self.n_columns + STRIP - 1) // STRIP * STRIP * PANEL_ROWS * 8)
        for i in range(stop - start):
            for k in range(row_start(x, start + i), row_start(x, start + i + 1)):
                panel_column(panel, column_at(x, k))[i * STRIP] = factors[i] * value_at(x, k, False)

    cdef double row_dot(self, Py_ssize_t i, const double* v, const double* weights) noexcept nogil:
        return sparse_dot(self.x, i, v, weights, False, 0)

    cdef void row_axpy(self, Py_ssize_t i, double a, double* out) noexcept nogil:
        sparse_axpy(self.x, i, a, out, False, 0)

    cdef void row_prefetch(self, Py_ssize_t i, Py_ssize_t later) noexcept nogil:
        cdef Compressed x = self.x
        cdef Py_ssize_t value_size = 4 if x.single else 8, index_size = 8 if x.wide else 4
        # The first 256 entries will do, as the processor's own prefetching follows a long row.
        cdef Py_ssize_t k, start = row_start(x, i), stop = min(row_start(x, i + 1), start + 256)
        for k from start * value_size <= k < stop * value_size + CACHE_LINE - 1 by CACHE_LINE:
            prefetch(<char*> x.values + k)
        for k from start * index_size <= k < stop * index_size + CACHE_LINE - 1 by CACHE_LINE:
            prefetch(<char*> x.indices + k)
        prefetch(<char*> x.pointers + later * index_size)

    def moments(self, Py_ssize_t start, Py_ssize_t stop, weights):
        out = np.empty((self.n_columns, 2))  # a column's two sums share a cache line
        cdef const double* s = doubles(weights, stop)
        cdef double* sums = doubles(out, 2 * self.n_columns)
        cdef Compressed x = self.x
        cdef Py_ssize_t i, j, k
        cdef double value, weighted
        with nogil:
            # Write first: a fresh page that is read and then written takes two page faults.
            memset(sums, 0, 2 * self.n_columns * sizeof(double))
            for i in range(start, stop):
                for k in range(row_start(x, i), row_start(x, i + 1)):
                    j, value = column_at(x, k), value_at(x, k, False)
                    weighted = s[i] * value
                    sums[2 * j] += weighted
                    sums[2 * j + 1] += weighted * value
        return out.T

    def count_kept(self, Py_ssize_t start, Py_ssize_t stop, places):
        """How many entries of these rows are in a column j with places[j] >= 0."""
        cdef const int32_t* place = <int32_t*> address(places, self.n_columns, 4)
        cdef Compressed x = self.x
        cdef Py_ssize_t k, count = 0
        with nogil:
            for k in range(row_start(x, start), row_start(x, stop)):
                count += place[column_at(x, k)] >= 0
        return count

    def copy_kept(
        self, Py_ssize_t start, Py_ssize_t stop, places, Sparse target, Py_ssize_t first,
        Py_ssize_t last,
    ):
        """Copy those entries to positions first..last of `target`, in columns places[j]."""
        cdef const int32_t* place = <int32_t*> address(places, self.n_columns, 4)
        cdef Compressed x = self.x, out = target.x
        cdef Py_ssize_t i, k, j
        with nogil:
            for i in range(start, stop):
                write_index(out.pointers, i, first, x.wide)
                for k in range(row_start(x, i), row_start(x, i + 1)):
                    if first < last:  # every entry is written, as a branch would be mispredicted
                        prefetch_entry(x, k + STREAM_AHEAD)
                        j = place[column_at(x, k)]
                        copy_entry(x, k, out, first, j)
                        first += j >= 0

    def inspect(self, Py_ssize_t start, Py_ssize_t stop):
        """Whether these rows' indices are in range, and whether they increase within each row."""
        cdef Compressed x = self.x
        cdef Py_ssize_t i, k, first = row_start(x, start), last = row_start(x, stop)
        cdef Py_ssize_t descents = 0
        cdef size_t largest = 0
        if first == last:
            return True, True
        with nogil:
            largest = column_at(x, first)
            for k in range(first + 1, last):
                largest = max(largest, <size_t> column_at(x, k))  # negative indices wrap round
                descents += column_at(x, k) <= column_at(x, k - 1)
            for i in range(start, stop):  # a descent from one row to the next is in order
                k = row_start(x, i)
                if first < k < row_start(x, i + 1):
                    descents -= column_at(x, k) <= column_at(x, k - 1)
        return largest < <size_t> self.n_columns, descents == 0

    def has_duplicates(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Compressed x = self.x
        cdef Scratch scratch = Scratch(self.n_columns)
        cdef Py_ssize_t* seen_in = <Py_ssize_t*> scratch.start
        cdef Py_ssize_t i, k, repeats = 0
        with nogil:
            for i in range(start, stop):
                for k in range(row_start(x, i), row_start(x, i + 1)):
                    repeats += seen_in[column_at(x, k)] == i + 1
                    seen_in[column_at(x, k)] = i + 1
        return repeats > 0

    def column_counts(self, Py_ssize_t start, Py_ssize_t stop):
        out = np.zeros(self.n_columns, np.intp)
        cdef Py_ssize_t* counts = integers(out, self.n_columns)
        cdef Compressed x = self.x
        cdef Py_ssize_t k
        with nogil:
            for k in range(row_start(x, start), row_start(x, stop)):
                counts[column_at(x, k)] += 1
        return out

    def scatter(self, Py_ssize_t start, Py_ssize_t stop, cursors, Sparse transpose):
        """Copy these rows into the transpose, where column j's next entry goes to cursors[j]."""
        cdef Py_ssize_t* cursor = integers(cursors, self.n_columns)
        cdef Compressed x = self.x, out = transpose.x
        cdef Py_ssize_t i, k, place, last = row_start(x, stop) - 1
        with nogil:
            for i in range(start, stop):
                for k in range(row_start(x, i), row_start(x, i + 1)):
                    # Prefetch in two stages: a later entry's cursor, and then where it points.
                    prefetch(cursor + column_at(x, min(k + 48, last)))
                    prefetch_entry(out, cursor[column_at(x, min(k + 24, last))])
                    place = cursor[column_at(x, k)]
                    cursor[column_at(x, k)] = place + 1
                    copy_entry(x, k, out, place, i)
