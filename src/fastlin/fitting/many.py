"""Several fits on one X, such as one per target or per class, run side by side."""

from collections.abc import Callable, Sequence

import numpy as np

from fastlin import threads
from fastlin.fitting import progress
from fastlin.fitting.driver import Driver, StartLike
from fastlin.fitting.results import Fit

BATCH = 32  # targets whose products with X are taken in one pass; each holds a few vectors


def solve_each(
    driver_of: Callable[[int], Driver], starts: Sequence[StartLike | None]
) -> tuple[list[Fit], str]:
    """A fit for each start, and a complaint if some did not converge."""

    def outcome(driver: Driver, index: int) -> tuple[Fit, str]:
        driver.problem.is_one_of_many = len(starts) > 2
        return driver.solve(starts[index]), driver.complaint

    def run_batch(first: int) -> list[tuple[Fit, str]]:
        drivers = threads.map_tasks(lambda k: driver_of(first + k), min(BATCH, count - first))
        _share_one_pass(drivers)
        return threads.map_tasks(lambda k: outcome(drivers[k], first + k), len(drivers))

    # The first runs alone, so that the others find the Gram matrix or the transpose ready.
    progress.expect(len(starts))
    count, leader = len(starts), driver_of(0)
    outcomes = [outcome(leader, 0)]
    if count == 1:
        return [outcomes[0][0]], leader.complaint
    if leader.problem.loss.is_quadratic and leader.problem.data.hessian is not None:
        for first in range(1, count, BATCH):
            outcomes += run_batch(first)
    else:
        outcomes += threads.map_tasks(lambda k: outcome(driver_of(k + 1), k + 1), count - 1)
    failures = [f"Fit {k} of {count}: {text}" for k, (_, text) in enumerate(outcomes, 1) if text]
    return [fit for fit, _ in outcomes], summarise(failures)


def summarise(failures: Sequence[str]) -> str:
    others = f" {len(failures) - 1} more did not converge either." if len(failures) > 1 else ""
    return "".join(failures[:1]) + others


def _share_one_pass(drivers: Sequence[Driver]) -> None:
    """Give each null model its gradient, from a single pass over X for all the targets."""
    points = [driver.problem.null_point for driver in drivers]
    slopes = np.stack([point.slopes for point in points], axis=1)
    gradients = drivers[0].problem.design.combine_many(slopes)
    for point, gradient in zip(points, gradients.T, strict=True):
        point.gradient = gradient.copy()
