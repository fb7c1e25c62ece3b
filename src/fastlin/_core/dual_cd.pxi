# One sweep of coordinate ascent on the dual of an L2-penalised problem.

cdef enum:
    LOOKAHEAD = 3  # rows come in random order, so each is fetched this many steps early

cdef struct DualRow:  # together, so that a visit costs one cache miss
    double target, weight, offset, norm, dual


def dual_sweep(
    Matrix X, Loss loss, table, order, pull, inverse_weights, double inverse_l2,
    double intercept, double intercept_norm,
):
    """Visit the rows in `order`, where each row of `table` is a `DualRow`.

    `pull` is -X' dual, so the coefficients are pull * inverse_weights * inverse_l2. Returns the new
    intercept, and a lower bound on the gain in the dual objective.
    """
    cdef Py_ssize_t count = len(order), i, k, later
    cdef DualRow* rows = <DualRow*> doubles(table, 5 * X.n_rows)
    cdef const Py_ssize_t* visits = integers(order, count)
    cdef double* v = doubles(pull, X.n_columns)
    cdef const double* metric = doubles(inverse_weights, X.n_columns)
    cdef double gain = 0, score, norm, new, step
    cdef DualRow* row
    with nogil:
        for k in range(count):
            if k + 2 * LOOKAHEAD < count:
                later = visits[k + 2 * LOOKAHEAD]
                X.row_prefetch(visits[k + LOOKAHEAD], later)
                prefetch(&rows[later].target)
                prefetch(&rows[later].dual)
            i = visits[k]
            row = rows + i
            score = inverse_l2 * X.row_dot(i, v, metric) + intercept + row.offset
            norm = row.norm + intercept_norm
            new = loss.dual_step(row.target, score, row.weight * norm, row.dual)
            step = row.weight * (new - row.dual)
            if step != 0:
                row.dual = new
                X.row_axpy(i, -step, v)
                intercept -= step * intercept_norm
                gain += 0.5 * norm * step * step
    return intercept, gain
