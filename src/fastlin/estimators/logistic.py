"""Logistic regression."""

import math

import numpy as np
import scipy.special

from fastlin import checks, losses, penalties
from fastlin.arrays import Floats, MatrixLike
from fastlin.driver import Seed
from fastlin.estimators.base import Objective
from fastlin.estimators.classifier import ClassWeight, ConvexClassifier, penalty_of


class LogisticRegression(ConvexClassifier):
    """Minimises ``(Σ sᵢ loss(yᵢ, xᵢ·w + b) + (r ‖w‖₁ + (1 - r) ‖w‖² / 2) / C) / Σ sᵢ``."""

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        random_state: Seed | None = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _objective(self, total_weight: float) -> Objective:
        return Objective(losses.Logistic(), penalty_of(self.penalty, self.C, self.l1_ratio, total_weight))

    def predict_proba(self, X: MatrixLike) -> Floats:
        """The probability of each class in `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: MatrixLike) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return scipy.special.log_expit(np.outer(self.decision_function(X), [-1, 1]))
