"""Labelled rows and columns go by their labels, or are refused; and any label that can be fitted can be used."""

import datetime
import decimal
import fractions
import io
import uuid
import zipfile

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import make
from scipy import sparse
from sklearn.model_selection import GroupKFold

import logreg_xp as lx
from logreg_xp._api.tables import as_matrix

values, codes = make()
X, y = pd.DataFrame(values, columns=list("abcd")), pd.Series(codes)
WEIGHTS, OFFSET, GROUPS = 1.0 + y.index.to_series() % 3, pd.Series(np.linspace(0, 1, 300)), y.index.to_series() % 10
model, result = lx.LogisticRegression(alpha=0.0).fit(X, y), lx.fit(X, y)

CALLS = {
    "fit": lambda y, weights: lx.fit(X, y, sample_weight=weights),
    "fit on an array": lambda y, weights: lx.fit(values, y, sample_weight=weights),
    "path": lambda y, weights: lx.path(X, y, 2, sample_weight=weights),
    "bootstrap": lambda y, weights: lx.bootstrap(X, y, n_resamples=2, sample_weight=weights),
    "gradient": lambda y, weights: lx.gradient(result.coef, result.intercept, X, y, weights),
    "gap": lambda y, weights: lx.gap(result.coef, result.intercept, X, y, weights),
    "shard": lambda y, weights: lx.shard(X, y, weights),
    "estimator": lambda y, weights: lx.LogisticRegression().fit(X, y, weights),
    "stream": lambda y, weights: lx.LogisticRegression().partial_fit(X, y, sample_weight=weights),
    "search": lambda y, weights: lx.LogisticRegressionCV(alphas=2).fit(X, y, weights),
    "score": lambda y, weights: model.score(X, y, weights),
    "summary": lambda y, weights: model.summary(X, y, weights),
}


@pytest.mark.parametrize("name", CALLS)
def test_rows_in_another_order_are_refused(name):
    for arguments in (y[::-1], WEIGHTS), (y, WEIGHTS[::-1]):
        with pytest.raises(ValueError, match=r"index labels in another order.*\.loc\[.*to_numpy"):
            CALLS[name](*arguments)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lx.fit(X, y, offset=OFFSET[::-1]),
        lambda: lx.predict_proba(result, X, offset=OFFSET[::-1]),
        lambda: model.predict(X, OFFSET[::-1]),
        lambda: model.summary(X, y, cov="cluster", groups=GROUPS[::-1]),
        lambda: lx.LogisticRegressionCV(cv=GroupKFold()).fit(X, y, groups=GROUPS[::-1]),
        lambda: lx.plot.sigmoid(model, X, y[::-1]),
    ],
)
def test_so_are_offsets_groups_and_plotted_labels(call):
    with pytest.raises(ValueError, match="index labels in another order"):
        call()


def test_unrelated_or_equal_indexes_are_paired_by_position():
    assert (lx.fit(X.set_index(X.index + 7), y).coef == result.coef).all()
    order = np.random.default_rng(0).permutation(300)
    np.testing.assert_allclose(lx.fit(X.iloc[order], y.iloc[order]).coef, result.coef, rtol=1e-4)


def test_a_result_knows_its_columns(tmp_path):
    result.save(tmp_path / "result")
    through_jit = jax.jit(lambda result: result)(result)
    for known in result, lx.load(tmp_path / "result"), lx.path(X, y, [1.0]).at(0), through_jit:
        assert known.feature_names == list("abcd")
        np.testing.assert_allclose(lx.predict_proba(known, X), lx.predict_proba(result, values), atol=1e-4)
        with pytest.raises(ValueError, match=r"another order: select them as X\[\['a', 'b', 'c', 'd'\]\]"):
            lx.predict_proba(known, X[list("badc")])
    with pytest.raises(ValueError, match="lacks 'a' and has the unknown 'e'"):
        lx.predict_proba(result, X.rename(columns={"a": "e"}))
    for call in lambda X: lx.fit(X, y, start=result), lambda X: lx.plot.decision_boundary(result, X):
        with pytest.raises(ValueError, match="another order"):
            call(X[list("badc")])


def test_numbered_columns_and_offsets_by_class_keep_their_order():
    numbered, (_, labels) = pd.DataFrame(values), make(k=3)
    offset = pd.DataFrame(np.zeros((300, 3)), columns=list("xyz"))
    fitted = lx.LogisticRegression().fit(numbered, np.array(list("xyz"))[labels], offset=offset)
    for arguments in (numbered[[1, 0, 2, 3]], offset), (numbered, offset[list("zyx")]):
        with pytest.raises(ValueError, match="another order"):
            fitted.predict(*arguments)


@pytest.mark.parametrize("factors", [{"c": 0.0, "a": 5.0}, pd.Series({"c": 0.0, "d": 1.0, "a": 5.0, "b": 1.0})])
def test_penalty_factors_go_by_name(factors, tmp_path):
    expected = lx.fit(X, y, alpha=30.0, penalty_factor=[5, 1, 0, 1]).coef
    assert (lx.fit(X, y, alpha=30.0, penalty_factor=factors).coef == expected).all()
    search = lx.LogisticRegressionCV(alphas=[30.0], penalty_factor=factors).fit(X, y)
    search.save(tmp_path / "model")
    np.testing.assert_allclose(lx.load(tmp_path / "model").fit(X, y).coef_, expected, rtol=1e-3)
    with pytest.raises(ValueError, match="X has no column names"):
        lx.fit(values, y, penalty_factor=factors)
    with pytest.raises(ValueError, match="names 'c', which X has no column for"):
        lx.fit(X.rename(columns={"c": "C"}), y, penalty_factor=factors)


def test_factors_without_names_go_by_position():
    expected = lx.fit(X, y, alpha=30.0, penalty_factor=[5, 1, 0, 1]).coef
    assert (lx.fit(X, y, alpha=30.0, penalty_factor=pd.Series([5, 1, 0, 1])).coef == expected).all()
    np.testing.assert_allclose(lx.fit(values, y, alpha=30.0, penalty_factor={2: 0, 0: 5}).coef, expected)


def test_sparse_columns_stay_sparse_beside_dense_ones():
    dummies = pd.get_dummies(GROUPS, prefix="group", sparse=True)
    frame = pd.concat([X[["a"]], dummies.iloc[:, :4], X[["b"]], dummies.iloc[:, 4:] * 2.0], axis=1)
    matrix = as_matrix(frame)
    assert sparse.issparse(matrix) and (matrix.toarray() == frame.to_numpy(float)).all()
    fitted, dense = (lx.LogisticRegressionCV(alphas=2).fit(table, y) for table in (frame, frame.to_numpy(float)))
    np.testing.assert_allclose(fitted.predict_proba(frame), dense.predict_proba(frame.to_numpy(float)), atol=1e-3)
    with pytest.raises(ValueError, match="NaN in column 'a', as that is its fill value"):
        lx.fit(X.where(X > 0).astype(pd.SparseDtype(float)), y)


DAYS = pd.date_range("2020-01-01", periods=2, tz="Europe/Oslo")
LABELS = {
    "intervals": pd.cut(y, 2),
    "intervals of time": y.map(dict(enumerate(pd.interval_range(pd.Timestamp("2020"), periods=2)))),
    "times with a zone": y.map(dict(enumerate(DAYS))),
    "months": y.map(dict(enumerate(pd.period_range("2020-01", periods=2, freq="M")))),
    "datetime64": np.array(["2020-01-01", "2021-01-01"], "M8[ns]")[y],
    **{
        type(pair[0]).__name__: np.array(pair, object)[y]
        for pair in [
            [datetime.date(2020, 1, day) for day in (1, 2)],
            [datetime.datetime(2020, 1, 1, hour) for hour in (1, 2)],
            [datetime.time(hour) for hour in (1, 2)],
            [datetime.timedelta(days, 5) for days in (1, 2)],
            [pd.Timedelta(hours=hours) for hours in (1, 2)],
            [decimal.Decimal("0.50"), decimal.Decimal("1.5")],
            [fractions.Fraction(1, 3), fractions.Fraction(2, 3)],
            [uuid.UUID(int=1), uuid.UUID(int=2)],
            [b"no", b"yes"],
        ]
    },
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_that_can_be_fitted_can_be_scored_and_saved(kind, tmp_path):
    fitted = lx.LogisticRegression(alpha=0.0).fit(X, LABELS[kind])
    fitted.save(tmp_path / "model")
    loaded = lx.load(tmp_path / "model")
    assert list(loaded.predict(X)) == list(fitted.predict(X))
    assert type(loaded.classes_[0]) is type(fitted.classes_[0])
    assert loaded.score(X, LABELS[kind]) == model.score(X, y)


@pytest.mark.parametrize("shape", [(10**13,), (10**30,)])
def test_a_file_that_declares_a_huge_array(shape, tmp_path):
    model.save(tmp_path / "model")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "model") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, header.getvalue() if name == "arr_1.npy" else good.read(name))
    with pytest.raises(ValueError, match="damaged"):
        lx.load(tmp_path / "bad")
