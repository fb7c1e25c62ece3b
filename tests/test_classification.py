"""Many classes, links and the noisy OR."""

import functools
import warnings

import cvxpy as cp
import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.special
import scipy.stats
from models import each
from numpy.testing import assert_allclose, assert_array_equal
from problems import LAYOUTS, PENALTIES, features, problem, text
from sklearn.base import clone
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import fastlin
from fastlin import losses, penalties


def draw_classes(X, count=4):
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal((X.shape[1], count))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def multinomial_objective(X, y, penalty, fit):
    scores = X @ fit.coef.T + fit.intercept
    loss = np.mean(scipy.special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
    alpha, ratio = (penalty.alpha, penalty.l1_ratio) if penalty else (0, 0)
    return loss + alpha * np.sum(ratio * np.abs(fit.coef) + (1 - ratio) * fit.coef**2 / 2)


@functools.cache
def solved(penalty, shape):
    X, penalty = features(*shape), PENALTIES[penalty]
    y, W, b = draw_classes(X), cp.Variable((shape[1], 4)), cp.Variable((1, 4))
    scores = X @ W + np.ones((len(y), 1)) @ b
    total = (cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(scores[np.arange(len(y)), y])) / len(y)
    if penalty:
        ratio = penalty.l1_ratio
        total += penalty.alpha * (ratio * cp.sum(cp.abs(W)) + (1 - ratio) * cp.sum_squares(W) / 2)
    return X, y, oracle.minimum(total)


@pytest.mark.parametrize(
    ("penalty", "shape"),
    [(name, (120, 6)) for name in PENALTIES] + [("l1", (40, 150)), ("l2", (40, 150))],
)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("solver", ["auto", "newton", "quasi_newton", "prox_grad"])
def test_multinomial_optimum(penalty, shape, layout, solver):
    X, y, best = solved(penalty, shape)
    fit = fastlin.solve(
        LAYOUTS[layout](X), y, losses.Multinomial(), PENALTIES[penalty], solver=solver
    )
    assert fit.objective == pytest.approx(multinomial_objective(X, y, PENALTIES[penalty], fit))
    assert fit.objective - best <= (fit.gap + 1e-7) * best


@pytest.mark.parametrize("kind", ["tall", "raw", "text"])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_large_multinomial_fit_agrees_with_another_method(kind, l1_ratio):
    X = text(3000, 2500) if kind == "text" else features(40_000, 12)
    y, penalty = (
        draw_classes(X),
        penalties.ElasticNet(1e-3 if l1_ratio else 1 / X.shape[0], l1_ratio),
    )
    if kind == "raw":
        X = X * np.geomspace(1e10, 0.1, 12) + np.eye(12)[0] * 1.6e12
    fit = fastlin.solve(X, y, losses.Multinomial(), penalty)
    with warnings.catch_warnings(action="ignore"):  # it gets there long before it can prove so
        other = fastlin.solve(X, y, losses.Multinomial(), penalty, solver="prox_grad", max_iter=2)
    assert fit.objective == pytest.approx(multinomial_objective(X, y, penalty, fit))
    assert fit.objective <= other.objective * (1 + 1e-6)


def test_multinomial_weights_are_repeated_rows():
    X, y, _ = solved("l2", (120, 6))
    counts, model = np.arange(120) % 3, fastlin.LogisticRegression(l1_ratio=0.5)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.fit(X, y, counts).coef_, repeated.coef_, atol=1e-6)


def test_multinomial_separation_is_named():
    X, y, _ = solved("none", (120, 6))
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(
        leak=(y == 2) & (np.arange(120) % 2 == 0)
    )
    with pytest.warns(fastlin.ConvergenceWarning, match=r"separation by columns \['leak'\]"):
        fastlin.LogisticRegression(C=np.inf).fit(frame, y)


BINARY = [
    fastlin.LinearSVC(),
    fastlin.LogisticRegression(link="probit"),
    fastlin.NoisyOrClassifier(),
]


@each(BINARY)
@pytest.mark.parametrize(
    ("scheme", "wrapper"), [("ovr", OneVsRestClassifier), ("ovo", OneVsOneClassifier)]
)
def test_schemes_match_their_definitions(model, scheme, wrapper):
    X, y, _ = solved("l2", (120, 6))
    X = np.abs(X)
    expected = wrapper(model).fit(X, y).decision_function(X)
    assert_allclose(
        model.set_params(multi_class=scheme).fit(sp.csr_array(X), y).decision_function(X),
        expected,
        atol=1e-4,
    )


@each([fastlin.LogisticRegression(), fastlin.SGDClassifier("modified_huber"), *BINARY[1:]])
@pytest.mark.parametrize("scheme", [None, "ovr", "ovo"])
def test_predictions_agree(model, scheme):
    X, y, _ = solved("l2", (120, 6))
    model.set_params(**{"multi_class": scheme} if scheme else {}).fit(np.abs(X), y)
    far = np.abs(np.vstack([X, 900 * X]))
    for method in model.decision_function, model.predict_proba, model.predict_log_proba:
        assert_array_equal(method(far).argmax(axis=1), model.predict(far))
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)


# Bliss (1935). The coefficients are those printed by R's glm.
DOSES = [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839]
DIED, TRIED = np.array([6, 13, 18, 28, 52, 53, 61, 60]), np.array([59, 60, 62, 56, 63, 59, 62, 60])


@pytest.mark.parametrize(
    ("link", "expected"),
    [("logit", [-60.717, 34.270]), ("probit", [-34.935, 19.728]), ("cloglog", [-39.572, 22.041])],
)
def test_beetles(link, expected):
    model = fastlin.LogisticRegression(C=np.inf, link=link)
    model.fit(np.tile(DOSES, 2)[:, None], np.repeat([1, 0], 8), np.append(DIED, TRIED - DIED))
    assert_allclose([*model.intercept_, *model.coef_[0]], expected, atol=5e-4)


@pytest.mark.parametrize("df", [1, 3, 200])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("shape", "layout"), [((200, 8), "C"), ((900, 400), "csr")])
def test_gosset_reaches_a_stationary_point(df, penalty, shape, layout):
    if penalty == "none" and shape[1] > 8:
        pytest.skip("the classes are separable")
    X, y = problem(losses.Logistic(), *shape)
    fit = fastlin.solve(LAYOUTS[layout](X), y, losses.Gosset(df), penalty := PENALTIES[penalty])
    margins, law = y * (X @ fit.coef + fit.intercept), scipy.stats.t(df)
    slopes = -y * law.pdf(margins) / law.cdf(margins) / len(y)
    l1, l2 = (
        penalty.alpha * r if penalty else 0
        for r in (getattr(penalty, "l1_ratio", 0), 1 - getattr(penalty, "l1_ratio", 0))
    )
    moved = fit.coef - slopes @ X - l2 * fit.coef
    assert_allclose(np.sign(moved) * np.maximum(np.abs(moved) - l1, 0), fit.coef, atol=1e-4)


@pytest.mark.parametrize("link", [losses.Probit(), losses.CLogLog()], ids=repr)
def test_one_mislabelled_point_far_out(link):
    x = np.append(np.linspace(-3, 3, 100), 25)[:, None]
    y = np.append(np.sign(x[:100, 0] + np.cos(np.arange(100))), -1)
    assert fastlin.solve(x, y, link).objective <= oracle.smooth_optimum(x, y, link) * (1 + 1e-9)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(200, 6), (300, 350)])
@pytest.mark.filterwarnings("ignore:.*separation")
def test_noisy_or_optimum(penalty, layout, shape):
    X, rng = 1.0 * (features(*shape) > 0.9), np.random.default_rng(0)
    y = rng.random(len(X)) < -np.expm1(-X[:, :4] @ [1, 0.5, 0, 2] - 0.1)
    w, b, penalty = cp.Variable(shape[1], nonneg=True), cp.Variable(nonneg=True), PENALTIES[penalty]
    total = (cp.sum(X[~y] @ w + b) - cp.sum(cp.log(1 - cp.exp(-X[y] @ w - b)))) / len(y)
    if penalty:
        total += penalty.alpha * (
            penalty.l1_ratio * cp.sum(w) + (1 - penalty.l1_ratio) * cp.sum_squares(w) / 2
        )
    best = oracle.minimum(total)
    fit = fastlin.solve(LAYOUTS[layout](X), y, losses.NoisyOr(), penalty)
    assert fit.objective == pytest.approx(best, rel=2e-6)
    assert min(fit.coef.min(), fit.intercept) >= 0


def test_noisy_or_names_a_negative_feature():
    with pytest.raises(ValueError, match="column 'b'"):
        fastlin.NoisyOrClassifier().fit(pd.DataFrame({"a": [0, 1], "b": [1, -1]}), [0, 1])


def test_noisy_or_names_a_cause_that_never_fails():
    X, y = problem(losses.Logistic())
    X = np.column_stack([np.abs(X), (y > 0) & (np.arange(60) % 2 == 0)])
    with pytest.warns(fastlin.ConvergenceWarning, match=r"separation by columns \[8\]"):
        fastlin.NoisyOrClassifier().fit(X, y)


@pytest.mark.parametrize("seed", range(6))
def test_nearly_hard_margin_on_wide_raw_data(seed):
    X = (features(150, 3000, seed) + 1) * np.geomspace(0.1, 100, 3000)
    model = fastlin.LinearSVC(C=10 * 3**seed, fit_intercept=seed % 2 == 1).fit(
        X, np.arange(150) % 2
    )
    assert model.converged_
    assert (model.decision_function(X) * (2 * (np.arange(150) % 2) - 1)).min() == pytest.approx(1)
