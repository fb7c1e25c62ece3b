# Weighted Gram matrices, A' diag(weights) A, of dense and sparse X.
#
# A is X followed by `extras`, a few more columns such as ones and the targets. Shifting and
# weighting need a copy of the rows in cache anyway, and multiplying that copy in place is twice as
# fast as handing it to BLAS, which would pack it again.
#
# Threads either take their own rows of X and their own `out`, or share `out`, and then each writes
# only its `part` of `n_parts`.
#
# Uses: buffers, simd, matrix, sparse.

cdef enum:
    # A tile of the result is summed in registers. 4 x 3 packs and their operands just fit sixteen.
    TILE_ROWS = 4
    TILE_PACKS = 3
    TILE_COLUMNS = TILE_PACKS * LANES


cdef inline void add_tile(
    double* panel, Py_ssize_t depth, Py_ssize_t i, Py_ssize_t j, int packs,
    double* out, Py_ssize_t size,
) noexcept nogil:
    """Add the tile of panel' panel at row i and column j. The panel has `depth` rows."""
    cdef Pack sums[TILE_ROWS][TILE_PACKS]
    cdef const double* right[TILE_PACKS]
    cdef const double* left = panel_column(panel, i)
    cdef double spill[TILE_ROWS][TILE_COLUMNS]
    cdef Py_ssize_t k, a, b
    for b in range(packs):
        right[b] = panel_column(panel, j + b * LANES)
        for a in range(TILE_ROWS):
            sums[a][b] = zero_pack()
    for k from 0 <= k < depth * STRIP by STRIP:
        for a in range(TILE_ROWS):
            for b in range(packs):
                sums[a][b] += load(right[b] + k) * left[k + a]
    for a in range(TILE_ROWS):
        for b in range(packs):
            store(&spill[a][b * LANES], sums[a][b])
    for a in range(min(TILE_ROWS, size - i)):
        axpy(min(packs * LANES, size - j), 1.0, spill[a], out + (i + a) * size + j)


cdef void add_panel(
    double* panel, Py_ssize_t depth, double* out, Py_ssize_t size,
    Py_ssize_t part, Py_ssize_t n_parts,
) noexcept nogil:
    """Add panel' panel to the lower triangle of `out`."""
    cdef Py_ssize_t i, width, j = part * TILE_COLUMNS
    while j < size:
        for i from j - j % TILE_ROWS <= i < size by TILE_ROWS:
            width = i + TILE_ROWS - j
            if width <= LANES:
                add_tile(panel, depth, i, j, 1, out, size)
            elif width <= 2 * LANES:
                add_tile(panel, depth, i, j, 2, out, size)
            else:
                add_tile(panel, depth, i, j, 3, out, size)
        j += n_parts * TILE_COLUMNS


def add_packed_gram(
    Matrix X, Py_ssize_t start, Py_ssize_t stop, weights, extras, out,
    Py_ssize_t part, Py_ssize_t n_parts,
):
    """Add the rows' share to the lower triangle of `out`. An extra of None is a column of ones."""
    cdef Py_ssize_t n_extras = len(extras), size = X.n_columns + n_extras, i, k, depth
    cdef Scratch scratch = Scratch((size + TILE_COLUMNS + STRIP) * PANEL_ROWS + n_extras)
    cdef double* panel = <double*> scratch.start
    cdef double** extra = <double**> (panel + (size + TILE_COLUMNS + STRIP) * PANEL_ROWS)
    cdef const double* h = doubles(weights, stop)
    cdef double* gram = doubles(out, size * size)
    cdef double* column
    cdef double roots[PANEL_ROWS]
    for k in range(n_extras):
        extra[k] = doubles(extras[k], stop)
    with nogil:
        while start < stop:
            depth = min(stop - start, PANEL_ROWS)
            for i in range(depth):
                roots[i] = sqrt(h[start + i])
            X.pack(start, start + depth, roots, panel)
            for k in range(n_extras):
                column = panel_column(panel, X.n_columns + k)
                for i in range(depth):
                    column[i * STRIP] = roots[i] * extra[k][start + i] if extra[k] else roots[i]
            add_panel(panel, depth, gram, size, part, n_parts)
            start += depth
    return out


def add_sparse_gram(
    Sparse X, Py_ssize_t start, Py_ssize_t stop, weights, extras, out,
    Py_ssize_t part, Py_ssize_t n_parts,
):
    """As `add_packed_gram`, by pairs of non-zeros. A pair may land in either triangle."""
    cdef Py_ssize_t n_extras = len(extras), size = X.n_columns + n_extras, i, k, m, count
    cdef Scratch scratch = Scratch(2 * size + n_extras)
    cdef double* values = <double*> scratch.start
    cdef Py_ssize_t* columns = <Py_ssize_t*> (values + size)
    cdef double** extra = <double**> (values + 2 * size)
    cdef const double* h = doubles(weights, stop)
    cdef double* gram = doubles(out, size * size)
    cdef double* target
    cdef double factor
    cdef Compressed x = X.x
    for k in range(n_extras):
        extra[k] = doubles(extras[k], stop)
    with nogil:
        for i in range(start, stop):
            count = 0
            for k in range(row_start(x, i), row_start(x, i + 1)):
                columns[count], values[count] = column_at(x, k), value_at(x, k, False)
                count += 1
            for k in range(n_extras):
                columns[count], values[count] = X.n_columns + k, extra[k][i] if extra[k] else 1.0
                count += 1
            for k in range(count):
                if n_parts == 1 or columns[k] % n_parts == part:
                    target, factor = gram + columns[k] * size, h[i] * values[k]
                    for m in range(k + 1):
                        target[columns[m]] += factor * values[m]
    return out


def symmetrise(matrix, bint add_upper):
    """Mirror the lower triangle, after adding the upper one to it on request."""
    cdef Py_ssize_t size = len(matrix), i, j, first
    cdef double* gram = doubles(matrix, size * size)
    with nogil:
        for first in range(0, size, 32):  # 32 columns at a time, whose mirror stays in cache
            for i in range(first, size):
                for j in range(first, min(first + 32, i)):
                    if add_upper:
                        gram[i * size + j] += gram[j * size + i]
                    gram[j * size + i] = gram[i * size + j]


def eliminate_intercept(gram, Py_ssize_t p, bint fit_intercept):
    """Split the Gram matrix of [X, 1, V] into the parts of a `Hessian`.

    Returns the Gram matrix of centred X, the means, the products of centred X with V, and the
    moments.
    """
    cdef Py_ssize_t size = len(gram), i, j
    centred, means = np.empty((p, p)), np.zeros(p)
    products, moments = np.empty((size - p - 1, p)), np.empty((2, p))
    cdef double* product = doubles(products, (size - p - 1) * p)
    cdef double* moment = doubles(moments, 2 * p)
    cdef const double* source = doubles(gram, size * size)
    cdef const double* sums = source + p * size
    cdef double* out = doubles(centred, p * p)
    cdef double* mean = doubles(means, p)
    with nogil:
        for j in range(p if fit_intercept else 0):
            mean[j] = sums[j] / sums[p]
        for i in range(p + 1, size):
            for j in range(p):
                product[(i - p - 1) * p + j] = source[i * size + j] - sums[i] * mean[j]
        for i in range(p):
            moment[i], moment[p + i] = sums[i], source[i * size + i]
            for j in range(p):
                out[i * p + j] = source[i * size + j] - sums[p] * (mean[i] * mean[j])
        for i in range(p):
            # If centring leaves only rounding of a column's sum of squares, the column is constant.
            if out[i * p + i] <= 8 * DBL_EPSILON * source[i * size + i]:
                for j in range(p):
                    out[i * p + j] = out[j * p + i] = 0
    return centred, means, products, moments


def sparse_products(
    Sparse X, Sparse transpose, Py_ssize_t start, Py_ssize_t stop, chosen, weights, columns, out
):
    """out[:, k] = X[:, columns]' diag(weights) X[:, chosen[k]], for k in start..stop."""
    cdef Py_ssize_t count = len(chosen), size = len(columns), i, k, m, last
    cdef const Py_ssize_t* source = integers(chosen, stop)
    cdef const Py_ssize_t* column = integers(columns, size)
    cdef const double* h = doubles(weights, X.n_rows)
    cdef double* target = doubles(out, size * count)
    cdef Scratch scratch = Scratch(X.n_columns)
    cdef double* sums = scratch.numbers()
    cdef Compressed t = transpose.x
    with nogil:
        for k in range(start, stop):
            for m in range(size):
                sums[column[m]] = 0
            last = row_start(t, source[k] + 1) - 1
            for m in range(row_start(t, source[k]), last + 1):
                X.row_prefetch(column_at(t, min(m + 2, last)), column_at(t, min(m + 4, last)))
                i = column_at(t, m)
                sparse_axpy(X.x, i, h[i] * value_at(t, m, False), sums, False, 0)
            for m in range(size):
                target[m * count + k] = sums[column[m]]
