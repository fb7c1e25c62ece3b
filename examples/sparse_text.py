"""Train a sparse logistic model on generated text-like data."""

import time

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

from fastlin import LogisticRegression
from fastlin._core import INSTRUCTION_SET

n_documents, n_words, length, n_train = 60_000, 100_000, 100, 50_000
rng = np.random.default_rng(0)
words = (n_words ** rng.random(n_documents * length)).astype(int) - 1  # Zipf's law
documents = np.repeat(np.arange(n_documents), length)
counts = sp.csr_array((np.ones(len(words)), (documents, words)), (n_documents, n_words))
X = TfidfTransformer().fit_transform(counts)

truth = np.zeros(n_words)
truth[rng.choice(2000, 200, replace=False)] = 20 * rng.standard_normal(200)
scores = X @ truth
y = scores - np.median(scores) + rng.logistic(size=n_documents) > 0

start = time.perf_counter()
model = LogisticRegression(C=1.0, l1_ratio=1.0).fit(X[:n_train], y[:n_train])
seconds = time.perf_counter() - start

print(f"data               {n_train:,} x {n_words:,}, {X[:n_train].nnz:,} non-zeros")
print(f"kernels            {INSTRUCTION_SET}")
print(f"time               {seconds:.2f} s")
print(f"relative gap       {model.gap_:.1e}")
print(f"features kept      {np.count_nonzero(model.coef_):,}")
print(f"held-out accuracy  {model.score(X[n_train:], y[n_train:]):.3f}")
