"""A class without weight has probability 0 for any row, and can still be learned later."""

import numpy as np
import pytest
from helpers import log_odds_gap, make, reference
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score

import logreg_xp as lx


def make_year_table():
    """Three classes that depend strongly on a raw year, and five rows of a fourth."""
    rng = np.random.default_rng(1)
    year = rng.integers(2018, 2025, 900) * 1.0
    y = (np.outer(year - 2021, [0, 0, -2.5]) + rng.gumbel(size=(900, 3))).argmax(axis=1)
    y[:5] = 3
    return np.c_[year, rng.normal(size=900)], y


PER_CLASS = np.array([[-np.inf] * 2] * 3 + [[5.0, 5.0]])


@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 1.0}, {"bounds": (None, 0)}, {"bounds": (PER_CLASS, None)}, {"fit_intercept": False}]
)
@pytest.mark.parametrize("absent", [[3], [0, 3], [0, 1, 3]])
def test_absent_class_has_zero_probability_for_any_row(options, absent):
    X, y = make_year_table()
    model = lx.LogisticRegression(**options).fit(X, y, sample_weight=~np.isin(y, absent))
    rows = np.r_[X, X * 1e6, X * -1e6]
    for each in model, model.to_sklearn():
        assert not each.predict_proba(rows)[:, absent].any()
    assert np.isfinite(model.predict_log_proba(rows)).all()
    if "bounds" in options:
        lower, upper = options["bounds"]
        assert (model.coef_ <= upper if lower is None else model.coef_ >= lower).all()


def test_only_weighted_class_is_certain_under_bounds_that_exclude_zero():
    X, y = make_year_table()
    model = lx.LogisticRegression(bounds=(2.0, None)).fit(X, y == 1, sample_weight=y != 1)
    assert (model.predict_proba(X)[:, 0] == 1).all() and (model.coef_ == 2).all()


def test_bagged_lasso_ignores_a_class_that_a_bag_lacks():
    X, y = make_year_table()
    y[1:5] = 0
    bag = BaggingClassifier(lx.LogisticRegression(l1_ratio=1.0), 12, random_state=0).fit(X, y)
    assert any(not model.predict_proba(X)[:, 3].any() for model in bag.estimators_)
    assert bag.predict_proba(X)[:, 3].mean() < 0.01 and roc_auc_score(y == 2, bag.decision_function(X)[:, 2]) > 0.9


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("solver", ["auto", lx.GradientAscent(0.5, batch_size=10)])
def test_partial_fit_learns_a_class_that_had_no_weight(class_count, solver, tmp_path):
    X, y = make(3000, k=class_count, raw=False)
    lx.LogisticRegression().fit(X[:300], y[:300], sample_weight=y[:300] != 1).save(tmp_path / "model")
    model = lx.load(tmp_path / "model").set_params(solver=solver)
    for rows in np.split(np.arange(300, 3000), 27):
        model.partial_fit(X[rows], y[rows])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(np.mean(y == 1), abs=0.06)


def test_warm_start_learns_a_class_that_had_no_weight():
    X, y = make(k=3)
    model = lx.LogisticRegression(warm_start=True).fit(X, y, sample_weight=y != 1).fit(X, y)
    assert log_odds_gap(model, reference(X, y), X) < 0.01 and model.n_iter_[0] < 20


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("refit", [True, False])
def test_search_keeps_a_class_with_one_row(l1_ratio, refit):
    X, y = make(k=3, raw=False)
    y[0] = 3
    search = lx.LogisticRegressionCV(alphas=[30.0, 10.0], l1_ratios=[l1_ratio], refit=refit).fit(X, y)
    single = lx.LogisticRegression(alpha=search.alpha_, l1_ratio=l1_ratio).fit(X, y)
    assert np.isfinite(search.scores_).all()
    np.testing.assert_allclose(search.predict_proba(X), single.predict_proba(X), atol=0.08 if not refit else 1e-3)
    assert search.predict_proba(X)[:, 3].mean() == pytest.approx(1 / 300, rel=0.5)


def test_lasso_path_reports_a_class_without_weight():
    X, y = make(k=3)
    fits = lx.path(X, y, 4, l1_ratio=1.0, sample_weight=y != 1, n_classes=3)
    assert (fits.status == lx.Status.SEPARATED).all()
