"""Sparse X gives the dense answer, in any format, without becoming dense."""

import tracemalloc

import jax
import numpy as np
import pytest
from helpers import log_odds_gap, make_counts, optimality_error, reference
from scipy import sparse

import logreg_xp as lx


@pytest.mark.parametrize(
    "kind",
    [sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix],
)
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_formats(kind, index):
    X, y = make_counts()
    entries = X.tocoo()
    given = kind(
        sparse.coo_array((entries.data.astype(int), (entries.row.astype(index), entries.col.astype(index))), X.shape)
    )
    model = lx.LogisticRegression().fit(given, y)
    np.testing.assert_allclose(model.predict_proba(given), reference(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("n", "p", "k", "dtype"), [(300, 60, 3, np.float64), (3000, 1500, 2, np.float32), (400, 3000, 3, np.float64)]
)
def test_matches_sklearn(backend, n, p, k, dtype):
    X, y = make_counts(n, p, k, density=20 / p)
    result = lx.fit(X.astype(dtype), y, backend=backend)
    assert result.converged and result.coef.dtype == dtype
    assert log_odds_gap(result, reference(X, y, solver="newton-cg", tol=1e-10), X) < 0.01


def test_duplicate_entries_are_summed_and_left_in_place():
    X, y = make_counts()
    doubled = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)
    assert log_odds_gap(lx.fit(doubled, y), lx.fit(X, y), X) < 1e-9 and doubled.nnz == 2 * X.nnz


def test_a_timestamp_among_sparse_columns(backend):
    X, y = make_counts(600, 2000, density=0.01)
    seconds = 100 * (np.random.default_rng(0).random((600, 1)) + 0.3 * y[:, None])
    shifted, plain = sparse.hstack([X, 1.7e9 + seconds]).tocsr(), sparse.hstack([X, seconds]).tocsr()
    expected = reference(plain, y).predict_proba(plain)
    np.testing.assert_allclose(lx.predict_proba(lx.fit(shifted, y, backend=backend), shifted), expected, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_million_columns(l1_ratio):
    X, y = make_counts(2000, 10**6, density=1e-5)
    tracemalloc.start()
    result = lx.fit(X, y, l1_ratio=l1_ratio, tol=1e-5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.converged and optimality_error(result, X, y, 1.0, l1_ratio) < 1e-3
    assert peak < 2000 * 10**6 * 8 / 20, "a dense copy was made"


def test_inside_jit():
    X, y = make_counts()
    result = jax.jit(lambda alpha: lx.fit(X, y, alpha=alpha, l1_ratio=1.0, tol=1e-8))(2.0)
    assert optimality_error(result, X, y, 2.0, 1.0) < 1e-6


def test_a_column_seen_with_one_class_only_is_separation():
    X, y = make_counts(3000, 600, density=0.1)
    flag = sparse.csr_array(((np.arange(3000) < 9) & (y == 1))[:, None] * 1.0)
    with pytest.warns(lx.SeparationWarning, match="by column 600:"):
        lx.LogisticRegression(alpha=0.0).fit(sparse.hstack([X, flag]), y)
