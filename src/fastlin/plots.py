"""Plots, in scikit-learn's Display convention. They need the `plots` extra.

`from_estimator` draws, and returns a display with `ax_` and `figure_`. Its `plot` draws again.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import clone

from fastlin.arrays import MatrixLike
from fastlin.data import checks
from fastlin.estimators.conventions import is_given
from fastlin.estimators.scoring import scored_folds
from fastlin.fitting import progress
from fastlin.fitting.results import Path

__all__ = ["CVCurveDisplay", "ConvergenceDisplay", "PathDisplay", "ResidualsDisplay"]

MOST_LABELLED = 10  # lines in a legend, as matplotlib's default cycle has ten colours
OUTLYING = 2.5  # robust standard deviations; about 1% of normal errors are larger
NORMAL_MAD = 1.4826  # a normal's standard deviation over its median absolute deviation


class _Display(ABC):
    def plot(self, ax: Axes | None = None) -> Self:
        self.ax_ = ax or plt.subplots(layout="constrained")[1]
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


def _grid(model: Any) -> tuple[Any, int, str, float]:
    """A CV model's grid, the place of its chosen l1_ratio, the parameter's name, and its value."""
    if not hasattr(model, "cv_scores_"):
        raise ValueError(f"This plot needs a fitted CV estimator, such as LassoCV; got {model!r}.")
    ratio = int(np.nanmax(scored_folds(model.cv_scores_).mean(axis=2), axis=1).argmax())
    if hasattr(model, "Cs") and is_given(model.Cs):
        return model.Cs_, ratio, "C", float(np.ravel(model.C_)[0])
    return (
        model.alphas_[ratio] if model.alphas_.ndim == 2 else model.alphas_,
        ratio,
        "alpha",
        float(np.ravel(model.alpha_)[0]),
    )


def _strength_axis(ax: Axes, name: str, chosen: float | None) -> None:
    ax.set(xscale="log", xlabel=name)
    ax.xaxis.set_inverted(name == "alpha")  # so that models grow from left to right
    if chosen is not None:
        ax.axvline(chosen, color="black", linestyle=":")


class PathDisplay(_Display):
    """Each coefficient against the strength of the penalty. The ten largest are named."""

    def __init__(
        self,
        values: ArrayLike,
        coefs: ArrayLike,
        names: Sequence[Any] | None = None,
        parameter: str = "alpha",
        chosen: float | None = None,
    ) -> None:
        order = np.argsort(values)
        self.values, self.coefs = np.asarray(values)[order], np.asarray(coefs)[order]
        self.names, self.parameter, self.chosen = names, parameter, chosen

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Axes | None = None) -> Self:
        """From a fitted CV estimator."""
        values, _, parameter, chosen = _grid(model)
        return cls(
            values, model.coef_path_, getattr(model, "coef_names_", None), parameter, chosen
        ).plot(ax)

    @classmethod
    def from_path(
        cls, path: Path, names: Sequence[Any] | None = None, *, ax: Axes | None = None
    ) -> Self:
        """From the result of `solve_path`."""
        return cls(path.alphas, path.coefs, names).plot(ax)

    def _draw(self, ax: Axes) -> None:
        width, table = self.coefs.shape[-1], self.coefs.reshape(len(self.values), -1)
        sizes = np.abs(table).max(axis=0)
        named, rest = np.split(np.argsort(-sizes)[: np.count_nonzero(sizes)], [MOST_LABELLED])
        # The unnamed paths are drawn as one line with breaks, as there may be thousands of them.
        broken = np.pad(table[:, rest].T, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        ax.plot(
            np.tile(np.append(self.values, np.nan), len(rest)), broken, color="0.8", linewidth=0.6
        )
        self.lines_ = ax.plot(self.values, table[:, named])
        legend = ax.legend(
            self.lines_,
            ["name"] * len(named),
            fontsize="small",
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
        for text, (model, j) in zip(
            legend.get_texts(), (divmod(k, width) for k in named), strict=True
        ):
            name = f"x{j}" if self.names is None else str(self.names[j])
            text.set(
                text=name if table.shape[1] == width else f"{name}, model {model}",
                parse_math=False,
                usetex=False,
            )
        ax.set_ylabel("coefficient")
        _strength_axis(ax, self.parameter, self.chosen)


class CVCurveDisplay(_Display):
    """The mean score over the folds, with its standard error. `scores` has a column per fold."""

    def __init__(
        self,
        values: ArrayLike,
        scores: ArrayLike,
        parameter: str = "alpha",
        chosen: float | None = None,
    ) -> None:
        order = np.argsort(values)
        self.values, self.scores = np.asarray(values)[order], np.asarray(scores)[order]
        self.parameter, self.chosen = parameter, chosen

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Axes | None = None) -> Self:
        """From a fitted CV estimator."""
        values, ratio, parameter, chosen = _grid(model)
        return cls(values, scored_folds(model.cv_scores_)[ratio], parameter, chosen).plot(ax)

    def _draw(self, ax: Axes) -> None:
        means = self.scores.mean(axis=1)
        errors = self.scores.std(axis=1) / np.sqrt(max(self.scores.shape[1] - 1, 1))
        (self.line_,) = ax.plot(self.values, means, marker=".")
        ax.fill_between(self.values, means - errors, means + errors, alpha=0.2)
        ax.set_ylabel("held-out score (higher is better)")
        _strength_axis(ax, self.parameter, self.chosen)


class ConvergenceDisplay(_Display):
    """The relative gap after each iteration. It is 1 until the first bound is found."""

    def __init__(self, gaps: ArrayLike, tol: float | None = None) -> None:
        self.gaps, self.tol = np.asarray(gaps), tol

    @classmethod
    def from_estimator(
        cls, model: Any, X: MatrixLike, y: ArrayLike, *, ax: Axes | None = None, **fit_options: Any
    ) -> Self:
        """Fits a copy of the model. If that takes several fits, they follow one another."""
        steps: list[progress.Step] = []
        with progress.watching(lambda step: steps.append(step._replace(fit=None))):
            clone(model).set_params(n_jobs=1).fit(X, y, **fit_options)
        if not steps:
            raise ValueError(f"{type(model).__name__} has no iterations to show.")
        return cls([step.gap for step in steps], steps[-1].tol).plot(ax)

    def _draw(self, ax: Axes) -> None:
        (self.line_,) = ax.plot(
            1 + np.arange(len(self.gaps)), np.maximum(self.gaps, 1e-16), marker="o"
        )
        if self.tol:
            ax.axhline(self.tol, color="black", linestyle=":", label="tol")
            ax.legend()
        ax.set(yscale="log", xlabel="iteration", ylabel="relative gap")
        ax.locator_params("x", integer=True)


class ResidualsDisplay(_Display):
    """Residuals against predictions, with those beyond 2.5 robust standard deviations marked."""

    def __init__(self, predictions: ArrayLike, residuals: ArrayLike, is_outlier: ArrayLike) -> None:
        self.predictions, self.residuals, self.is_outlier = map(
            np.asarray, (predictions, residuals, is_outlier)
        )

    @classmethod
    def from_estimator(
        cls, model: Any, X: MatrixLike, y: ArrayLike, *, ax: Axes | None = None
    ) -> Self:
        """From a fitted regressor. The scale is its `scale_` if it is a search for outliers."""
        return cls.from_predictions(
            y,
            model.predict(X),
            scale=model.scale_ if hasattr(model, "inlier_mask_") else None,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y: ArrayLike,
        predictions: ArrayLike,
        *,
        scale: float | None = None,
        ax: Axes | None = None,
    ) -> Self:
        guesses = checks.check_vector("predictions", predictions)
        residuals = checks.check_vector("y", y, len(guesses), "row") - guesses
        scale = scale or NORMAL_MAD * float(np.median(np.abs(residuals)))
        return cls(guesses, residuals, np.abs(residuals) > OUTLYING * scale).plot(ax)

    def _draw(self, ax: Axes) -> None:
        for rows, name, style in (
            (~self.is_outlier, "inliers", "C0."),
            (self.is_outlier, "outliers", "C3x"),
        ):
            ax.plot(
                self.predictions[rows],
                self.residuals[rows],
                style,
                label=f"{rows.sum():,} {name}",
                alpha=0.7,
            )
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(xlabel="prediction", ylabel="residual")
        ax.legend()
