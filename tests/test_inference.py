"""Summaries, Firth's estimates and the bootstrap, against statsmodels and closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import make
from scipy import sparse, stats
from scipy.special import expit

import logreg_xp as lx

X, y = make()


def summary_of(X, y, weights=None, offset=None, summary=None, **options):
    model = lx.LogisticRegression(**{"alpha": 0.0, "tol": 1e-10} | options).fit(X, y, weights, offset)
    kind = {"weights": "frequency"} if weights is not None and (weights % 1 == 0).all() else {}
    return model.summary(X, y, weights, offset=offset, **kind | (summary or {}))


def table(a, b, c, d):
    """A 2 x 2 table as weighted rows: exposed cases and controls, then unexposed ones."""
    return np.array([[1.0], [1], [0], [0]]), np.array([1, 0, 1, 0]), np.array([a, b, c, d], float)


@pytest.mark.parametrize("k", [2, 3])
def test_matches_statsmodels(backend, k):
    X, y = make(k=k)
    ours = summary_of(X, y, backend=backend, summary={"level": 0.9})
    theirs = (sm.Logit if k == 2 else sm.MNLogit)(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    pairs = {
        "coef": "params",
        "se": "bse",
        "z": "tvalues",
        "p": "pvalues",
        "log_likelihood": "llf",
        "aic": "aic",
        "bic": "bic",
    }
    for name, other in (pairs | {"mcfadden_r2": "prsquared", "lr_statistic": "llr", "lr_p": "llr_pvalue"}).items():
        np.testing.assert_allclose(getattr(ours, name), np.transpose(getattr(theirs, other)), rtol=1e-6, err_msg=name)
    np.testing.assert_allclose(np.stack([ours.ci_lower, ours.ci_upper], axis=-1), theirs.conf_int(0.1), rtol=1e-6)
    assert ours.to_frame()["odds_ratio"].tolist() == np.exp(ours.coef).ravel().tolist()


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_robust_errors_count_weights_as_frequencies(backend, k, convert):
    (X, y), counts, groups = make(k=k), np.arange(300) % 3, np.arange(300) // 10
    model = (sm.Logit if k == 2 else sm.MNLogit)(np.repeat(y, counts), sm.add_constant(np.repeat(X, counts, axis=0)))
    clustered = {"groups": np.repeat(groups, counts), "use_correction": False}
    for options, theirs, factor in (
        ({"cov": "HC0"}, model.fit(disp=0, cov_type="HC0"), 1),
        (
            {"cov": "cluster", "groups": groups.astype(str)},
            model.fit(disp=0, cov_type="cluster", cov_kwds=clustered),
            30 / 29,
        ),
    ):
        np.testing.assert_allclose(
            summary_of(convert(X), y, counts, backend=backend, summary=options).se,
            theirs.bse.T * factor**0.5,
            rtol=1e-6,
        )


@pytest.mark.parametrize("intercept", [True, False])
def test_offsets_and_no_intercept(intercept):
    offset = np.linspace(-1, 2, 300)
    ours = summary_of(X, y, offset=offset, fit_intercept=intercept)
    theirs = sm.GLM(y, sm.add_constant(X) if intercept else X, sm.families.Binomial(), offset).fit(tol=1e-13)
    np.testing.assert_allclose([ours.coef, ours.se], [theirs.params, theirs.bse], rtol=1e-6)
    null = theirs.null_deviance if intercept else 2 * np.logaddexp(0, offset * (1 - 2 * y)).sum()
    assert ours.null_deviance == pytest.approx(null)


def test_two_by_two_table_and_a_tiny_p_value():
    ours = summary_of(*table(9000, 1000, 2000, 8000))
    assert ours.odds_ratio[1] == pytest.approx(36) and ours.se[1] ** 2 == pytest.approx(
        1 / 9000 + 1 / 1000 + 1 / 2000 + 1 / 8000
    )
    assert ours.log_p[1] == pytest.approx(-(ours.z[1] ** 2) / 2, rel=1e-2) and "e-1609" in repr(ours)
    assert 0 < summary_of(*table(900, 100, 200, 800)).p[1] < 1e-150


def test_timestamps_and_float32_cost_no_digits():
    seconds = np.round(1000 * X[:, :1])
    plain, stamped = (summary_of(np.c_[column, X[:, 1:]], y) for column in (seconds, 1.7e9 + seconds))
    np.testing.assert_allclose(stamped.se[1:], plain.se[1:], rtol=1e-8)
    np.testing.assert_allclose(summary_of(X.astype(np.float32), y).se, summary_of(X, y).se, rtol=1e-5)


def test_names_stay_text():
    html = summary_of(pd.DataFrame(X[:, :2], columns=["<script>", "a&b"]), np.array(["<i>", "<b>"])[y])._repr_html_()
    assert "&lt;script&gt;" in html and "a&amp;b" in html and not any(tag in html for tag in ("<script>", "<i>", "<b>"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "fitted_on", "given", "message"),
    [
        ({"alpha": 1.0}, (X, y), None, "penalised.*alpha=0"),
        ({"max_iter": 1}, (X, y), None, "did not converge"),
        ({"class_weight": "balanced"}, (X, y), None, "class_weight"),
        ({}, (X, X[:, 0] > X[:, 0].mean()), None, "separated.*firth"),
        ({}, (X, y), (X[1:], y[1:]), "not the data"),
        ({}, (X, y), (X, np.roll(y, 1)), "not the data"),
        ({}, (X, y), (np.r_[X, X], np.r_[y, y]), "not the data"),
        ({}, (np.c_[X, X[:, 1] - 3 * X[:, 3]], y), None, "column 1, column 3 and column 4"),
        ({}, (np.c_[X, np.full(300, 0.1)], y), None, "constant: column 4"),
    ],
)
def test_refuses_to_mislead(options, fitted_on, given, message):
    model = lx.LogisticRegression(**{"alpha": 0.0} | options).fit(*fitted_on)
    with pytest.raises(ValueError, match=message):
        model.set_params(alpha=0.0).summary(*given or fitted_on)


def test_firth_adds_a_half_to_each_cell(run_once):
    X, y, weights = table(7, 0, 3, 9)
    result = run_once.fit(X, y, sample_weight=weights, alpha=0.0, firth=True, tol=1e-10)
    assert result.converged and np.exp(result.coef[0, 0]) == pytest.approx(7.5 * 9.5 / (0.5 * 3.5))


@pytest.mark.parametrize("collinear", [False, True])
def test_firth_solves_the_modified_score_equation(collinear):
    labels, Z = (X[:, 0] > X[:, 0].mean()).astype(int), np.c_[np.ones(300), X]
    given = np.c_[X, 2 * X[:, 1]] if collinear else X
    model = lx.LogisticRegression(alpha=0.0, firth=True, tol=1e-9).fit(given, labels)
    chance = expit(model.decision_function(given))
    inverse = np.linalg.inv(Z.T * chance * (1 - chance) @ Z)
    leverage = chance * (1 - chance) * np.sum(Z @ inverse * Z, axis=1)
    score = Z.T @ (labels - chance + leverage * (0.5 - chance))
    assert score @ inverse @ score < 1e-6
    if not collinear:
        summary = model.summary(X, labels)
        np.testing.assert_allclose(summary.se**2, inverse.diagonal(), rtol=1e-6)
        assert "Penalised likelihood-ratio" in repr(summary) and 0 < summary.lr_statistic < summary.null_deviance


@pytest.mark.parametrize(("k", "options"), [(2, {"alpha": 0.0}), (2, {"alpha": 9.0, "l1_ratio": 1.0}), (3, {})])
def test_bootstrap_equals_refitting_resampled_rows(backend, k, options):
    X, y = make(k=k)
    found = lx.bootstrap(X, y, n_resamples=30, seed=5, tol=1e-4, backend=backend, **options)
    fits = [
        lx.fit(X[rows], y[rows], tol=1e-8, **options) for rows in np.random.default_rng(5).integers(300, size=(30, 300))
    ]
    expected = np.array([np.c_[fit.intercept, fit.coef] for fit in fits])
    np.testing.assert_allclose(found.samples, expected, atol=2e-3)
    np.testing.assert_allclose(found.ci_upper, np.quantile(expected, 0.975, axis=0), atol=2e-3)


def test_bootstrap_of_counts_resamples_individuals():
    X, y, weights = table(90, 60, 50, 100)
    found = lx.bootstrap(X, y, sample_weight=weights, weights="frequency", alpha=0.0, n_resamples=400)
    assert found.se[0, 1] == pytest.approx(np.sqrt((1 / weights).sum()), rel=0.12)


def test_bootstrap_counts_what_it_leaves_out():
    flagged = [*np.flatnonzero(y)[:1], *np.flatnonzero(y == 0)[:1]]
    found = lx.bootstrap(np.c_[X, np.isin(np.arange(300), flagged)], y, alpha=0.0, n_resamples=100)
    held = np.array([np.isin(flagged, rows).sum() for rows in np.random.default_rng(0).integers(300, size=(100, 300))])
    assert found.failures == {"SEPARATED": (held == 1).sum(), "UNIDENTIFIED": (held == 0).sum()}
    assert len(found.samples) == (held == 2).sum() and f"{found.n_separated} separated" in repr(found)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("kind", ["ones", "twos, last", "dummies"])
def test_a_constant_of_the_users_own_is_the_intercept(backend, kind, k):
    X, y = make(k=k)
    dummies, weights = np.eye(3)[np.arange(300) % 3], 1.0 + np.arange(300) % 2
    rest = np.c_[X, dummies[:, 1:]]
    own = {"ones": np.c_[np.ones(300), rest], "twos, last": np.c_[rest, np.full(300, 2)], "dummies": np.c_[X, dummies]}
    for options in [{}, {"firth": True}][: 4 - k]:
        ours = summary_of(own[kind], y, weights, fit_intercept=False, backend=backend, **options)
        expected = summary_of(rest, y, weights, **options)
        for name in "null_deviance", "lr_statistic", "lr_df", "mcfadden_r2", "aic":
            assert getattr(ours, name) == pytest.approx(getattr(expected, name), rel=1e-7), name
    assert ours.constant == {"ones": 0, "twos, last": 6, "dummies": None}[kind]


def test_without_any_constant_the_null_model_has_none():
    summary = summary_of(X, y, fit_intercept=False)
    assert (summary.null_deviance, summary.lr_df, summary.constant) == (pytest.approx(600 * np.log(2)), 4, None)


def test_clusters_use_students_t_and_must_be_five():
    groups = np.arange(300) % 5
    ours = summary_of(X, y, summary={"cov": "cluster", "groups": groups})
    np.testing.assert_allclose(ours.p, 2 * stats.t.sf(abs(ours.z), 4))
    np.testing.assert_allclose(ours.ci_upper, ours.coef + 2.776445 * ours.se, rtol=1e-6)
    assert "t on 4 degrees" in repr(ours)
    far = replace(ours, coef=ours.se * [30, 37, 38, 39, 60], df=10**9)
    np.testing.assert_allclose(far.log_p, replace(far, df=None).log_p, rtol=1e-5)
    with pytest.raises(ValueError, match="at least 5 groups, and these rows have 4"):
        summary_of(X, y, summary={"cov": "cluster", "groups": groups % 4})


def test_the_bootstrap_of_counts_resamples_individuals(backend):
    dose, trials, offset = np.arange(6.0)[:, None], np.array([50, 80, 50, 0, 60, 40]), np.linspace(0, 1, 6) ** 2
    deaths = np.array([0, 15, 19, 0, 49, 37])
    shares = deaths / np.maximum(trials, 1)
    ours = lx.bootstrap(
        dose, shares, sample_weight=trials, weights="frequency", offset=offset, alpha=0.0, backend=backend
    )
    model = sm.GLM(shares, sm.add_constant(dose), sm.families.Binomial(), offset, freq_weights=trials)
    np.testing.assert_allclose(ours.se[0], model.fit().bse, rtol=0.12)


def firth_distance(X, y, z):
    """How far damped steps on the modified score move the log-odds ``z``."""
    basis, sizes, _ = np.linalg.svd(np.c_[np.ones(len(y)), X - X.mean(axis=0)], full_matrices=False)
    A, start = basis[:, sizes > 1e-9], z
    for _ in range(3000):
        p, variances = expit(z), expit(z) * expit(-z)
        solved = np.linalg.solve(A.T * variances @ A, A.T)
        step = A @ (solved @ (y - p + variances * np.einsum("ij,ji->i", A, solved) * (0.5 - p)))
        z = z + step / max(1, abs(step).max()) / 2.2
        if abs(step).max() < 1e-7:
            break
    return (abs(z - start) / np.maximum(1, abs(z) / 20)).max()


@pytest.mark.parametrize(("n", "levels", "seeds"), [(15, 4, 150), (80, 26, 150), (4000, 30, 25)])
def test_firth_reaches_its_optimum_with_levels_of_one_row(n, levels, seeds):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.normal(size=(n, 2)), np.eye(levels)[np.r_[0, rng.integers(1, levels, n - 1)]][:, 1:]]
        y = (X[:, 0] + rng.logistic(size=n) > rng.choice([0, 2, 4])) * 1
        result = lx.fit(X, y, alpha=0.0, firth=True, n_classes=2)
        assert result.converged and firth_distance(X, y, X @ result.coef[0] + result.intercept) < 0.01, seed
