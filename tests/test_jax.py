"""The fit as a JAX function: jit, vmap, grad, and JAX's precision settings."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import log_odds_gap, make, make_counts, python, reference

import logreg_xp as lx
from logreg_xp._backend.jax import CPU
from logreg_xp._core import fit as core


def test_vmap_over_everything_with_a_status_each():
    sets = [make(seed=seed) for seed in range(4)]
    X, y = (np.stack(part) for part in zip(*sets, strict=True))
    weights, alphas = np.random.default_rng(0).poisson(1.0, y.shape), np.array([0.5, 50.0, 0.0, 1.0])
    y[2], X[3, 0, 0] = X[2, :, 0] > X[2, :, 0].mean(), np.nan
    results = jax.vmap(lambda X, y, w, alpha: lx.fit(X, y, sample_weight=w, alpha=alpha, n_classes=2))(
        X, y, weights, alphas
    )
    assert results.status.tolist() == [0, 0, lx.Status.SEPARATED, lx.Status.INVALID_INPUT]
    for i in range(2):
        alone = lx.fit(X[i], y[i], sample_weight=weights[i], alpha=alphas[i])
        assert (
            log_odds_gap(jax.tree.map(lambda leaf, i=i: leaf[i], results), alone, X[i]) < 1e-8
            and results.n_iter[i] == alone.n_iter
        )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((80, 4, 2), {}),
        ((80, 4, 3), {"fit_intercept": False}),
        ((80, 8, 2), {"l1_ratio": 1.0}),
        ((80, 8, 3), {"l1_ratio": 0.7}),
        ((20, 100, 2), {}),
    ],
)
def test_grad_matches_finite_differences(shape, options):
    X, y = make(*shape)
    rng = np.random.default_rng(0)
    inputs, probe = (np.array(4.0), rng.uniform(0.5, 2, len(y)), X), rng.normal(size=X.shape[1])

    def value(alpha, weights, X):
        result = lx.fit(X, y, alpha=alpha, sample_weight=weights, tol=1e-11, **options)
        return (result.coef[0] @ probe) ** 2 + result.intercept[-1]

    for index, slope in enumerate(jax.jit(jax.grad(value, (0, 1, 2)))(*inputs)):
        step = 1e-5 * rng.normal(size=slope.shape)
        up, down = (value(*inputs[:index], inputs[index] + sign * step, *inputs[index + 1 :]) for sign in (1, -1))
        assert float((slope * step).sum()) == pytest.approx((up - down) / 2, rel=1e-4)


def test_second_derivatives_sparse_rows_and_no_optimum():
    X, y = make_counts(100, 10, density=0.5)

    def value(alpha, **options):
        return lx.fit(X, y, alpha=alpha, tol=1e-11, **options).coef[0, 0]

    expected = (value(2.001) - 2 * value(2.0) + value(1.999)) / 1e-6
    assert float(jax.jit(jax.hessian(value))(2.0)) == pytest.approx(expected, rel=1e-4)
    assert np.isnan(jax.grad(value)(2.0, max_iter=1))


def test_every_product_is_real_float32_and_nothing_calls_back():
    X, y = make(k=3)
    train = jax.jit(jax.value_and_grad(lambda alpha, X: lx.fit(X, y, alpha=alpha).coef[0, 0]))
    text = train.lower(np.float32(1), X.astype(np.float32)).as_text()
    products = re.findall(r"dot_general.*", text)
    assert products and all("HIGHEST" in line for line in products) and "callback" not in text


def test_new_values_and_estimators_do_not_compile_again(monkeypatch):
    traces, fit, (X, y) = [], core._fit, make(302)
    monkeypatch.setattr(core, "_fit", lambda *arguments: traces.append(1) or fit(*arguments))
    for options in ({}, {"alpha": 2, "tol": 1e-5}, {"C": np.float32(3), "tol": 1e-4, "max_iter": 77}):
        lx.LogisticRegression(backend="jax", **options).fit(X, y)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("shape", "k", "most"), [((1000, 10), 2, 260), ((500_000, 50), 2, 600), ((9000, 250), 10, 750)]
)
def test_the_compiled_program_stays_small(shape, k, most):
    """Compiling takes a few milliseconds for each kernel."""
    X, y = jax.ShapeDtypeStruct(shape, float), jax.ShapeDtypeStruct(shape[:1], int)
    program = jax.jit(lambda X, y: lx.fit(X, y, n_classes=k)).lower(X, y).compile().as_text()
    assert 0 < program.count(" fusion(") <= most


@pytest.mark.parametrize(
    ("n", "k", "options"),
    [(3001, 2, {"alpha": 0.0}), (3000, 3, {}), (30_011, 3, {}), (3001, 2, {"alpha": 20.0, "l1_ratio": 1.0})],
)
def test_windows_count_each_row_once(monkeypatch, n, k, options):
    monkeypatch.setattr("logreg_xp._backend.jax.CPU", CPU._replace(window=2**10))
    X, y = make(n, 5, k)
    rng = np.random.default_rng(0)
    options = options | {"sample_weight": rng.uniform(0, 2, n), "offset": rng.normal(size=(n, k)[: k - 1]), "tol": 1e-7}
    result = lx.fit(X, y, backend="jax", **options)
    assert result.converged and log_odds_gap(result, lx.fit(X, y, **options), X) < 1e-6


def test_a_compiled_sample_that_misses_a_column_gives_way_to_all_rows():
    X, y = make(60_000, 5)
    X[:, 0] = np.arange(60_000) < 3
    y[:3] = 0, 1, 1
    result = lx.fit(X, y, alpha=0.0, backend="jax")
    assert result.converged and log_odds_gap(result, reference(X, y, alpha=0), X) < 0.01


def test_results_come_back_in_the_kind_of_x():
    X, y = make()
    assert type(lx.fit(X, y, backend="jax").coef) is np.ndarray
    assert isinstance(lx.fit(jnp.asarray(X), y, backend="numpy").coef, jax.Array)


def test_default_settings_keep_float64_and_stay_as_they_were():
    python("""
import numpy as np, logreg_xp as lx, jax, jax.numpy as jnp
from numpy.testing import assert_allclose as close
rng = np.random.default_rng(0)
u = rng.random(500)
X, y = (1.7e9 + 100 * u)[:, None], (rng.random(500) < u).astype(int)
plain = lx.fit(X, y)
close(lx.fit(X, y, backend="jax").coef, plain.coef, rtol=1e-3)
close(lx.path(X, y, [1.0], backend="jax").coef[0], plain.coef, rtol=1e-3)
close(lx.LogisticRegressionCV(alphas=[1.0], backend="jax").fit(X, y).coef_, plain.coef, rtol=1e-3)
close(lx.LogisticRegression(backend="jax").partial_fit(X, y).coef_, plain.coef, rtol=1e-3)
close(*(lx.bootstrap(X, y, n_resamples=9, backend=name).se for name in ("jax", "numpy")), rtol=1e-3)
models = (lx.LogisticRegression(alpha=0, backend=name).fit(X, y) for name in ("jax", "numpy"))
close(*(model.summary(X, y).se for model in models), rtol=1e-6)
assert lx.check_gradient(plain.coef, plain.intercept, X, y).ok
assert not jax.config.jax_enable_x64 and jax.config.jax_default_matmul_precision is None

# Inside the user's own transforms JAX's float32 rules, closed-over NumPy and JAX arrays included.
X, labels = u[:, None], jnp.asarray(y)
slope = jax.jit(jax.grad(lambda alpha: lx.fit(X, labels, alpha=alpha).coef[0, 0]))(1.0)
close(slope, (lx.fit(X, y, alpha=1.01).coef - lx.fit(X, y, alpha=0.99).coef)[0, 0] / 0.02, rtol=1e-2)
assert jax.jit(lambda: lx.fit(X, y, backend="jax"))().coef.dtype == np.float32
""")
