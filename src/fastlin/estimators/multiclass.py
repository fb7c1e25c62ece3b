"""Many classes from binary models: one against the rest, or one against one."""

import itertools

import numpy as np
import scipy.special

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices

CACHED_ROWS = 32_768  # rows to label at a time, so that the temporary arrays stay in cache


def pairs(n_classes: int) -> list[tuple[int, int]]:
    """The classes of each one-vs-one model. A positive score favours the second."""
    return list(itertools.combinations(range(n_classes), 2))


def votes(scores: Floats, n_classes: int) -> Floats:
    """Each class's wins, plus under a third of a vote that grows with its summed scores."""
    wins, sums = np.zeros((2, n_classes, len(scores)))
    for (first, second), column in zip(pairs(n_classes), scores.T, strict=True):
        wins[first] += column <= 0
        wins[second] += column > 0
        sums[first] -= column
        sums[second] += column
    return np.asarray((wins + sums / (3 * (np.abs(sums) + 1))).T)


def coupled_log_probabilities(log_odds: Floats, tally: Floats) -> Floats:
    """Each class's log-probability from the odds of the pairs, as by Price et al. (1995).

    Within a row they are then ranked as the votes in `tally` are, so as to agree with `predict`.
    """
    n_classes = tally.shape[1]
    losses = np.zeros((n_classes, len(log_odds)))
    for (first, second), column in zip(pairs(n_classes), log_odds.T, strict=True):
        losses[first] = np.logaddexp(losses[first], column)
        losses[second] = np.logaddexp(losses[second], -column)
    logs: Floats = scipy.special.log_softmax(-losses.T, axis=1)
    np.put_along_axis(logs, tally.argsort(axis=1), np.sort(logs, axis=1), 1)
    return logs


def winners(scores: Floats) -> Indices:
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def labels(classes: AnyArray, scores: Floats) -> AnyArray:
    """The class that wins each row."""
    if len(scores) <= CACHED_ROWS:
        return classes.take(winners(scores))
    found = np.empty(len(scores), classes.dtype)
    for start in range(0, len(scores), CACHED_ROWS):
        rows = slice(start, start + CACHED_ROWS)
        classes.take(winners(scores[rows]), out=found[rows], mode="clip")
    return found


def probabilities(logits: Floats, as_logs: bool, scores: Floats | None = None) -> Floats:
    """The softmax, or for a vector the logistic function.

    The class that wins by `scores` gets strictly the largest value, so as to agree with `predict`.
    """
    if logits.ndim == 1:
        return kernels.binary_probabilities(np.ascontiguousarray(logits, np.float64), as_logs)
    values: Floats = (scipy.special.log_softmax if as_logs else scipy.special.softmax)(logits, 1)
    best = winners(logits if scores is None else scores)
    rows = np.flatnonzero(values.argmax(axis=1) != best)  # rounding has left these tied
    values[rows, best[rows]] = np.nextafter(values[rows].max(axis=1), np.inf)
    return values
