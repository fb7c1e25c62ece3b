"""Tables on which rounding misleads a solver, and an optimum for each that owes it nothing."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import oracle

from fastlin import losses, penalties

LOSSES = [loss for loss, (_, in_cvxpy) in oracle.LOSSES.items() if in_cvxpy]


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    loss: losses.Loss
    penalty: penalties.Penalty | None
    options: dict
    traits: list


def start_and_end(rng, X, signal, digits):
    """Two timestamps, whose difference is `digits` smaller than their spread."""
    duration = rng.integers(0, 300, len(X))
    start = 1.7e12 + rng.integers(0, int(300 * 10.0**digits), len(X))
    X = np.c_[X, duration] if rng.random() < 0.2 else X  # which makes the dependence exact
    return np.c_[start, start + duration, X], signal + duration / 100 - 1.5


def parts_and_total(rng, X, signal, digits):
    """Three large amounts, and their total plus a small fee."""
    parts, fee = rng.normal(size=(len(X), 3)) * 10.0**digits / 2, rng.normal(size=len(X))
    return np.c_[X, parts, parts.sum(axis=1) + fee], signal + fee


def near_duplicate(rng, X, signal, digits):
    difference = rng.normal(size=len(X))
    return np.c_[X, X[:, -1] * (1 + difference / 10.0**digits)], signal + difference * X[:, -1] / (
        X[:, -1].std()
    )


def huge_codes(rng, X, signal, digits):
    X, rows = X.copy(), rng.choice(len(X), rng.integers(1, 6), replace=False)
    X[rows, :3] = 10.0 ** round(digits) - 1
    return X, signal


def rare_dummies(rng, X, signal, _):
    dummies = np.zeros((len(X), 2))
    for dummy in dummies.T:
        dummy[rng.choice(len(X), rng.integers(1, 4))] = 1
    return np.c_[X, dummies], signal


def one_hot(rng, X, signal, _):
    codes = rng.integers(0, 4, len(X))
    return np.c_[X, np.eye(4)[codes]], signal + codes / 2


def extreme_scales(rng, X, signal, _):
    return X * 2.0 ** rng.integers(-30, 30, X.shape[1]), signal


def random_case(seed, digits=(5, 10.5)):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([40, 150, 400]))
    is_wide = n_rows == 40 and rng.random() < 0.4
    X = rng.normal(size=(n_rows, rng.integers(3, 7) + is_wide * rng.integers(25, 80)))
    signal, traits = X[:, :3] @ rng.normal(size=3), []
    for change, chance in [
        (huge_codes, 0.3),
        (near_duplicate, 0.2),
        (start_and_end, 0.5),
        (parts_and_total, 0.2),
        (rare_dummies, 0.3),
        (one_hot, 0.2),
        (extreme_scales, 0.2),
    ]:
        if rng.random() < chance and not (change is near_duplicate and traits):
            X, signal = change(rng, X, signal, own := rng.uniform(*digits))
            traits.append(f"{change.__name__} {own:.1f}")
    loss = LOSSES[rng.integers(len(LOSSES))]
    y = signal + rng.normal(size=n_rows)
    y = y if loss.is_of_residual else np.where(y > np.median(y), 1.0, -1.0)

    options, n_columns = {}, X.shape[1]
    if rng.random() < 0.3:
        options["sample_weight"] = 10 ** rng.uniform(0, rng.choice([1, 6]), n_rows)
    if rng.random() < 0.2:
        options["offset"] = rng.normal(size=n_rows) * rng.choice([1, 30])
    if rng.random() < 0.25:
        options["bounds"] = [(-0.3, 0.4), (0.0, np.inf), (-1e20, 1e20)][rng.integers(3)]
    weights = rng.integers(0, 3, n_columns).astype(float) if rng.random() < 0.2 else None
    alpha, l1_ratio = 10 ** rng.uniform(-5, -1), rng.choice([0, 0.5, 1, 1])
    penalty = (
        penalties.ElasticNet(alpha, l1_ratio, weights=weights)
        if rng.random() < 0.8 or is_wide
        else None
    )
    return Case(X, y, loss, penalty, options, traits)


def _orthonormal_basis(X, shares):
    """T for which the columns of [1, X] T are orthonormal or zero, in extended precision."""
    Q = np.c_[np.ones(len(X)), X].astype(np.longdouble)
    T, kept = np.eye(Q.shape[1], dtype=np.longdouble), []
    for j in range(Q.shape[1]):
        size = np.sqrt(shares @ Q[:, j] ** 2)
        for _ in range(2):
            parts = (shares * Q[:, j]) @ Q[:, kept]
            Q[:, j] -= Q[:, kept] @ parts
            T[:, j] -= T[:, kept] @ parts
        if (norm := np.sqrt(shares @ Q[:, j] ** 2)) > 1e-17 * size:
            Q[:, j] /= norm
            T[:, j] /= norm
            kept.append(j)
        else:
            T[:, j] /= np.abs(T[1:, j]).max()
    return T


def _witness(case, measured):
    """The objective at cvxpy's model, in variables that are orthonormal on the `measured` rows."""
    X, y, loss, penalty, options, _ = case
    shares = options.get("sample_weight", np.ones(len(y)))
    shares = shares / shares.sum()
    T = _orthonormal_basis(X[measured], shares[measured] / shares[measured].sum())
    Q = (np.c_[np.ones(len(X)), X].astype(np.longdouble) @ T).astype(float)
    position = cp.Variable(T.shape[1])
    coef = T[1:].astype(float) @ position
    l1, l2 = oracle.strengths(penalty, X.shape[1])
    scores = (Q @ position + options.get("offset", 0.0))[measured]
    total = shares[measured] @ oracle.LOSSES[loss][1](y[measured], scores)
    total += cp.norm1(cp.multiply(l1, coef)) + cp.sum_squares(cp.multiply(np.sqrt(l2 / 2), coef))
    lower, upper = options.get("bounds", (-np.inf, np.inf))
    sizes = np.linalg.norm(T[1:].astype(float), axis=1) + 1e-300
    # With a margin, as clipping one of two coefficients that cancel would ruin the scores.
    constraints = [
        (sign * coef[near] - sign * limit) / sizes[near] <= -1e-9
        for sign, limit in ((-1, lower), (1, upper))
        if (near := abs(limit) < 1e6 * sizes).any()
    ]
    try:
        oracle.minimum(total, constraints, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-11)
    except cp.SolverError:
        return np.inf
    if position.value is None:
        return np.inf
    model = T @ position.value
    found = np.clip(model[1:].astype(float), lower, upper)
    return oracle.objective(X, y, loss, penalty, found, model[0], **options)


def upper_bound(case):
    """The objective of an independent model, which is usually the optimum to eight digits."""
    spreads = np.abs(case.X - np.median(case.X, axis=0))
    typical = np.quantile(spreads, 0.8, axis=0)
    is_ordinary = ((spreads <= 1e3 * typical) | (typical == 0)).all(axis=1)
    everywhere = np.ones(len(spreads), bool)
    return min(_witness(case, rows) for rows in [everywhere, is_ordinary][: 2 - is_ordinary.all()])
