"""Each ordinary form of a table or of labels gives the same model as the plain form, or an error."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import make
from scipy import sparse
from sklearn.model_selection import GroupKFold

import logreg_xp as lx

X, y = make(raw=False)
PLANS = np.array(["plus", "basic", "gold"])[(np.arange(300) + y) % 3]


def make_dictionary(indices, values, **options):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), pa.array(values), **options)


def make_masked_rows():
    rows = np.ma.array(X, mask=np.arange(X.size).reshape(X.shape) == 6)
    return [rows, list(rows), [list(row) for row in rows]]


TEXT = [None if index == 7 else "ab"[label] for index, label in enumerate(y)]
MISSING_LABELS = [
    pa.chunked_array([pa.array(TEXT).dictionary_encode()]),
    pa.chunked_array([make_dictionary(np.where(np.arange(300) == 7, 2, y), ["a", "b", None])]),
    pa.table({"y": pa.array(TEXT).dictionary_encode()}),
    pd.Series(pd.arrays.ArrowExtensionArray(pa.array(TEXT).dictionary_encode())),
    np.where(np.arange(300) == 7, np.datetime64("NaT", "D"), np.datetime64("2020-01-01") + y.astype("m8[D]")),
    pd.Series(pd.to_timedelta([None, *y[1:]], "D")),
    [np.ma.masked, *y[1:]],
    [np.ma.masked, *TEXT[8:], *"abababa"],
    np.ma.array(y, mask=np.arange(300) == 7),
]


@pytest.mark.parametrize("labels", MISSING_LABELS, ids=range(len(MISSING_LABELS)))
def test_missing_labels_and_groups_are_refused(labels):
    model = lx.LogisticRegression(alpha=0.0).fit(X, y)
    for call in (
        lambda: lx.LogisticRegression().fit(X, labels),
        lambda: lx.LogisticRegression().partial_fit(X, labels),
        lambda: lx.path(X, labels),
        lambda: model.score(X, labels),
        lambda: model.summary(X, y, cov="cluster", groups=labels),
        lambda: lx.bootstrap(X, y, groups=labels),
        lambda: lx.LogisticRegressionCV(cv=GroupKFold(2)).fit(X, y, groups=labels),
    ):
        with pytest.raises(ValueError, match=r"missing|NaN"):
            call()


def test_null_weight_in_an_arrow_dictionary_is_refused():
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        lx.fit(X, y, sample_weight=pa.chunked_array([pa.array([None, *[1.0] * 299]).dictionary_encode()]))


@pytest.mark.parametrize("rows", make_masked_rows(), ids=["array", "rows", "entries"])
def test_masked_entries_are_refused(rows):
    for call in lambda: lx.fit(rows, y), lambda: lx.predict_proba(lx.fit(X, y), rows):
        with pytest.raises(ValueError, match="NaN in column 2"):
            call()


def test_underscores_do_not_group_digits():
    grades = np.array(["1_1", "1_2", "2_1"])[np.arange(300) % 3]
    assert lx.fit(pd.DataFrame({"grade": grades}), y).terms == ["grade[1_1]", "grade[1_2]", "grade[2_1]"]
    numeric = lx.fit(pd.DataFrame({"grade": X[:, 0]}), y)
    for call in (
        lambda: lx.fit(grades[:, None], y),
        lambda: lx.fit(X, y, offset=grades.astype(object)),
        lambda: lx.predict_proba(numeric, pd.DataFrame({"grade": grades})),
    ):
        with pytest.raises(ValueError, match=r"not numeric.*1_1"):
            call()
    with pytest.raises(ValueError, match="mostly numbers"):
        lx.fit(pd.DataFrame({"price": [f"{1000 * index:_}" for index in range(300)]}), y)


@pytest.mark.parametrize(
    "names",
    [
        pd.MultiIndex.from_product([["spend", "visits"], ["min", "max"]]),
        [0.5, 1.5, np.nan, 3.5],
        [2019, 2020, 2021, 2022],
        pd.date_range("2020", periods=4),
    ],
)
def test_column_names_of_any_type_are_checked(names, tmp_path):
    table = pd.DataFrame(X, columns=names)
    lx.LogisticRegression(alpha=0.0).fit(table, y).save(tmp_path / "model")
    model, result = lx.load(tmp_path / "model"), lx.fit(table, y, alpha=0.0)
    summary = model.summary(table, y)
    for predict in model.predict_proba, lambda X: lx.predict_proba(result, X), lambda X: summary.predict(X).estimate:
        for same in table.copy(), X, pd.DataFrame(X):
            np.testing.assert_allclose(predict(same), lx.predict_proba(result, X))
        with pytest.raises(ValueError, match="another order"):
            predict(table.iloc[:, ::-1])
        with pytest.raises(ValueError, match="has the unknown"):
            predict(table.set_axis([7, 8, 9, 10], axis=1))


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize("alpha", [20.0, 1e6])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_value_in_an_unused_column_is_refused(convert, alpha, value):
    wide = np.random.default_rng(0).normal(size=(300, 1200))
    model = lx.LogisticRegression(alpha=alpha, l1_ratio=1.0).fit(wide, labels := wide[:, 0] > 0)
    wide[0, column := np.flatnonzero(model.coef_[0] == 0)[0]] = value
    for call in model.predict, lambda X: lx.log_likelihood(model.coef_, model.intercept_, X, labels):
        with pytest.raises(ValueError, match=f"in column {column}:"):
            call(convert(wide))


def make_arrow_columns():
    plain, codes = pa.array(PLANS), np.unique(PLANS, return_inverse=True)[1]
    chunks = [pa.array(part).dictionary_encode() for part in (PLANS[:2], PLANS[2:2], PLANS[2:])]
    return {
        "string_view": plain.cast(pa.string_view()),
        "large_string": plain.cast(pa.large_string()),
        "run_end_encoded": pc.run_end_encode(plain),
        "dictionary": plain.dictionary_encode(),
        "dictionary of views": plain.cast(pa.string_view()).dictionary_encode(),
        "chunked dictionaries": pa.chunked_array(chunks),
        "duplicates and a null": make_dictionary(
            codes + 3 * (np.arange(300) % 2), ["basic", "gold", "plus"] * 2 + [None]
        ),
    }


@pytest.mark.parametrize("name", make_arrow_columns())
def test_arrow_forms_give_the_same_model(name):
    column = make_arrow_columns()[name]
    table, expected = pa.table({"plan": column, "x": X[:, 0]}), lx.fit(pd.DataFrame({"plan": PLANS, "x": X[:, 0]}), y)
    batch = table.combine_chunks().to_batches()[0]
    for variant in table, batch, table.to_pandas(types_mapper=pd.ArrowDtype):
        result = lx.fit(variant, y)
        assert result.terms == expected.terms
        np.testing.assert_allclose(lx.predict_proba(result, variant), lx.predict_proba(expected, table))
    search = lx.LogisticRegressionCV(alphas=[1.0], scoring=lambda model, X, y: model.score(X, y))
    assert search.fit(table, y).scores_.tolist() == search.fit(batch, y).scores_.tolist()
    assert lx.LogisticRegression().fit(X, column).classes_.tolist() == ["basic", "gold", "plus"]


def test_arrow_dictionary_keeps_a_declared_order_and_reads_nulls_as_missing():
    column = make_dictionary([0, 1, 2, None] * 75, ["low", "high", None], ordered=True)
    assert lx.fit(pa.table({"size": column}), y).terms == ["size[low]", "size[high]", "size[<missing>]"]


def test_arrow_column_of_nulls_is_the_missing_level():
    result = lx.fit(pa.table({"size": ["low", "high", None] * 100}), y)
    expected = lx.predict_proba(result, pd.DataFrame({"size": ["low", None]}))[1:]
    np.testing.assert_allclose(lx.predict_proba(result, pa.table({"size": [None]})), expected)


def test_int8_dictionaries_may_have_more_levels_together():
    chunks = [make_dictionary(np.arange(100), [f"{letter}{i}" for i in range(100)]) for letter in "abc"]
    assert len(lx.fit(pa.table({"shop": pa.chunked_array(chunks)}), y).terms) == 300


def test_polars_int128_columns_labels_and_weights():
    pl = pytest.importorskip("polars")
    counts, weights = np.round(10 * X).astype(int), np.arange(300) % 3
    labels, wide_weights = (pl.Series(values).cast(pl.Int128) for values in (y, weights))
    model = lx.LogisticRegression().fit(pl.DataFrame(counts).cast(pl.Int128), labels, wide_weights)
    np.testing.assert_allclose(model.coef_, lx.fit(counts, y, sample_weight=weights).coef)


def test_multiindex_is_compared_with_any_index():
    table = pd.DataFrame(X, index=pd.MultiIndex.from_product([range(100), range(3)]))
    for labels in pd.Series(y), pd.Series(y, pd.MultiIndex.from_product([range(50), range(2), range(3)])):
        np.testing.assert_allclose(lx.fit(table, labels).coef, lx.fit(X, y).coef)
    with pytest.raises(ValueError, match="another order"):
        lx.fit(table, pd.Series(y, table.index.to_flat_index())[::-1])


@pytest.mark.parametrize("convert", [list, pd.Categorical, pd.Series, pa.array])
def test_path_and_bootstrap_take_text_labels(convert):
    codes = np.unique(PLANS, return_inverse=True)[1]
    fits, intervals = lx.path(X, convert(PLANS), 3), lx.bootstrap(X, convert(PLANS), n_resamples=5)
    assert fits.classes.tolist() == intervals.classes.tolist() == ["basic", "gold", "plus"]
    assert (fits.coef == lx.path(X, codes, 3).coef).all() and "class gold" in repr(intervals)
    assert (intervals.samples == lx.bootstrap(X, codes, n_resamples=5).samples).all()


def test_model_without_columns(backend):
    nothing, offset = pd.DataFrame(index=range(300)), X[:, 0]
    result = lx.fit(np.empty((300, 0)), y, offset=offset, backend=backend, penalty_factor=[], bounds=(0, None))
    assert lx.predict_proba(result, np.empty((300, 0)), offset=offset)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-4)
    null = lx.LogisticRegression(alpha=0.0, backend=backend).fit(nothing, y).summary(nothing, y)
    full = lx.LogisticRegression(alpha=0.0).fit(X, y).summary(X, y)
    assert null.se == pytest.approx([(300 * y.var()) ** -0.5]) and null.marginal_effects(nothing).se.size == 0
    assert full.compare(null).statistic == pytest.approx(full.lr_statistic)
    assert lx.LogisticRegressionCV(alphas=2).fit(nothing, y).intercept_ == pytest.approx(null.coef, abs=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_exported_model_matches_nullable_and_retyped_levels(alpha):
    tier = (np.arange(300) // 2 + y) % 3
    plan = pd.Series(np.where(PLANS == "plus", "None", PLANS)).mask(np.arange(300) % 7 == 0)
    table = pd.DataFrame({"plan": plan, "tier": pd.Categorical(tier), "code": pd.Categorical(tier[::-1].astype(str))})
    table = table.assign(flag=[True, False, None, True] * 75, x=X[:, 0])
    model = lx.LogisticRegression(alpha=alpha).fit(table, y)
    expected, exported = model.predict_proba(table), model.to_sklearn()
    for variant in (
        table.convert_dtypes(),
        table.convert_dtypes(dtype_backend="pyarrow"),
        table.astype({"tier": str, "code": int, "plan": object}),
        table.assign(tier=tier.astype(float).astype(str), code=tier[::-1] * 1.0),
    ):
        for each in model, exported:
            np.testing.assert_allclose(each.predict_proba(variant), expected)
    np.testing.assert_allclose(exported.predict_proba(table[:1].assign(plan=np.nan)), expected[:1])
