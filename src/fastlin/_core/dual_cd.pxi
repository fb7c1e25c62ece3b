# One sweep of coordinate ascent on the dual of an L2-penalised problem. The method is described in
# solvers/dual/descent.py.
#
# Uses: buffers, simd, losses, matrix.

cdef struct DualRow:  # a row's numbers lie together, so that a visit costs one cache miss
    double target, weight, offset, norm, dual, slack


def dual_sweep(
    Matrix X, Loss loss, table, order, model, inverse_weights, double inverse_l2,
    double intercept_norm, double n_lanes, double damping
):
    """Visit the rows in `order`, and return an estimate of the gain in the dual objective.

    Each row of `table` is a `DualRow`. `model` is -X' dual followed by the intercept, and the
    coefficients are -X' dual * inverse_weights * inverse_l2. `n_lanes` threads sweep their own
    copies of `model`, which will be averaged, so each step counts `n_lanes` times in its copy.
    """
    cdef Py_ssize_t count = len(order), i, k, later
    cdef DualRow* rows = <DualRow*> doubles(table, 6 * X.n_rows)
    cdef const Py_ssize_t* visits = integers(order, count)
    cdef double* v = doubles(model, X.n_columns + 1)
    cdef double* intercept = v + X.n_columns
    cdef const double* metric = doubles(inverse_weights, X.n_columns)
    cdef double gain = 0, score, norm, new, step
    cdef DualRow* row
    with nogil:
        for k in range(count):
            if k + 2 * LOOKAHEAD < count:
                later = visits[k + 2 * LOOKAHEAD]
                X.row_prefetch(visits[k + LOOKAHEAD], later)
                prefetch(&rows[later].target)
                prefetch(&rows[later].slack)
            i = visits[k]
            row = rows + i
            score = inverse_l2 * X.row_dot(i, v, metric) + intercept[0] + row.offset
            row.slack = loss.slack(row.target, score, row.dual)
            norm = damping * (row.norm + intercept_norm)
            new = loss.dual_step(row.target, score, row.weight * norm, row.dual)
            step = row.weight * (new - row.dual)
            if step != 0:
                row.dual = new
                X.row_axpy(i, -n_lanes * step, v)
                intercept[0] -= n_lanes * step * intercept_norm
                gain += 0.5 * norm * step * step
    return gain


def refresh_slacks(Loss loss, table, scores):
    """Recompute each row's `Loss.slack` at these scores."""
    cdef Py_ssize_t n = len(scores), i
    cdef DualRow* rows = <DualRow*> doubles(table, 6 * n)
    cdef const double* z = doubles(scores, n)
    for i in range(n):
        rows[i].slack = loss.slack(rows[i].target, z[i], rows[i].dual)
