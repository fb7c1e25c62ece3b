"""Greedy forward selection, with backward steps on request."""

from collections.abc import Callable
from typing import NamedTuple

from fastlin.selection.criteria import Criterion
from fastlin.selection.subsets import Subset, Subsets


class Step(NamedTuple):
    column: int
    is_entry: bool
    score: float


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
        while backward and (dropped := subset.cheapest()) != subset.columns[-1]:
            smaller = subsets.on(subset.without(dropped), subset)
            if criterion.prefers(subset, smaller) or frozenset(smaller.columns) in seen:
                break
            steps.append(Step(dropped, False, criterion.report(subset, smaller)))
            subset = smaller
            seen.add(frozenset(subset.columns))
    return subset, steps
