"""The hand-derived gradient and Hessian, against the formula and against autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import make, make_counts
from scipy.special import log_softmax, softmax

import logreg_xp as lx
from logreg_xp._api.prepare import prepare
from logreg_xp._backend import numpy_backend
from logreg_xp._core.problem import objective_of
from logreg_xp._model import design, likelihood

classes = pytest.mark.parametrize("k", [2, 4])
scales = pytest.mark.parametrize("scale", [0.0, 1.0, 1000.0])


def case(k, scale):
    rng, (X, y), rows = np.random.default_rng(1), make(60, 3, k, raw=False), 1 if k == 2 else k
    return scale * rng.normal(size=(rows, 3)), scale * rng.normal(size=rows), X, y, rng.uniform(0, 3, 60)


@classes
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_likelihood_and_gradient_are_the_formula(run, k, dtype):
    for scale in (0.0, 1.0, 1000.0):
        coef, intercept, X, y, weights = case(k, scale)
        table = X @ coef.T + intercept
        table = np.c_[np.zeros(60), table] if k == 2 else table
        residual = (weights[:, None] * (np.eye(k)[y] - softmax(table, axis=1)))[:, -len(coef) :]
        arguments, tol = (coef, intercept, X.astype(dtype), y, weights), 1e-11 if dtype == np.float64 else 2e-4
        d_coef, d_intercept = run(lx.gradient, *arguments)
        assert d_coef.dtype == dtype
        np.testing.assert_allclose(np.c_[d_coef, d_intercept], residual.T @ np.c_[X, np.ones(60)], atol=tol)
        np.testing.assert_allclose(
            run(lx.log_likelihood, *arguments), weights @ log_softmax(table, 1)[np.arange(60), y], rtol=tol
        )


@classes
@scales
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_autodiff_agrees(k, scale, dtype):
    coef, intercept, X, y, weights = case(k, scale)
    report = lx.check_gradient(coef, intercept, X.astype(dtype), y, weights)
    assert report.ok and "agrees" in repr(report)


def test_autodiff_agrees_on_sparse_rows_proportions_and_offsets():
    X, y = make_counts()
    assert lx.check_gradient(np.full((1, 60), 0.1), [0.2], X, 0.1 + 0.7 * y, offset=np.linspace(-1, 1, 300)).ok


@classes
def test_a_wrong_gradient_is_caught(k, monkeypatch):
    family = likelihood.Binary if k == 2 else likelihood.Multinomial
    right = family.residual
    monkeypatch.setattr(family, "residual", lambda self, link: 1.0001 * right(self, link))
    report = lx.check_gradient(*case(k, 1.0))
    assert not report.ok and "DIFFERS" in repr(report)


@pytest.mark.parametrize("product", ["matvec", "rmatvec"])
@pytest.mark.parametrize(("kind", "n"), [("Centred", 300), ("Dense", 200_000), ("Sparse", 300), ("blocks", 200_000)])
def test_a_wrong_product_is_caught(kind, n, product, monkeypatch):
    """Small dense rows are copied, large ones go through NumPy's own products in blocks, and sparse ones stay."""
    X, y = make_counts(n, 4, density=0.5) if kind == "Sparse" else make(n, raw=False)
    model = np.full((1, 4), 0.3), np.ones(1)
    assert lx.check_gradient(*model, X, y).ok
    honest = lx.fit(X, y, solver=lx.GradientAscent(1.0), max_iter=2).coef, lx.fit(X, y, max_iter=1).grad_norm

    owner = type(numpy_backend(np.float64)) if kind == "blocks" else getattr(design, kind)
    right = getattr(owner, product)
    monkeypatch.setattr(owner, product, lambda *arguments: 1.001 * right(*arguments))
    jax.clear_caches()
    assert not lx.check_gradient(*model, X, y).ok
    # Both solvers ran the same wrong product.
    assert (lx.fit(X, y, solver=lx.GradientAscent(1.0), max_iter=2).coef != honest[0]).all()
    assert lx.fit(X, y, max_iter=1).grad_norm != honest[1]
    monkeypatch.undo()
    jax.clear_caches()


def test_every_solver_calls_the_one_gradient(monkeypatch):
    def fail(*arguments):
        raise NotImplementedError

    X, y = make()
    monkeypatch.setattr(likelihood, "gradient", fail)
    for options in ({}, {"l1_ratio": 1.0}, {"alpha": 0.0, "firth": True}, {"solver": lx.GradientAscent(batch_size=9)}):
        with pytest.raises(NotImplementedError):
            lx.fit(X, y, **options)
    with pytest.raises(NotImplementedError):
        lx.check_gradient(np.zeros((1, 4)), [0.0], X, y)


@classes
@scales
def test_hessian_agrees_with_autodiff(k, scale):
    coef, intercept, X, y, weights = case(k, scale)
    request, theta = prepare(X, y, sample_weight=weights, n_classes=k), np.c_[coef, intercept]
    objective = objective_of(request.be, request.problem._replace(centre=np.zeros(3)), request.options)

    def loss(theta):
        return -lx.log_likelihood(theta[:, :-1], theta[:, -1], X, y, weights)

    expected = jax.jit(jax.hessian(loss))(jnp.asarray(theta)).reshape(theta.size, -1)
    np.testing.assert_allclose(objective.hessian(theta, np.float64), expected, atol=1e-10)
    product = objective.dataset.hessian_product(theta, np.cos(theta + 1))
    np.testing.assert_allclose(product.ravel(), expected @ np.cos(theta + 1).ravel(), atol=1e-10)


def test_a_well_fitted_row_keeps_its_relative_precision():
    assert lx.log_likelihood([[50.0]], [0.0], [[1.0]], [1]) == pytest.approx(-np.exp(-50), rel=1e-12, abs=0)
    assert lx.gradient([[50.0], [0.0], [0.0]], [0.0] * 3, [[1.0]], [0])[1][0] == pytest.approx(
        2 * np.exp(-50), rel=1e-12, abs=0
    )


@pytest.mark.parametrize("function", [lx.log_likelihood, lx.gradient])
def test_a_bad_label_under_traced_weights_gives_nan_unless_its_row_is_padding(function):
    jax = pytest.importorskip("jax")
    X, y, model = np.arange(4.0)[:, None], np.array([0, 1, 0, -1]), (np.array([[0.5]]), np.zeros(1))
    traced = jax.jit(lambda weights: function(*model, X, y, weights))
    assert all(np.isnan(part).all() for part in jax.tree.leaves(traced(np.ones(4))))
    padded, short = traced(np.array([1.0, 1.0, 1.0, 0.0])), function(*model, X[:3], y[:3])
    for got, expected in zip(jax.tree.leaves(padded), jax.tree.leaves(short), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)
