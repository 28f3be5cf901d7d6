"""Text and category columns give the model of their one-hot form, wherever a table is taken."""

import datetime
import io
import pickle

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import log_odds_gap, reference
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import logreg_xp as lx
from logreg_xp._api.tables import as_table
from logreg_xp._backend import Coded, numpy_backend
from logreg_xp._model.design import Dense, design_of

TERMS = [
    "plan[basic]",
    "plan[gold]",
    "plan[plus]",
    "age",
    "shop[40]",
    "shop[10]",
    "shop[30]",
    "shop[<missing>]",
    "year",
]


def customers(k=2, n=600, seed=0):
    """A table, its one-hot form, and labels."""
    rng = np.random.default_rng(seed)
    plan, shop, age, year = rng.integers(3, size=n), rng.integers(4, size=n), rng.uniform(18, 80, n), np.arange(n) % 9
    frame = pd.DataFrame({"plan": np.array(["basic", "gold", "plus"])[plan], "age": age})
    frame["shop"], frame["year"] = pd.Categorical.from_codes(np.where(shop < 3, shop, -1), [40, 10, 30]), 2000 + year
    X = np.c_[np.eye(3)[plan], age, np.eye(4)[shop], 2000 + year]
    scores = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=(9, k)) / 3
    return frame, X, (scores + rng.gumbel(size=(n, k))).argmax(axis=1)


frame, X, y = customers()
KEPT = [1, 2, 3, 5, 6, 7, 8]


@pytest.mark.parametrize("seed", range(30))
def test_the_coded_design_equals_the_dense_one(seed):
    rng, be = np.random.default_rng(seed), numpy_backend(np.float64)
    kinds = rng.permutation([True, *(rng.random(rng.integers(7)) < 0.5)])
    table = pd.DataFrame(
        {
            j: pd.Categorical(rng.integers(rng.integers(1, 6), size=150)) if kind else rng.normal(9, 1, 150)
            for j, kind in enumerate(kinds)
        }
    )
    coded, schema = as_table(table)
    hot = np.column_stack([pd.get_dummies(table[j]) if kind else table[j] for j, kind in enumerate(kinds)]).astype(
        float
    )
    dropped = [schema.starts[each.column] for each in schema.categories if rng.random() < 0.5]
    hot[:, dropped], coded, p = 0, coded.without(dropped), len(schema)
    assert (coded.tocsr().toarray() == hot).all()
    ours = design_of(be, coded.centred(), bool(seed % 2))
    dense, k = Dense(be, hot, ours.centre, bool(seed % 2)), 1 + seed % 3
    theta, roots = rng.normal(size=(k, p + 1)), rng.normal(size=(k, 150))
    np.testing.assert_allclose(ours.matvec(theta), dense.matvec(theta), atol=1e-11)
    np.testing.assert_allclose(ours.rmatvec(roots), dense.rmatvec(roots), atol=1e-11)
    np.testing.assert_allclose(ours.squared().rmatvec(roots), dense.squared().rmatvec(roots), atol=1e-11)
    for columns in None, np.r_[rng.permutation(p)[: p // 2], p]:
        products = dense.products(roots, columns)
        np.testing.assert_allclose(ours.products(roots, columns), products, atol=1e-11)
        np.testing.assert_allclose(ours.gram(roots, columns, None), products @ products.T, atol=1e-11)


@pytest.mark.parametrize(
    ("k", "options"), [(2, {}), (3, {"fit_intercept": False}), (2, {"l1_ratio": 0.7, "alpha": 5.0})]
)
def test_a_penalised_fit_is_that_of_the_one_hot_form(backend, k, options):
    (frame, X, y), weights = customers(k), 1.0 + np.arange(600) % 3
    model = lx.LogisticRegression(backend=backend, **options).fit(frame, y, weights)
    expected = lx.fit(X, y, sample_weight=weights, tol=1e-8, **options)
    assert model.gap_ <= 1e-6 and log_odds_gap(model, expected, X) < 0.01
    assert (model.terms_.tolist(), model.n_features_in_, list(model.feature_names_in_)) == (TERMS, 4, list(frame))
    np.testing.assert_allclose(model.predict_proba(frame), lx.predict_proba(expected, X), atol=2e-3)


@pytest.mark.parametrize(("k", "levels", "alpha"), [(2, 6000, 1.0), (4, 400, 0.1), (12, 600, 1.0)])
def test_many_levels(k, levels, alpha):
    rng, n = np.random.default_rng(0), 20_000
    shop, plan, age = rng.zipf(1.2, n) % levels, rng.integers(5, size=n), rng.normal(40, 9, n)
    y = (rng.normal(size=(levels, k))[shop] + rng.normal(size=(5, k))[plan] + rng.gumbel(size=(n, k))).argmax(axis=1)
    table = pd.DataFrame({"shop": pd.Categorical(shop, range(levels)), "plan": pd.Categorical(plan), "age": age})
    result, hot = lx.fit(table, y, alpha=alpha), as_table(table)[0].tocsr()
    assert result.converged and log_odds_gap(result, lx.fit(hot, y, alpha=alpha, tol=1e-5), hot) < 0.01


def test_a_lasso_on_levels_that_add_up_to_the_intercept():
    for seed in range(10):
        frame, X, y = customers(n=20_000, seed=seed)
        result = lx.fit(frame[["plan"]], y, l1_ratio=1.0)
        assert result.converged and log_odds_gap(result, lx.fit(X[:, :3], y, l1_ratio=1.0), X[:, :3]) < 0.01


def other_libraries(table):
    pl, pa = map(pytest.importorskip, ("polars", "pyarrow"))
    lists = {name: table[name].astype(object).where(table[name].notna(), None).tolist() for name in table}
    lists["shop"] = [shop and str(shop) for shop in lists["shop"]]
    return {
        "polars": pl.DataFrame(lists).cast({"shop": pl.Enum(["40", "10", "30"])}),
        "polars categorical": pl.DataFrame(lists).cast({"plan": pl.Categorical, "shop": pl.Enum(["40", "10", "30"])}),
        "arrow": pa.table(table),
        "arrow in chunks": pa.concat_tables([pa.table(table)[:99], pa.table(table)[99:]]),
        "objects": table.astype({"plan": object}),
        "arrow strings": table.astype({"plan": pd.ArrowDtype(pa.string())}),
    }


def test_every_library_gives_the_same_model():
    expected = lx.LogisticRegression().fit(frame, y)
    for name, table in other_libraries(frame).items():
        model = lx.LogisticRegression().fit(table, y)
        assert model.terms_.tolist() == TERMS and (model.coef_ == expected.coef_).all(), name
        np.testing.assert_allclose(expected.predict_proba(table), expected.predict_proba(frame), err_msg=name)
        np.testing.assert_allclose(expected.predict_proba(table[:1]), expected.predict_proba(frame[:1]), err_msg=name)
        search = lx.LogisticRegressionCV(alphas=2, scoring=lambda model, X, y: model.score(X, y)).fit(table, y)
        assert search.scores_.mean() > 0.55


def test_levels_are_matched_by_value(tmp_path):
    model, result = lx.LogisticRegression().fit(frame, y), lx.fit(frame, y)
    model.save(tmp_path / "model")
    result.save(tmp_path / "result")
    some = frame[frame["plan"] != "basic"]
    tables = [
        some.astype({"plan": pd.CategoricalDtype(["plus", "unused", "gold"])}),
        some.astype({"shop": "Int64"}),
        pd.read_csv(io.StringIO(some.to_csv(index=False))),
        pd.read_csv(io.StringIO(some.to_csv(index=False)), dtype=str),
    ]
    expected = lx.predict_proba(result, X[some.index])
    for table in tables:
        for known in lx.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            np.testing.assert_allclose(known.predict_proba(table), expected)
        np.testing.assert_allclose(lx.predict_proba(lx.load(tmp_path / "result"), table), expected)
    np.testing.assert_allclose(lx.predict_proba(result, some.to_numpy().tolist()), expected)


def test_levels_that_the_fit_did_not_see():
    declared = frame.astype({"plan": pd.CategoricalDtype(["trial", "basic", "gold", "plus"])})
    new, trial = frame[:3].assign(plan=["Gold", None, "gold"], shop=[10, 10, 77]), declared[:1].assign(plan="trial")
    model, hot = lx.LogisticRegression().fit(declared, y), np.c_[np.zeros((3, 4)), X[:3, 3], np.zeros((3, 4)), X[:3, 8]]
    hot[2, 2] = hot[:2, 6] = 1
    with pytest.warns(UserWarning, match="'plan' has 'Gold' and <missing>; column 'shop' has 77") as caught:
        np.testing.assert_allclose(model.decision_function(new), hot @ model.coef_[0] + model.intercept_)
    assert [warning.filename for warning in caught] == [__file__] and model.coef_[0, 0] == 0
    model.predict(trial)
    free = lx.LogisticRegression(alpha=0.0).fit(declared, y)
    assert free.summary(declared, y).terms[1:3] == ["plan[gold]", "plan[plus]"]
    for table, value in (new, "Gold"), (trial, "trial"):
        with pytest.raises(ValueError, match=f"'plan' has '{value}'.*Without a penalty"):
            free.predict(table)


@pytest.mark.parametrize("k", [2, 3])
def test_without_a_penalty_the_first_level_is_the_reference(backend, k):
    frame, X, y = customers(k)
    model = lx.LogisticRegression(alpha=0.0, tol=1e-9, backend=backend).fit(frame, y)
    assert not model.coef_[:, [0, 4]].any() and model.gap_ <= 1e-6
    summary, theirs = model.summary(frame, y), sm.MNLogit(y, sm.add_constant(X[:, KEPT])).fit(disp=0)
    assert summary.terms == ["intercept", *np.array(TERMS)[KEPT]] and summary.lr_df == 7 * (k - 1)
    for ours, other in (summary.coef, theirs.params), (summary.se, theirs.bse):
        np.testing.assert_allclose(np.atleast_2d(ours), other.T, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "errors"),
    [({"firth": True}, {}), ({}, {"cov": "HC0"}), ({}, {"cov": "cluster", "groups": np.arange(600) % 20})],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_summary_equals_that_of_dummies(options, errors, fit_intercept):
    model = lx.LogisticRegression(alpha=0.0, tol=1e-9, fit_intercept=fit_intercept, **options)
    tables = frame.assign(year=X[:, 8] - 2000), (X - 2000 * np.eye(9)[8])[:, [0] * (not fit_intercept) + KEPT]
    ours, expected = (model.fit(table, y).summary(table, y, **errors) for table in tables)
    for name in "coef", "se", "lr_statistic", "lr_df", "aic":
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), rtol=1e-6, err_msg=name)


def test_a_factor_applies_to_all_levels_and_a_warm_start_keeps_the_reference():
    result = lx.fit(frame, y, alpha=20.0, penalty_factor={"plan": 0, "shop": 3})
    assert result.coef[0, 0] == 0 and result.coef[0, 1:].all() and result.terms == TERMS
    assert log_odds_gap(result, lx.fit(X, y, alpha=20.0, penalty_factor=[0, 0, 0, 1, 3, 3, 3, 3, 1]), X) < 0.01
    model = lx.LogisticRegression(warm_start=True).fit(frame, y).set_params(alpha=0.0).fit(frame, y)
    assert not model.coef_[0, [0, 4]].any()
    with pytest.raises(ValueError, match="other levels"):
        lx.fit(frame.replace("gold", "silver"), y, start=result)


@pytest.mark.parametrize("level", ["basic", "plus"])
def test_separation_names_the_level(level):
    with pytest.warns(lx.SeparationWarning, match=rf"separated by column 'plan\[{level}\]':"):
        lx.LogisticRegression(alpha=0.0).fit(frame, y | (frame["plan"] == level))


AMOUNTS = np.round(np.geomspace(1, 9000, 600), 1)
DAYS = pd.date_range("2020-01-01", periods=40).repeat(15)
REFUSED = {
    "numbers.*'n/a'": ["n/a", *map(str, AMOUNTS[1:])],
    r"numbers.*'\?'": ["?"] * 500 + [*AMOUNTS[:100]],
    "numbers.*'1,5'": ["1,5", "2,5", "3"] * 200,
    r"numbers.*'\$1'": [f"${amount:,.0f}" for amount in AMOUNTS],
    "numbers.*'1 200 €'": ["1 200 €", "(35,00)", "12%"] * 200,
    "numbers.*'0 kg'": [f"{weight % 40} kg" for weight in range(600)],
    "dates.*2020-01-01": DAYS.strftime("%Y-%m-%d"),
    "dates.*01.01.2020 00:00": DAYS.strftime("%d.%m.%Y %H:%M"),
    "dates.*Jan 01, 2020": DAYS.strftime("%b %d, %Y"),
    "dates.*01-Jan-20": DAYS.strftime("%d-%b-%y"),
    "dates.*January 2020": DAYS.strftime("%B %Y"),
    "dates.*datetime.date": [datetime.date(2020, 1, 1 + day % 9) for day in range(600)],
    "case or spaces.*'Gold' and 'gold '": ["Gold", "gold ", "basic"] * 200,
    "Unicode form": ["caf\u00e9", "cafe\u0301", "bar"] * 200,
    "600 distinct values.*'c0'.*ID": [f"c{row}" for row in range(600)],
}


@pytest.mark.parametrize("message", REFUSED)
def test_text_that_is_no_category_is_refused_unless_declared(message):
    table = frame.assign(odd=REFUSED[message])
    with pytest.raises(ValueError, match=f"column 'odd'.*{message}.*category"):
        lx.fit(table, y)
    assert lx.fit(table.astype({"odd": "category"}), y).terms[-1].startswith("odd[")


@pytest.mark.parametrize(
    "levels",
    [
        ["1st", "2nd", "3rd"],
        ["18-24", "25-34", "65+"],
        ["<=50K", ">50K", "?"],
        ["36 months", "60 months", "x"],
        ["jan", "may", "dec"],
        ["A11", "A12", "A13"],
        ["08:00-12:00", "12:00-16:00", "night"],
        [True, False, None],
        ["none", 1, "many"],
    ],
    ids=str,
)
def test_levels_that_only_resemble_numbers(levels):
    assert len(lx.fit(pd.DataFrame({"level": levels * 200}), y).terms) == 3


def test_text_that_is_all_numbers_stays_numeric():
    assert (lx.fit(frame.astype({"year": str}), y).coef == lx.fit(frame, y).coef).all()
    with pytest.raises(ValueError, match="NaN in column 'age'"):
        lx.fit(frame.assign(age=frame["age"].astype(object).where(frame.index != 3, None)), y)


def test_paths_searches_bootstraps_and_derivatives(backend):
    (ours, theirs), options = (frame, X), {"backend": backend}
    paths = [lx.path(table, y, 4, l1_ratio=0.5, **options) for table in (ours, theirs)]
    np.testing.assert_allclose(lx.predict_proba(paths[0].at(2), frame), lx.predict_proba(paths[1].at(2), X), atol=2e-3)
    rare = frame.assign(plan=frame["plan"].where(frame.index > 3, "trial"))
    search = lx.LogisticRegressionCV(alphas=[1.0, 9.0], cv=KFold(3), **options)
    np.testing.assert_allclose(
        *[search.fit(table, y).scores_ for table in (rare, as_table(rare)[0].tocsr())], atol=1e-4
    )
    intervals = [lx.bootstrap(table, y, n_resamples=20, alpha=0.0, **options) for table in (frame, X[:, KEPT])]
    np.testing.assert_allclose(intervals[0].se[0, 1:][KEPT], intervals[1].se[0, 1:], rtol=1e-2)
    assert intervals[0].terms[1:] == paths[0].terms == TERMS


def test_gradients_and_gaps():
    result = lx.fit(frame, y, alpha=0.0)
    assert lx.check_gradient(result.coef + 1e-3, result.intercept, frame, y).ok
    assert lx.gap(result.coef, result.intercept, frame, y, alpha=0.0) < 1e-6
    slopes = [
        jax.grad(lambda alpha, table=table: lx.fit(table, y, alpha=alpha).coef[0, 1])(2.0) for table in (frame, X)
    ]
    np.testing.assert_allclose(*slopes, rtol=1e-3)


def test_a_resample_without_a_rare_reference_is_left_out():
    table, labels = frame.assign(plan=frame["plan"].where(frame.index > 1, "a")), np.r_[0, 1, y[2:]]
    assert lx.bootstrap(table, labels, n_resamples=60, alpha=0.0).failures["UNIDENTIFIED"] > 2


@pytest.mark.parametrize("alpha", [1.0, 0.0])
def test_a_stream_with_declared_levels(alpha):
    table, X, y = customers(3, 3000)
    table = table.astype({"plan": "category"}).assign(year=1.7e9 + X[:, 8])
    order, model = table.sort_values("plan", ascending=False).index, lx.LogisticRegression(alpha=alpha)
    for rows in np.split(order.to_numpy(), 30):
        model.partial_fit(table.iloc[rows], y[rows], classes=[0, 1, 2])
    whole = lx.LogisticRegression(alpha=alpha).fit(table, y)
    assert abs(model.predict_proba(table) - whole.predict_proba(table)).max() < 0.05
    with pytest.raises(ValueError, match=r"'plan' has 'trial'.*declare"):
        model.partial_fit(table[:1].assign(plan="trial"), y[:1])


@pytest.mark.parametrize("alpha", [1.0, 0.0])
def test_pipelines_in_and_out(alpha):
    table = frame.assign(plan=frame["plan"].where(frame["plan"] != "plus"), band=pd.cut(frame["age"], 3))
    model = lx.LogisticRegression(alpha=alpha).fit(table, y)
    np.testing.assert_allclose(model.to_sklearn().predict_proba(table), model.predict_proba(table))
    piped = cross_val_score(make_pipeline(FunctionTransformer(), model), frame, y, scoring="neg_log_loss")
    np.testing.assert_allclose(piped, cross_val_score(model, X, y, scoring="neg_log_loss"), atol=1e-3)


def test_plots_use_the_columns_of_numbers():
    models = [(lx.LogisticRegression().fit(table, y), table) for table in (frame, X)]
    ours, theirs = lx.plot.decision_boundary(*models[0], y), lx.plot.decision_boundary(*models[1], y, features=(3, 8))
    np.testing.assert_allclose(ours.images[0].get_array(), theirs.images[0].get_array(), atol=2e-3)
    assert ours.get_xlabel() == "age" and len(lx.plot.sigmoid(*models[0], y).collections) == 2
    assert {text.get_text() for text in lx.plot.path(lx.path(frame, y, 3)).get_legend().texts} < set(TERMS)
    plt.close("all")
    with pytest.raises(ValueError, match="columns of numbers"):
        lx.plot.decision_boundary(*models[0], features=("plan", "age"))


def test_sparse_columns_stay_sparse_beside_a_category():
    table = pd.concat([pd.get_dummies(frame["year"], prefix="y", sparse=True), frame[["plan", "age"]]], axis=1)
    coded = as_table(table)[0]
    assert isinstance(coded, Coded) and coded.numbers.size == 1200
    hot = np.c_[table.iloc[:, :9].to_numpy(float), X[:, :4]]
    model = lx.LogisticRegressionCV(alphas=[1.0]).fit(table, y)
    assert log_odds_gap(model, reference(hot, y), hot) < 0.01 and model.score(table, y) > 0.5


def test_a_formula_goes_straight_in():
    table = frame.assign(y=y)
    left, right = pytest.importorskip("formulaic").model_matrix("y ~ age * plan", table)
    summary = lx.LogisticRegression(alpha=0.0, fit_intercept=False, tol=1e-9).fit(right, left).summary(right, left)
    theirs = sm.Logit(y, pd.DataFrame(right)).fit(disp=0)
    assert summary.terms == list(right.columns) and summary.lr_p == pytest.approx(theirs.llr_pvalue)
    np.testing.assert_allclose(summary.se, theirs.bse, rtol=1e-5)
