"""Greedy forward selection, with backward steps on request."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from fastlin.solvers.search.criteria import Criterion
from fastlin.solvers.search.subsets import Subset, Subsets


class Step(NamedTuple):
    column: int
    is_entry: bool
    score: float


def walk(
    subsets: Subsets, criterion: Criterion, size: int | None, backward: bool
) -> Iterator[tuple[Subset, list[Step]]]:
    """Each subset on the way, from the empty one, with the steps that led to it.

    It adds the column with the largest predicted gain while the criterion prefers that, or until
    there are `size` columns. With `backward`, each entry is followed by dropping the least useful
    columns while the criterion prefers that, but never back to an earlier subset.
    """
    subset, steps, seen = subsets.on(()), list[Step](), set[frozenset[int]]()
    yield subset, steps
    while len(subset.columns) < min(subsets.largest, subsets.largest if size is None else size):
        if not (choices := subset.likeliest(1)):
            break
        larger = subsets.on((*subset.columns, choices[0]), subset)
        if size is None and not criterion.prefers(larger, subset):
            break
        subset, steps = larger, [*steps, Step(choices[0], True, criterion.report(larger, subset))]
        seen.add(frozenset(subset.columns))
        yield subset, steps
        while backward and (dropped := subset.cheapest()) != subset.columns[-1]:
            smaller = subsets.on(subset.without(dropped), subset)
            if criterion.prefers(subset, smaller) or frozenset(smaller.columns) in seen:
                break
            steps = [*steps, Step(dropped, False, criterion.report(subset, smaller))]
            subset = smaller
            seen.add(frozenset(subset.columns))
            yield subset, steps


def forward(
    subsets: Subsets, criterion: Criterion, size: int | None, backward: bool
) -> tuple[Subset, list[Step]]:
    """Where `walk` ends."""
    return deque(walk(subsets, criterion, size, backward), maxlen=1).pop()
