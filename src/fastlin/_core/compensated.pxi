# Sums of products in twice the precision of a double (Ogita, Rump and Oishi, 2005).
#
# A sum is held as `high + low`, where `low` collects the rounding errors of each product and each
# addition. The certificate needs this where large terms cancel in a score.
#
# Uses: buffers, matrix, dense, sparse.

cdef enum:
    SUMS_AT_ONCE = 128  # independent sums, which the processor can work on side by side


cdef inline double sum_error(double a, double b, double total) noexcept nogil:
    """The exact error of the rounded `total` = a + b (Knuth's two-sum)."""
    cdef double from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


cdef inline void add_product(
    double x, double shift, double factor, double* high, double* low
) noexcept nogil:
    """high + low += (x - shift) factor."""
    cdef double shifted = x - shift
    # Written as fma, so that the compiler cannot fuse the product into the addition below.
    cdef double product = fma(shifted, factor, 0.0)
    cdef double total = high[0] + product
    low[0] += (
        sum_error(high[0], product, total) + fma(shifted, factor, -product)
        + sum_error(x, -shift, shifted) * factor
    )
    high[0] = total


cdef void add_dense_products(
    Dense X, Py_ssize_t start, Py_ssize_t stop, const double* v, double* high, double* low
) noexcept nogil:
    cdef Lines lines = X.lines
    cdef const double* row_shifts = lines.across if X.by_rows else lines.along
    cdef const double* column_shifts = lines.along if X.by_rows else lines.across
    cdef double values[SUMS_AT_ONCE]
    cdef double shifts[SUMS_AT_ONCE]
    cdef double highs[SUMS_AT_ONCE]
    cdef double lows[SUMS_AT_ONCE]
    cdef Py_ssize_t first, count, i, j
    cdef double factor, column_shift
    lines.along = lines.across = NULL  # subtracting the shift while reading would round
    for first from start <= first < stop by SUMS_AT_ONCE:
        count = min(SUMS_AT_ONCE, stop - first)
        for i in range(count):
            highs[i], lows[i] = high[first + i], low[first + i]
            shifts[i] = row_shifts[first + i] if row_shifts else 0.0
        for j in range(X.n_columns):
            factor, column_shift = v[j], column_shifts[j] if column_shifts else 0.0
            if factor == 0:
                continue
            for i in range(count):
                values[i] = (
                    entry(lines, first + i, j, False) if X.by_rows
                    else entry(lines, j, first + i, False)
                )
            for i in range(count):
                add_product(values[i], shifts[i] + column_shift, factor, highs + i, lows + i)
        for i in range(count):
            high[first + i], low[first + i] = highs[i], lows[i]


def add_compensated(Matrix X, Py_ssize_t start, Py_ssize_t stop, vector, highs, lows):
    """highs + lows += X @ vector, on rows start..stop."""
    cdef const double* v = doubles(vector, X.n_columns)
    cdef double* high = doubles(highs, stop)
    cdef double* low = doubles(lows, stop)
    cdef Py_ssize_t i, k
    cdef Compressed x
    cdef Dense dense
    if isinstance(X, Dense):
        dense = X
        with nogil:
            add_dense_products(dense, start, stop, v, high, low)
        return
    x = (<Sparse?> X).x
    with nogil:
        for i in range(start, stop):
            for k in range(row_start(x, i), row_start(x, i + 1)):
                add_product(value_at(x, k, False), 0, v[column_at(x, k)], high + i, low + i)


def compensated_dot(first, second):
    cdef Py_ssize_t n = len(first), k
    cdef const double* a = doubles(first, n)
    cdef const double* b = doubles(second, n)
    cdef double high = 0, low = 0
    for k in range(n):
        if b[k] != 0:
            add_product(a[k], 0, b[k], &high, &low)
    return high + low
