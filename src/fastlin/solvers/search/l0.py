"""Best subsets: the least loss on k columns, or the least loss plus a price for each column.

The method is that of Hazimeh and Mazumder (2020). A path lowers the price step by step. At each
price, coordinate descent with hard thresholding proposes a subset, and exchanges of single columns
improve it. Both run on a working set, which is renewed from a pass over all of X.

It stops at a local optimum, where no single exchange helps, and under a price no single addition or
removal either.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.solvers.conjugate_gradients import inverse
from fastlin.solvers.search.criteria import Criterion
from fastlin.solvers.search.subsets import COLLINEAR, Chosen, Subset, Subsets, refit

GROWTH = 0.3  # of the subset's size; each next price is low enough for so many more features
FEATURES_PER_PASS = 8  # features added from one working set, before its ranking counts as stale
PATIENCE = 10  # sizes to try past the best, as features may pay off only together
# Size times columns; up to here, exchanges are cheap enough for every step of the path.
CHEAP_EXCHANGE_ENTRIES = 20_000
# Columns of X for each spare (not yet chosen) column in a working set, which makes the set's Gram
# matrix about as costly as a pass.
COLUMNS_PER_SPARE = 100
FEWEST_SPARES = 16  # enough for the features of one working set, with a choice for each
MOST_SPARES = 250  # so that the working set's Gram matrix stays small on very wide X
LEAST_GAIN = 1e-9  # of the loss; refits are no more accurate, so a smaller gain may be none


class _WorkingSet:
    """The chosen columns and the most promising others, numbered anew. Narrow X is taken whole."""

    def __init__(
        self, whole: Subsets, chosen: Chosen | Subset, merits: Floats | None = None
    ) -> None:
        self._whole = self.subsets = whole
        if whole.is_narrow:
            assert isinstance(chosen, Subset)
            self.start = chosen
            return
        problem, own = whole.problem, np.array(chosen.columns, np.intp)
        if merits is None:
            fitted = chosen.point or refit(problem, chosen.columns, whole.choose)
            correlations = problem.combine(problem.balanced_slopes(fitted))
            merits = np.abs(correlations) * inverse(problem.scales)
        n_spares = int(np.clip(len(merits) / COLUMNS_PER_SPARE, FEWEST_SPARES, MOST_SPARES))
        count = min(n_spares + int(GROWTH * len(own)), len(merits) - 1)
        self._numbers = np.append(own, np.setdiff1d(np.argpartition(-merits, count)[:count], own))
        self.subsets = Subsets(problem.on_columns(self._numbers)[0], whole.choose, is_narrow=True)
        point = chosen.point and chosen.point.with_coef(chosen.point.coef[self._numbers])
        self.start = self.subsets.on(tuple(range(len(own))), Chosen((), chosen.loss, point))

    def in_whole(self, subset: Subset) -> Chosen | Subset:
        """This subset of the working set, with the column numbers of all of X."""
        if self.subsets is self._whole:
            return subset
        point = subset.point
        if point is not None:
            coef = np.zeros(self._whole.problem.design.n_columns)
            coef[self._numbers] = point.coef
            point = point.with_coef(coef)
        return Chosen(tuple(self._numbers[list(subset.columns)].tolist()), subset.loss, point)


def _swept(subsets: Subsets, subset: Subset) -> tuple[int, ...]:
    """The support that coordinate descent reaches from `subset`, at the path's next price."""
    hessian, coef = subsets.hessian(subset), np.zeros(len(subset.correlations))
    coef[list(subset.columns)] = subset.coef()
    is_open = np.isfinite(subset.unexplained)
    gains = subset.correlations**2 / np.where(is_open, 2 * hessian.diagonal(), np.inf)
    order = np.argsort(-gains, kind="stable")
    # Just below the gain of the last column that should enter.
    price = 0.999 * gains[order[min(int(GROWTH * len(subset.columns)), int(is_open.sum()) - 1)]]
    kernels.hard_threshold_sweeps(hessian, coef, subset.correlations.copy(), order, price)
    support = np.flatnonzero(coef)
    if not len(support):
        return ()
    # Sweeps can take in columns that depend on each other, so keep an independent set of them.
    scales = np.sqrt(hessian.diagonal()[support])
    corner = hessian[np.ix_(support, support)] / scales / scales[:, None]
    _, pivots, rank, _ = scipy.linalg.lapack.dpstrf(corner, tol=10 * COLLINEAR)
    return tuple(support[pivots[:rank] - 1].tolist())


def _grown(subsets: Subsets, subset: Subset) -> Subset | None:
    """The next subset of the path, unless no column can be added."""
    if not (likeliest := subset.likeliest(1)):
        return None
    columns = _swept(subsets, subset)
    if not len(subset.columns) + 1 < len(columns) <= subsets.largest:
        columns = (*subset.columns, *likeliest)  # for one column, a refit's gain is known exactly
    larger = subsets.on(columns, subset)
    return _exchanged(subsets, larger) if larger.rows.size <= CHEAP_EXCHANGE_ENTRIES else larger


def _path(whole: Subsets) -> Iterator[Chosen | Subset]:
    """Good subsets of growing size, from none up."""
    chosen: Chosen | Subset = whole.on(())
    yield chosen
    while len(chosen.columns) < whole.largest:
        near, size = _WorkingSet(whole, chosen), len(chosen.columns)
        subset, last = near.start, min(size + FEATURES_PER_PASS, whole.largest)
        while len(subset.columns) < last and (larger := _grown(near.subsets, subset)) is not None:
            subset, chosen = larger, near.in_whole(larger)
            yield chosen
        # The chosen columns span the working set, but some other column of X may still add to them.
        if subset is near.start:
            if not (likeliest := whole.on(chosen.columns, chosen).likeliest(1)):
                return
            chosen = whole.on((*chosen.columns, *likeliest), chosen)
            yield chosen


def _exchanged(subsets: Subsets, subset: Subset) -> Subset:
    """Exchange one column at a time, while that lowers the loss."""
    # The predicted gains are exact only for least squares, so other losses try the best three.
    n_trials = 1 if subsets.problem.loss.is_quadratic else 3
    while subset.columns:
        gains = subset.exchange_gains()
        least = LEAST_GAIN * subset.loss + 100 * subsets.problem.resolution.target(0.0, subset.loss)
        best_gains = gains.max(axis=1)
        places = [i for i in np.argsort(-best_gains)[:n_trials] if best_gains[i] > least]
        moves = [(*subset.without(subset.columns[i]), int(gains[i].argmax())) for i in places]
        # Each exchange on all of X costs a pass, so make many at once on a working set.
        if moves and not subsets.is_narrow:
            near = _WorkingSet(subsets, subset, gains.max(axis=0))
            moves = [near.in_whole(_exchanged(near.subsets, near.start)).columns]
        trials = (subsets.on(columns, subset) for columns in moves)
        better = next((trial for trial in trials if trial.loss < subset.loss - least), None)
        if better is None:
            break
        subset = better
    return subset


def _resized(subsets: Subsets, subset: Subset, size: int) -> Subset:
    """Drop or add columns greedily until there are `size`, and then exchange."""
    while len(subset.columns) > size:
        subset = subsets.on(subset.without(subset.cheapest()), subset)
    while len(subset.columns) < size and (likeliest := subset.likeliest(1)):
        subset = subsets.on((*subset.columns, *likeliest), subset)
    return _exchanged(subsets, subset)


def best_of_size(whole: Subsets, size: int) -> Subset:
    """The better of two: grown from the path below this size, and pruned from a little past it."""
    for above in _path(whole):
        if len(above.columns) <= size:
            below = above
        if len(above.columns) >= size + 2:
            break
    found = []
    for chosen in [below] if above is below else [below, above]:
        near = _WorkingSet(whole, chosen)
        found.append(near.in_whole(_resized(near.subsets, near.start, size)))
    leader = min(found, key=lambda chosen: chosen.loss)
    return _resized(whole, whole.on(leader.columns, leader), size)


def best(whole: Subsets, criterion: Criterion, largest: int) -> Subset:
    """The best of the path, improved until no one addition, removal or exchange helps."""
    leader = None
    for chosen in _path(whole):
        size = len(chosen.columns)
        if leader is None or (
            size <= largest and criterion.score(chosen) < criterion.score(leader)
        ):
            leader = chosen
        if size >= min(len(leader.columns) + PATIENCE, largest):
            break
    assert leader is not None
    subset, is_settled = whole.on(leader.columns, leader), False
    while True:
        moves = [subset.without(subset.cheapest())] if subset.columns else []
        if len(subset.columns) < largest:
            moves += [(*subset.columns, j) for j in subset.likeliest(1)]
        rival = min((whole.on(move, subset) for move in moves), key=criterion.score, default=subset)
        if criterion.score(rival) < criterion.score(subset):
            subset, is_settled = rival, False
        elif is_settled:
            return subset
        else:
            subset, is_settled = _exchanged(whole, subset), True
