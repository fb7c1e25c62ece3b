import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The decimals that an example prints."""
    monkeypatch.chdir(tmp_path)

    def decimals(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
        return [
            float(text) for text in re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", capsys.readouterr().out)
        ]

    return decimals


def test_sparse_text(run):
    _, gap, accuracy = run("sparse_text")
    assert gap <= 1e-6
    assert accuracy > 0.8


def test_personalised(run):
    shared, personal = run("personalised")
    assert personal > shared + 0.05


def test_unbalanced(run):
    logistic, weighted, extreme = run("unbalanced")[1::3]
    assert extreme < logistic < weighted


def test_outliers(run):
    *_, lad, trimmed = run("outliers")
    assert lad < 0.5
    assert trimmed == pytest.approx(1, abs=0.1)  # four standard errors of a slope on 75 rows


def test_false_positives(run):
    lasso, forward, l0 = run("false_positives")[1::2]
    assert max(forward, l0) < 1 < 10 < lasso


def test_kernels(run):
    linear, *curved = run("kernels")
    assert min(curved) > linear + 0.05
