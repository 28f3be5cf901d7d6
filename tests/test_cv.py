"""Cross-validation gives what fitting each fold by hand gives."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import log_odds_gap, make, make_counts, objective, reference
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, fbeta_score, get_scorer, log_loss, make_scorer, top_k_accuracy_score
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, cross_val_score, cross_validate

import logreg_xp as lx
from logreg_xp._api.path import Walker
from logreg_xp._core import fit as core

ALPHAS = [0.1, 1e4, 10.0]


def by_hand(X, y, **options):
    return np.transpose(
        [cross_val_score(lx.LogisticRegression(alpha=alpha, tol=1e-8), X, y, **options) for alpha in ALPHAS]
    )


@pytest.mark.parametrize(
    ("k", "scoring"), [(2, None), (3, None), (2, "roc_auc"), (3, "accuracy"), (3, get_scorer("f1_macro"))]
)
def test_scores_and_choice(k, scoring):
    X, y = make(k=k)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.array(["x", "y", "z"])[y]
    model, expected = (
        lx.LogisticRegressionCV(alphas=ALPHAS, scoring=scoring, tol=1e-8).fit(X, y),
        by_hand(X, y, scoring=scoring or "neg_log_loss"),
    )
    np.testing.assert_allclose(model.scores_[:, 0], expected, atol=1e-7)
    assert model.alpha_ == ALPHAS[expected.mean(axis=0).argmax()] == pytest.approx(1 / model.C_)
    assert log_odds_gap(model, lx.LogisticRegression(alpha=model.alpha_).fit(X, y), X.to_numpy()) < 0.002
    assert model.score(X, y) == get_scorer(scoring or "accuracy")(model, X, y)


def test_groups_and_sparse_rows(backend):
    X, y = make_counts()
    groups = np.arange(300) % 7
    model = lx.LogisticRegressionCV(Cs=1 / np.array(ALPHAS), cv=GroupKFold(3), tol=1e-8, backend=backend).fit(
        X, y, groups=groups
    )
    np.testing.assert_allclose(
        model.scores_[:, 0], by_hand(X, y, cv=GroupKFold(3), groups=groups, scoring="neg_log_loss"), atol=1e-7
    )


def test_attributes_without_refit(capsys):
    model = lx.LogisticRegressionCV(Cs=4, l1_ratios=[0.0, 1.0], cv=2, refit=False, verbose=1).fit(*make(k=3))
    assert model.coefs_paths_.shape == (2, 2, 4, 3, 5) and model.scores_.shape == model.n_iter_.shape == (2, 2, 4)
    best = [
        paths.reshape(8, 3, 5)[scores.argmax()] for paths, scores in zip(model.coefs_paths_, model.scores_, strict=True)
    ]
    np.testing.assert_allclose(np.c_[model.coef_, model.intercept_], np.mean(best, axis=0))
    np.testing.assert_allclose(model.Cs_, np.logspace(-4, 4, 4))
    assert "16/16" in capsys.readouterr().err


def test_a_fold_that_lacks_a_class():
    X, y = make()
    y[:4] = 2
    model = lx.LogisticRegressionCV(alphas=ALPHAS, cv=KFold(3)).fit(X, y)
    without = reference(X[100:], y[100:], ALPHAS[0]).predict_proba(X[:100])
    losses = np.r_[np.full(4, 52 * np.log(2)), -np.log(without[np.arange(4, 100), y[4:100]])]
    assert model.scores_[0, 0, 0] == pytest.approx(-losses.mean(), rel=1e-4) and np.isfinite(model.scores_).all()


def test_jax_compiles_one_solver(monkeypatch):
    traces, fit = [], core._fit
    monkeypatch.setattr(core, "_fit", lambda *arguments: traces.append(1) or fit(*arguments))
    jax.clear_caches()
    lx.LogisticRegressionCV(alphas=3, cv=3, backend="jax").fit(*make(301))
    assert len(traces) == 1


BINARY = ["f1", "precision", "recall", "jaccard", "average_precision", "neg_brier_score", "roc_auc"]


@pytest.mark.parametrize("scoring", [*BINARY, make_scorer(fbeta_score, beta=2)], ids=str)
def test_the_second_class_is_the_positive_one(scoring):
    X, y = make()
    expected = by_hand(X, y, scoring=scoring)
    for labels in [1, 2], ["no", "yes"]:
        named = np.array(labels)[y]
        model = lx.LogisticRegressionCV(alphas=ALPHAS, scoring=scoring, tol=1e-8).fit(X, named)
        np.testing.assert_allclose(model.scores_[:, 0], expected, atol=1e-7)
        plain = lx.LogisticRegression(alpha=model.alpha_, tol=1e-8).fit(X, y)
        assert model.score(X, named) == pytest.approx(get_scorer(scoring)(plain, X, y))


@pytest.mark.parametrize(
    ("scoring", "positive"),
    [
        (make_scorer(f1_score, pos_label="no"), 0),
        (lambda model, X, y: f1_score(y == "no", model.predict(X) == "no"), 0),
        (lambda model, X, y: f1_score(y, model.predict(X)), 1),
    ],
)
def test_a_scorer_may_know_the_labels_or_not(scoring, positive):
    X, y = make()
    model = lx.LogisticRegressionCV(alphas=ALPHAS, scoring=scoring, tol=1e-8).fit(X, np.array(["no", "yes"])[y])
    np.testing.assert_allclose(model.scores_[:, 0], by_hand(X, y, scoring=make_scorer(f1_score, pos_label=positive)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        (make_scorer(log_loss, response_method="predict_proba"), log_loss),
        ("top_k_accuracy", top_k_accuracy_score),
        ("f1_macro", lambda y, chances, labels: f1_score(y, chances.argmax(axis=1), labels=labels, average="macro")),
    ],
)
def test_held_out_rows_that_lack_a_class(scoring, metric):
    X, y = make(k=3)
    test = np.flatnonzero(y < 2)[:60]
    train = np.setdiff1d(np.arange(300), test)
    model = lx.LogisticRegressionCV(alphas=[1.0], cv=[(train, test)], scoring=scoring, tol=1e-8).fit(X, y)
    chances = lx.predict_proba(lx.fit(X[train], y[train], tol=1e-8), X[test])
    assert model.scores_.item() == pytest.approx(metric(y[test], chances, labels=[0, 1, 2]))


def test_training_rows_that_lack_one_of_two_classes():
    X, _ = make()
    assert np.isfinite(lx.LogisticRegressionCV(alphas=ALPHAS, cv=KFold(3)).fit(X, np.arange(300) < 5).scores_).all()


@pytest.mark.parametrize("scoring", [None, "accuracy", get_scorer("accuracy")])
def test_class_weights_count_in_the_scores(scoring):
    X, y = make(k=3)
    weights = 100 / np.bincount(y)[y]
    options = {"alphas": ALPHAS, "scoring": scoring}
    balanced = lx.LogisticRegressionCV(class_weight="balanced", **options).fit(X, y)
    np.testing.assert_allclose(balanced.scores_, lx.LogisticRegressionCV(**options).fit(X, y, weights).scores_)
    assert abs(balanced.scores_ - lx.LogisticRegressionCV(**options).fit(X, y).scores_).max() > 0.01


def test_without_refit_the_strengths_are_averaged_as_given():
    (X, y), grid = make(60), np.geomspace(0.01, 100, 9)
    for name, attribute in ("Cs", "C_"), ("alphas", "alpha_"):
        model = lx.LogisticRegressionCV(refit=False, **{name: grid}).fit(X, y)
        best = grid[model.scores_[:, 0].argmax(axis=1)]
        assert np.ptp(best) and getattr(model, attribute) == pytest.approx(best.mean())
        assert model.alpha_ * model.C_ == pytest.approx(1)


def test_metadata_reaches_a_nested_search():
    X, y = make()
    groups, weights, seen = np.arange(300) % 9, 1.0 + np.arange(300) % 4, []

    def metric(y, predicted, costs):
        seen.append(len(costs) == len(y))
        return np.average(y == predicted, weights=costs)

    with sklearn.config_context(enable_metadata_routing=True):
        search = lx.LogisticRegressionCV(alphas=ALPHAS, cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        params = {"groups": groups, "sample_weight": weights}
        options = {"cv": GroupKFold(3), "return_estimator": True, "return_indices": True}
        outer = cross_validate(search.set_score_request(sample_weight=True), X, y, params=params, **options)
        costly = lx.LogisticRegressionCV(alphas=2, scoring=make_scorer(metric).set_score_request(costs=True))
        assert costly.fit(X, y, costs=weights).score(X, y, costs=weights) == metric(y, costly.predict(X), weights)
    rows = outer["indices"]["train"][0]
    alone = lx.LogisticRegressionCV(alphas=ALPHAS, cv=GroupKFold(3)).fit(X[rows], y[rows], weights[rows], groups[rows])
    assert (outer["estimator"][0].scores_ == alone.scores_).all() and len(seen) == 12 and all(seen)
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        costly.fit(X, y, costs=weights)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"class_weight": {0: 5.0}}], ids=str)
def test_small_folds_that_are_fitted_together_each_reach_their_optimum(run, options, monkeypatch):
    if run.name in ("jax", "jit"):
        pytest.skip("JAX fits one fold after another.")
    monkeypatch.setattr(Walker, "_singly", lambda *_: pytest.fail("a fold was fitted alone"))
    X, y = make()
    model = lx.LogisticRegressionCV(cv=KFold(3), **options).fit(run.convert(X), y)
    for (train, _), tables in zip(KFold(3).split(X), model.coefs_paths_[:, 0], strict=True):
        for alpha, table in zip(model.alphas_, tables, strict=True):
            found = lx.fit(X, y)._replace(coef=table[:, :4], intercept=table[:, 4:].sum(axis=1))
            assert log_odds_gap(found, reference(X[train], y[train], alpha, **options), X[train]) < 0.01


def test_folds_go_on_alone_where_they_cannot_be_proved_together():
    X, _ = make(raw=False)
    y, alphas = (X[:, 0] > 0).astype(int), [10.0, 1.0, 1e-7]
    model = lx.LogisticRegressionCV(alphas=alphas, cv=KFold(3)).fit(X, y)
    for alpha, table in zip(alphas, model.coefs_paths_[0, 0], strict=True):
        best = lx.fit(X[100:], y[100:], alpha=alpha, tol=1e-7)
        found = best._replace(coef=table[:, :4], intercept=table[:, 4])
        assert objective(found, X[100:], y[100:], alpha) <= objective(best, X[100:], y[100:], alpha) * (1 + 1e-6)
    with pytest.warns(ConvergenceWarning, match=r"3 of 6 fits did not converge \(SEPARATED\)"):
        lx.LogisticRegressionCV(alphas=[1.0, 0.0], cv=KFold(3), refit=False).fit(X, y)


@pytest.mark.parametrize("scoring", [None, "roc_auc", get_scorer("accuracy")])
def test_folds_without_weight_are_left_out(scoring):
    X, y = make()
    rows = np.arange(300)
    splits = [*KFold(3).split(X), (rows[:100], rows[100:])]
    search = lx.LogisticRegressionCV(alphas=ALPHAS, cv=splits, scoring=scoring, tol=1e-8).fit(X, y, rows >= 100)
    assert np.isnan(search.scores_[[0, 3]]).all()
    expected = by_hand(X[100:], y[100:], cv=KFold(2), scoring=scoring or "neg_log_loss")
    np.testing.assert_allclose(search.scores_[1:3, 0], expected, atol=1e-7)


def test_own_metric_with_the_name_of_a_builtin_sees_the_real_labels():
    def f1_score(y_true, y_pred):
        return np.mean(y_true == "left")

    X, y = make()
    search = lx.LogisticRegressionCV(alphas=[1.0], scoring=make_scorer(f1_score)).fit(X, np.array(["kept", "left"])[y])
    assert search.scores_.mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "accuracy", get_scorer("neg_log_loss")])
def test_offset_counts_in_fits_and_scores(k, scoring):
    X, y = make(k=k)
    offset = np.random.default_rng(0).normal(size=300 if k == 2 else (300, k))
    search = lx.LogisticRegressionCV(alphas=[2.0], cv=KFold(3), scoring=scoring, tol=1e-8).fit(X, y, offset=offset)

    def compute_score(model, rows):
        if scoring == "accuracy":
            return np.mean(model.predict(X[rows], offset[rows]) == y[rows])
        return -log_loss(y[rows], model.predict_proba(X[rows], offset[rows]))

    single = lx.LogisticRegression(alpha=2.0, tol=1e-8)
    assert search.scores_[0, 0, 0] == pytest.approx(
        compute_score(single.fit(X[100:], y[100:], offset=offset[100:]), slice(100))
    )
    np.testing.assert_allclose(search.coef_, single.fit(X, y, offset=offset).coef_, atol=1e-7)
    assert scoring is None or search.score(X, y, offset=offset) == pytest.approx(compute_score(single, slice(None)))
    with pytest.raises(ValueError, match="offset"):
        search.predict(X)


@pytest.mark.parametrize("scoring", [None, "roc_auc", get_scorer("accuracy")])
def test_counts_equal_their_individual_rows(scoring):
    rng, (X, y) = np.random.default_rng(0), make(60)
    trials = rng.integers(0, 9, 60)
    successes, rows = rng.binomial(trials, 0.3 + 0.4 * y), np.arange(60).repeat(trials)
    labels = np.concatenate([np.arange(count) < hits for hits, count in zip(successes, trials, strict=True)]) * 1
    options = {"alphas": ALPHAS, "scoring": scoring, "tol": 1e-8}
    search = lx.LogisticRegressionCV(cv=PredefinedSplit(np.arange(60) % 3), **options).fit(X, successes, trials=trials)
    expected = lx.LogisticRegressionCV(cv=PredefinedSplit(rows % 3), **options).fit(X[rows], labels)
    np.testing.assert_allclose(search.scores_, expected.scores_, atol=1e-7)
    assert search.score(X, successes, trials=trials) == pytest.approx(expected.score(X[rows], labels))
    assert search.score(X[rows], labels, trials=1) == pytest.approx(expected.score(X[rows], labels))
    assert np.isfinite(lx.LogisticRegressionCV(**options).fit(X, successes, trials=trials).scores_).all()
    with pytest.raises(ValueError, match="trials"):
        search.score(X, successes.clip(0, 1))


def test_mean_of_folds_is_not_reported_as_converged():
    X, y = make()
    search = lx.LogisticRegressionCV(alphas=[1.0], refit=False).fit(X, y)
    excess = objective(search, X, y) / objective(reference(X, y), X, y) - 1
    assert search.status_ is lx.Status.AVERAGED and search.gap_ == pytest.approx(excess, rel=0.01)


@pytest.mark.parametrize("scoring", [None, get_scorer("neg_log_loss")])
def test_empty_columns_are_not_stored(scoring, tmp_path):
    X, y = make_counts()
    hashed = sparse.csr_array((X.data, X.indices * 1000, X.indptr), shape=(300, 60_000))
    options = {"alphas": 3, "scoring": scoring, "tol": 1e-8}
    search = lx.LogisticRegressionCV(bounds={7: (0.5, 1)}, penalty_factor={2000: 5.0}, **options).fit(hashed, y)
    expected = lx.LogisticRegressionCV(penalty_factor={2: 5.0}, **options).fit(X, y)
    assert len(pickle.dumps(search)) < 2 * search.coef_.nbytes and search.coef_[0, 7] == 0.5
    np.testing.assert_allclose(search.scores_, expected.scores_, atol=1e-7)
    search.set_params(scoring=None).save(tmp_path / "search")
    paths = lx.load(tmp_path / "search").coefs_paths_
    assert paths.shape == (5, 1, 3, 1, 60_001) and (paths[..., 7] == 0.5).all()
    np.testing.assert_allclose(paths[..., ::1000], expected.coefs_paths_, atol=1e-6)
