"""Bounds on the coefficients, against SciPy's L-BFGS-B, and the one-standard-error rule."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import log_odds_gap, make, make_counts, objective
from scipy.optimize import minimize

import logreg_xp as lx


def least(X, y, k, alpha, lower, upper):
    """The least ridge objective within the bounds."""
    rows, p = 1 if k == 2 else k, X.shape[1]

    def cost(theta):
        return objective(lx.FitResult(theta[rows:].reshape(rows, p), theta[:rows], *[0] * 5), X, y, alpha)

    limits = [(None, None)] * rows + list(
        zip(*(np.broadcast_to(side, (rows, p)).ravel() for side in (lower, upper)), strict=True)
    )
    return minimize(cost, np.zeros(rows * (p + 1)), bounds=limits, tol=1e-14).fun


@pytest.mark.parametrize(("k", "alpha"), [(2, 0.0), (3, 2.0)])
def test_the_optimum_is_exactly_at_its_bounds(run_once, k, alpha):
    X, y = make(p=6, k=k, raw=False)
    lower, upper = np.array([0, -0.1, -np.inf, 0.3, -np.inf, -0.1]), np.array([np.inf, 0.1, 0, 0.3, np.inf, 0.1])
    result = run_once(
        lambda X, y, lower, upper: lx.fit(X, y, alpha=alpha, n_classes=k, bounds=(lower, upper)), X, y, lower, upper
    )
    assert result.converged and result.gap <= 1e-6 and ((lower <= result.coef) & (result.coef <= upper)).all()
    assert (result.coef[:, 3] == 0.3).all() and (abs(result.coef) == 0.1).any()
    assert objective(result, X, y, alpha) <= least(X, y, k, alpha, lower, upper) * (1 + 1e-6)


@pytest.mark.parametrize("shape", [(3000, 7000), (60, 400)])
def test_many_columns_of_one_sign(backend, shape):
    X, y = make_counts(*shape, density=0.002 if shape[0] > 60 else 0.2)
    X = X if shape[0] > 60 else X.toarray()
    result = lx.fit(X, y, bounds=(0, None), tol=1e-6, backend=backend)
    pull = lx.gradient(result.coef, result.intercept, X, y)[0] - result.coef
    assert result.converged and result.coef.min() == 0 and np.where(result.coef > 0, abs(pull), pull).max() < 1e-4


def test_empty_sparse_columns_go_to_the_nearest_bound():
    X, y = make_counts(100, 2000, density=0.002)
    result = lx.fit(X, y, bounds=(0.1, None))
    assert result.converged and (result.coef[0, X.sum(axis=0) == 0] == 0.1).all()


def test_every_interface_takes_them():
    X, y = make(raw=False)
    bounds = {"bounds": (0, 0.4)}
    expected = lx.fit(X, y, tol=1e-8, **bounds)
    stream = lx.LogisticRegression(**bounds)
    for rows in np.split(np.arange(300), 3):
        stream.partial_fit(X[rows], y[rows])
    models = [
        lx.LogisticRegression(**bounds).fit(X, y),
        lx.LogisticRegressionCV(alphas=[1.0], **bounds).fit(X, y),
        lx.path(X, y, [9.0, 1.0], **bounds).at(1),
        lx.fit(X, y, solver=lx.GradientAscent(), tol=1e-7, **bounds),
        lx.fit(X, y, start=lx.fit(X, y), **bounds),
    ]
    assert {0, 0.4} <= set(expected.coef[0]) and max(log_odds_gap(model, expected, X) for model in models) < 2e-3
    assert log_odds_gap(stream, expected, X) < 0.1 and 0 <= stream.coef_.min() <= stream.coef_.max() <= 0.4
    samples = lx.bootstrap(X, y, n_resamples=30, **bounds).samples[:, :, 1:]
    assert (samples.min(), samples.max()) == (0, 0.4)
    model = expected.coef, expected.intercept, X, y
    assert lx.gap(*model, **bounds) < 1e-9 < 1e-3 < lx.gap(*model) and lx.gap(*model, bounds=(0, 0.3)) == 1


def test_a_float32_model_is_within_its_rounded_bounds():
    X, y = make(raw=False)
    result = lx.fit(X.astype(np.float32), y, bounds=(-0.1, 0.1))
    assert abs(result.coef).max() == np.float32(0.1) and lx.gap(*result[:2], X, y, bounds=(-0.1, 0.1)) < 1e-6


def test_names_levels_and_saving(tmp_path):
    X, y = make(600, 2, raw=False)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(plan=np.array(["basic", "gold", "plus"])[np.arange(600) % 3])
    model = lx.LogisticRegression(alpha=0.0, bounds={"plan": (0.5, None), "plan[plus]": (None, -1), "b": (2, 3)}).fit(
        frame, y
    )
    assert dict(zip(model.terms_[1:], model.coef_[0, 1:], strict=True)) == {
        "b": 2,
        "plan[basic]": 0,
        "plan[gold]": 0.5,
        "plan[plus]": -1,
    }
    assert lx.fit(frame, y, bounds=(pd.Series({"b": 2.0}), [None, None, 0])).coef[0, 1] == 2
    model.save(tmp_path / "model")
    loaded = lx.load(tmp_path / "model")
    assert loaded.bounds == model.bounds
    with pytest.raises(ValueError, match=r"A bound holds 'b', 'plan\[gold\]' and 'plan\[plus\]'"):
        loaded.summary(frame, y)


@pytest.mark.parametrize("k", [2, 3])
def test_a_summary_ignores_bounds_that_do_not_hold(k):
    X, y = make(k=k, raw=False)
    ours, free = (lx.LogisticRegression(alpha=0.0, bounds=bounds).fit(X, y).summary(X, y) for bounds in ((-9, 9), None))
    np.testing.assert_allclose([ours.coef, ours.se], [free.coef, free.se], atol=1e-4)


@pytest.mark.parametrize("k", [2, 3])
def test_a_direction_that_a_bound_blocks_is_no_separation(backend, k):
    X, y = make(k=k, raw=False)
    X[:, 0] = (y == 1) & (X[:, 0] > 0)
    statuses = [lx.fit(X, y, alpha=0.0, bounds={0: pair}, backend=backend).status for pair in ((-1, 2), (0, None))]
    assert statuses == [lx.Status.CONVERGED, lx.Status.SEPARATED]


@pytest.mark.parametrize("present", [[0, 2], [0, 1, 3], [1]])
def test_classes_without_weight_keep_to_their_bounds(present):
    X, y = make(k=4, raw=False)
    model = lx.LogisticRegression(bounds=(0.1, 0.4)).fit(X, y, np.isin(y, present))
    assert 0.1 <= model.coef_.min() <= model.coef_.max() <= 0.4 and set(model.predict(X)) == set(present)
    assert len(present) == 1 or np.ptp(model.coef_[present], axis=0).max() == pytest.approx(0.3)


@pytest.mark.parametrize(("k", "l1_ratio"), [(2, 0.0), (3, 0.5)])
def test_derivatives_move_a_bound_coefficient_only_with_its_bound(k, l1_ratio):
    X, y = make(100, 5, k, raw=False)

    def coef(inputs):
        return lx.fit(X, y, alpha=inputs[0], l1_ratio=l1_ratio, bounds=(None, inputs[1]), tol=1e-11).coef

    inputs = np.array([3.0, 0.1])
    slopes, held = np.asarray(jax.jit(jax.jacrev(coef))(inputs)), coef(inputs) == 0.1
    assert held.any() and np.allclose(slopes[held], [0, 1])
    expected = [(coef(inputs + step) - coef(inputs - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(slopes, np.stack(expected, axis=-1), atol=1e-5)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (([0, 2, 0, 0], 1), "bounds of column 1: the lower is 2 and the upper 1"),
        ((np.nan, 1), "the lower is nan"),
        ((np.inf, None), "the lower is inf"),
        (([0, 0], None), r"have shape \(4,\)"),
        ({"age": (0, 1)}, "names 'age', which X has no column for"),
        ({0: 1}, "must be a pair"),
        ([(0, 1), (0, 2)], "must be a pair"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        lx.fit(*make(), bounds=bounds)


def test_bad_traced_bounds_and_firth():
    X, y = make()
    assert jax.jit(lambda lower: lx.fit(X, y, bounds=(lower, 1)))(2.0).status == lx.Status.INVALID_INPUT
    with pytest.raises(ValueError, match="no bounds"):
        lx.fit(X, y, alpha=0.0, firth=True, bounds=(0, 1))


@pytest.mark.parametrize("refit", [True, False])
def test_the_one_standard_error_rule(refit):
    X, y = make(p=30, raw=False)
    alphas = np.random.default_rng(0).permutation(np.geomspace(0.1, 30, 20))
    search = lx.LogisticRegressionCV(alphas=alphas, l1_ratios=[0.5, 1.0], rule="1se", refit=refit).fit(X, y)
    means = search.scores_.mean(axis=0)
    ratio, best = np.unravel_index(means.argmax(), means.shape)
    near = means[ratio] >= means.max() - search.scores_[:, ratio, best].std(ddof=1) / 5**0.5
    assert search.alpha_ == pytest.approx(alphas[near].max()) and search.alpha_ > alphas[best]
    assert search.l1_ratio_ == search.l1_ratios_[ratio]
    ax = lx.plot.cross_validation(search)
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == [alphas[best], alphas[near].max()]
    ax.figure.clear()
    with pytest.raises(ValueError, match="rule must be"):
        search.set_params(rule="min").fit(X, y)


def make_plans():
    """A table in which gold has the highest rate, and plus the lowest."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"plan": rng.choice(["basic", "gold", "plus"], 600), "x": rng.normal(size=600)})
    return table, table["plan"].map({"basic": 0, "gold": 1.5, "plus": -1}) + rng.logistic(size=600) > 0


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize(
    ("bounds", "reference_index", "lower", "upper"),
    [
        ({"plan[gold]": (None, 0)}, 0, -np.inf, [0, np.inf, np.inf]),
        ({"plan[basic]": (0, None)}, 1, [0, -np.inf, -np.inf], np.inf),
        ({"plan": (0, None)}, 0, [0, 0, -np.inf], np.inf),
        (([0, None, None, None], None), 1, [0, -np.inf, -np.inf], np.inf),
    ],
)
def test_bounded_category_has_a_reference_level(alpha, bounds, reference_index, lower, upper):
    table, y = make_plans()
    design = np.delete(np.c_[pd.get_dummies(table["plan"]), table["x"]].astype(float), reference_index, axis=1)
    expected = lx.fit(design, y, alpha=alpha, bounds=(lower, upper))
    model = lx.LogisticRegression(alpha=alpha, bounds=bounds).fit(table, y)
    np.testing.assert_allclose(model.coef_[0], np.insert(expected.coef[0], reference_index, 0), atol=1e-3)
    assert np.count_nonzero(model.coef_ == 0) == 2
    assert lx.gap(model.coef_, model.intercept_, table, y, alpha=alpha, bounds=bounds) < 1e-6


def test_bounded_category_stands_in_for_a_missing_intercept():
    table, y = make_plans()
    coef = lx.fit(table, y, bounds={"plan[plus]": (-0.5, None)}, fit_intercept=False).coef[0]
    assert coef[0] != 0 and coef[2] == -0.5


def test_category_whose_levels_are_all_named_keeps_every_bound():
    table, y = make_plans()
    bounds = {"plan[basic]": (0.1, 0.2), "plan[gold]": (0.1, 0.2), "plan[plus]": (0.1, 0.2)}
    assert lx.fit(table, y, bounds=bounds).coef[0, 1:3].tolist() == [0.2, 0.1]
