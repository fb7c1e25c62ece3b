# The inner loops of least trimmed squares and least median of squares.
#
# They search over subsets of the rows of a small dense table A, with n rows, q columns and targets
# y. The columns are in units of their robust spreads (see solvers/search/table.py).
#
# Uses: buffers, simd.


cdef inline Py_ssize_t random_below(uint64_t* state, Py_ssize_t count) noexcept nogil:
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's MMIX
    return (state[0] >> 24) % count


cdef inline Py_ssize_t partition(
    double* values, Py_ssize_t count, Py_ssize_t* equal
) noexcept nogil:
    """Move the values below a pivot to the front, and count them. Those `equal` to it follow."""
    cdef double a = values[0], b = values[count // 2], value
    cdef double pivot = clip(values[count - 1], min(a, b), max(a, b))
    cdef Py_ssize_t i, below = 0, end
    for i in range(count):  # every value is swapped, as a branch would be mispredicted
        value, values[i] = values[i], values[below]
        values[below] = value
        below += value < pivot
    end = below
    for i in range(below, count):
        if not values[i] > pivot:
            values[i], values[end] = values[end], values[i]
            end += 1
    equal[0] = end - below
    return below


cdef double select(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """The value that would be at index `rank` after sorting (quickselect). Reorders `values`."""
    cdef Py_ssize_t below, equal = 0
    while True:
        below = partition(values, count, &equal)
        if rank < below:
            count = below
        elif rank < below + equal:
            return values[below]
        else:
            below += equal
            values, count, rank = values + below, count - below, rank - below


cdef void sort(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t below, equal = 0
    while count > 1:
        below = partition(values, count, &equal)
        sort(values, below)
        values, count = values + below + equal, count - below - equal


cdef class SubsetSearch:
    """One thread's workspace. `h` rows count in each objective."""

    cdef Py_ssize_t n, q, h
    cdef const double* A
    cdef const double* y
    cdef double* residuals
    cdef double* sizes
    cdef double* spare
    cdef double* is_kept
    cdef double* gram
    cdef double* factor
    cdef double* vector
    cdef object owners

    def __init__(self, table, targets, Py_ssize_t h):
        (self.n, self.q), self.h = table.shape, h
        self.A, self.y = doubles(table, self.n * self.q), doubles(targets, self.n)
        cdef Scratch storage = Scratch(4 * self.n + (2 * self.q + 1) * self.q)
        self.residuals, self.owners = storage.numbers(), (table, targets, storage)
        self.sizes, self.spare = self.residuals + self.n, self.residuals + 2 * self.n
        self.is_kept, self.gram = self.residuals + 3 * self.n, self.residuals + 4 * self.n
        self.factor = self.gram + self.q * self.q
        self.vector = self.factor + self.q * self.q

    cdef void measure(self, const double* coef) noexcept nogil:
        """Set `residuals` for this fit, and `sizes` to their squares."""
        cdef Py_ssize_t i
        for i in range(self.n):
            self.residuals[i] = self.y[i] - dot(self.q, self.A + i * self.q, coef)
            self.sizes[i] = self.residuals[i] * self.residuals[i]

    cdef double keep_smallest(self, bint is_fresh, Py_ssize_t* n_changes) noexcept nogil:
        """Keep the h rows of least size, and return the sum of their sizes.

        `gram` is updated for the rows that come and go, or formed anew if `is_fresh`.
        """
        cdef Py_ssize_t i, q = self.q, ties = self.h
        memmove(self.spare, self.sizes, self.n * sizeof(double))
        cdef double limit = select(self.spare, self.n, self.h - 1), total = 0, keeps
        for i in range(self.n):
            ties -= self.sizes[i] < limit
        n_changes[0] = 0
        for i in range(self.n):
            keeps = self.sizes[i] < limit
            if self.sizes[i] == limit and ties > 0:
                keeps, ties = 1, ties - 1
            total += self.sizes[i] if keeps else 0.0
            self.spare[i], self.is_kept[i] = keeps - self.is_kept[i], keeps
            n_changes[0] += self.spare[i] != 0
            if self.spare[i] < 0 and dot(q, self.A + i * q, self.A + i * q) > 1e4 * q:
                is_fresh = True  # subtracting so large a row would leave only its rounding errors
        cdef const double* changes = self.spare
        if is_fresh or n_changes[0] > self.h:
            memset(self.gram, 0, q * q * sizeof(double))
            changes, n_changes[0] = self.is_kept, self.h
        cdef Py_ssize_t j
        for i in range(self.n):
            for j in range(q if changes[i] else 0):
                axpy(j + 1, changes[i] * self.A[i * q + j], self.A + i * q, self.gram + j * q)
        return total

    cdef void refit(self, double* coef) noexcept nogil:
        """Least squares on the kept rows. Directions that they leave open stay as they are."""
        cdef Py_ssize_t i, j, q = self.q
        cdef double* L = self.factor  # with the reciprocals of its diagonal
        cdef double* x = self.vector
        cdef double pivot
        memset(x, 0, q * sizeof(double))
        for i in range(self.n):
            axpy(q, self.is_kept[i] * self.residuals[i], self.A + i * q, x)
        for i in range(q):
            for j in range(i):
                L[i * q + j] = (self.gram[i * q + j] - dot(j, L + i * q, L + j * q)) * L[j * q + j]
            pivot = self.gram[i * q + i] - dot(i, L + i * q, L + i * q)
            # A pivot at the level of rounding marks a dependent column, which gets no step.
            L[i * q + i] = 1 / sqrt(pivot) if pivot > 1e-12 * self.gram[i * q + i] + 1e-9 else 0.0
            x[i] = (x[i] - dot(i, L + i * q, x)) * L[i * q + i]
        for i in range(q - 1, -1, -1):
            x[i] *= L[i * q + i]
            axpy(i, -x[i], L + i * q, x)
        axpy(q, 1, x, coef)

    cdef void fit_elemental(self, uint64_t* state, Py_ssize_t rank, double* coef) noexcept nogil:
        """Fit `rank` random rows exactly, skipping any that depend on earlier ones (Koller, 2012).

        After 4 q random draws the rows are tried in turn, so that even a rare dummy is reached.
        """
        cdef Py_ssize_t i = 0, k, attempt, found = 0, q = self.q
        cdef double* basis = self.factor
        cdef double* new
        cdef const double* row
        cdef double norm
        for attempt in range(4 * q + self.n):
            i = random_below(state, self.n) if attempt <= 4 * q else (i + 1) % self.n
            row, new = self.A + i * q, basis + found * q
            memmove(new, row, q * sizeof(double))
            for k in range(found):
                axpy(q, -dot(q, new, basis + k * q), basis + k * q, new)
            norm = sqrt(dot(q, new, new))
            if norm > 1e-8 * sqrt(dot(q, row, row)):
                for k in range(q):
                    new[k] /= norm
                axpy(q, (self.y[i] - dot(q, row, coef)) / norm, new, coef)
                found += 1
                if found >= rank:
                    return

    cdef void fit_neighbours(self, uint64_t* state, double* coef) noexcept nogil:
        """Fit the h rows nearest to a random row, which leaves out distant clusters.

        Distance is measured in one random column, in y, or in all of them.
        """
        cdef Py_ssize_t i, j, q = self.q, anchor = random_below(state, self.n), n_changes = 0
        cdef Py_ssize_t column = random_below(state, q + 1 + q // 2)  # q means y, and more all
        cdef double rise
        for i in range(self.n):
            for j in range(q):
                self.vector[j] = self.A[i * q + j] - self.A[anchor * q + j]
            self.residuals[i], rise = self.y[i], self.y[i] - self.y[anchor]
            self.sizes[i] = dot(q, self.vector, self.vector) + rise * rise
            if column <= q:
                self.sizes[i] *= 1e-9  # to break ties
                self.sizes[i] += fabs(self.vector[column] if column < q else rise)
        self.keep_smallest(True, &n_changes)
        self.refit(coef)

    def start(self, seeds, Py_ssize_t rank):
        """A first fit for each seed: `fit_elemental` if it is odd, and else `fit_neighbours`."""
        cdef Py_ssize_t count = len(seeds), k
        coefs = np.zeros((count, self.q))
        cdef const Py_ssize_t* seed = integers(seeds, count)
        cdef double* coef = doubles(coefs, count * self.q)
        cdef uint64_t state
        with nogil:
            for k in range(count):
                state = seed[k]
                if state % 2:
                    self.fit_elemental(&state, rank, coef + k * self.q)
                else:
                    self.fit_neighbours(&state, coef + k * self.q)
        return coefs

    def concentrate(self, coefs, Py_ssize_t most_steps):
        """Refit each row of `coefs` on its h best rows, in place. Returns their trimmed sums."""
        cdef Py_ssize_t count = len(coefs), k, step, n_changes = 0
        objectives = np.empty(count)
        cdef double* coef = doubles(coefs, count * self.q)
        cdef double* objective = doubles(objectives, count)
        with nogil:
            for k in range(count):
                for step in range(most_steps + 1):
                    self.measure(coef + k * self.q)
                    objective[k] = self.keep_smallest(step == 0, &n_changes)
                    if step == most_steps or n_changes == 0:
                        break
                    self.refit(coef + k * self.q)
        return objectives

    def centre(self, coefs, bint has_intercept):
        """The h-th smallest squared residual of each row of `coefs`.

        An intercept, the last entry, is first moved to the middle of the shortest interval that
        holds h residuals.
        """
        cdef Py_ssize_t count = len(coefs), i, k, best, span = self.h - 1
        objectives = np.empty(count)
        cdef double* coef = doubles(coefs, count * self.q)
        cdef double* objective = doubles(objectives, count)
        cdef double* r = self.residuals
        with nogil:
            for k in range(count):
                self.measure(coef + k * self.q)
                if not has_intercept:
                    objective[k] = select(self.sizes, self.n, span)
                    continue
                sort(r, self.n)
                best = 0
                for i in range(self.n - span):
                    if r[i + span] - r[i] < r[best + span] - r[best]:
                        best = i
                coef[(k + 1) * self.q - 1] += (r[best + span] + r[best]) / 2
                objective[k] = (r[best + span] - r[best]) ** 2 / 4
        return objectives
