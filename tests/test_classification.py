"""Many classes, links and the noisy OR."""

import functools

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.stats
from models import each
from numpy.testing import assert_allclose, assert_array_equal
from problems import LAYOUTS, PENALTIES, causes, draw_classes, features, problem, text
from sklearn.base import clone
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import fastlin
from fastlin import losses, penalties


def four_classes():
    X = features(120, 6)
    return X, draw_classes(X)


@functools.cache
def solved(penalty, shape):
    X = features(*shape)
    y = draw_classes(X)
    return X, y, oracle.optimum(X, y, losses.Multinomial(), PENALTIES[penalty])


def assert_multinomial_optimum(fit, X, y, penalty, best):
    reached = oracle.objective(X, y, losses.Multinomial(), penalty, fit.coef, fit.intercept)
    assert fit.objective == pytest.approx(reached, rel=1e-9)
    assert reached - best <= (fit.gap + 1e-9) * reached
    assert reached == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("layout", ["C", "csc"])
@pytest.mark.parametrize("solver", ["auto", "newton", "quasi_newton", "prox_grad"])
def test_wide_multinomial_optimum_by_each_solver(penalty, layout, solver):
    (X, y, best), penalty = solved(penalty, (40, 150)), PENALTIES[penalty]
    fit = fastlin.solve(LAYOUTS[layout](X), y, losses.Multinomial(), penalty, solver=solver)
    assert_multinomial_optimum(fit, X, y, penalty, best)


@pytest.mark.parametrize("kind", ["tall", "raw", "text"])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_large_multinomial_optimum(kind, l1_ratio):
    X = text(3000, 2500) if kind == "text" else features(40_000, 12)
    y, loss = draw_classes(X), losses.Multinomial()
    penalty = penalties.ElasticNet(1e-3 if l1_ratio else 1 / X.shape[0], l1_ratio)
    if kind == "raw":
        X = X * np.geomspace(1e10, 0.1, 12) + np.eye(12)[0] * 1.6e12
    best = oracle.smooth_optimum(X, y, loss, penalty)
    assert_multinomial_optimum(fastlin.solve(X, y, loss, penalty), X, y, penalty, best)


def test_multinomial_weights_are_repeated_rows():
    X, y = four_classes()
    counts, model = np.arange(120) % 3, fastlin.LogisticRegression(l1_ratio=0.5)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.fit(X, y, counts).coef_, repeated.coef_, atol=1e-6)


def test_multinomial_separation_is_named():
    X, y = four_classes()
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
    X, y = four_classes()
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
    X, y = four_classes()
    model.set_params(**{"multi_class": scheme} if scheme else {}).fit(np.abs(X), y)
    far = np.abs(np.vstack([X, 900 * X]))
    for method in model.decision_function, model.predict_proba, model.predict_log_proba:
        assert_array_equal(method(far).argmax(axis=1), model.predict(far))
    assert_allclose(model.predict_proba(far).sum(axis=1), 1)


# Bliss (1935). The coefficients are those printed by R's glm, to three decimals.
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
@pytest.mark.filterwarnings("ignore:.*separation")
def test_noisy_or_optimum_on_hundreds_of_causes(penalty):
    (X, y), loss, penalty = causes(300, 350, seed=0), losses.NoisyOr(), PENALTIES[penalty]
    best = oracle.optimum(X, y, loss, penalty)
    for store in LAYOUTS.values():
        fit = fastlin.solve(store(X), y, loss, penalty)
        assert fit.objective == pytest.approx(best, rel=1e-6)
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
