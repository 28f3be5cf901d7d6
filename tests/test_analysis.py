"""What follows the coefficient table, against statsmodels, numerical derivatives and refits."""

import pickle

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import make
from scipy import optimize, sparse, stats
from scipy.special import expit, logsumexp, softmax
from test_categories import KEPT, customers

import logreg_xp as lx


def summary_of(X, y, fit=None, model=None, **options):
    """``fit`` holds the arguments that both calls take."""
    model = lx.LogisticRegression(**{"alpha": 0.0, "tol": 1e-9} | (model or {})).fit(X, y, **fit or {})
    return model.summary(X, y, **fit or {}, **options)


def chances(coef, X, offset=0.0):
    scores = np.c_[np.ones(len(X)), X] @ np.atleast_2d(coef).T
    return softmax(np.c_[np.zeros(len(X)), scores] + offset, axis=1)


def delta(summary, function):
    """A function of the coefficients, and its standard errors from numerical derivatives."""
    steps = 1e-6 * np.diag(summary.se.ravel()).reshape(-1, *summary.coef.shape)
    slopes = np.stack([function(summary.coef + step) - function(summary.coef - step) for step in steps], axis=-1)
    slopes /= 2e-6 * summary.se.ravel()
    return function(summary.coef), np.sqrt(np.vecdot(slopes @ summary.covariance, slopes))


def table(k):
    """A table with categories and a flag, and its dummies."""
    frame, X, y = customers(k)
    flag = np.arange(600) % 3 == 0
    return frame.assign(year=flag), np.c_[X[:, KEPT[:-1]], flag], y


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("errors", [{}, {"cov": "cluster", "groups": np.arange(600) % 40}], ids=["model", "cluster"])
def test_effects_and_predictions_with_weights_offsets_and_levels(k, errors):
    (frame, X, y), rng = table(k), np.random.default_rng(0)
    weights, shifts = 1.0 + np.arange(600) % 4, rng.normal(size=(600, k)) * (np.arange(k) > 0)
    given = {"sample_weight": weights, "offset": shifts[:, 1] if k == 2 else shifts}
    summary, groups = (
        summary_of(frame, y, given, weights="frequency", **errors),
        [[0, 1], [0, 1], None, *[[3, 4, 5]] * 3, [6]],
    )

    def effects(coef):
        found = []
        for j, group in enumerate(groups):
            low = X - 5e-3 * np.eye(7)[j] if group is None else X * ~np.isin(np.arange(7), group)
            size = 1e-2 if group is None else 1
            found.append(
                weights @ (chances(coef, low + size * np.eye(7)[j], shifts) - chances(coef, low, shifts)) / size
            )
        return np.transpose(found)[1 if k == 2 else slice(None)] / weights.sum()

    ours = summary.marginal_effects(frame, **given)
    np.testing.assert_allclose([ours.estimate, ours.se], delta(summary, effects), rtol=1e-3)
    assert ours.to_frame().index.get_level_values("term")[:7].tolist() == summary.terms[1:]

    ours = summary.predict(frame[:9], offset=given["offset"][:9])
    np.testing.assert_allclose(
        [ours.estimate, ours.se], delta(summary, lambda coef: chances(coef, X, shifts)[:9]), 1e-5
    )
    odds, se = delta(summary, lambda coef: np.log(1 / (1 / chances(coef, X, shifts)[:9] - 1)))
    half = stats.t.ppf(0.975, summary.df or 1e12) * se
    np.testing.assert_allclose([ours.ci_lower, ours.ci_upper], expit([odds - half, odds + half]), rtol=1e-5)
    with pytest.raises(ValueError, match="with an offset"):
        summary.predict(frame)


def test_the_coding_of_the_constant_and_the_units_change_nothing():
    frame, X, y = table(2)
    expected = summary_of(frame, y)
    late = frame.assign(age=frame["age"] + 1.7e9)
    for rows, options in [
        (late, {}),
        (frame, {"fit_intercept": False}),
        (sparse.csr_array(X), {}),
        (np.c_[X, np.ones(600)], {"fit_intercept": False}),
    ]:
        summary = summary_of(rows, y, model=options)
        np.testing.assert_allclose(summary.predict(rows).se, expected.predict(frame).se, rtol=1e-4)
        np.testing.assert_allclose(
            summary.influence(rows, y).leverage, expected.influence(frame, y).leverage, rtol=1e-4
        )
        same = slice(None) if hasattr(rows, "columns") else [2, 6]  # Loose dummies are not known to be a category.
        np.testing.assert_allclose(
            summary.marginal_effects(rows).se[same], expected.marginal_effects(frame).se[same], 1e-4
        )


@pytest.mark.parametrize("k", [2, 3])
def test_joint_tests_contrasts_and_comparisons(k):
    frame, X, y = table(k)
    summary, theirs = summary_of(frame, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    shop = np.eye(8 * (k - 1))[[8 * row + j for row in range(k - 1) for j in (4, 5, 6)]]
    coef, covariance = shop @ theirs.params.T.ravel(), shop @ theirs.cov_params() @ shop.T
    statistic = coef @ np.linalg.solve(covariance, coef)
    assert summary.test("shop") == pytest.approx((statistic, len(shop), stats.chi2.sf(statistic, len(shop))), rel=1e-5)
    assert f"shop  {statistic:9.2f}" in repr(summary) and summary.test(["shop", "shop[10]", "age"]).df == 4 * (k - 1)

    ours = summary.contrast({"intercept": 1, "age": 40, "plan[gold]": 1, "plan[basic]": -1})
    np.testing.assert_allclose(
        [ours.estimate, ours.se], delta(summary, lambda coef: coef @ [1, 1, 0, 40, 0, 0, 0, 0]), 1e-6
    )
    np.testing.assert_allclose(ours.odds_ratio_lower, np.exp(ours.estimate - 1.959964 * ours.se))

    order = np.random.default_rng(0).permutation(600)
    smaller = summary_of(X[order, 2:], y[order])
    statistic = 2 * (theirs.llf - smaller.log_likelihood)
    assert summary.compare(smaller) == pytest.approx((statistic, 2 * (k - 1), stats.chi2.sf(statistic, 2 * k - 2)))


def test_a_joint_test_with_clusters_is_an_f_test():
    frame, _, y = table(2)
    summary = summary_of(frame, y, cov="cluster", groups=np.arange(600) % 6)
    assert summary.test("age").p == pytest.approx(summary.p[3])
    with pytest.raises(ValueError, match="more groups"):
        summary.test(["shop", "plan", "age"])


def test_refusals_name_the_cause():
    frame, X, y = table(2)
    summary, two = summary_of(frame, y), frame[["age", "year"]]
    for call, message in [
        (lambda: summary.test(["Age"]), "no term 'Age'. Did you mean 'age'"),
        (lambda: summary.contrast({"plan": 1}), r"Did you mean .*plan\[gold\]"),
        (lambda: summary.compare(summary_of(two[1:], y[1:])), "other data"),
        (lambda: summary.compare(summary_of(two, y[::-1])), "not nested, or have other data"),
        (lambda: summary.compare(summary_of(two, y, {"offset": X[:, 0]})), "same offsets"),
        (lambda: summary.compare(summary_of(two.assign(age=X[:, 2] ** 2), y)), "no column equal to 'age'"),
        (lambda: summary_of(two, y).compare(summary), "this way round"),
        (lambda: summary.compare(summary_of(two, y, cov="HC0")), "not robust"),
        (lambda: summary.compare(summary_of(two, y, model={"firth": True}, ci="wald")), "Firth"),
        (lambda: summary.influence(frame[1:], y[1:]), "data that the model was fitted on"),
        (lambda: summary.predict(frame[frame.columns[::-1]]), "another order"),
        (lambda: summary.marginal_effects(frame.assign(age=np.nan)), "NaN in column 'age'"),
        (lambda: summary_of(two, y, cov="HC0", ci="profile"), "not defined for profile"),
        (lambda: summary_of(two, y, {"sample_weight": np.full(600, 0.5)}, {"firth": True}), "weights='frequency'"),
        (lambda: summary_of(two, y, weights=np.ones(600)), "go in sample_weight"),
        (lambda: summary_of(two, y, baseline="no"), "one of the classes"),
        (lambda: summary_of(two, y, feature_names=["a"]), "2 different names"),
        (lambda: summary_of(two, y + 1, {"trials": np.ones(600)}), "Row . has 2 out of 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_influence_of_counts_matches_statsmodels():
    (X, _), rng = make(40, 2), np.random.default_rng(1)
    trials, offset = rng.integers(1, 30, 40), rng.normal(size=40)
    deaths = rng.binomial(trials, expit(3 * X[:, 0] + offset))
    given = {"trials": trials, "offset": offset}
    summary = summary_of(X, deaths, given)
    theirs = sm.GLM(deaths / trials, sm.add_constant(X), sm.families.Binomial(), offset, var_weights=trials).fit(
        tol=1e-12
    )
    ours, leverage = summary.influence(X, deaths, **given), theirs.get_hat_matrix_diag()
    cook = theirs.resid_pearson**2 * leverage / (1 - leverage) ** 2 / 3
    expected = np.c_[leverage, cook, theirs.resid_pearson, theirs.resid_deviance]
    np.testing.assert_allclose(ours.to_frame(), expected, rtol=1e-5)
    np.testing.assert_allclose([summary.coef, summary.se], [theirs.params, theirs.bse], rtol=1e-6)
    assert (summary.n_rows, summary.n_obs) == (40, trials.sum()) and f"{trials.sum()} observations of 40 rows" in repr(
        summary
    )

    fit = jax.jit(lambda y, trials: lx.fit(X, y, trials=trials, offset=offset, alpha=0.0))
    for result in lx.fit(X, deaths, alpha=0.0, **given), fit(deaths, trials):
        np.testing.assert_allclose(result.coef[0], summary.coef[1:], rtol=1e-3)
    np.testing.assert_allclose(
        lx.bootstrap(X, deaths, alpha=0.0, n_resamples=400, **given).se[0], summary.se, rtol=0.15
    )


def test_cooks_distance_for_three_classes_is_near_a_refit():
    X, y = make(400, 2, 3)
    summary = summary_of(X, y)
    found = summary.influence(X, y)
    row = np.argsort(found.cooks_distance)[-5]
    move = (summary_of(np.delete(X, row, axis=0), np.delete(y, row)).coef - summary.coef).ravel()
    assert found.cooks_distance[row] == pytest.approx(move @ np.linalg.solve(summary.covariance, move) / 6, rel=0.05)
    assert (found.leverage.sum(), (found.deviance_residual**2).sum()) == pytest.approx((6, summary.deviance))


@pytest.mark.parametrize(("k", "baseline", "firth"), [(2, 0, False), (2, 1, True), (3, 2, False)])
def test_profiles_against_a_general_optimiser(k, baseline, firth):
    X, y = make(40, 2, k, raw=False)
    X, weights = np.c_[X[:, 0] + 3, (X[:, 1] > 0.8) if not firth else (y == 0) & (X[:, 1] > 0)], 1.0 + np.arange(40) % 2
    X[: 2 * k, 1], y[: 2 * k] = (X[: 2 * k, 1], y[: 2 * k]) if firth else (np.arange(2 * k) < k, np.arange(2 * k) % k)
    summary = summary_of(
        X,
        y,
        {"sample_weight": weights},
        {"firth": firth},
        baseline=baseline,
        level=0.9,
        ci=None if firth else "profile",
        weights="frequency",
    )
    design = np.c_[np.ones(40), X]

    def cost(flat):
        scores = np.insert(design @ flat.reshape(k - 1, 3).T, baseline, 0, axis=1)
        information = design.T * weights * softmax(scores, axis=1).prod(axis=1) @ design
        return (
            weights @ (logsumexp(scores, axis=1) - scores[range(40), y]) - firth * np.linalg.slogdet(information)[1] / 2
        )

    def deviance(index, value):
        held = optimize.minimize(
            lambda rest: cost(np.insert(rest, index, value)), np.delete(summary.coef.ravel(), index)
        )
        return 2 * (held.fun - cost(summary.coef.ravel()))

    for index, (*ends, p) in enumerate(
        zip(*map(np.ravel, (summary.ci_lower, summary.ci_upper, summary.p)), strict=True)
    ):
        assert [deviance(index, end) for end in ends] == pytest.approx([stats.chi2.ppf(0.9, 1)] * 2, abs=1e-3)
        assert stats.chi2.isf(p, 1) == pytest.approx(deviance(index, 0), abs=1e-3)
    assert summary.ci == "profile" and (summary.ci_lower < summary.coef).all()
    assert f"against {baseline} (the event is {1 - baseline % 2})" in repr(summary)


def test_profiles_of_a_table_with_a_strong_effect(backend, capsys, monkeypatch):
    monkeypatch.setattr("logreg_xp._inference.profile.LONG", 1e4)
    frame, _, _ = table(2)
    y = frame["age"] / 3 + np.random.default_rng(0).logistic(size=600) > 16
    summary = summary_of(frame, y, model={"backend": backend}, ci="profile")
    assert summary.p[3] == pytest.approx(summary.compare(summary_of(frame.drop(columns="age"), y)).p, rel=0.01)
    assert "8/8" in capsys.readouterr().err


def test_another_baseline_changes_the_table_and_not_the_predictions():
    for k in 2, 3:
        frame, _, y = table(k)
        ours, first, moved = summary_of(frame, y, baseline=k - 1), summary_of(frame, y), summary_of(frame, (y + 1) % k)
        np.testing.assert_allclose([ours.coef, ours.se], [moved.coef, moved.se], rtol=1e-6)
        np.testing.assert_allclose(ours.predict(frame).ci_lower, first.predict(frame).ci_lower, rtol=1e-6)
        sign = -1 if k == 2 else 1
        np.testing.assert_allclose(
            ours.marginal_effects(frame).estimate, sign * first.marginal_effects(frame).estimate, 1e-6
        )


def test_sampling_weights_do_not_depend_on_their_scale():
    (X, y), weights = make(1200), 1.0 + np.arange(1200) % 5
    whole = summary_of(X, y, {"sample_weight": 100 * weights}, weights="sampling")
    fractions = summary_of(X, y, {"sample_weight": weights / 7})
    rows = summary_of(X, y, {"sample_weight": weights}, weights="frequency", cov="cluster", groups=np.arange(1200))
    np.testing.assert_allclose([whole.se, fractions.se], [rows.se * np.sqrt(1199 / 1200)] * 2, rtol=1e-6)
    assert "1,200 rows, whose sampling weights stand for 360,000" in repr(whole) and np.isnan(whole.lr_p)
    resampled = lx.bootstrap(X, y, sample_weight=100 * weights, weights="sampling", alpha=0.0, n_resamples=400)
    np.testing.assert_allclose(resampled.se[0], whole.se, rtol=0.15)


def test_the_bootstrap_resamples_groups():
    X, y = make()
    resampled = lx.bootstrap(np.tile(X, (4, 1)), np.tile(y, 4), groups=np.arange(1200) % 300, alpha=0.0, n_resamples=50)
    np.testing.assert_allclose(resampled.samples, lx.bootstrap(X, y, alpha=0.0, n_resamples=50).samples, atol=2e-3)


def test_names_stay_text_and_a_summary_keeps_no_rows():
    (X, y), names = make(), ["<b>$a$</b>", "b", "c", "d"]
    summary = summary_of(X, np.array(["<i>", "<u>"])[y], feature_names=names)
    rows = pd.DataFrame(X, index=[f"<s>{row}" for row in range(300)])
    shown = summary, summary.contrast({names[0]: 1}), summary.marginal_effects(X), summary.predict(rows)
    for each in *shown, summary.influence(rows, np.array(["<i>", "<u>"])[y]):
        html = each._repr_html_()
        assert (
            "&lt;" in html and not any(tag in html for tag in ("<b>", "<i>", "<u>", "<s>")) and len(repr(each)) < 6000
        )
    assert len(pickle.dumps(summary)) < 4000


@pytest.mark.parametrize("k", [2, 3])
def test_the_effect_plot_draws_the_predictions(k):
    frame, X, y = table(k)
    summary = summary_of(frame, y)
    ax, middle = lx.plot.effect(summary, frame, "age"), X.mean(axis=0)
    age, drawn = ax.lines[-1].get_data()
    np.testing.assert_allclose(drawn, chances(summary.coef, middle + np.outer(age - middle[2], np.eye(7)[2]))[:, -1])
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert band.min() < drawn.min() and band.max() > drawn.max() and len(ax.lines) == (1 if k == 2 else 3)
    ax = lx.plot.effect(summary, frame, 0)
    gold = chances(summary.coef, np.r_[1, 0, middle[2:]][None])[0, -1]
    assert ax.get_xticklabels()[1].get_text() == "gold" and ax.containers[-1][0].get_ydata()[1] == pytest.approx(gold)
    plt.close("all")
    with pytest.raises(ValueError, match=r"no column 'agee'\. Did you mean 'age'"):
        lx.plot.effect(summary, frame, "agee")
