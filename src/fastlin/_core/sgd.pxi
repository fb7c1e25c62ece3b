# Stochastic gradient steps, in the lazy form of dual averaging (Xiao, 2010).
#
# Each feature keeps its `pull`, which is minus the weighted sum of its gradients so far, and its
# `stiffness`, the weight of its proximal term. `mass` is the sum of the steps' weights. A
# coefficient is not stored, but computed when needed as the minimiser of
#
#     -pull w + mass penalty(w) + stiffness w^2 / 2.
#
# So the penalty needs no update, and a step costs only the row's non-zeros.
#
# Uses: buffers, simd, losses, penalty, matrix, dense, sparse.

cdef enum:
    # Coefficients that averaging reads per step. A wider model is sampled only every few steps, so
    # that the steps stay cheap.
    SAMPLED_FEATURES = 64

cdef struct Feature:
    double pull, stiffness

cdef struct Shrinkage:
    double threshold, ridge  # mass times l1, and times l2
    const double* weights


cdef inline double read_feature(
    const Feature* features, Py_ssize_t j, double x, Shrinkage by, double* norm
) noexcept nogil:
    """x times coefficient j. Sets `norm` to how far a unit step would move that product."""
    cdef double weight = by.weights[j] if by.weights else 1.0
    cdef double threshold = weight * by.threshold, pull = features[j].pull
    cdef double share = x / (features[j].stiffness + weight * by.ridge)
    norm[0] = share * x
    return share * copysign(max(fabs(pull) - threshold, 0.0) if by.threshold else pull, pull)


cdef inline double dense_score(
    Py_ssize_t p, double* row, const Feature* features, Shrinkage by, double* norm
) noexcept nogil:
    """The score of a dense row, which must be followed by scratch space for 2 p numbers."""
    cdef Py_ssize_t j
    for j in range(p):
        row[p + j] = read_feature(features, j, row[j], by, row + 2 * p + j)
    norm[0] = total_of(p, row + 2 * p)
    return total_of(p, row + p)


cdef inline double sparse_score(
    Compressed x, const Py_ssize_t* visits, const Feature* features, Shrinkage by, double* norm
) noexcept nogil:
    """The score of row visits[0].

    Meanwhile this prefetches the features of the next row (`near`), and the entries of a later row
    (`far`). It does so eight entries at a time, as a burst of prefetches would only wait for each
    other.
    """
    cdef Py_ssize_t k = row_start(x, visits[0]), stop = row_start(x, visits[0] + 1), m
    cdef Py_ssize_t near = row_start(x, visits[1]), near_stop = row_start(x, visits[1] + 1)
    cdef Py_ssize_t far = row_start(x, visits[LOOKAHEAD])
    cdef Py_ssize_t far_stop = row_start(x, visits[LOOKAHEAD] + 1) + 7
    cdef double score = 0, total = 0, part
    while k + 8 <= stop:
        if far < far_stop:
            prefetch_entry(x, far)
        if near + 8 <= near_stop:
            for m in range(near, near + 8):
                prefetch(features + column_at(x, m))
        for m in range(k, k + 8):
            score += read_feature(features, column_at(x, m), value_at(x, m, False), by, &part)
            total += part
        k, near, far = k + 8, near + 8, far + 8
    for m in range(k, stop):
        score += read_feature(features, column_at(x, m), value_at(x, m, False), by, &part)
        total += part
    for m from far <= m < far_stop by 8:
        prefetch_entry(x, m)
    norm[0] = total
    return score


def sgd_steps(
    Matrix X, Loss loss, ElasticNet penalty, table, order, rates, state, double mass,
    bint is_implicit, model_sums,
):
    """Take a step on each row in `order`, and return the new mass.

    `table` has each row's target, weight and offset, and receives the score that the row had when
    visited. `state` has a `Feature` per column and one for the intercept. `model_sums`, unless
    None, accumulates the models and their count, for averaging.

    An implicit step is weighted by its rate, and uses the slope halfway along the step. A plain
    step is weighted so that the coefficients move by its rate, however large mass * l2 has grown.
    """
    cdef Py_ssize_t count = len(order), p = X.n_columns, i, j, k, m
    padded = np.append(order, np.zeros(2 * LOOKAHEAD, np.intp))  # for the last rows to look at
    cdef const Py_ssize_t* visits = integers(padded, len(padded))
    cdef const double* rate = doubles(rates, count)
    cdef double* rows = doubles(table, 4 * X.n_rows)
    cdef Feature* features = <Feature*> doubles(state, 2 * (p + 1))
    cdef bint is_sparse = isinstance(X, Sparse)
    cdef Scratch scratch = Scratch(0 if is_sparse else 3 * p)
    cdef double* copy = scratch.numbers()
    cdef double* row
    cdef double* sums = doubles(model_sums, p + 2)
    cdef double step, norm = 0, score, slope, part
    cdef Py_ssize_t interval = 1 + p // SAMPLED_FEATURES
    cdef Compressed x = (<Sparse> X).x if is_sparse else Compressed(NULL, NULL, NULL, 0, 0)
    cdef Shrinkage by = Shrinkage(0, 0, penalty.weight_of)
    with nogil:
        for k in range(count):
            prefetch(rows + 4 * visits[k + 2 * LOOKAHEAD])
            i, row = visits[k], rows + 4 * visits[k]
            by.threshold, by.ridge = mass * penalty.l1, mass * penalty.l2
            if is_sparse:
                prefetch(<char*> x.pointers + visits[k + 2 * LOOKAHEAD] * (8 if x.wide else 4))
                score = sparse_score(x, visits + k, features, by, &norm)
            else:
                X.row_prefetch(visits[k + LOOKAHEAD], visits[k + 2 * LOOKAHEAD])
                (<Dense> X).copy_rows(i, i + 1, copy)
                score = dense_score(p, copy, features, by, &norm)
            row[3] = score = score + features[p].pull / features[p].stiffness + row[2]
            step = rate[k] if is_implicit else rate[k] * (features[0].stiffness + by.ridge)
            norm = 0.5 * is_implicit * step * row[1] * (norm + 1 / features[p].stiffness)
            mass += step
            slope = row[1] * loss.dual_step(row[0], score, norm, 0)
            features[p].pull -= rate[k] * slope
            step *= -slope
            if step != 0 and is_sparse:
                for m in range(row_start(x, i), row_start(x, i + 1)):
                    features[column_at(x, m)].pull += step * value_at(x, m, False)
            elif step != 0:
                for j in range(p):
                    features[j].pull += step * copy[j]
            if mass * penalty.l2 > 1e50 and not is_implicit:  # rescale before it overflows
                mass *= 1e-50
                for j in range(p):
                    features[j].pull *= 1e-50
                    features[j].stiffness *= 1e-50
            if sums and (k % interval == interval - 1 or k == count - 1):
                by.threshold, by.ridge = mass * penalty.l1, mass * penalty.l2
                step = 1 + k % interval
                for j in range(p):
                    sums[j] += step * read_feature(features, j, 1, by, &part)
                sums[p] += step * features[p].pull / features[p].stiffness
                sums[p + 1] += step
    return mass


def sgd_model(ElasticNet penalty, state, double mass, double immovable):
    """The coefficients and then the intercept. A stiffness of `immovable` gives exactly 0."""
    cdef Py_ssize_t p = penalty.size, j
    model = np.empty(p + 1)
    cdef double* out = doubles(model, p + 1)
    cdef const Feature* features = <Feature*> doubles(state, 2 * (p + 1))
    cdef Shrinkage by = Shrinkage(mass * penalty.l1, mass * penalty.l2, penalty.weight_of)
    cdef double part
    for j in range(p):
        out[j] = read_feature(features, j, features[j].stiffness < immovable, by, &part)
    out[p] = features[p].pull / features[p].stiffness
    return model


def sgd_mobility(ElasticNet penalty, state, double mass, squares, double curvature):
    """Four sums that set the default rate, over the columns whose mean `squares` are not zero.

    A column's mobility is how far a unit step moves a typical score through it. The sums are of the
    mobilities, of their squares, of the ridge's share in each column's curvature, and of 1.
    """
    cdef const Feature* features = <Feature*> doubles(state, 2 * penalty.size)
    cdef const double* square = doubles(squares, penalty.size)
    cdef double total = 0, total_square = 0, held = 0, count = 0, share
    cdef Term term
    cdef Py_ssize_t j
    for j in range(penalty.size):
        if square[j] > 0:
            term = penalty.term(j)
            share = square[j] / (features[j].stiffness + mass * term.l2)
            # A coefficient that is far below its L1 threshold will stay at zero.
            share *= fabs(features[j].pull) >= mass * term.l1 / 2
            total, total_square, count = total + share, total_square + share * share, count + 1
            held += penalty.l2 / (penalty.l2 + curvature * square[j])
    return total, total_square, held, count
