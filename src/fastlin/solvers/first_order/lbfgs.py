"""The limited-memory BFGS model of a Hessian, and the steps that it proposes.

The model is kept as a diagonal plus terms of rank one, not as an inverse, so that coordinate
descent can minimise it together with a penalty.
"""

import itertools
from collections import deque

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats

MEMORY = 12  # pairs of a step and its change in the gradient; each adds two to the model's rank
MODEL_ACCURACY = 0.03  # a sweep's moves over the first's; the model is too rough to deserve better
MOST_MODEL_SWEEPS = 50  # per proposal, so that it stays cheap beside a pass over X


class Lbfgs:
    def __init__(self, seed: int) -> None:
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self._random = np.random.default_rng(seed)

    def learn(self, step: Floats, change: Floats) -> None:
        """Remember a step and its change in the gradient, if they show positive curvature."""
        curvature = float(step @ change)
        if curvature > 1e-300:
            self._pairs.append((step, change, curvature))

    def minimise(
        self,
        penalty: kernels.Penalty,
        coef: Floats,
        gradient: Floats,
        diagonal: Floats,
        spikes: Floats,
    ) -> Floats:
        """The minimiser of the model plus the penalty, by coordinate descent.

        Before any pairs, the model is diag(diagonal) + spikes' spikes.
        """
        scale = 1.0
        if self._pairs:
            step, _, curvature = self._pairs[-1]
            scale = curvature / float(step**2 @ diagonal + np.square(spikes @ step).sum())
        diagonal, rank = scale * diagonal, len(spikes)
        factors = np.empty((rank + 2 * len(self._pairs), len(coef)))
        factors[:rank] = np.sqrt(scale) * spikes
        signs = np.array([1.0] * rank + [1.0, -1.0] * len(self._pairs))
        for step, change, curvature in self._pairs:
            modelled = diagonal * step + (signs[:rank] * (factors[:rank] @ step)) @ factors[:rank]
            if (modelled_curvature := float(modelled @ step)) > 0:
                factors[rank] = change / np.sqrt(curvature)
                factors[rank + 1] = modelled / np.sqrt(modelled_curvature)
                rank += 2
        model = kernels.LowRankQuadratic(diagonal, factors[:rank].T.copy(), signs[:rank])
        orders = map(self._random.permutation, itertools.repeat(len(coef), MOST_MODEL_SWEEPS))
        return model.minimise(penalty, coef, gradient, orders, MODEL_ACCURACY)
