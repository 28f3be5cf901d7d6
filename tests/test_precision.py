"""The dtype of a result, and the accuracy of a float64 model on narrower rows."""

import re
import sys

import array_api_strict
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import log_odds_gap, make, reference
from scipy import sparse

import logreg_xp as lx
from logreg_xp._backend import to_numpy


def make_dates(class_count=2, step=2):
    """Two yyyymmdd columns. Even dates are exact in float32."""
    rng = np.random.default_rng(0)
    days = step * rng.integers(1, 15, (500, 2))
    y = ((days - 15) / 4 @ rng.normal(size=(2, class_count)) + rng.gumbel(size=(500, class_count))).argmax(axis=1)
    return days + np.array([20_240_100.0, 19_990_700.0]), y


@pytest.mark.parametrize("class_count", [2, 3])
def test_float64_model_is_accurate_on_float32_rows(run, class_count):
    X, y = make_dates(class_count)
    result, rows = lx.fit(X, y), X.astype(np.float32)
    actual = run(lambda rows: lx.predict_proba(result, rows), rows)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, lx.predict_proba(result, X), atol=1e-6)
    likelihood = run(lambda rows: lx.log_likelihood(result.coef, result.intercept, rows, y), rows)
    assert likelihood.dtype == np.float32
    assert likelihood == pytest.approx(lx.log_likelihood(result.coef, result.intercept, X, y), rel=1e-6)


@pytest.mark.parametrize("convert", [sparse.csr_array, pd.DataFrame, np.asfortranarray])
def test_every_prediction_is_accurate_on_float32_containers(convert):
    X, y = make_dates()
    model = lx.LogisticRegression().fit(X, y)
    for method in model.decision_function, model.predict_log_proba, model.predict:
        np.testing.assert_allclose(method(convert(X.astype(np.float32))), method(X), atol=1e-5)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(("dtype", "step"), [(np.float32, 2), (np.int32, 1)])
def test_float64_model_is_accurate_without_float64_arithmetic(class_count, dtype, step):
    X, y = make_dates(class_count, step)
    model = lx.LogisticRegression().fit(X, y)
    expected = model.predict_proba(X)
    with jax.enable_x64(False):
        rows = jnp.asarray(X.astype(dtype))
        results = [model.predict_proba(rows), jax.jit(model.predict_proba)(rows)]
        assert (model.predict(rows) == model.predict(X)).all()
    results.append(
        model.predict_proba(array_api_strict.asarray(X.astype(dtype), device=array_api_strict.Device("no_x64")))
    )
    for actual in map(to_numpy, results):
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual, expected, atol=2e-4)


def test_float32_batches_do_not_round_a_stream_of_dates():
    X, y = make_dates()
    narrow, wide = lx.LogisticRegression(), lx.LogisticRegression()
    for rows in np.split(np.arange(500), 5):
        narrow.partial_fit(X[rows].astype(np.float32), y[rows])
        wide.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(narrow.predict_proba(X), wide.predict_proba(X), atol=1e-4)


def make_polars(X):
    return pytest.importorskip("polars").DataFrame(X)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.float16),
        lambda X: X.astype(jnp.bfloat16),
        lambda X: pd.DataFrame(X.astype(np.float16)),
        lambda X: pd.DataFrame(X).astype({0: np.float16, 1: "Float32"}),
        lambda X: pd.DataFrame(X).astype("float32[pyarrow]"),
        lambda X: pa.table(list(X.T), names=list("abcd")),
        lambda X: pa.table(list(X.T.astype(np.float16)), names=list("abcd")),
        make_polars,
        lambda X: make_polars(X.astype(np.float16)),
    ],
)
def test_narrow_floats_give_float32(convert):
    X, y = make(raw=False)
    X = (np.round(8 * X) / 8).astype(np.float32)  # Exact in every dtype above
    result = lx.fit(convert(X), y)
    assert result.coef.dtype == lx.predict_proba(result, convert(X)).dtype == np.float32
    assert log_odds_gap(result, reference(X, y), X) < 0.01


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"solver": lx.GradientAscent(batch_size=64), "tol": 0.01}])
def test_device_without_int64(class_count, options, monkeypatch):
    wrap = type(array_api_strict.asarray(0))._new

    def wrap_indices_as_int32(array, device):
        """array-api-strict's own searches and sorts return int64 on this device, against the standard."""
        is_index = array.dtype == np.int64 and "_functions" in (path := sys._getframe(1).f_code.co_filename)
        return wrap(array.astype(np.int32) if is_index and not re.search("creation|data_type", path) else array, device)

    monkeypatch.setattr(type(array_api_strict.asarray(0)), "_new", staticmethod(wrap_indices_as_int32))
    X, y = make(k=class_count, raw=False)
    X, weights = X.astype(np.float32), np.linspace(0.5, 2, len(y))
    rows = array_api_strict.asarray(X, device=array_api_strict.Device("no_x64"))
    model, expected = (lx.LogisticRegression(**options).fit(each, 10 * y, weights) for each in (rows, X))
    assert log_odds_gap(model, expected, X) < 0.01
    assert np.mean(to_numpy(model.predict(rows)) == expected.predict(X)) > 0.99
