"""The method for rows that are read a chunk at a time, as on Dask."""

from fastlin.solvers.base import Chooser, Solver
from fastlin.solvers.costs import NEVER
from fastlin.solvers.methods.base import Method
from fastlin.solvers.methods.task import Kind, Task


def is_summable(kind: Kind) -> bool:
    """Whether sums over the chunks give both a Newton step and a gap."""
    return kind.is_smooth and kind.is_elastic_net and not kind.is_of_rate


class SummedNewton(Method):
    title, name, reads_chunks = "Newton on sums over the chunks", "newton", True

    def __init__(self, choose: Chooser) -> None:
        """`choose` gives the solver for the sample, whose optimum is the start."""
        self._choose = choose

    def applies(self, kind: Kind) -> bool:
        return is_summable(kind)

    def cost(self, task: Task) -> float:
        """It has no rival, and so needs no estimate."""
        return NEVER

    def build(self, task: Task, rival_work: float) -> Solver:
        from fastlin.solvers.dask.newton import DaskNewton  # only now, as Dask is optional

        return DaskNewton(*task.arguments, self._choose)
