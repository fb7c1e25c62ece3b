"""Three models of a rare class. Class weights buy recall, at the cost of the probabilities."""

import numpy as np
from sklearn.metrics import average_precision_score, log_loss, recall_score

from fastlin import LogisticRegression

rng = np.random.default_rng(0)
X = rng.standard_normal((200_000, 10))
y = X[:, :4].sum(axis=1) / 2 - rng.gumbel(size=len(X)) > 2.8  # an extreme-value law
print(f"{y.mean():.1%} of the rows are positive")

models = {
    "logistic": LogisticRegression(),
    "class-weighted logistic": LogisticRegression(class_weight="balanced"),
    "extreme value (loglog)": LogisticRegression(link="loglog"),
}
train, test = slice(20_000), slice(20_000, None)
print(f"{'':24}  log loss  average precision  recall")
for name, model in models.items():
    chances = model.fit(X[train], y[train]).predict_proba(X[test])[:, 1]
    loss, precision = log_loss(y[test], chances), average_precision_score(y[test], chances)
    print(f"{name:24}{loss:10.4f}{precision:19.3f}{recall_score(y[test], chances > 0.5):8.3f}")
