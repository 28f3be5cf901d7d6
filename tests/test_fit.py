"""The default solver reaches the optimum with every curvature model, on every backend."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import log_odds_gap, make, objective, reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import logreg_xp as lx
from logreg_xp._solvers import default
from logreg_xp._solvers.curvature import Diagonal, Hessian, Kronecker, PerClass
from logreg_xp._solvers.plan import Plan


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_matches_sklearn(run, k, dtype):
    X, y = make(k=k)
    X, weights = X.astype(dtype), np.random.default_rng(0).integers(0, 4, 300).astype(float)
    for alpha in (0.0, 3.0):
        result, expected = run.fit(X, y, sample_weight=weights, alpha=alpha, tol=1e-9), reference(X, y, alpha, weights)
        assert result.converged and result.coef.dtype == dtype
        tol = 1e-8 if dtype == np.float64 else 2e-4
        np.testing.assert_allclose(result.coef, expected.coef_, atol=tol)
        np.testing.assert_allclose(result.intercept, expected.intercept_, atol=tol)
    np.testing.assert_allclose(run(lx.predict_proba, result, X), expected.predict_proba(X.astype(float)), atol=tol)


@pytest.mark.parametrize("k", [2, 3])
def test_without_an_intercept(run_once, k):
    X, y = make(k=k)
    result = run_once.fit(X, y, fit_intercept=False)
    assert not result.intercept.any() and log_odds_gap(result, reference(X, y, fit_intercept=False), X) < 1e-4


@pytest.mark.parametrize(
    ("shape", "dtype"), [((70_000, 10, 2), np.float32), ((1000, 60, 10), np.float64), ((40, 200, 3), np.float64)]
)
def test_each_shape_keeps_the_promise(run_once, shape, dtype):
    X, y = make(*shape, raw=shape[0] > shape[1])
    result, expected = run_once.fit(X.astype(dtype), y, alpha=10.0), reference(X.astype(dtype), y, 10.0)
    assert result.converged and log_odds_gap(result, expected, X) < 0.01
    assert objective(result, X, y, 10.0) <= objective(expected, X, y, 10.0) * (1 + 1e-6)


@pytest.mark.parametrize(
    "model",
    [
        Hessian(stride=8, single=True),
        Kronecker(),
        PerClass(),
        PerClass(share=0.5, single=True),
        Diagonal(),
        Diagonal(rank=3),
    ],
    ids=["sampled", "Kronecker", "per class", "busiest rows", "diagonal", "factors"],
)
def test_each_curvature_model_alone_finds_the_optimum(run_once, model, monkeypatch):
    monkeypatch.setattr(default, "plan_of", lambda *_: Plan((replace(model, patience=6),), memory=5))
    jax.clear_caches()
    X, y = make(2000, 6, 4)
    result = run_once.fit(X, y)
    assert result.converged and log_odds_gap(result, reference(X, y), X) < 0.01


def test_slow_directions_that_a_rough_model_hides():
    """Rare dummies in large units are nearly unpenalised, and without an intercept offsets make them collinear."""
    for seed, shuffle in [*((seed, 0) for seed in range(6)), (2, 64)]:
        rng, (Z, y) = np.random.default_rng(seed), make(1500, 30, 10, seed, raw=False)
        X = np.where(np.arange(30) % 3, rng.uniform(1, 3, 30) < Z, Z)
        X = (X + rng.choice([0, 5, 1000], 30)) * 10 ** rng.uniform(-3, 5, 30)
        X, y = (part[np.random.default_rng(shuffle).permutation(1500)] for part in (X, y))
        result = lx.fit(X, y, alpha=0.1, fit_intercept=False)
        tight = lx.fit(X, y, alpha=0.1, fit_intercept=False, tol=1e-6, start=result)
        assert result.converged and log_odds_gap(result, tight, X) < 0.01


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(2, 4), st.floats(-9, 9), st.floats(0, 6))
def test_units_and_origin_do_not_matter(seed, k, log_scale, log_offset):
    X, y = make(200, 3, k, seed, raw=False)
    moved = (X + np.array([10**log_offset, 0, 0])) * [10**log_scale, 10**-log_scale, 1]
    plain, result = lx.fit(X, y, alpha=0.0), lx.fit(moved, y, alpha=0.0)
    assert result.converged
    np.testing.assert_allclose(lx.predict_proba(result, moved), lx.predict_proba(plain, X), atol=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([0.0, 0.5]))
def test_weights_equal_repeats(seed, k, l1_ratio):
    X, y = make(120, 3, k, seed)
    counts = np.random.default_rng(seed).integers(0, 4, 120)
    repeated = lx.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts), l1_ratio=l1_ratio, tol=1e-6)
    assert log_odds_gap(lx.fit(X, y, sample_weight=counts, l1_ratio=l1_ratio, tol=1e-6), repeated, X) < 1e-4


@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_rare_dummies_and_rare_events_in_sorted_rows(backend, alpha):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(120_000, 4)), np.zeros((120_000, 3))]
    y = (rng.random(len(X)) < expit(X[:, 0] - 6)).astype(int)
    for j, rows in enumerate(rng.permutation(len(X))[:30].reshape(3, 10)):
        X[rows, 4 + j], y[rows] = 1, np.arange(10) > j
    X, y = X[np.argsort(y)], np.sort(y)
    result = lx.fit(X, y, alpha=alpha, backend=backend)
    assert result.converged and log_odds_gap(result, reference(X, y, alpha), X) < 0.01


def test_wide_data_with_timestamps(backend):
    X, y = make(40, 200, raw=False)
    X[:, :3] *= 1e7
    result = lx.fit(X + np.where(np.arange(200) < 3, 1.7e9, 0), y, backend=backend)
    same = lx.fit(X, y, penalty_factor=np.ones(200), tol=1e-8)  # A factor keeps it in the original columns.
    assert result.converged
    np.testing.assert_allclose(X @ result.coef[0], X @ same.coef[0], atol=1e-3)


def test_nearly_collinear_powers_of_a_year(backend):
    rng = np.random.default_rng(0)
    year = rng.integers(2000, 2025, 50_000).astype(float)
    y = (rng.random(len(year)) < expit(0.02 * (year - 2012) ** 2 - 1)).astype(int)
    X, centred = np.c_[year, year**2], np.c_[year - 2012, (year - 2012) ** 2]
    expected = reference(centred, y, 0.0).predict_proba(centred)
    np.testing.assert_allclose(lx.predict_proba(lx.fit(X, y, alpha=0.0, backend=backend), X), expected, atol=1e-4)


def test_float32_that_cannot_hold_the_answer_says_so(backend):
    X, y = make(raw=False)
    X[:, 2] = 3e6 + X[:, :3].sum(axis=1)
    result = lx.fit(X.astype(np.float32), y, backend=backend)
    assert (result.status, result.column) == (lx.Status.PRECISION, 2)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_whose_square_is_out_of_range_is_named(backend, scale):
    X, y = make()
    result = lx.fit(X * [1, scale, 1, 1], y, alpha=0.0, backend=backend)
    assert (result.status, result.column) == (lx.Status.PRECISION, 1)


def test_proportions_with_weights_are_binomial_counts(run_once):
    rng = np.random.default_rng(0)
    X, trials = rng.normal(size=(30, 2)), rng.integers(1, 9, 30).astype(float)
    hits = rng.binomial(trials.astype(int), expit(X[:, 0]))
    expected = reference(np.r_[X, X], np.repeat([1, 0], 30), 0.0, np.r_[hits, trials - hits])
    assert log_odds_gap(run_once.fit(X, hits / trials, sample_weight=trials, alpha=0.0, tol=1e-6), expected, X) < 1e-5


@pytest.mark.parametrize("k", [2, 3])
def test_an_offset_is_a_column_with_a_known_coefficient(run_once, k):
    X, y = make(k=k)
    whole = lx.fit(X, y, alpha=0.0, tol=1e-9)
    offset = np.squeeze(X[:, :1] * whole.coef[:, 0])
    part = run_once.fit(X[:, 1:], y, alpha=0.0, offset=offset, tol=1e-9)
    np.testing.assert_allclose(
        run_once(lx.predict_proba, part, X[:, 1:], offset=offset), lx.predict_proba(whole, X), atol=1e-8
    )


def test_max_iter_history_and_start(backend):
    X, y = make()
    early = lx.fit(X, y, max_iter=2, history=True, backend=backend)
    assert (early.status, early.n_iter, len(early.history.grad_norm)) == (lx.Status.MAX_ITER, 2, 2)
    first = lx.fit(X, y, max_iter=1)
    assert early.history.log_likelihood[1] == pytest.approx(lx.log_likelihood(first.coef, first.intercept, X, y))
    d_coef, d_intercept = lx.gradient(first.coef, first.intercept, X, y)
    assert early.history.grad_norm[1] == pytest.approx(np.linalg.norm(np.c_[d_coef - first.coef, d_intercept]))
    assert lx.fit(X, y, start=lx.fit(X, y), backend=backend).n_iter == 1


def test_a_tolerance_below_rounding_still_ends(backend):
    result = lx.fit(*make(k=3), tol=0.0, backend=backend)
    assert result.converged and result.n_iter < 30
