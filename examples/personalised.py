"""Per-user importance of e-mail: shared and per-user coefficients beat a global model."""

import numpy as np
import scipy.sparse as sp

from fastlin import GlobalLocalFeatures, LogisticRegression

n_mails, n_users, n_words, n_train = 60_000, 300, 60, 48_000
rng = np.random.default_rng(0)
words = 1.0 * (rng.random((n_mails, n_words)) < 0.1)
users = rng.integers(n_users, size=n_mails)
tastes = rng.standard_normal(n_words) + rng.standard_normal((n_users, n_words))
is_important = (words * tastes[users]).sum(axis=1) + rng.logistic(size=n_mails) > 0

X = sp.csr_array(words)
features = GlobalLocalFeatures().fit(X[:n_train], groups=users[:n_train])
for name, inputs in ("global", X), ("global and local", features.transform(X, groups=users)):
    model = LogisticRegression().fit(inputs[:n_train], is_important[:n_train])
    print(
        f"{name:17} held-out accuracy {model.score(inputs[n_train:], is_important[n_train:]):.3f}"
    )
