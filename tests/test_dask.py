"""What is particular to Dask input. test_optimum.py runs every loss and penalty on it."""

import itertools
import os
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from lazy_tables import COLUMNS, SHUFFLES, SLOPES, lazy_table
from models import ALL, data_for, each, has, scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import features, response
from sklearn.base import clone, is_classifier

import fastlin
from fastlin import losses, penalties
from fastlin.data.dask import first_pass

COVERED = [
    fastlin.LinearRegression(),
    fastlin.Ridge(30.0, fit_intercept=False),
    fastlin.Lasso(0.05, positive=True),
    fastlin.ElasticNetCV(alphas=10, l1_ratio=[0.5, 1]),
    fastlin.RidgeCV(np.geomspace(0.1, 1000, 9)),
    fastlin.RidgeCV(np.geomspace(0.1, 1000, 9), cv=3),
    fastlin.LogisticRegression(class_weight="balanced"),
    fastlin.LogisticRegression(C=0.01, l1_ratio=1.0, fit_intercept=False),
    fastlin.LogisticRegression(C=np.inf),
    fastlin.LogisticRegression(link="cloglog", multi_class="ovo"),
    fastlin.LogisticRegression(link="cauchit"),
    fastlin.LinearSVC(),
    fastlin.HuberRegressor(),
]
CHUNKS = 700, 0, 1, 1299, 1000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(first_pass, "SAMPLE_ROWS", 300)


def in_blocks(X, store=np.asarray):
    blocks = da.from_array(X, (CHUNKS, -1))
    return blocks.map_blocks(store, meta=store(X[:0]))


def assert_optimal(fit, X, y, loss, penalty=None, **options):
    reached = oracle.objective(X, y, loss, penalty, fit.coef, fit.intercept, **options)
    best = oracle.smooth_optimum(X, y, loss, penalty, **options)
    assert fit.gap_kind == "duality"
    assert fit.gap <= 1e-6
    assert fit.objective == pytest.approx(reached, rel=1e-9)
    assert reached == pytest.approx(best, rel=fit.gap + 1e-9)


@each(COVERED)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_uneven_empty_and_sorted_blocks(model, store, n_classes):
    X = features(3000, 6) * [1, 1, 1, 100, 0.01, 1]
    y = response(X / X.std(axis=0), noise=1.5)
    X, y = X[y.argsort()] + model.fit_intercept * np.array([0, 1e6, 0, 0, 0, 0]), np.sort(y)
    y = (
        np.array(list("abc"))[np.digitize(y, [0, 2][: n_classes - 1])]
        if is_classifier(model)
        else y
    )
    weights = np.arange(3000) % (n_classes + 1)
    if has("tol")(model):  # a gap pins the coefficients only to about its square root
        model.set_params(tol=1e-10)
    expected = clone(model).fit(X, y, weights)
    model.fit(in_blocks(X, store), da.from_array(y, 900), weights)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-8)
    assert_allclose(getattr(model, "cv_scores_", 0), getattr(expected, "cv_scores_", 0), rtol=1e-6)
    assert_allclose(scores(model, in_blocks(X, store)).compute(), scores(model, X), atol=1e-8)
    assert model.score(in_blocks(X, store), y, weights) == pytest.approx(model.score(X, y, weights))
    assert_allclose(model.coef_ * X.std(axis=0), expected.coef_ * X.std(axis=0), atol=1e-4)


@pytest.mark.parametrize(
    "loss",
    [
        losses.Squared(),
        losses.Probit(),
        losses.Huber(0.7),
        losses.SquaredHinge(),
        losses.Multinomial(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("penalty", [penalties.L1(3e-3), penalties.L2(3e-3)], ids=repr)
def test_thousands_of_columns_with_offsets(loss, penalty):
    X = sp.random_array((3000, 2500), density=0.002, random_state=0, format="csr")
    y, offset = response(X.toarray()), np.sin(np.arange(3000))
    if loss == losses.Multinomial():
        y, offset = 1 * (y > np.median(y)), np.outer(offset, [0, 1])
    elif not loss.is_of_residual:
        y = np.where(y > np.median(y), 1, -1)
    blocks = in_blocks(X.toarray(), sp.csr_array).persist()
    fit = fastlin.solve(blocks, y, loss, penalty, offset=offset)
    assert_optimal(fit, X, y, loss, penalty, offset=offset)


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
def test_paths_and_their_passes(loss):
    X, y = data_for(fastlin.LinearSVC(), 3000)
    reads = itertools.count()
    blocks = in_blocks(X).map_blocks(
        lambda block: (next(reads), block)[1], meta=X[:0], name="counted"
    )
    found, expected = (fastlin.solve_path(given, y, loss, alphas=5) for given in (blocks, X))
    assert_allclose(found.alphas, expected.alphas, rtol=1e-6)
    y = y if loss.is_of_residual else np.where(y == y.max(), 1, -1)
    optima = [oracle.smooth_optimum(X, y, loss, penalties.L1(alpha)) for alpha in found.alphas]
    assert_allclose(found.objectives, optima, rtol=1e-6)
    assert found.n_passes == next(reads) / len(CHUNKS)
    assert fastlin.solve(blocks, y, loss).n_passes <= (1 if loss.is_quadratic else 7)


@pytest.mark.parametrize(
    ("x_rows", "y_rows"), [(slice(None), slice(None)), (slice(None, None, 2), slice(1500))]
)
@each([fastlin.LassoCV(), fastlin.LogisticRegression()])
def test_frames_of_unknown_length(model, x_rows, y_rows):
    X, y = data_for(model, 3000)
    whole = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y, row=range(3000)), 3)
    frame = whole[whole.row % (x_rows.step or 1) == 0].drop(columns=["y", "row"])
    series = whole[whole.row < (y_rows.stop or 3000)].y
    assert model.fit(frame, series).objective_ == pytest.approx(
        clone(model).fit(X[x_rows], y[y_rows]).objective_
    )
    assert model.n_passes_ <= (8 if is_classifier(model) else 3)
    assert_allclose(
        model.predict(frame[frame.columns[::-1]]).compute(), model.predict(frame.compute())
    )


@pytest.mark.parametrize(
    ("loss", "most"),
    [(losses.Logistic(), 1.5), (losses.Multinomial(), 1.5), (losses.Huber(1.0), 2.25)],
    ids=repr,
)
def test_a_path_takes_a_few_passes_for_each_alpha(loss, most):
    X = features(3000, 6)
    y = response(X, noise=2) if loss.is_of_residual else response(X, noise=2) > 0
    path = fastlin.solve_path(in_blocks(X), y, loss, alphas=30)
    assert path.converged.all()
    assert path.n_passes <= most * 30


def test_a_fit_on_a_path_starts_from_the_sums_of_the_one_before():
    X, y = with_classes()
    once, often = (
        fastlin.solve_path(in_blocks(X), y, losses.Logistic(), alphas=[0.01] * count)
        for count in (1, 10)
    )
    assert often.n_passes == once.n_passes


def test_a_path_of_least_squares_takes_one_pass():
    X = features(3000, 6)
    assert fastlin.solve_path(in_blocks(X), response(X), alphas=100).n_passes == 1


def test_dependent_columns_and_a_rare_dummy():
    X = np.column_stack([features(3000, 2), np.eye(3)[np.arange(3000) // 1495], np.full(3000, 0.1)])
    y = response(X)
    least_norm = np.linalg.pinv(X - X.mean(axis=0), 1e-9) @ y
    assert_allclose(fastlin.solve(in_blocks(X), y).coef, least_norm, atol=1e-9)
    signs, loss = (-1.0) ** np.arange(3000), losses.Logistic()
    assert_optimal(fastlin.solve(in_blocks(X), signs, loss), X, signs, loss)


@pytest.mark.parametrize("is_quasi", [False, True])
def test_separation_is_named(is_quasi):
    X = features(3000, 3)
    y = X[:, 1] > 0
    X[:, 1] *= np.arange(3000) % 2 if is_quasi else 1
    with pytest.warns(fastlin.ConvergenceWarning, match=r"separation by columns \[1"):
        fastlin.solve(in_blocks(X), y, losses.Logistic())


@each([fastlin.Ridge(), fastlin.LogisticRegression()])
def test_a_nan_says_where(model):
    X, y = data_for(model, 3000)
    X[2005, 4] = np.nan
    with pytest.raises(
        ValueError, match=r"block 4, which starts at row 2000.*NaN at row 5, column 4"
    ):
        model.fit(in_blocks(X), y)


def takes_dask(model):
    """Whether docs/dask.md lists this model among those that run."""
    name = type(model).__name__
    if name in ("LinearSVC", "LinearSVR"):
        return model.loss.startswith("squared")
    least_squares = name.removesuffix("CV") in ("LinearRegression", "Ridge", "Lasso", "ElasticNet")
    return least_squares or name in ("LogisticRegression", "HuberRegressor")


@each(ALL)
def test_a_model_fits_in_blocks_or_refuses_before_reading(model):
    X, y = data_for(model, 3000)
    reads = []
    blocks = in_blocks(X).map_blocks(
        lambda block: (reads.append(1), block)[1], meta=X[:0], name="noted"
    )
    if takes_dask(model):
        n_passes = model.fit(blocks, y).n_passes_
        assert len(reads) == len(CHUNKS) * n_passes > 0
    else:
        with pytest.raises(ValueError, match="Dask"):
            model.fit(blocks, y)
        assert not reads


def read_or_die(block, flag):
    """The first worker to find the flag in place takes it and ends its own process."""
    try:
        Path(flag).unlink()
    except FileNotFoundError:
        return block
    os._exit(1)


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_a_worker_mid_fit(tmp_path):
    X, y = data_for(fastlin.LinearSVC(), 3000)
    flag = tmp_path / "flag"
    blocks, loss = in_blocks(X).map_blocks(read_or_die, str(flag), meta=X[:0]), losses.Logistic()
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        before, calm = set(client.run(os.getpid).values()), fastlin.solve(blocks, y, loss)
        rough = fastlin.solve(
            blocks,
            y,
            loss,
            callback=lambda fit: flag.touch() if fit.n_iter == 1 else None,
            start=np.full(6, 1e-3) * np.sign(calm.coef),
        )
        again = fastlin.solve(blocks, y, loss, start=np.full(6, 1e-3) * np.sign(calm.coef))
        assert set(client.run(os.getpid).values()) != before
        merged = SHUFFLES["merge"](lazy_table())  # by the cluster's own method
        assert_allclose(fastlin.solve(merged[COLUMNS], merged.y).coef, SLOPES, atol=1e-9)
        with pytest.raises(ValueError, match="cannot be matched"):
            fastlin.solve(merged[COLUMNS].values, merged.y.values)
        assert_allclose(
            fastlin.Lasso(0.01).fit(blocks, y).coef_, fastlin.Lasso(0.01).fit(X, y).coef_
        )
    assert_array_equal(rough.coef, again.coef)
    assert_optimal(calm, X, np.where(y == y.max(), 1, -1), loss)


def test_huber_with_a_rare_dummy_far_out():
    X = np.column_stack([features(3000, 1), np.arange(3000) % 1400 == 7])
    y = response(X[:, :1]) + 100 * X[:, 1]
    found = fastlin.solve(in_blocks(X), y, losses.Huber(0.7))
    assert_optimal(found, X, y, losses.Huber(0.7))
    assert found.n_passes <= 25


CLASS_LOSSES = [
    losses.Logistic(),
    losses.SquaredHinge(),
    losses.ModifiedHuber(),
    losses.Multinomial(),
]


def with_classes():
    X = features(3000, 4)
    return X, response(X, noise=2) > 0


def independent_optimum(X, is_positive, loss, penalty):
    labels = 1 * is_positive if loss == losses.Multinomial() else np.where(is_positive, 1, -1)
    return oracle.smooth_optimum(X, labels, loss, penalty)


@pytest.mark.parametrize("loss", CLASS_LOSSES, ids=repr)
@pytest.mark.parametrize("size", [1e9, 1e15])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_huge_rows_on_their_own_side_only_dilute_the_loss(loss, size, store):
    X, y = with_classes()
    is_far = np.arange(3000) % 100 == 0  # one of them is a whole block
    ordinary = X[~is_far], y[~is_far], loss, penalties.L2(1e-3)
    coef = fastlin.solve(*ordinary).coef
    rates = np.diff(coef, axis=0)[0] if coef.ndim == 2 else coef
    X[is_far], y[is_far] = size * (rates + 0.01 * X[is_far] * np.abs(rates)), True
    fit = fastlin.solve(in_blocks(X, store), y, loss, penalties.L2(0.99e-3))
    assert fit.objective == pytest.approx(0.99 * independent_optimum(*ordinary))


@pytest.mark.parametrize("loss", CLASS_LOSSES, ids=repr)
def test_a_code_for_missing_values_in_both_classes(loss):
    X, y = with_classes()
    X[::150, 0] = 999_999_999
    fit = fastlin.solve(in_blocks(X), y, loss, penalties.L1(1e-3))
    # The column's coefficient must be tiny, so the column acts as a free dummy for the code.
    X[:, 0], penalty = X[:, 0] == 999_999_999, penalties.L1(1e-3, weights=[0, 1, 1, 1])
    assert fit.objective == pytest.approx(independent_optimum(X, y, loss, penalty))


def test_huge_rows_that_merge_the_columns_are_not_certified():
    X, y = with_classes()
    X[:20, :2] = 1e15
    with pytest.warns(fastlin.ConvergenceWarning):
        assert not fastlin.solve(in_blocks(X), y, losses.Logistic()).converged


@pytest.mark.parametrize("seed", range(6))
def test_codes_in_scattered_cells(seed):
    (X, y), rng = with_classes(), np.random.default_rng(seed)
    X[rng.choice(3000, 5), rng.choice(4, 5)] = 1e8
    fit = fastlin.solve(in_blocks(X), y, losses.Logistic())
    best = oracle.optimum_with_huge_entries(X, np.where(y, 1, -1), losses.Logistic())
    assert fit.objective == pytest.approx(best)


def wide_trips():
    """X with a start and an end time, X with the start and the duration, and a response."""
    rng = np.random.default_rng(0)
    start, duration = 1.7e12 + rng.integers(0, 3 * 10**11, 3000), rng.integers(0, 300, 3000)
    rest = [rng.standard_normal((3000, 3)), sp.random_array((3000, 4000), density=5e-3, rng=0)]
    X, plain = (
        sp.hstack([np.c_[start, second], *rest], "csr") for second in (start + duration, duration)
    )
    return X, plain, rng.standard_normal(3000) + duration / 50


def in_sparse_blocks(X):
    blocks = [X[k : k + 1000] for k in range(0, X.shape[0], 1000)]
    return da.concatenate(
        [da.from_delayed(dask.delayed(block), block.shape, meta=X[:0]) for block in blocks]
    )


def on_durations(penalty, X):
    """A duration's coefficient is that of the end, and minus that of the start: it pays twice."""
    weights = np.r_[0.0, 2.0, np.ones(X.shape[1] - 2)]
    return penalties.ElasticNet(penalty.alpha, penalty.l1_ratio, weights=weights)


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        (losses.Squared(), penalties.L2(1 / 3000)),
        (losses.Squared(), penalties.L1(1e-3)),
        (losses.Logistic(), penalties.L2(1 / 3000)),
        (losses.Logistic(), penalties.L1(1e-4)),
        (losses.Huber(0.7), penalties.L2(1 / 3000)),
        (losses.Multinomial(), penalties.L2(1 / 3000)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("has_extras", [False, True])
def test_a_start_and_an_end_among_thousands_of_columns(loss, penalty, has_extras):
    X, plain, y = wide_trips()
    y, options = y if loss.is_of_residual else y > 3, {}
    if has_extras:
        offset = np.sin(np.arange(3000))
        offset = np.outer(offset, [0, 1]) if loss == losses.Multinomial() else offset
        options = {"sample_weight": np.arange(3000) % 3, "offset": offset}
    fit = fastlin.solve(in_sparse_blocks(X), y, loss, penalty, **options)
    expected = fastlin.solve(plain, y, loss, on_durations(penalty, X), tol=1e-9, **options)
    assert fit.converged
    assert fit.objective == pytest.approx(expected.objective, rel=fit.gap + 1e-8)
    labels = y if loss.is_of_residual else 1 * y if loss == losses.Multinomial() else 2 * y - 1
    # The same scores from the durations, where no large terms cancel.
    coef = fit.coef.copy()
    coef[..., 0] += coef[..., 1]
    reached = oracle.objective(plain, labels, loss, None, coef, fit.intercept, **options)
    size = np.abs(fit.coef).sum() if penalty.l1_ratio else np.square(fit.coef).sum() / 2
    assert fit.objective == pytest.approx(reached + penalty.alpha * size, rel=1e-9)


def test_a_path_with_a_start_and_an_end_among_thousands_of_columns():
    X, plain, y = wide_trips()
    options = {"penalty": penalties.L2(), "alphas": [1e-2, 3e-3, 1e-3]}
    path = fastlin.solve_path(in_sparse_blocks(X), y, **options)
    expected = fastlin.solve_path(
        plain, y, **options | {"penalty": on_durations(penalties.L2(), X)}
    )
    assert_allclose(path.objectives, expected.objectives, rtol=2e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_timestamp_among_thousands_of_columns_is_certified(fit_intercept):
    _, X, y = wide_trips()
    options = {"penalty": penalties.L2(1 / 3000), "fit_intercept": fit_intercept}
    fit = fastlin.solve(in_sparse_blocks(X), y, **options)
    expected = fastlin.solve(X, y, tol=1e-9, **options)
    assert (fit.converged, fit.gap_kind) == (True, "duality")
    assert fit.objective == pytest.approx(expected.objective, rel=fit.gap + 1e-9)
