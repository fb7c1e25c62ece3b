"""The cross-validated lasso predicts well but keeps many noise features. Selection keeps few."""

import numpy as np

from fastlin import ForwardSelectionRegressor, L0Regressor, LassoCV

rng = np.random.default_rng(0)
n_true, n_trials = 8, 5
models = LassoCV(eps=0.02), ForwardSelectionRegressor(), L0Regressor()
counts = np.zeros((len(models), 2))
for _ in range(n_trials):
    X = rng.standard_normal((200, 1000))
    y = X[:, :n_true].sum(axis=1) + 1.2 * rng.standard_normal(200)
    for row, model in zip(counts, models, strict=True):
        row += [np.count_nonzero(part) for part in np.split(model.fit(X, y).coef_, [n_true])]

print(f"{'':26}{f'true, of {n_true}':>12}{'false':>8}")
for model, (found, false) in zip(models, counts / n_trials, strict=True):
    print(f"{type(model).__name__:26}{found:12.1f}{false:8.1f}")
