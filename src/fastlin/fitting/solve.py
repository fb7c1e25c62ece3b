"""The public entry points of the engine, which never imports scikit-learn."""

import warnings
from typing import Any

from numpy.typing import ArrayLike

from fastlin.arrays import MatrixLike
from fastlin.data import checks
from fastlin.fitting import progress
from fastlin.fitting.arguments import Call
from fastlin.fitting.driver import Bounds, Callback, Seed, StartLike
from fastlin.fitting.many import solve_each
from fastlin.fitting.path import alpha_grid, fit_path, largest_useful_alpha
from fastlin.fitting.results import ConvergenceWarning, Fit, Path
from fastlin.losses import Loss
from fastlin.penalties import L1, Ball, Penalty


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
    verbose: bool = False,
) -> Fit:
    """Minimise ``Σ sᵢ loss(yᵢ, xᵢ·w + b + offsetᵢ) / Σ sᵢ + penalty(w)``.

    Parameters
    ----------
    X : array, sparse matrix, Dask array or frame, Dataset or Gram of shape (n_rows, n_columns)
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
    verbose : bool
        Whether to show a progress bar, with the gap.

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
    options: dict[str, Any] = {
        "sample_weight": sample_weight, "offset": offset, "fit_intercept": fit_intercept,
        "bounds": bounds, "tol": tol, "max_iter": max_iter, "random_state": random_state,
        "callback": callback, "solver": solver,
    }  # fmt: skip
    call = Call(X, y, loss, penalty, options)
    with call.team(n_threads), progress.bar("solve", verbose):
        driver = call.driver()
        fit = driver.solve(start)
    _warn_of(driver.complaint)
    return fit if call.source is None else fit._replace(n_passes=call.source.n_passes)


def solve_many(
    X: MatrixLike,
    Y: ArrayLike,
    loss: Loss | None = None,
    penalty: Penalty | Ball | None = None,
    *,
    n_threads: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> list[Fit]:
    """Solve as `solve` does for each column of Y, in parallel, sharing the work on X.

    Examples
    --------
    >>> from fastlin import solve_many
    >>> [fit.coef.round(6) for fit in solve_many([[0], [1]], [[0, 0], [2, -3]])]
    [array([2.]), array([-3.])]
    """
    targets = checks.real_array("Y", Y)
    if targets.ndim != 2 or not targets.shape[1]:
        raise ValueError(f"Y must have a column for each target; its shape is {targets.shape}.")
    checks.refuse_dask("X", X)
    call = Call(X, Y, loss, penalty, options)
    with call.team(n_threads), progress.bar("solve_many", verbose):
        fits, complaint = solve_each(
            lambda k: call.driver(targets[:, k]), [None] * targets.shape[1]
        )
    _warn_of(complaint)
    return fits


def largest_alpha(
    X: MatrixLike,
    y: ArrayLike,
    loss: Loss | None = None,
    penalty: Penalty | None = None,
    *,
    n_threads: int | None = None,
    **options: Any,
) -> float:
    """The least alpha that zeroes every penalised coefficient, which is where a path starts.

    The arguments are those of `solve_path`.

    Examples
    --------
    >>> from fastlin import largest_alpha
    >>> round(largest_alpha([[-1.0], [1.0]], [-4.0, 4.0]), 6)
    4.0
    """
    call = Call(X, y, loss, penalty or L1(), options)
    with call.team(n_threads):
        return largest_useful_alpha(call.driver())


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
    verbose: bool = False,
    **options: Any,
) -> Path:
    """Solve as `solve` does for many values of the penalty's alpha, from the largest down.

    Parameters
    ----------
    X, y, loss, start, n_threads, verbose, **options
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
    call = Call(X, y, loss, penalty or L1(), options)
    with call.team(n_threads), progress.bar("solve_path", verbose):
        driver = call.driver()
        path, complaint = fit_path(driver, alpha_grid(driver, alphas, eps), start)
    _warn_of(complaint)
    path.n_passes = 0 if call.source is None else call.source.n_passes
    return path


def _warn_of(complaint: str) -> None:
    if complaint:
        warnings.warn(complaint, ConvergenceWarning, stacklevel=3)
