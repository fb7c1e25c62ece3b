"""LAD resists outliers in y. Only the trimmed fit also resists far-out rows of X."""

import matplotlib.pyplot as plt
import numpy as np

from fastlin import LADRegressor, LeastTrimmedSquares, LinearRegression

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 100)
y = 1 + x + rng.normal(0, 0.6, 100)
is_bad = np.arange(100) < 25
cases = {
    "Outliers in y": (x, y + 15 * is_bad),
    "Bad leverage points": (np.where(is_bad, 25 + x / 5, x), y),
}

figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for axes, (title, (inputs, targets)) in zip(panels, cases.items(), strict=True):
    axes.scatter(inputs, targets, s=10, color="grey")
    ends = np.array([[inputs.min()], [inputs.max()]])
    for model in LinearRegression(), LADRegressor(), LeastTrimmedSquares():
        axes.plot(
            ends, model.fit(inputs[:, None], targets).predict(ends), label=type(model).__name__
        )
        print(f"{title}: {type(model).__name__} has slope {model.coef_[0]:.2f}")
    axes.set(title=title, xlabel="x", ylabel="y")
panels[1].legend()
figure.savefig("outliers.png")
