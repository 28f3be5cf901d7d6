"""Inference that would be wrong is refused, and its valid neighbours are not."""

import numpy as np
import pandas as pd
import pytest
from helpers import make
from scipy import sparse

import logreg_xp as lx
from logreg_xp._api.request import Request
from logreg_xp._inference import covariance, null

X, y = make(600, raw=False)
SHOPS = np.arange(600) // 60
TABLE = pd.DataFrame({"age": X[:, 0], "plan": np.array(["basic", "gold", "plus"])[np.arange(600) % 3]})


def fit_summary(X, y, sample_weight=None, **options):
    offset = options.get("offset")
    return lx.LogisticRegression(alpha=0.0).fit(X, y, sample_weight, offset).summary(X, y, sample_weight, **options)


def test_integer_weights_need_their_kind():
    weights = np.arange(600) % 3
    for call in lambda: fit_summary(X, y, weights), lambda: lx.bootstrap(X, y, sample_weight=weights):
        with pytest.raises(ValueError, match=r"integers up to 2.*'frequency'.*'sampling'"):
            call()
    assert fit_summary(X, y, weights > 0).weights == "frequency"
    assert fit_summary(X, y, weights / 3).weights == "sampling"


@pytest.mark.parametrize("scale", [None, 1e-3, 1e4])
def test_singular_cluster_covariance_is_refused(scale):
    weights = {} if scale is None else {"sample_weight": np.full(600, scale), "weights": "sampling"}
    table = TABLE.assign(shop=pd.Categorical(SHOPS))
    summary = fit_summary(table, y, cov="cluster", groups=SHOPS, **weights)
    with pytest.raises(ValueError, match="covariance of 'shop' is singular"):
        summary.test("shop")
    assert summary.test("plan").df == 2 and "\nshop " not in repr(summary) and "\nplan " in repr(summary)
    with pytest.raises(ValueError, match="is singular"):
        fit_summary(table[["shop"]], y, cov="cluster", groups=SHOPS, **weights)


def test_contrast_with_zero_cluster_variance_is_refused():
    summary = fit_summary(TABLE[["age"]].assign(shop=pd.Categorical(SHOPS)), y, cov="cluster", groups=SHOPS)
    covariance_with_age = summary.covariance[2, 1] / summary.covariance[1, 1]
    with pytest.raises(ValueError, match="this contrast is singular"):
        summary.contrast({"shop[1]": 1, "age": -covariance_with_age})


@pytest.mark.parametrize("class_count", [2, 3])
def test_cluster_errors_agree_for_sparse_rows_and_blocks_of_clusters(class_count, monkeypatch):
    X, y = make(600, k=class_count)
    groups = np.random.default_rng(0).integers(200, size=600)
    expected = fit_summary(X, y, cov="cluster", groups=groups).se
    monkeypatch.setattr(covariance, "BLOCK", 100)
    for rows in X, sparse.csr_array(X):
        np.testing.assert_allclose(fit_summary(rows, y, cov="cluster", groups=groups).se, expected, rtol=1e-5)


@pytest.mark.parametrize("convert", [lambda X: X.to_numpy(), lambda X: X], ids=["array", "table"])
def test_columns_with_equal_class_means_are_not_nested(convert):
    rng = np.random.default_rng(0)
    table = pd.DataFrame((rng.random((600, 3)) < 0.3) * 1.0, columns=list("abc"))
    table["d"] = table.groupby(y)["a"].transform(rng.permutation)
    larger = fit_summary(convert(table[["a", "b", "c"]]), y)
    with pytest.raises(ValueError, match="not nested"):
        larger.compare(fit_summary(convert(table[["d"]]), y))
    order, expected = rng.permutation(600), larger.compare(fit_summary(convert(table[["b"]].add_prefix("new_")), y))
    assert larger.compare(fit_summary(convert(table[["b"]].iloc[order]), y[order])) == pytest.approx(expected)
    with pytest.raises(ValueError, match="not nested"):
        fit_summary(table[["a", "b"]], y).compare(fit_summary(table[["d"]].iloc[order], y[order]))


def test_influence_takes_only_the_training_rows():
    offset, order = X[:, 3], np.random.default_rng(0).permutation(600)
    summary = fit_summary(X[:, :3], y, offset=offset)
    expected = summary.influence(X[:, :3], y, offset=offset).leverage
    np.testing.assert_allclose(
        summary.influence(X[order, :3], y[order], offset=offset[order]).leverage, expected[order]
    )
    for rows, labels, shifts in (
        (X[:, :3] * 1.001, y, offset),
        (X[:, :3], y[order], offset),
        (X[:, :3], y, offset[order]),
    ):
        with pytest.raises(ValueError, match="training data"):
            summary.influence(rows, labels, offset=shifts)


@pytest.mark.parametrize("level", ["basic", "plus"])
def test_level_without_weight_is_left_out(level):
    kept = (TABLE["plan"] != level).to_numpy()
    weights, rest = kept * 1.0, TABLE[kept]
    model = lx.LogisticRegression(alpha=0.0).fit(TABLE, y, weights)
    actual, expected = model.summary(TABLE, y, weights), fit_summary(rest, y[kept])
    assert actual.terms == expected.terms and model.score(TABLE, y, weights) == model.score(rest, y[kept])
    for ours, theirs in (
        (actual.se, expected.se),
        (actual.marginal_effects(TABLE, weights).se, expected.marginal_effects(rest).se),
        (actual.influence(TABLE, y, weights).leverage[kept], expected.influence(rest, y[kept]).leverage),
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    assert lx.bootstrap(TABLE, y, sample_weight=weights, alpha=0.0, n_resamples=10).n_failed == 0
    with pytest.raises(ValueError, match=level):
        model.predict(TABLE)


IN_FIRST_SHOP = (SHOPS == 0) * 1.0


@pytest.mark.parametrize(
    "columns",
    [
        np.c_[X[:, 0], IN_FIRST_SHOP],
        np.c_[X[:, 0], 2020 - IN_FIRST_SHOP],
        np.c_[X[:, 0], X[:, 0] + X[:, 1] * IN_FIRST_SHOP],
        sparse.csr_array(np.c_[X[:, 0] + 1e6, IN_FIRST_SHOP]),
        pd.DataFrame({"region": np.where(SHOPS == 0, "east", np.where(np.arange(600) % 2, "north", "south"))}),
    ],
    ids=["dummy", "year", "dependent", "sparse", "reference level"],
)
def test_resample_that_loses_rank_is_left_out(columns):
    drawn = np.random.default_rng(0).integers(10, size=(60, 10))
    intervals = lx.bootstrap(columns, y, alpha=0.0, groups=SHOPS, n_resamples=60)
    assert intervals.failures == {"UNIDENTIFIED": (drawn != 0).all(axis=1).sum()}
    assert lx.bootstrap(columns, y, groups=SHOPS, n_resamples=5).n_failed == 0


def test_groups_without_weight_do_not_count():
    with pytest.raises(ValueError, match="at least 5, and these rows have 4"):
        lx.bootstrap(X, y, sample_weight=SHOPS < 4, groups=SHOPS)


def test_training_rows_decide_whether_an_effect_is_a_slope():
    table = pd.DataFrame({"visits": np.arange(600) % 4, "member": (X[:, 0] > 0) * 1.0})
    summary, row = fit_summary(table, y), pd.DataFrame({"visits": [1], "member": [0.5]})
    probability = summary.predict(row).estimate[0, 1]
    ends = summary.predict(pd.DataFrame({"visits": 1, "member": [0, 1]})).estimate[:, 1]
    expected = [summary.coef[1] * probability * (1 - probability), ends[1] - ends[0]]
    np.testing.assert_allclose(summary.marginal_effects(row).estimate, expected)


def test_unconverged_inner_fits_are_refused(monkeypatch):
    model, run = lx.LogisticRegression(alpha=0.0).fit(X, y), Request.run
    with monkeypatch.context() as patch:
        patch.setattr(null, "fit", lambda *arguments, **options: lx.fit(*arguments, max_iter=1, **options))
        with pytest.raises(ValueError, match=r"null model.*MAX_ITER"):
            fit_summary(X, y, offset=3 * X[:, 0] ** 2)
    monkeypatch.setattr(Request, "run", lambda self, **changes: run(self, **changes, start=None, max_iter=1))
    with pytest.raises(ValueError, match="profile ended with status MAX_ITER"):
        model.summary(X, y, ci="profile")
