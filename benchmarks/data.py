"""Generated data of three kinds, and real data sets from a folder.

A maker takes a `Setup` and returns X with a real-valued y, from which `labels` makes classes.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer


class Setup(NamedTuple):
    seed: int = 0
    scale: float = 1.0
    """Multiplies the number of rows of generated data."""
    folder: Path | None = None
    width: float = 1.0
    """Multiplies its number of columns."""


def response(X, rng, n_active, noise=0.5, popularity=None):
    """A linear signal of unit variance on `n_active` columns, plus noise."""
    coef = np.zeros(X.shape[1])
    active = rng.choice(X.shape[1], min(n_active, X.shape[1]), replace=False, p=popularity)
    coef[active] = rng.standard_normal(len(active))
    signal = X @ coef
    return (signal - signal.mean()) / signal.std() + noise * rng.standard_normal(len(signal))


def correlated(rng, n_rows, n_columns, correlation=0.6):
    """Gaussian columns, where columns i and j have correlation^|i - j|."""
    X = rng.standard_normal((n_columns, n_rows))
    for j in range(1, n_columns):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


def dense(n_rows, n_columns, n_active=None):
    def make(setup):
        rng = np.random.default_rng(setup.seed)
        X = correlated(rng, int(n_rows * setup.scale), int(n_columns * setup.width))
        return X, response(X, rng, n_active or X.shape[1] // 2)

    return make


def text(n_rows=200_000, n_words=200_000, n_tokens=150):
    """tf-idf of documents whose tokens follow Zipf's law."""

    def make(setup):
        rng, n = np.random.default_rng(setup.seed), int(n_rows * setup.scale)
        n_columns = int(n_words * setup.width)
        frequencies = 1 / np.arange(3, n_columns + 3)
        frequencies /= frequencies.sum()
        ends = np.cumsum(rng.poisson(rng.gamma(4, n_tokens / 4, n)) + 1)
        ranks = frequencies.cumsum().searchsorted(rng.random(ends[-1])).clip(max=n_columns - 1)
        names = rng.permutation(n_columns).astype(np.int32)
        pointers = np.append(0, ends).astype(np.int32)
        counts = sp.csr_matrix((np.ones(ends[-1]), names[ranks], pointers), (n, n_columns))
        counts.sum_duplicates()
        X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        popularity = frequencies[names.argsort()]
        return X, response(X, rng, n_columns // 100, popularity=popularity)

    return make


def labels(make):
    """The signs of y."""

    def make_labels(setup):
        X, y = make(setup)
        return X, np.where(y > np.median(y) if len(np.unique(y)) > 2 else y > 0, 1.0, -1.0)

    return make_labels


def classes(make, count):
    """Classes drawn from a multinomial model on the same X."""

    def make_classes(setup):
        X, rng = make(setup)[0], np.random.default_rng(setup.seed + 1)
        scores = [response(X, rng, min(X.shape[1] // 2, 50), noise=0) for _ in range(count)]
        return X, np.argmax(1.5 * np.array(scores) + rng.gumbel(size=(count, len(X))), axis=0)

    return make_classes


def heavy_tailed(make):
    def make_heavy(setup):
        X, y = make(setup)
        return X, y + np.random.default_rng(setup.seed + 1).standard_t(2, len(y)) / 2

    return make_heavy


def contaminated(make, share=0.25):
    """With this share of the rows moved to a cluster of bad leverage points."""

    def make_contaminated(setup):
        X, y = make(setup)
        is_bad = np.random.default_rng(setup.seed + 1).random(len(y)) < share
        return X + 5 * is_bad[:, None], y + 20 * is_bad

    return make_contaminated


def real(name):
    """`name.npz` holds X and y, or y and the arrays of a CSR matrix of word counts."""

    def make(setup):
        if setup.folder is None:
            raise FileNotFoundError(f"{name} needs --data")
        with np.load(setup.folder / f"{name}.npz") as file:
            y = file["y"].astype(float)
            if "X" in file:
                return np.ascontiguousarray(file["X"], float), y
            arrays = file["data"].astype(float), file["indices"].astype(np.int32), file["indptr"]
            return TfidfTransformer().fit_transform(sp.csr_matrix(arrays, tuple(file["shape"]))), y

    return make


def curved(make):
    def make_curved(setup):
        X, y = make(setup)
        return X, y + np.sin(2 * X[:, 0]) * X[:, 1]

    return make_curved


def unscaled(make):
    return lambda setup: make(Setup(setup.seed))


TALL = functools.lru_cache(2)(dense(400_000, 100))
WIDE = dense(1000, 20_000, n_active=100)
TEXT = functools.lru_cache(2)(text())
SMALL = unscaled(dense(100, 10))
