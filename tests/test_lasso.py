"""L1 and elastic net, penalty factors and paths, checked against the conditions for an optimum."""

import numpy as np
import pandas as pd
import pytest
from helpers import log_odds_gap, make, make_counts, optimality_error, reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import logreg_xp as lx
from logreg_xp._api.path import Walker
from logreg_xp._backend import to_numpy
from logreg_xp._solvers.curvature import pivoting


@pytest.mark.parametrize(
    ("n", "p", "k", "l1_ratio"), [(300, 12, 2, 1.0), (300, 12, 4, 0.5), (40, 900, 2, 1.0), (30, 300, 3, 0.5)]
)
def test_optimal_with_exact_zeros(run_once, n, p, k, l1_ratio):
    X, y = make(n, p, k)
    result = run_once.fit(X, y, alpha=20.0, l1_ratio=l1_ratio, tol=1e-9)
    assert result.converged and 0 < np.count_nonzero(result.coef) < result.coef.size
    assert optimality_error(result, X, y, 20.0, l1_ratio) < 1e-6


def test_matches_sklearn_in_float32(run_once):
    X, y = make(k=3, raw=False)
    expected = reference(X, y, 15.0, solver="saga", l1_ratio=1.0, max_iter=10**4, random_state=0)
    result = run_once.fit(X.astype(np.float32), y, alpha=15.0, l1_ratio=1.0)
    assert log_odds_gap(result, expected, X) < 1e-3 and ((result.coef == 0) == (expected.coef_ == 0)).all()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 10**6),
    st.integers(2, 4),
    st.sampled_from([3, 30, 300]),
    st.sampled_from([0.3, 1.0]),
    st.floats(-1, 2),
)
def test_default_tolerance_keeps_the_promise(seed, k, p, l1_ratio, log_alpha):
    X, y = make(80, p, k, seed)
    X[:, 1] = X[:, 2]
    options = {"alpha": 10**log_alpha, "l1_ratio": l1_ratio, "n_classes": y.max() + 1}
    result, tight = lx.fit(X, y, **options), lx.fit(X, y, tol=1e-9, **options)
    assert optimality_error(tight, X, y, 10**log_alpha, l1_ratio) < 1e-4
    assert result.converged and log_odds_gap(result, tight, X) < 0.01


def test_a_model_too_large_for_the_working_set(backend):
    X, y = make_counts(4000, 3000, density=0.01)
    result = lx.fit(X, y, alpha=0.5, l1_ratio=0.8, tol=1e-6, backend=backend)
    assert result.converged and np.count_nonzero(result.coef) > 1500 and optimality_error(result, X, y, 0.5, 0.8) < 1e-4


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_penalty_factor(backend, l1_ratio):
    X, y = make(k=3)
    factor = np.array([0.0, 1.0, 1e6, 0.5])
    result = lx.fit(X, y, alpha=5.0, l1_ratio=l1_ratio, penalty_factor=factor, tol=1e-9, backend=backend)
    assert optimality_error(result, X, y, 5.0, l1_ratio, factor) < 1e-6
    np.testing.assert_allclose([result.coef[:, 0].sum(), result.intercept.sum()], 0, atol=1e-9)


@pytest.fixture
def only_the_walk(monkeypatch):
    """Fail if a path leaves any strength but its first to the main loop, which would hide a fault in the walk."""
    singly = Walker._singly

    def first_only(walker, index, before, guide):
        assert before is None, "The walk gave up."
        singly(walker, index, before, guide)

    monkeypatch.setattr(Walker, "_singly", first_only)


@pytest.mark.parametrize("run_once", ["numpy", "strict", "torch"], indirect=True)
@pytest.mark.parametrize(("shape", "l1_ratio"), [((300, 12, 2), 1.0), ((40, 300, 3), 1.0), ((200, 20, 4), 0.5)])
def test_the_walk_proves_a_whole_path(run_once, only_the_walk, shape, l1_ratio):
    (X, y), factor = make(*shape), np.r_[0, np.linspace(0.5, 2, shape[1] - 1)]
    X, y = run_once.convert(X), run_once.convert(y)
    fits = lx.path(X, y, np.geomspace(300, 3, 30), l1_ratio=l1_ratio, penalty_factor=factor)
    assert type(fits.coef) is type(X) and fits.converged.all() and (fits.gap <= 1e-6).all()
    for index in (0, 17, 29):
        tight = lx.fit(*make(*shape), alpha=fits.alphas[index], l1_ratio=l1_ratio, penalty_factor=factor, tol=1e-9)
        found = tight._replace(coef=to_numpy(fits.coef)[index], intercept=to_numpy(fits.intercept)[index])
        assert log_odds_gap(found, tight, make(*shape)[0]) < 2e-3
        np.testing.assert_allclose(found.coef[:, 0], tight.coef[:, 0], atol=0.02)


@pytest.mark.parametrize("k", [2, 5])
def test_a_sparse_path_with_repeated_columns_weights_and_offsets(only_the_walk, k):
    (X, y), rng = make_counts(400, 300, k, density=0.03), np.random.default_rng(0)
    X = sparse.hstack([X, X[:, :20], 2 * X[:, 20:40], rng.normal(50, 1, (400, 1))]).tocsr()
    options = {"l1_ratio": 1.0, "sample_weight": rng.integers(0, 3, 400), "offset": rng.normal(size=(400, k)[: k - 1])}
    fits = lx.path(X, y, [1.0, 30.0, 3.0, 2.9], **options)
    for index, alpha in enumerate(fits.alphas):
        expected = lx.fit(X.toarray(), y, alpha=alpha, max_iter=99, tol=1e-7, **options)
        assert expected.converged and log_odds_gap(fits.at(index), expected, X[options["sample_weight"] > 0]) < 0.01


def test_a_path_through_categories_and_down_to_no_penalty():
    (X, y), levels = make(400, 3, 3), np.random.default_rng(0).choice(list("abcdefgh"), 400)
    frame = pd.DataFrame(X).add_prefix("x").assign(level=levels)
    fits, hot = lx.path(frame, y, [20.0, 2.0, 0.0], l1_ratio=1.0), pd.get_dummies(frame).to_numpy(float)
    assert fits.converged.all()
    assert all(
        log_odds_gap(fits.at(i), lx.fit(hot, y, alpha=a, l1_ratio=1.0), hot) < 0.01 for i, a in enumerate(fits.alphas)
    )


def test_a_path_reports_separation_by_a_free_column_or_a_negligible_penalty():
    X, y = make(60, 400, raw=False)
    assert lx.path(X, y, [1.0, 1e-12], l1_ratio=1.0).status.tolist() == [lx.Status.CONVERGED, lx.Status.SEPARATED]
    X[:, 0], options = y * (X[:, 0] > 0), {"l1_ratio": 1.0, "penalty_factor": np.arange(400) > 0}
    assert (lx.path(X, y, np.geomspace(10, 0.1, 8), **options).status == lx.Status.SEPARATED).all()
    assert lx.fit(X, y, alpha=0.1, **options).status == lx.Status.SEPARATED


def test_a_weak_penalty_on_word_counts():
    X, y = make_counts(600, 1500, density=0.01)
    result = lx.fit(X, y, alpha=0.01, l1_ratio=1.0, tol=1e-6)
    assert result.converged and optimality_error(result, X, y, 0.01, 1.0) < 1e-4


def test_pivoting_that_only_descends_reaches_the_same_optimum(monkeypatch):
    X, y = make(200, 25, 3)
    options = {"alpha": 2.0, "l1_ratio": 1.0, "bounds": (-0.1, 0.2), "tol": 1e-8}
    expected = lx.fit(X, y, **options)
    monkeypatch.setattr(pivoting, "BOLD", 1)
    result = lx.fit(X, y, **options)
    assert result.converged and log_odds_gap(result, expected, X) < 1e-6


def test_lasso_path_starts_where_the_first_column_enters(backend):
    X, y = make(p=6)
    factor = np.array([0.0, 1, 1, 2, 1, 1])
    fits = lx.path(X, y, 12, l1_ratio=1.0, penalty_factor=factor, backend=backend)
    assert fits.converged.all() and fits.coef.shape == (12, 1, 6) and np.flatnonzero(fits.coef[0]).tolist() == [0]
    assert np.count_nonzero(lx.fit(X, y, alpha=0.99 * fits.alphas[0], l1_ratio=1.0, penalty_factor=factor).coef) == 2
    assert log_odds_gap(fits.at(7), lx.fit(X, y, alpha=fits.alphas[7], l1_ratio=1.0, penalty_factor=factor), X) < 1e-4


@pytest.mark.parametrize("shape", [(300, 4, 3), (30, 200, 2)])
def test_ridge_path_spans_the_fits_and_keeps_a_given_order(shape):
    X, y = make(*shape)
    fits = lx.path(X, y, 8)
    assert np.ptp(X @ fits.coef[0].T, axis=0).max() < 0.5 < np.ptp(X @ fits.coef[-1].T, axis=0).max()
    given = lx.path(X, y, [1.0, 100.0, 10.0])
    assert all(log_odds_gap(given.at(i), lx.fit(X, y, alpha=alpha), X) < 1e-3 for i, alpha in enumerate([1, 100, 10]))
