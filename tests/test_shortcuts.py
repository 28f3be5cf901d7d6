"""Draws, float32 copies and dropped columns change how fast the optimum is reached, never where."""

import numpy as np
import pytest
from conftest import runner
from helpers import log_odds_gap, make, reference
from scipy import sparse
from scipy.special import expit

import logreg_xp as lx
from logreg_xp._api.prepare import prepare
from logreg_xp._backend import numpy_backend, to_numpy
from logreg_xp._core.problem import Options, Problem, objective_of
from logreg_xp._model.objective import Objective
from logreg_xp._model.subsample import subsample
from logreg_xp._solvers import default
from logreg_xp._solvers.curvature import Orthant, WorkingSet
from logreg_xp._solvers.plan import Plan


def labels(rng, scores):
    return (rng.random(len(scores)) < expit(scores)).astype(int)


def uneven(kind, seed=0, n=60_000):
    """Tall data on which an even draw of rows goes wrong."""
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n, 6)), None
    if kind == "heavy tails":
        X = np.exp(2 * X) / 10
    elif kind == "rare dummies":
        X[:, 3:] = rng.random((n, 3)) < [2e-4, 1e-3, 1e-2]
    elif kind == "rare reference level":  # Rare in a direction that is no column.
        X[:, 3:] = np.eye(4)[np.where(np.arange(n) % 5000 == 7, 0, rng.integers(1, 4, n))][:, 1:]
    elif kind == "periodic":
        X[:, 3:] = np.arange(n)[:, None] % [7, 12, 24] == 3
        weights = np.ones(n)
    elif kind == "weights":
        weights = rng.lognormal(sigma=2, size=n) * (rng.random(n) < 0.5)
    return X, labels(rng, X @ [1, -1, 0.5, 0.3, -0.3, 0.2] - 6 * (kind == "rare class")), weights


KINDS = ["heavy tails", "rare dummies", "rare reference level", "periodic", "weights", "rare class"]


@pytest.mark.parametrize("kind", KINDS)
def test_uneven_rows_reach_the_optimum(kind):
    for seed in range(3):
        X, y, weights = uneven(kind, seed)
        result = lx.fit(X, y, sample_weight=weights)
        assert result.converged and log_odds_gap(result, reference(X, y, weights=weights), X) < 0.01


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "rare reference level"])
def test_a_draw_stands_for_all_rows(kind):
    X, y, weights = uneven(kind)
    whole = objective_of(numpy_backend(np.float64), Problem(X, y, weights), Options(2)).dataset
    drawn, theta = subsample(whole, 12).dataset, np.zeros((1, 7))
    assert drawn.design.n < len(y) / 4
    np.testing.assert_allclose(drawn.totals, whole.totals, rtol=0.07)
    np.testing.assert_allclose(*(np.diag(rows.hessian(theta, np.float64)) for rows in (drawn, whole)), rtol=0.12)


@pytest.mark.parametrize("library", ["strict", "torch", "cupy"])
def test_other_libraries_draw_every_row_of_a_rare_dummy_too(library):
    (X, y, _), run = uneven("rare dummies"), runner(library)
    request = prepare(run.convert(X), run.convert(y))
    with request.session():
        drawn = subsample(objective_of(request.be, request.problem, request.options).dataset, 12).dataset
    assert drawn.design.n < len(y) / 4 and to_numpy(drawn.design.X)[:, 3].sum() == X[:, 3].sum() > 5
    result = run.fit(X, y)
    assert result.converged and log_odds_gap(result, reference(X, y), X) < 0.01


@pytest.fixture
def float32_copies(monkeypatch):
    """The objectives that were copied to float32 for their first steps."""
    copied, narrowed = [], Objective.narrowed
    monkeypatch.setattr(Objective, "narrowed", lambda self: copied.append(self) or narrowed(self))
    return copied


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_a_float32_copy_costs_no_range_and_no_digits(scale, float32_copies):
    X, y = make(1500, 60, 8, raw=False)
    expected = reference(X, y, 1e-3)
    result = lx.fit(X * scale, y, alpha=1e-3 * scale**2, tol=1e-7)
    assert result.converged and bool(float32_copies) == (scale >= 1)  # A negligible penalty rules the copy out.
    np.testing.assert_allclose(result.coef * scale, expected.coef_, atol=1e-6)


def test_history_and_max_iter_count_the_float32_steps(float32_copies):
    X, y = make(1500, 60, 8)
    first, second = lx.fit(X, y, max_iter=1), lx.fit(X, y, max_iter=2, history=True)
    assert (second.status, second.n_iter) == (lx.Status.MAX_ITER, 2) and len(float32_copies) == 2
    assert second.history.log_likelihood[1] == pytest.approx(lx.log_likelihood(*first[:2], X, y), rel=1e-5)
    d_coef, d_intercept = lx.gradient(*first[:2], X, y)
    assert second.history.grad_norm[1] == pytest.approx(np.linalg.norm(np.c_[d_coef - first.coef, d_intercept]), 1e-3)


@pytest.mark.parametrize("origin", [30, 1000])
def test_a_lasso_on_rare_dummies_far_from_zero_in_float32(backend, origin):
    """NumPy turns to float64. JAX cannot, so it must say so."""
    rng = np.random.default_rng(0)
    Z = rng.random((100_000, 8)) < np.geomspace(1e-4, 0.5, 8)
    X, y = (0.37 * (Z + origin)).astype(np.float32), labels(rng, Z @ np.linspace(-1, 1, 8))
    options = {"alpha": 0.01, "l1_ratio": 0.5}
    result, expected = lx.fit(X, y, backend=backend, **options), lx.fit(X.astype(float), y, tol=1e-7, **options)
    if backend == "numpy" or result.converged:
        assert result.converged and log_odds_gap(result, expected, X) < 0.01
    else:
        assert result.status == lx.Status.PRECISION


def test_years_a_constant_and_padding_in_float32_are_no_alarm(backend):
    X, y = make(150_000, 4, raw=False)
    X = np.c_[X[:, 1:], 2000 + np.round(3 * X[:, 0]), np.ones(len(X))].astype(np.float32)
    X[-1], weights = 0, (np.arange(len(X)) < len(X) - 1).astype(float)
    result = lx.fit(X, y, sample_weight=weights, backend=backend)
    assert result.converged and log_odds_gap(result, reference(X, y, weights=weights), X[:-1]) < 0.01


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_empty_sparse_columns_stay_zero_and_change_nothing(l1_ratio):
    X, y = make(200, 6, 3)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = 0
    used, factor = np.array([3, 40, 41, 900, 5000, 9999]), np.linspace(0.5, 2, 10_000)
    spread = sparse.csr_array(X) @ sparse.eye_array(10_000, format="csr")[used]
    expected = lx.fit(X, y, l1_ratio=l1_ratio, penalty_factor=factor[used], tol=1e-8)
    start = np.full((3, 10_000), 1e-3), np.zeros(3)
    result = lx.fit(spread, y, l1_ratio=l1_ratio, penalty_factor=factor, tol=1e-8, start=start)
    assert result.converged and not np.delete(result.coef, used, axis=1).any()
    np.testing.assert_allclose(result.coef[:, used], expected.coef, atol=1e-6)


def test_separation_names_its_column_among_empty_ones():
    X, y = make(200, 2)
    spread = sparse.csr_array(np.c_[X, np.zeros((200, 500)), y * (np.arange(200) < 20)])
    result = lx.fit(spread, y, alpha=0.0)
    assert result.status == lx.Status.SEPARATED and abs(result.runaway).argmax() == 502


def test_a_lasso_on_word_counts_does_not_jam_near_zero(monkeypatch):
    monkeypatch.setattr(default, "plan_of", lambda *_: Plan((Orthant(patience=10),), memory=5))
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(60 / (np.arange(400) + 3), (5000, 400)).astype(float))
    scores = X @ (rng.normal(size=400) * (rng.random(400) < 0.2)) / 4
    y = labels(rng, scores - scores.mean())
    result = lx.fit(X, y, alpha=3.0, l1_ratio=1.0)
    pull = lx.gradient(result.coef, result.intercept, X, y)[0]
    assert result.converged and result.n_iter < 40
    assert np.where(result.coef == 0, abs(pull) - 3, abs(pull - 3 * np.sign(result.coef))).max() < 0.05


def test_first_order_steps_do_not_hide_a_word_that_only_a_well_fitted_row_tells_apart(monkeypatch):
    """Two words share their hard rows. The second is also in an easy one, so at the optimum it has all the weight."""
    X, y = make(500, 2, raw=False)
    coef, words = lx.fit(X, y).coef[0], np.zeros((500, 2))
    X[0], y[0] = 16 * coef / (coef @ coef), 1
    words[np.flatnonzero(y)[1:30]], words[0, 1] = 1, 1
    X = np.c_[X, words]
    expected = lx.fit(X, y, l1_ratio=1.0, tol=1e-9)
    monkeypatch.setattr(default, "plan_of", lambda *_: Plan((Orthant(patience=10), WorkingSet()), memory=5))
    result = lx.fit(X, y, l1_ratio=1.0)
    assert expected.coef[0, 2] == 0 and result.converged and log_odds_gap(result, expected, X) < 0.01


@pytest.mark.parametrize("order", "CF")
def test_tiled_and_sliced_products_equal_plain_ones(order):
    be, rng = numpy_backend(np.float64), np.random.default_rng(0)
    matrix, X = (
        np.asarray(rng.normal(size=(1700, 30)), order=order),
        np.asarray(rng.normal(size=(2077, 40)), order=order),
    )
    with be.session(1e9):
        np.testing.assert_allclose(be.gram(matrix), matrix @ matrix.T, atol=1e-12)
    for k in (1, 5, 20):
        coef, residual = rng.normal(size=(k, 40)), rng.normal(size=(k, 2077))
        np.testing.assert_allclose(be.matvec(coef, X), coef @ X.T, atol=1e-12)
        np.testing.assert_allclose(be.rmatvec(residual, X), residual @ X, atol=1e-11)
