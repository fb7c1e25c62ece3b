"""Regularisation paths with scikit-learn's signatures. `fastlin.solve_path` is more general."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlin.arrays import MatrixLike
from fastlin.data import checks
from fastlin.estimators.base import warn_of
from fastlin.estimators.conventions import is_given
from fastlin.fitting import progress
from fastlin.fitting.arguments import Call
from fastlin.fitting.path import alpha_grid, fit_path
from fastlin.penalties import ElasticNet

N_ALPHAS = 100  # in an automatic grid, as in scikit-learn
# Keywords that only steer scikit-learn's solver, and those that the engine takes.
_STEERING = {"selection", "do_screening", "early_stopping"}
_OPTIONS = {"tol", "max_iter", "sample_weight", "random_state"}


def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: int | ArrayLike | None = "warn",
    n_alphas: int | str = "deprecated",
    precompute: Any = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    n_jobs: int | None = None,
    **params: Any,
) -> tuple[Any, ...]:
    """The objective of `ElasticNet`, with no intercept, minimised for many alphas.

    Parameters
    ----------
    X : array, sparse matrix or Dataset of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    l1_ratio, positive, n_jobs
        As in `ElasticNet`.
    eps : float
        The ratio of the last alpha to the first, in an automatic grid.
    alphas : int or array, optional
        The alphas, or how many to take from the largest useful one down. By default, 100.
    n_alphas : int, optional
        Another way to say how many.
    coef_init : array of shape (n_features,), optional
    return_n_iter : bool
    verbose : bool
        Whether to show a progress bar.
    precompute, Xy, copy_X, check_input
        Change nothing.
    **params
        `tol`, `max_iter`, `sample_weight` and `random_state`. Those that only steer scikit-learn's
        solver change nothing.

    Returns
    -------
    alphas : array of shape (n_alphas,), in decreasing order
    coefs : array of shape (n_features, n_alphas)
    dual_gaps : array of shape (n_alphas,)
        Absolute, as in scikit-learn.
    n_iters : list of int, only with `return_n_iter`

    Examples
    --------
    >>> from fastlin import enet_path
    >>> alphas, coefs, _ = enet_path([[-1.0], [1.0]], [-4.0, 4.0], alphas=[2.0, 8.0])
    >>> alphas, coefs.round(6)
    (array([8., 2.]), array([[0. , 1.5]]))
    """
    if unknown := params.keys() - _STEERING - _OPTIONS:
        raise ValueError(f"Unexpected parameters: {sorted(unknown)}.")
    if len(getattr(y, "shape", None) or np.shape(y)) == 2:
        raise ValueError(
            "A two-dimensional y asks for the multi-task penalty, which fastlin lacks; "
            "compute a path for each column of y."
        )
    if alphas is None or not is_given(alphas):
        alphas = n_alphas if is_given(n_alphas) else N_ALPHAS
    options = {name: params[name] for name in params.keys() & _OPTIONS}
    options |= {
        "fit_intercept": False,
        "bounds": (0.0, None) if checks.check_flag("positive", positive) else None,
    }
    call = Call(X, y, None, ElasticNet(1.0, l1_ratio), options)
    with (
        call.team(checks.check_threads("n_jobs", n_jobs)),
        progress.bar("enet_path", verbose),
    ):
        driver = call.driver()
        grid = alpha_grid(driver, alphas, eps)
        path, complaint = fit_path(driver, -np.sort(-grid), coef_init)
    warn_of(complaint)
    result = path.alphas, path.coefs.T, path.gaps * path.objectives
    return (*result, path.n_iter.tolist()) if return_n_iter else result


def lasso_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    eps: float = 1e-3,
    alphas: int | ArrayLike | None = "warn",
    n_alphas: int | str = "deprecated",
    precompute: Any = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """`enet_path` with ``l1_ratio=1``.

    Examples
    --------
    >>> from fastlin import lasso_path
    >>> alphas, coefs, _ = lasso_path([[-1.0], [1.0]], [-4.0, 4.0], alphas=3, eps=0.25)
    >>> alphas.round(6), coefs.round(6)
    (array([4., 2., 1.]), array([[0., 2., 3.]]))
    """
    return enet_path(
        X,
        y,
        l1_ratio=1.0,
        eps=eps,
        alphas=alphas,
        n_alphas=n_alphas,
        coef_init=coef_init,
        verbose=verbose,
        return_n_iter=return_n_iter,
        positive=positive,
        **params,
    )
