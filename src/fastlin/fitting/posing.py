"""Posing the problem: checking the caller's loss, targets and weights, and joining them to X."""

import numpy as np
from numpy.typing import ArrayLike

from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.losses import Loss, Multinomial, Squared
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Problem
from fastlin.objective.rates import RateProblem


def checked_loss(loss: object) -> Loss:
    if loss is None:
        return Squared()
    if not isinstance(loss, Loss):
        raise ValueError(f"loss must be an instance from fastlin.losses; got {loss!r}.")
    return loss


def pose(
    data: Dataset,
    y: ArrayLike,
    loss: Loss,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    fit_intercept: bool,
) -> Problem:
    n_rows, fit_intercept = data.shape[0], checks.check_flag("fit_intercept", fit_intercept)
    targets, shares = loss.targets(checks.check_vector("y", y, n_rows, "row")), None
    if sample_weight is not None:
        shares = checks.check_sample_weight(sample_weight, n_rows)
        shares = shares / shares.sum()
    problem: Problem
    if isinstance(loss, Multinomial):
        shape = n_rows, int(targets.max()) + 1
        if offset is not None and np.shape(offset) != shape:
            raise ValueError(f"offset must have shape {shape}; its shape is {np.shape(offset)}.")
        offsets = None if offset is None else checks.check_vector("offset", np.ravel(offset))
        problem = MultinomialProblem(data.centred(shares, fit_intercept), loss, targets, offsets)
    else:
        offsets = None if offset is None else checks.check_vector("offset", offset, n_rows, "row")
        if loss.is_of_rate:
            return RateProblem.of(data, loss, targets, shares, offsets, fit_intercept)
        problem = Problem(data.centred(shares, fit_intercept), loss, targets, offsets)
    if data.is_sample:
        from fastlin.objective.dask_sums import AllChunks  # only now, as Dask is optional

        problem.rows = AllChunks.of(data, problem)
    return problem
