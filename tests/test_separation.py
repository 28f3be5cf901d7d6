"""No finite optimum is never silent, and a finite one raises no alarm."""

import numpy as np
import pandas as pd
import pytest
from helpers import is_separated, log_odds_gap, make, reference
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

import logreg_xp as lx


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(12, 80), st.booleans())
def test_verdict_matches_linear_programming(seed, k, n, discrete):
    X, y = make(n, 3, k, seed)
    X = np.c_[X[:, 1:], X[:, 0] > np.quantile(X[:, 0], 0.85)] if discrete else X
    assume(len(set(y)) == k)
    assert lx.fit(X, y, alpha=0.0).status == (lx.Status.SEPARATED if is_separated(X, y) else lx.Status.CONVERGED)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_partial_separation_in_any_coding(run_once, k, dtype):
    X, y = make(k=k)
    flag = (np.arange(300) < 40) & (y == 1)
    for column, status in (
        (flag, "SEPARATED"),
        (~flag, "SEPARATED"),
        (X[:, 0] + flag, "SEPARATED"),
        (np.arange(300) < 40, "CONVERGED"),
    ):
        assert run_once.fit(np.c_[X, column].astype(dtype), y, alpha=0.0).status == lx.Status[status]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_few_rows_among_many_with_rare_events(backend, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150_000, 4)), (rng.random(150_000) < 0.002).astype(int)
    flag = np.isin(np.arange(len(y)), np.flatnonzero(y)[:4])
    for column in (flag, 7 - flag):
        assert lx.fit(np.c_[X, column].astype(dtype), y, alpha=0.0, backend=backend).status == lx.Status.SEPARATED


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_one_overlapping_pair_is_no_alarm(backend, overlap):
    x = np.r_[np.linspace(-1, -0.1, 99), overlap, -overlap, np.linspace(0.1, 1, 99)]
    assert lx.fit(x[:, None], np.repeat([0, 1], 100), alpha=0.0, backend=backend).converged


def test_a_sentinel_value_is_no_alarm(backend):
    X, y = make(raw=False)
    expected = reference(X[1:], y[1:], 0.0)
    X[0, 0] = 999_999_999 * np.sign(expected.coef_[0, 0]) * (2 * y[0] - 1)
    result = lx.fit(X, y, alpha=0.0, backend=backend)
    assert result.converged and log_odds_gap(result, expected, X[1:]) < 1e-3


@pytest.mark.parametrize("options", [{"alpha": 0.0}, {"C": 1e15}, {"C": 1e9}, {"penalty_factor": [1, 1, 1, 1, 0]}])
def test_the_warning_names_the_column_and_remedies(backend, options):
    X, y = make()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(flag=(np.arange(300) < 30) & (y == 1))
    with pytest.warns(
        lx.SeparationWarning, match="Classes 'no' and 'yes' are separated by column 'flag':.*alpha=1.0.*firth=True"
    ):
        lx.LogisticRegression(backend=backend, **options).fit(frame, np.array(["no", "yes"])[y])


def test_the_warning_names_the_class_and_the_columns_that_suffice():
    iris = load_iris(as_frame=True)
    with pytest.warns(lx.SeparationWarning, match="Class 'setosa' and the other classes are separated"):
        lx.LogisticRegression(alpha=0.0).fit(iris.data, iris.target_names[iris.target])
    X, _ = make(raw=False)
    with pytest.warns(lx.SeparationWarning, match="separated by column 2:"):
        lx.LogisticRegression(alpha=0.0).fit(X, X[:, 2] > 0)


def test_wide_unpenalised_data_and_a_class_without_rows(backend):
    assert lx.fit(*make(30, 100), alpha=0.0, backend=backend).status == lx.Status.SEPARATED
    assert lx.fit(*make(k=3), n_classes=4, backend=backend).status == lx.Status.SEPARATED
