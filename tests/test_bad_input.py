"""Bad input gets a ValueError that names its cause."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from models import ALL, data_for, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from problems import LAYOUTS, problem
from sklearn.base import clone, is_classifier, is_regressor

import fastlin
from fastlin import losses, penalties
from fastlin.fitting import progress

X, y = problem(losses.Squared())


@each(ALL)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_faulty_entry_is_located(model, layout, value, name):
    X, y = data_for(model)
    faulty = X.copy()
    faulty[17, 3] = value
    with pytest.raises(ValueError, match=f"{name} at row 17, column 3"):
        model.fit(LAYOUTS[layout](faulty), y)
    with pytest.raises(ValueError, match=f"{name} at row 17, column 3"):
        model.fit(X, y).predict(LAYOUTS[layout](faulty))


@pytest.mark.parametrize("shape", [(60, 8), (20, 400), (30_000, 40)])
@pytest.mark.parametrize("penalty", [None, penalties.L1(0.1), penalties.L2(0.1)])
@pytest.mark.parametrize("loss", [losses.Squared(), losses.Logistic()], ids=repr)
@pytest.mark.parametrize("row", [0, 1, 10])
def test_faulty_entry_is_found_on_every_route(shape, penalty, loss, row):
    X, y = problem(loss, *shape)
    X[row, 3] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row {row}, column 3"):
        fastlin.solve(X, y, loss, penalty, sample_weight=np.arange(len(y)) != 1)


@each(ALL)
@pytest.mark.parametrize(
    ("array", "value", "message"),
    [("indices", 6, "out of range"), ("indices", -1, "out of range"), ("indptr", 10**6, "indptr")],
)
def test_malformed_sparse_structure(model, array, value, message):
    X, y = data_for(model)
    broken = sp.csr_array(X)
    getattr(broken, array)[7] = value
    with pytest.raises(ValueError, match=message):
        model.fit(broken, y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).predict(broken)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"X": X[:, :0]}, "no columns"),
        ({"X": X[:, 0]}, "two-dimensional"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": np.ma.masked_less(X, 0)}, "masked"),
        ({"y": y[1:]}, "y has 59 entries, but X has 60 rows"),
        ({"y": np.where(np.arange(60) == 4, np.nan, y)}, "y contains NaN at position 4"),
        ({"loss": losses.Logistic()}, "Labels in y"),
        ({"loss": losses.Logistic(), "y": np.ones(60)}, "only one class"),
        ({"loss": "squared"}, "loss must be"),
        ({"penalty": 0.1}, "penalty must be"),
        ({"penalty": penalties.L1(weights=[1, 2])}, "has 2 entries, but X has 8 columns"),
        ({"sample_weight": -np.ones(60)}, "must not be negative"),
        ({"sample_weight": np.zeros(60)}, "zero for every row"),
        ({"offset": np.full(60, np.inf)}, "offset contains infinity"),
        ({"bounds": (1, 0)}, "bounds leave no usable value"),
        ({"start": np.zeros(3)}, "start has 3 entries"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"n_threads": 0}, "n_threads must be"),
        ({"fit_intercept": "no"}, "fit_intercept must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"solver": "simplex"}, "Unknown solver"),
        ({"solver": "dual_cd"}, r"needs a positive L2 penalty.*\['auto', 'cd', 'newton'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_engine_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        fastlin.solve(**{"X": X, "y": y} | changes)


BAD_PARAMETERS = {
    "alpha": np.nan, "C": 0, "l1_ratio": 1.5, "tol": -1, "max_iter": 0.5, "n_jobs": 0,
    "fit_intercept": "yes", "positive": 2, "class_weight": "even", "penalty": "l3",
}  # fmt: skip


@each(ALL)
def test_estimator_parameters(model):
    X, y = data_for(model)
    valid = model.get_params()
    for name in valid.keys() & BAD_PARAMETERS.keys():
        with pytest.raises(ValueError, match=name):
            model.set_params(**valid | {name: BAD_PARAMETERS[name]}).fit(X, y)


def holed(values, missing):
    return [missing if row == 5 else value for row, value in enumerate(values)]


WORDS, FLAGS, HOURS = ["no", "yes"] * 40, [False, True] * 40, np.arange(80).astype("m8[s]")


@each(ALL, is_classifier)
def test_a_missing_label_is_located(model):
    X, _ = data_for(model)
    model.fit(X, WORDS)
    for labels in (
        holed(WORDS, None),
        holed(WORDS, np.nan),
        holed([0, 1] * 40, np.nan),
        np.ma.masked_where(np.arange(80) == 5, FLAGS),
        np.array(holed(WORDS, None), np.dtypes.StringDType(na_object=None)),
        pd.Series(holed(WORDS, None), dtype="category"),
        pd.Series(holed(WORDS, None), dtype="string"),
        pd.Series(holed(FLAGS, None), dtype="boolean"),
        pl.Series(holed(WORDS, None)),
    ):
        for method in model.fit, model.score:
            with pytest.raises(ValueError, match="missing value at row 5"):
                method(X, labels)


def test_labels_of_mixed_types_are_refused():
    with pytest.raises(ValueError, match="mixes strings"):
        fastlin.LogisticRegression().fit([[0], [1]], pd.Series(["a", 1]))


@each(ALL, is_regressor)
def test_a_missing_duration_is_located(model):
    X, y = data_for(model)
    model.fit(X, y)
    durations = np.array(holed(HOURS, np.timedelta64("NaT", "s")))
    for targets in (
        durations,
        pd.Series(durations),
        pd.Series(durations).astype(object),
        pd.Series(np.datetime64("2020", "s") + durations),
        pl.Series(durations.astype("m8[ms]")),
    ):
        for method in model.fit, model.score:
            with pytest.raises(ValueError, match="missing value at row 5"):
                method(X, targets)


def interrupt(step):
    raise KeyboardInterrupt


@each(ALL)
def test_a_fit_that_fails_leaves_the_earlier_model(model):
    X, y = data_for(model)
    frame = pd.DataFrame(X).add_prefix("x")
    other = frame.iloc[:, ::-1].assign(kind=WORDS)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(other, holed(y, np.nan))
    assert vars(model).keys() == vars(clone(model)).keys()
    before, expected = vars(model.fit(frame, y)).copy(), scores(model, frame)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(other.assign(x0=np.inf), y + 1)
    if not isinstance(model, fastlin.RidgeCV | fastlin.KernelRidge):  # these have no iterations
        with pytest.raises(KeyboardInterrupt), progress.watching(interrupt):
            model.fit(other, y + 1)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())
    assert_array_equal(scores(model, frame), expected)


def test_a_transformer_that_fails_keeps_its_earlier_fit():
    features = fastlin.GlobalLocalFeatures().fit([[1.0]], groups=["a"])
    with pytest.raises(ValueError, match=r"groups.*row 0"):
        features.fit([[1.0, 2.0]], groups=pd.Series([None], dtype="string"))
    assert_array_equal(features.transform([[3.0]], ["a"]).toarray(), [[3, 3]])


@each(ALL)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_model_with_read_only_arrays_predicts_and_learns(model, store, tmp_path):
    X, y = data_for(model)
    X = store(X)
    model.set_params(**{"warm_start": True} if hasattr(model, "warm_start") else {})
    joblib.dump(model.fit(X, y), tmp_path / "model")
    for method in "fit", "partial_fit":
        if hasattr(model, method):
            mapped, own = (joblib.load(tmp_path / "model", mmap_mode=mode) for mode in ("r", None))
            assert_allclose(scores(mapped, X), scores(own, X))
            assert_allclose(*(scores(getattr(copy, method)(X, y), X) for copy in (mapped, own)))
