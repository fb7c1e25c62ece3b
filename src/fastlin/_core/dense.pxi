# `Matrix` for a dense float32 or float64 array, in C or Fortran order.
#
# A line is a row or a column, whichever is contiguous in memory. A shift is subtracted from each
# entry as it is read, which centres X without a copy.
#
# Uses: buffers, simd, matrix.

cdef struct Lines:
    const char* data
    Py_ssize_t stride  # in bytes, from one line to the next
    Py_ssize_t ahead  # how many bytes ahead to prefetch, or 0
    bint single  # whether the entries are float32
    const double* along  # a shift for each position in a line, or NULL
    const double* across  # a shift for each line, or NULL

cdef enum:
    GROUP = 4  # lines handled together, to share the loads of the vector
    READ_AHEAD = 6144  # bytes to prefetch ahead, where lines are shorter than this


cdef inline Lines window(Lines lines, Py_ssize_t line, Py_ssize_t position) noexcept nogil:
    """The part of `lines` that starts at this line and this position in it."""
    lines.data += line * lines.stride + position * (4 if lines.single else 8)
    if lines.along:
        lines.along += position
    if lines.across:
        lines.across += line
    return lines


cdef inline double entry(Lines lines, Py_ssize_t i, Py_ssize_t k, bint squared) noexcept nogil:
    cdef double x = read_value(lines.data + i * lines.stride, k, lines.single)
    if lines.along:
        x -= lines.along[k]
    elif lines.across:
        x -= lines.across[i]
    return x * x if squared else x


cdef inline void entries(
    Lines lines, Py_ssize_t i, Py_ssize_t k, bint squared, Pack* x
) noexcept nogil:
    """`entry` for a whole pack, from position k of line i."""
    cdef const char* line = lines.data + i * lines.stride
    x[0] = load_singles(<const float*> line + k) if lines.single else load(<const double*> line + k)
    if lines.along:
        x[0] -= load(lines.along + k)
    elif lines.across:
        x[0] -= lines.across[i]
    if squared:
        x[0] *= x[0]


cdef inline void read_ahead(Lines lines, int count, Py_ssize_t k) noexcept nogil:
    """Prefetch what the next groups of lines will read.

    A group reads several short lines side by side, which the processor's own prefetching does not
    follow. This fetches the same memory as one sequential stream.
    """
    cdef const char* place = lines.data + lines.ahead + k * count * (4 if lines.single else 8)
    cdef int line
    for line in range(count * LANES * 8 // CACHE_LINE if lines.ahead else 0):
        prefetch(place + line * CACHE_LINE)


# A line's length need not be a multiple of LANES. Its end is read as one more whole pack, which
# overlaps the pack before it. `tail` holds the vector's entries (or the sums) for that last pack,
# and the lanes in the overlap are zeroed (or ignored), so that no entry counts twice.

cdef inline void group_dots(
    Lines lines, int count, Py_ssize_t length, const double* v, const double* tail, double* out,
    bint squared,
) noexcept nogil:
    cdef Pack sums[GROUP]
    cdef Pack x
    cdef Py_ssize_t i, k
    for i in range(count):
        entries(lines, i, length - LANES, squared, &x)
        sums[i] = x * load(tail)
    for k from 0 <= k < length - LANES by LANES:
        read_ahead(lines, count, k)
        for i in range(count):
            entries(lines, i, k, squared, &x)
            sums[i] += x * load(v + k)
    read_ahead(lines, count, length - LANES)
    for i in range(count):
        out[i] += lane_sum(&sums[i])


cdef inline void group_axpys(
    Lines lines, int count, Py_ssize_t length, const double* a, double* out, double* tail,
    bint squared,
) noexcept nogil:
    cdef double factors[GROUP]
    cdef Pack x, total = load(tail)
    cdef Py_ssize_t i, k
    for i in range(count):
        factors[i] = a[i]
        entries(lines, i, length - LANES, squared, &x)
        total += x * factors[i]
    store(tail, total)
    for k from 0 <= k < length - LANES by LANES:
        read_ahead(lines, count, k)
        total = load(out + k)
        for i in range(count):
            entries(lines, i, k, squared, &x)
            total += x * factors[i]
        store(out + k, total)
    read_ahead(lines, count, length - LANES)


cdef void line_dots(
    Lines lines, Py_ssize_t count, Py_ssize_t length, const double* v, double* out, bint squared
) noexcept nogil:
    """out_i += line_i . v"""
    cdef Py_ssize_t i, k, grouped = count - count % GROUP, overlap = -length & (LANES - 1)
    cdef double tail[LANES]
    if length < LANES:
        for k in range(length):
            for i in range(count):
                out[i] += entry(lines, i, k, squared) * v[k]
        return
    for k in range(LANES):
        tail[k] = v[length - LANES + k] if k >= overlap else 0.0
    for i from 0 <= i < grouped by GROUP:
        group_dots(window(lines, i, 0), GROUP, length, v, tail, out + i, squared)
    for i in range(grouped, count):
        group_dots(window(lines, i, 0), 1, length, v, tail, out + i, squared)


cdef void line_axpys(
    Lines lines, Py_ssize_t count, Py_ssize_t length, const double* a, double* out, bint squared
) noexcept nogil:
    """out += sum_i a_i line_i"""
    cdef Py_ssize_t i, k, grouped = count - count % GROUP, overlap = -length & (LANES - 1)
    cdef double tail[LANES]
    cdef double total
    if length < LANES:
        for k in range(length):
            total = 0
            for i in range(count):
                total += entry(lines, i, k, squared) * a[i]
            out[k] += total
        return
    store(tail, zero_pack())
    for i from 0 <= i < grouped by GROUP:
        group_axpys(window(lines, i, 0), GROUP, length, a + i, out, tail, squared)
    for i in range(grouped, count):
        group_axpys(window(lines, i, 0), 1, length, a + i, out, tail, squared)
    for k in range(overlap, LANES):
        out[length - LANES + k] += tail[k]


cdef inline void matmul(
    blas_int m, blas_int k, blas_int n, const double* A, bint transposed, const double* B,
    double keep, double* C,
) noexcept nogil:
    """C = A B + keep C, for matrices stored by rows. A is m by k, or stored as its transpose."""
    cdef double one = 1
    cdef blas_int stride = m if transposed else k
    cdef char form = b"T" if transposed else b"N"
    dgemm("N", &form, &n, &m, &k, &one, <double*> B, &n, <double*> A, &stride, &keep, C, &n)


cdef class Dense(Matrix):
    """`array - shift`, with a shift per column or per row. One axis must be contiguous."""

    cdef Lines lines
    cdef readonly bint by_rows
    cdef object owners

    def __init__(self, array, shift, bint per_row, Py_ssize_t first_row=0):
        """Rows stored by rows may be numbered from `first_row`, as a block of a larger X."""
        cdef Py_buffer view
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        self.n_rows, self.n_columns = view.shape[0], view.shape[1]
        self.by_rows = view.strides[1] == view.itemsize or self.n_columns == 1
        self.lines.data = <const char*> view.buf
        self.lines.stride = view.strides[0 if self.by_rows else 1]
        self.lines.data -= first_row * self.lines.stride
        self.lines.single = view.itemsize == 4
        self.lines.ahead = READ_AHEAD if 0 < self.lines.stride < READ_AHEAD else 0
        PyBuffer_Release(&view)
        if self.by_rows == per_row:
            self.lines.across = doubles(shift, self.n_rows if per_row else self.n_columns)
        else:
            self.lines.along = doubles(shift, self.n_rows if per_row else self.n_columns)
        self.owners = array, shift
        if self.by_rows:
            # A multiple of 8 rows, so that chunks divide into whole groups and packs.
            self.chunk = 8 * (1 + CHUNK_ENTRIES // (8 * max(self.n_columns, 1)))
        else:
            self.chunk = 512  # shorter pieces of a column defeat the hardware's prefetching

    cdef void dots(
        self, Py_ssize_t start, Py_ssize_t stop, const double* v, double* out, bint squared
    ) noexcept nogil:
        memset(out, 0, (stop - start) * sizeof(double))
        if self.by_rows:
            line_dots(window(self.lines, start, 0), stop - start, self.n_columns, v, out, squared)
        else:
            line_axpys(window(self.lines, 0, start), self.n_columns, stop - start, v, out, squared)

    cdef void axpys(
        self, Py_ssize_t start, Py_ssize_t stop, const double* a, double* out, bint squared
    ) noexcept nogil:
        if self.by_rows:
            line_axpys(window(self.lines, start, 0), stop - start, self.n_columns, a, out, squared)
        else:
            line_dots(window(self.lines, 0, start), self.n_columns, stop - start, a, out, squared)

    cdef Py_ssize_t buffer_size(self) noexcept nogil:
        return min(BLOCK_ROWS, self.n_rows) * self.n_columns

    cdef void copy_rows(self, Py_ssize_t start, Py_ssize_t stop, double* buffer) noexcept nogil:
        """Copy the rows, shifted and as doubles, in the order in which X is stored."""
        cdef Lines lines = window(self.lines, start, 0) if self.by_rows else window(
            self.lines, 0, start
        )
        cdef Py_ssize_t count = stop - start if self.by_rows else self.n_columns, i, k
        cdef Py_ssize_t length = self.n_columns if self.by_rows else stop - start
        for i in range(count):
            for k in range(length):
                buffer[i * length + k] = entry(lines, i, k, False)

    cdef void block_dots(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, const double* V, double* out,
        double* buffer,
    ) noexcept nogil:
        self.copy_rows(start, stop, buffer)
        matmul(stop - start, self.n_columns, width, buffer, not self.by_rows, V, 0, out)

    cdef void block_axpys(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t width, const double* A, double* out,
        double* buffer, bint is_buffered,
    ) noexcept nogil:
        if not is_buffered:
            self.copy_rows(start, stop, buffer)
        matmul(self.n_columns, stop - start, width, buffer, self.by_rows, A, 1, out)

    cdef void pack(
        self, Py_ssize_t start, Py_ssize_t stop, const double* factors, double* panel
    ) noexcept nogil:
        cdef Lines lines = self.lines
        cdef Py_ssize_t i, j, p = self.n_columns, whole = p - p % LANES
        cdef double* column
        cdef double factor
        cdef Pack x
        if not self.by_rows:
            for j in range(p):
                column = panel_column(panel, j)
                for i in range(stop - start):
                    column[i * STRIP] = factors[i] * entry(lines, j, start + i, False)
            return
        for i in range(stop - start):
            factor = factors[i]
            for j from 0 <= j < whole by LANES:
                entries(lines, start + i, j, False, &x)
                store(panel_column(panel, j) + i * STRIP, x * factor)
            for j in range(whole, p):
                panel_column(panel, j)[i * STRIP] = factor * entry(lines, start + i, j, False)

    cdef double row_dot(self, Py_ssize_t i, const double* v, const double* weights) noexcept nogil:
        cdef Lines lines = self.lines
        cdef Py_ssize_t k, whole = self.n_columns - self.n_columns % LANES
        cdef Pack x, sums = zero_pack()
        for k from 0 <= k < whole by LANES:
            entries(lines, i, k, False, &x)
            if weights:
                x *= load(weights + k)
            sums += x * load(v + k)
        cdef double total = lane_sum(&sums)
        for k in range(whole, self.n_columns):
            total += entry(lines, i, k, False) * v[k] * (weights[k] if weights else 1.0)
        return total

    cdef void row_axpy(self, Py_ssize_t i, double a, double* out) noexcept nogil:
        line_axpys(window(self.lines, i, 0), 1, self.n_columns, &a, out, False)

    cdef void row_prefetch(self, Py_ssize_t i, Py_ssize_t later) noexcept nogil:
        cdef Py_ssize_t k, size = self.n_columns * (4 if self.lines.single else 8)
        # Only the start is needed, as the processor's own prefetching follows a long row.
        for k from 0 <= k < min(size, 16 * CACHE_LINE) by CACHE_LINE:
            prefetch(self.lines.data + i * self.lines.stride + k)

    def gather(self, Py_ssize_t start, Py_ssize_t stop, columns, out, places):
        """out[places[k], start:stop] = X[start:stop, columns[k]]."""
        cdef Py_ssize_t count = len(columns), n = self.n_rows, first, i, k
        cdef const Py_ssize_t* source = integers(columns, count)
        cdef double* target = doubles(out, len(out) * n)
        cdef const Py_ssize_t* place = integers(places, count)
        cdef Lines lines = self.lines
        with nogil:
            if self.by_rows:  # 16 rows at a time, which fill whole cache lines of `out`
                for first in range(start, stop, 16):
                    for k in range(count):
                        for i in range(first, min(first + 16, stop)):
                            target[place[k] * n + i] = entry(lines, i, source[k], False)
            else:
                for k in range(count):
                    for i in range(start, stop):
                        target[place[k] * n + i] = entry(lines, source[k], i, False)
