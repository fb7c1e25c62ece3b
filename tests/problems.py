"""Small problems, and the forms in which users may store them."""

import numpy as np
import scipy.sparse as sp

from fastlin import penalties


def features(n=60, p=8, seed=0, density=0.7):
    """Correlated columns with zeros, on a grid that float32 holds exactly."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1)) + 0.3
    return np.round(X * (rng.random((n, p)) < density) * 64) / 64


def response(X, seed=0, noise=1.0):
    rng = np.random.default_rng(seed + 1)
    signal = X @ (rng.standard_normal(X.shape[1]) * (np.arange(X.shape[1]) < 5))
    return (
        1.5 * (signal - signal.mean()) / signal.std()
        + 0.4
        + noise * rng.standard_normal(len(signal))
    )


def draw_classes(X, count=4):
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal((X.shape[1], count))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def regression(n=60, p=8, seed=0, density=0.7):
    X = features(n, p, seed, density)
    return X, response(X, seed, noise=1.5)


def two_classes(n=60, p=8, seed=0, density=0.7):
    X, y = regression(n, p, seed, density)
    return X, np.where(y > 0, 1.0, -1.0)


def many_classes(n, p, seed):
    X = features(n, p, seed)
    return X, draw_classes(X, 3)


def counts(n, p, seed):
    X, y = regression(n, p, seed)
    return X, np.random.default_rng(seed).poisson(np.exp(y / 3))


def causes(n, p, seed):
    """Columns of 0 and 1, of which three can each turn y from 0 to 1."""
    X, rng = 1.0 * (features(n, p, seed) > 0.9), np.random.default_rng(seed)
    return X, 1.0 * (rng.random(n) < -np.expm1(-X[:, :4] @ [0.6, 0.3, 0, 0.8] - 0.1))


def problem(loss, n=60, p=8, seed=0, density=0.7):
    return (regression if loss.is_of_residual else two_classes)(n, p, seed, density)


def text(n, p, per_row=20, seed=0):
    """Unit rows whose columns are as unevenly used as words."""
    rng = np.random.default_rng(seed)
    columns = np.minimum(p ** rng.random(n * per_row), p).astype(int) - 1
    X = sp.csr_array((np.ones(len(columns)), (np.repeat(np.arange(n), per_row), columns)), (n, p))
    return sp.csr_array(sp.diags_array(X.power(2).sum(axis=1) ** -0.5) @ X)


SOLVERS = ["cd", "newton", "dual_cd", "interior_point", "quasi_newton", "prox_grad"]
PENALTIES = {
    "none": None,
    "l1": penalties.L1(0.02),
    "l2": penalties.L2(0.05),
    "elastic_net": penalties.ElasticNet(0.04, 0.6),
}


def _strided(X):
    spread = np.zeros((2 * len(X), 3 * X.shape[1]))
    spread[::2, ::3] = X
    return spread[::2, ::3]


def _wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def _untidy(X):
    """Unsorted indices, each entry split in two, and an explicit zero in each row."""
    rows = [np.flatnonzero(row)[::-1] for row in X]
    indices = np.concatenate([[*row, 0, *row] for row in rows]).astype(np.int32)
    halves = [x[row] / 2 for x, row in zip(X, rows, strict=True)]
    values = np.concatenate([[*half, 0, *half] for half in halves])
    pointers = np.cumsum([0, *(2 * len(row) + 1 for row in rows)])
    return sp.csr_matrix((values, indices, pointers), X.shape)


def _unsorted(X):
    X = sp.csc_array(X[::-1])
    return sp.csc_array((X.data, X.shape[0] - 1 - X.indices, X.indptr), X.shape)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
}
ODD_LAYOUTS = {
    "strided": _strided,
    "reversed": lambda X: X[::-1].copy()[::-1],
    "byte_swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "list": np.ndarray.tolist,
    "coo": sp.coo_array,
    "int64_indices": _wide_indices,
    "untidy": _untidy,
    "unsorted": _unsorted,
}


def stored_arrays(X):
    if sp.issparse(X):
        return [X.data, *(X.coords if X.format == "coo" else (X.indices, X.indptr))]
    return [X] if isinstance(X, np.ndarray) else []
