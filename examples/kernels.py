"""Two routes to a curved boundary: a kernel model, and a linear model on explicit features."""

from sklearn.datasets import make_moons
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline

from fastlin import SVC, LinearSVC

X, y = make_moons(20_000, noise=0.2, random_state=0)
models = {
    "linear": LinearSVC(),
    "exact kernel": SVC(gamma=1.0),
    "Nyström basis of 50": SVC(gamma=1.0, n_components=50),
    "200 random features": make_pipeline(RBFSampler(n_components=200, random_state=0), LinearSVC()),
}
for name, model in models.items():
    print(f"{name:20} accuracy {model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]):.3f}")
