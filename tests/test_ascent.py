"""Gradient ascent follows its update rule exactly, on every backend."""

from itertools import pairwise

import jax
import numpy as np
import pytest
from helpers import log_odds_gap, make, make_counts, optimality_error, reference, uci_iris
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

import logreg_xp as lx
from logreg_xp._backend import numpy_backend
from logreg_xp._model import batches


def test_iris_takes_a_known_number_of_steps(backend):
    solver = lx.GradientAscent(learning_rate=0.0053, average=False)
    result = lx.fit(*uci_iris(), alpha=0.0, solver=solver, tol=1e-3, max_iter=10**6, backend=backend)
    assert (result.n_iter, result.status) == (217_613, lx.Status.SEPARATED)
    np.testing.assert_allclose(result.coef, [[1.6321127, 5.21835306, -8.47674735, -4.2136109]], atol=1e-7)
    np.testing.assert_allclose(result.intercept, [0.98421228], atol=1e-7)


@pytest.mark.parametrize(("size", "average", "intercept"), [(None, True, True), (1, True, False), (16, False, True)])
def test_epochs_follow_the_rule(run_once, size, average, intercept):
    X, y = make(40, 2, raw=False)
    weights, w, b = np.linspace(0.5, 2, 40), np.zeros(2), 0.0
    for _ in range(3):
        for start in range(0, 40, size or 40):
            rows = slice(start, start + (size or 40))
            r = weights[rows] * (y[rows] - expit(X[rows] @ w + b))
            rate = 0.05 / (len(r) * weights.mean() if average else 1)
            w, b = w + rate * (r @ X[rows] - 2.0 * len(r) / 40 * w), b + rate * r.sum() * intercept
    solver = lx.GradientAscent(0.05, size, average, shuffle=False)
    result = run_once.fit(
        X, y, sample_weight=weights, alpha=2.0, fit_intercept=intercept, solver=solver, tol=0.0, max_iter=3
    )
    np.testing.assert_allclose(np.c_[result.coef, result.intercept], [[*w, b]], rtol=1e-10)
    assert result.status == lx.Status.MAX_ITER


@pytest.mark.parametrize("n", [40, 600])
def test_shuffling_depends_on_the_seed_and_not_on_the_backend(run_once, n):
    X, y = make(n, 2, 3, raw=False)
    first, second = ({"solver": lx.GradientAscent(0.1, 8, seed=seed), "max_iter": 3} for seed in (1, 2))
    np.testing.assert_allclose(run_once.fit(X, y, **first).coef, lx.fit(X, y, **first).coef, rtol=1e-10)
    assert abs(lx.fit(X, y, **first).coef - lx.fit(X, y, **second).coef).max() > 1e-4


@pytest.mark.parametrize(("k", "average", "dtype"), [(2, True, np.float32), (3, False, np.float64)])
def test_derived_rate_climbs_to_the_optimum(backend, k, average, dtype):
    X, y = make(k=k, raw=False)
    result = lx.fit(
        X.astype(dtype),
        y,
        solver=lx.GradientAscent(average=average),
        tol=1e-5,
        max_iter=5000,
        history=True,
        backend=backend,
    )
    assert result.converged and log_odds_gap(result, reference(X, y), X) < 1e-3
    assert (
        len(result.history.log_likelihood) == result.n_iter and (np.diff(result.history.log_likelihood[:20]) > 0).all()
    )
    assert result.history.log_likelihood[0] == pytest.approx(-300 * np.log(k))
    assert result.history.grad_norm[-1] == pytest.approx(result.grad_norm) and result.history.grad_norm[-2] > 1e-5


def test_lasso_and_sparse_batches(backend):
    X, y = make_counts(100, 8, density=0.4)
    result = lx.fit(X, y, alpha=4.0, l1_ratio=1.0, solver=lx.GradientAscent(), tol=1e-8, max_iter=9999, backend=backend)
    assert (result.coef == 0).any() and optimality_error(result, X, y, 4.0, 1.0) < 1e-5
    options = {"solver": lx.GradientAscent(batch_size=30), "max_iter": 2}
    np.testing.assert_allclose(lx.fit(X, y, backend=backend, **options).coef, lx.fit(X.toarray(), y, **options).coef)


@pytest.mark.parametrize(("rate", "size"), [(20.0, None), (1e308, None), (500.0, 10)])
def test_divergence_is_reported(backend, rate, size):
    with pytest.warns(ConvergenceWarning, match="learning rate is too large"):
        model = lx.LogisticRegression(solver=lx.GradientAscent(rate, size), max_iter=30, backend=backend).fit(
            *make(raw=False)
        )
    assert model.status_ == lx.Status.DIVERGED


def test_the_rate_can_be_traced():
    X, y = make(raw=False)

    def fit(rate):
        return lx.fit(X, y, solver=lx.GradientAscent(rate), max_iter=5).coef

    np.testing.assert_allclose(jax.vmap(fit)(np.array([0.1, 0.2]))[1], fit(0.2))


@pytest.mark.parametrize("step", [1, 40])
def test_partial_fit_is_one_pass(step):
    X, y = make(40, 2, raw=False)
    solver = lx.GradientAscent(0.1, 1, shuffle=False)
    model = lx.LogisticRegression(alpha=0.0, solver=solver)
    for start in [*range(0, 40, step)] * 2:
        model.partial_fit(X[start : start + step], y[start : start + step], classes=[0, 1])
    np.testing.assert_allclose(model.coef_, lx.fit(X, y, alpha=0.0, solver=solver, max_iter=2).coef)


def orders(n, seed, epochs):
    shuffler = batches.Shuffler(numpy_backend(np.float64), n, seed)
    return np.array([shuffler.order(epoch) for epoch in range(epochs)])


@pytest.mark.parametrize("seed", [0, 1, 2**31 - 1])
def test_each_epoch_visits_every_row_once_in_an_order_without_pattern(seed):
    assert (np.sort(orders(100_003, seed, 3)) == np.arange(100_003)).all()
    found = orders(40, seed, 4000)
    assert len(np.unique(found, axis=0)) == 4000
    # Each row should be in each of five batches, and in the same one as each other row, about a fifth of the time.
    batch = np.argsort(found) // 8
    np.testing.assert_allclose((batch[:, :, None] == np.arange(5)).mean(axis=0), 0.2, atol=0.04)
    together = (batch[:, :, None] == batch[:, None, :]).mean(axis=0)[np.triu_indices(40, 1)]
    np.testing.assert_allclose(together, 7 / 39, atol=0.06)


@pytest.mark.parametrize("seed", [0, 1, 2**31 - 1])
def test_many_rows_get_new_places_and_new_neighbours_in_each_epoch(seed):
    places = np.argsort(orders(5000, seed, 30))
    across = np.corrcoef(np.vstack([np.arange(5000), places, np.argsort(orders(5000, seed // 2 + 2, 1))]))
    assert abs(across[np.triu_indices(32, 1)]).max() < 0.07
    # Of the pairs of rows that share a batch in one epoch, as many share one in the next as chance would have it.
    for before, after in pairwise(places // 50):
        shared = np.bincount(before * 100 + after)
        assert 0.8 < (shared * (shared - 1)).sum() / (5000 * 49 * 49 / 4999) < 1.2


@pytest.mark.parametrize(("size", "gathered", "copied"), [(7, 100, 2**19), (7, 100, 0), (30, 10, 0)])
def test_shuffled_batches_follow_the_rule_however_they_are_gathered(backend, monkeypatch, size, gathered, copied):
    monkeypatch.setattr(batches, "GATHERED", gathered)
    monkeypatch.setattr("logreg_xp._core.problem.SMALL", copied)
    jax.clear_caches()
    (X, y), rng = make(101, 3, 3, raw=False), np.random.default_rng(0)
    soft, offset, weights = 0.7 * np.eye(3)[y] + 0.1, rng.normal(size=(101, 3)), rng.uniform(0.5, 2, 101)
    design, theta = np.c_[X, np.ones(101)], np.zeros((3, 4))
    for order in orders(101, 5, 2):
        for rows in np.split(order, range(size, 101, size)):
            residual = weights[rows, None] * (soft[rows] - softmax(design[rows] @ theta.T + offset[rows], axis=1))
            theta = theta + 0.02 * (residual.T @ design[rows] - len(rows) / 101 * theta * [1, 1, 1, 0])
    solver = lx.GradientAscent(0.02, size, average=False, seed=5)
    result = lx.fit(X, soft, sample_weight=weights, offset=offset, solver=solver, max_iter=2, backend=backend)
    np.testing.assert_allclose(np.c_[result.coef, result.intercept], theta, atol=1e-12)


def test_batches_without_a_tolerance_still_report_their_last_gradient(backend):
    options = {"solver": lx.GradientAscent(0.1, 16), "max_iter": 4, "backend": backend}
    untested, tested = (lx.fit(*make(raw=False), tol=tol, **options) for tol in (0.0, 1e-30))
    assert untested.grad_norm == tested.grad_norm and (untested.coef == tested.coef).all() and untested.n_iter == 4
