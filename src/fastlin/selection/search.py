"""Searches over subsets of features: greedy forward selection, and local search for the best."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlin.selection.criteria import Criterion
from fastlin.selection.subsets import Subset, Subsets

PATIENCE = 10  # sizes past the best, before the path is abandoned
CHEAP_SWAP_ENTRIES = 20_000  # size times columns; up to here, every size of the path gets swaps


class Step(NamedTuple):
    column: int
    is_entry: bool
    score: float


def likeliest(subset: Subset, count: int) -> list[int]:
    """The columns with the largest predicted gains, among those that can be added."""
    gains = np.where(np.isfinite(subset.leftovers), subset.gains(), -1.0)
    best = [gains.argmax()] if count == 1 else np.argsort(-gains, kind="stable")[:count]
    return [int(j) for j in best if gains[j] >= 0]


def _without_cheapest(subsets: Subsets, subset: Subset) -> Subset | None:
    """Without the column that matters least, unless that is the newest."""
    place = int(subset.costs().argmin())
    if place == len(subset.columns) - 1:
        return None
    return subsets.on(subset.columns[:place] + subset.columns[place + 1 :], subset)


def forward(
    subsets: Subsets,
    criterion: Criterion,
    size: int | None,
    backward: bool,
    pick: Callable[[Subset], list[int]],
) -> tuple[Subset, list[Step]]:
    """Add what `pick` names first while the criterion prefers it, or until there are `size`."""
    subset, steps, seen = subsets.on(()), [], set[frozenset[int]]()
    while len(subset.columns) < min(subsets.largest, subsets.largest if size is None else size):
        if not (choices := pick(subset)):
            break
        larger = subsets.on((*subset.columns, choices[0]), subset)
        if size is None and not criterion.prefers(larger, subset):
            break
        steps.append(Step(choices[0], True, criterion.report(larger, subset)))
        subset = larger
        seen.add(frozenset(subset.columns))
        while backward and (smaller := _without_cheapest(subsets, subset)) is not None:
            if criterion.prefers(subset, smaller) or frozenset(smaller.columns) in seen:
                break
            (dropped,) = set(subset.columns) - set(smaller.columns)
            steps.append(Step(dropped, False, criterion.report(subset, smaller)))
            subset = smaller
            seen.add(frozenset(subset.columns))
    return subset, steps


def swapped(subsets: Subsets, subset: Subset) -> Subset:
    """Exchange one column at a time, while that lowers the loss."""
    n_trials = 1 if subsets.problem.loss.is_quadratic else 3  # else the prediction is rough
    while subset.columns:
        trials = (subsets.on(columns, subset) for columns in subset.best_swaps(n_trials))
        better = next((trial for trial in trials if trial.loss < subset.loss * (1 - 1e-9)), None)
        if better is None:
            break
        subset = better
    return subset


def path(subsets: Subsets) -> Iterator[Subset]:
    """A good subset of each size, from none up."""
    subset = subsets.on(())
    while True:
        yield subset
        if len(subset.columns) >= subsets.largest or not (choices := likeliest(subset, 1)):
            return
        subset = subsets.on((*subset.columns, choices[0]), subset)
        if subset.rows.size <= CHEAP_SWAP_ENTRIES:
            subset = swapped(subsets, subset)


def best_of_size(subsets: Subsets, size: int) -> Subset:
    """The better of the path's subset, and one that is pruned back from a little farther on."""
    found: list[Subset] = []
    for subset in path(subsets):
        found = [*found[:1], subset] if len(subset.columns) > size else [subset]
        if len(subset.columns) >= size + 2:
            break
    while len(found[-1].columns) > size:
        last, place = found[-1], int(found[-1].costs().argmin())
        found[-1] = subsets.on(last.columns[:place] + last.columns[place + 1 :], last)
    distinct = {frozenset(subset.columns): subset for subset in found}.values()
    return min((swapped(subsets, subset) for subset in distinct), key=lambda subset: subset.loss)


def best(subsets: Subsets, criterion: Criterion, largest: int) -> Subset:
    """The best of the path, improved until no one addition, removal or exchange helps."""
    chosen = None
    for subset in path(subsets):
        if chosen is None or criterion.prefers(subset, chosen):
            chosen = subset
        if len(subset.columns) >= min(len(chosen.columns) + PATIENCE, largest):
            break
    assert chosen is not None
    while True:
        chosen = swapped(subsets, chosen)
        own, moves = chosen.columns, []
        if own:
            place = int(chosen.costs().argmin())
            moves.append(own[:place] + own[place + 1 :])
        if len(own) < largest:
            moves += [(*own, j) for j in likeliest(chosen, 1)]
        rival = min(
            (subsets.on(move, chosen) for move in moves), key=criterion.score, default=chosen
        )
        if criterion.score(rival) >= criterion.score(chosen):
            return chosen
        chosen = rival
