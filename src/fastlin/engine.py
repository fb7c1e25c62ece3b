"""The public entry points of the engine, which never imports scikit-learn."""

import warnings

from numpy.typing import ArrayLike

from fastlin import threads
from fastlin.arrays import MatrixLike
from fastlin.checks import check_threads
from fastlin.dataset import Dataset
from fastlin.designs import as_array
from fastlin.driver import Bounds, Callback, Driver, Seed, StartLike
from fastlin.losses import Loss
from fastlin.path import alpha_grid, fit_path
from fastlin.penalties import L1, Ball, Penalty
from fastlin.results import ConvergenceWarning, Fit, Path


def solve(
    X: MatrixLike,
    y: ArrayLike,
    loss: Loss | None = None,
    penalty: Penalty | Ball | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    bounds: Bounds | None = None,
    start: StartLike | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    n_threads: int | None = None,
    random_state: Seed | None = None,
    callback: Callback | None = None,
    solver: str = "auto",
) -> Fit:
    """Minimise ``Σ sᵢ loss(yᵢ, xᵢ·w + b + offsetᵢ) / Σ sᵢ + penalty(w)``.

    Parameters
    ----------
    X : array, sparse matrix or Dataset of shape (n_rows, n_columns)
        It is read where it lies, and never changed.
    y : array of shape (n_rows,)
    loss : fastlin.losses.Loss, default: Squared()
    penalty : fastlin.penalties.Penalty or Ball, optional
    sample_weight : array of shape (n_rows,), optional
        The sᵢ. Integer weights act as repeated rows.
    offset : array of shape (n_rows,), optional
    fit_intercept : bool
        Whether b is free. If not, it is 0.
    bounds : (lower, upper), optional
        Limits on w. Each is a number, an array with an entry per column, or None.
    start : Fit, (coef, intercept) or coef, optional
        A warm start. It is ignored if the null model is better.
    tol : float, optional
        The gap to reach, relative to the objective. By default 1e-6, or 1e-4 for the unsquared
        hinge and ε-insensitive losses.
    max_iter : int, default: 1000
        The most outer iterations.
    n_threads : int, optional
        By default, the cores that the process may use. -1 is all cores, -2 all but one. It never
        changes the result.
    random_state : int or generator, optional
        Seeds the samples and row orders of some solvers. The default is a fixed seed.
    callback : callable, optional
        Called with the `Fit` so far after each iteration. Returning True stops the fit.
    solver : str
        "auto", "cd", "newton", "dual_cd", "interior_point", "quasi_newton", "prox_grad" or "sgd".

    Returns
    -------
    Fit

    Warns
    -----
    ConvergenceWarning
        If the fit misses `tol`, or the classes are separable and no optimum exists.

    Examples
    --------
    >>> from fastlin import losses, penalties, solve
    >>> fit = solve([[-1.0], [1.0]], [-3.0, 3.0], losses.Squared(), penalties.L1(1.0))
    >>> fit.coef.round(6), fit.converged
    (array([2.]), True)
    """
    X = X if isinstance(X, Dataset) else as_array(X)
    with threads.team(check_threads("n_threads", n_threads), X.size):
        driver = Driver(
            X if isinstance(X, Dataset) else Dataset.deferred(X), y, loss, penalty, sample_weight,
            offset, fit_intercept, bounds, tol, max_iter, random_state, callback, solver,
        )  # fmt: skip
        fit = driver.solve(start)
    if driver.complaint:
        warnings.warn(driver.complaint, ConvergenceWarning, stacklevel=2)
    return fit


def solve_path(
    X: MatrixLike,
    y: ArrayLike,
    loss: Loss | None = None,
    penalty: Penalty | None = None,
    alphas: int | ArrayLike = 100,
    *,
    eps: float = 1e-3,
    start: StartLike | None = None,
    n_threads: int | None = None,
    **options: object,
) -> Path:
    """Solve as `solve` does for many values of the penalty's alpha, from the largest down.

    Parameters
    ----------
    X, y, loss, start, n_threads, **options
        As in `solve`. A callback that returns True ends the path at the current alpha.
    penalty : fastlin.penalties.Penalty, default: L1()
        Its own alpha is not used.
    alphas : int or array
        The alphas, in any order, or how many to take. They then fall geometrically from the
        smallest alpha that zeroes every penalised coefficient (for `L2`, 1000 times that of `L1`).
    eps : float
        The ratio of the last alpha to the first, if `alphas` is a count.

    Returns
    -------
    Path

    Examples
    --------
    >>> from fastlin import solve_path
    >>> path = solve_path([[-1.0], [1.0]], [-4.0, 4.0], alphas=3, eps=0.25)
    >>> path.alphas.round(6), path.coefs[:, 0].round(6)
    (array([4., 2., 1.]), array([0., 2., 3.]))
    """
    X = X if isinstance(X, Dataset) else as_array(X)
    with threads.team(check_threads("n_threads", n_threads), X.size):
        data = X if isinstance(X, Dataset) else Dataset.deferred(X)
        driver = Driver(data, y, loss, penalty or L1(), **options)  # type: ignore[arg-type]
        path, complaint = fit_path(driver, alpha_grid(driver, alphas, eps), start)
    if complaint:
        warnings.warn(complaint, ConvergenceWarning, stacklevel=2)
    return path
