"""What routing knows of a problem. No other file in this package looks inside a penalty."""

import functools
from typing import NamedTuple

from fastlin._core import kernels
from fastlin.data.dense import DenseDesign
from fastlin.data.sparse import SparseDesign
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Problem
from fastlin.solvers.costs import FEW_COLUMNS, LARGEST_GRAM, TINY_WIDTH

WIDE = 2  # columns for each row; from here, the span of the rows is at most half of the space
SAMPLED_ROWS = 100  # for each column; from about here, Newton's method samples its Hessians


class Kind(NamedTuple):
    """The answers that decide whether a method applies. The shape of X decides what it costs."""

    name: str  # the caller's value of `solver=`
    is_chunked: bool = False  # the problem holds only a sample of its rows
    is_dense: bool = False
    is_sparse: bool = False  # X is neither dense nor sparse if it computes its entries on demand
    is_multinomial: bool = False
    is_smooth: bool = False
    is_convex: bool = False
    is_quadratic: bool = False
    is_piecewise: bool = False
    is_of_rate: bool = False
    is_elastic_net: bool = False  # or no penalty
    has_smooth_penalty: bool = False  # or no penalty; bounds count as not smooth
    has_ridge: bool = False
    is_ridge: bool = False  # a smooth penalty that leaves no column free
    has_bounds: bool = False
    has_weights: bool = False  # of the features, in the penalty
    is_factorable: bool = False  # the Hessian of all coefficients is within LARGEST_GRAM

    @property
    def is_named(self) -> bool:
        return self.name != "auto"


_kind = functools.cache(Kind)  # looking one up is faster than making it


class Task:
    """A problem to route, with the solver's name that the caller gave."""

    def __init__(
        self, name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
    ) -> None:
        design, loss = problem.design, problem.loss
        self.problem, self.penalty, self.design = problem, penalty, design
        self.arguments = problem, tol, seed
        """Those that every solver takes."""
        self.n_rows, self.n_columns = n, p = design.n_rows, design.n_columns
        self.has_gram = loss.is_quadratic and problem.data.hessian is not None
        """An earlier fit on the same data has left its Gram matrix behind."""
        self.suits_gram = (
            p <= TINY_WIDTH or p <= min(n, FEW_COLUMNS) or self.has_gram or not design.is_stored
        )
        """The Gram matrix of the columns is cheap, or known, or the best way to read X."""
        self.is_tiny = loss.is_quadratic and problem.is_small and self.suits_gram
        """Only the methods on the Gram matrix suit it, so its exact shape changes nothing."""
        is_dense = isinstance(design, DenseDesign)
        is_smooth, has_ridge = penalty.is_smooth, penalty.is_elastic_net and penalty.has_ridge
        self.kind = _kind(
            name,
            problem.rows is not None,
            is_dense,
            not is_dense and isinstance(design, SparseDesign),
            isinstance(problem, MultinomialProblem),
            loss.is_smooth,
            loss.is_convex,
            loss.is_quadratic,
            isinstance(problem.kernel, kernels.Piecewise),
            loss.is_of_rate,
            penalty.is_elastic_net,
            is_smooth,
            has_ridge,
            is_smooth and penalty.holds_all,
            penalty.lower is not None,
            penalty.weights is not None,
            penalty.size <= LARGEST_GRAM,
        )

    @property
    def is_wide(self) -> bool:
        return self.n_columns >= WIDE * self.n_rows

    @property
    def is_sampled(self) -> bool:
        return self.n_rows >= SAMPLED_ROWS * self.n_columns

    @functools.cached_property
    def row_gram_work(self) -> float:
        """That of X X'. On sparse X, it takes a pass to find out."""
        return self.design.T.gram_work()

    @property
    def has_row_space(self) -> bool:
        """Whether the problem could be moved to the span of its rows, and would shrink there."""
        return not self.suits_gram and self.n_rows <= min(self.n_columns - 1, LARGEST_GRAM)

    def in_row_space(self, reduced: Problem, tol: float, seed: int) -> Task:
        """The task for the problem that `RowSpace` makes of this one."""
        ridge = kernels.ElasticNet(len(reduced.null_point.coef), 0.0, self.penalty.strength)
        task = Task(self.kind.name, reduced, ridge, tol, seed)
        task.suits_gram = True  # its columns came from a factor of about the same size
        return task


def is_hinged(problem: Problem) -> bool:
    return isinstance(problem.kernel, kernels.Piecewise) and problem.kernel.is_of_margin
