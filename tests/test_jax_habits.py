"""What people who work in JAX expect: padding, soft labels, absent classes, keys, export, and Ctrl-C."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import log_odds_gap, make, python, reference

import logreg_xp as lx


def as_rows(X, counts):
    n, k = counts.shape
    return X.repeat(k, axis=0), np.tile(np.arange(k), n), counts.ravel()


def test_boolean_labels(run_once):
    X, y = make()
    assert log_odds_gap(run_once.fit(X, y > 0), reference(X, y), X) < 2e-3


@pytest.mark.parametrize(("k", "label"), [(2, -1), (3, 99), (3, np.nan), (3, 0.5)])
def test_rows_of_weight_zero_may_have_any_label(run_once, k, label):
    X, y = make(k=k)
    padded, labels, weights = np.r_[X, X[:9] * 0], np.r_[y, np.full(9, label)], np.r_[np.ones(300), np.zeros(9)]
    result = run_once(lx.fit, padded, labels, sample_weight=weights, n_classes=k)
    assert result.converged and log_odds_gap(result, reference(X, y), X) < 2e-3
    assert lx.fit(padded, labels, sample_weight=weights).coef.shape == result.coef.shape


def test_a_bad_label_with_weight_is_still_refused():
    X, y = make(k=3)
    y[:2], weights = -1, np.r_[0.0, np.ones(299)]
    with pytest.raises(ValueError, match=r"labels 0\.\.K-1, but has -1"):
        lx.fit(X, y, sample_weight=weights)
    assert jax.jit(lambda w: lx.fit(X, y, sample_weight=w, n_classes=3))(weights).status == lx.Status.INVALID_INPUT


@pytest.mark.parametrize("k", [2, 4])
def test_a_table_of_counts_is_a_row_for_each_class(run_once, k):
    X, y = make(k=k)
    rng = np.random.default_rng(0)
    counts, weights = rng.poisson(0.3 + 2 * np.eye(k)[y]), rng.uniform(0, 2, 300)
    rows, labels, each = as_rows(X, counts * weights[:, None])
    result = run_once(lx.fit, X, counts, sample_weight=weights)
    assert result.converged and log_odds_gap(result, reference(rows, labels, weights=each), X) < 2e-3
    model = result.coef / 2, result.intercept / 2
    for function in (lx.log_likelihood, lx.gradient, lx.gap)[: 3 if run_once.name == "numpy" else 2]:
        found, expected = run_once(function, *model, X, counts, weights), function(*model, rows, labels, each)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), found, expected)


@pytest.mark.parametrize("options", [{"alpha": 5.0, "l1_ratio": 1.0}, {"alpha": 0.0}, {"solver": lx.GradientAscent()}])
def test_soft_labels_with_every_solver(options):
    X, y = make(k=3, raw=False)
    soft = 0.7 * np.eye(3)[y] + 0.1
    rows, labels, weights = as_rows(X, soft)
    ours, theirs = lx.fit(X, soft, **options), lx.fit(rows, labels, sample_weight=weights, **options)
    assert ours.converged and log_odds_gap(ours, theirs, X) < 5e-3
    assert lx.check_gradient(ours.coef / 2, ours.intercept, X, soft).ok


def test_soft_labels_separate_only_where_a_class_is_never_shared():
    X = np.repeat([[0.0], [1.0], [2.0]], 5, axis=0)
    shared = np.repeat([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]], 5, axis=0)
    apart = np.repeat([[0.6, 0.4, 0.0], [0.4, 0.6, 0.0], [0.0, 0.0, 1.0]], 5, axis=0)
    assert [lx.fit(X, y, alpha=0.0).status for y in (shared, apart)] == [lx.Status.CONVERGED, lx.Status.SEPARATED]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.full((300, 3), -1.0), {}, "at least 0"),
        (np.full((300, 3), np.nan), {}, "finite"),
        (np.ones((299, 3)), {}, "Inconsistent lengths"),
        (np.ones((300, 3)), {"n_classes": 4}, "one for each of 4 classes"),
    ],
)
def test_a_bad_table_of_labels_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        lx.fit(make()[0], y, **options)


def test_the_fit_is_differentiable_in_soft_labels():
    X, y = make(80, k=3)
    soft, step = 0.7 * np.eye(3)[y] + 0.1, 1e-5 * np.random.default_rng(0).normal(size=(80, 3))

    def value(soft):
        return lx.fit(X, soft, tol=1e-11).coef[0, 0]

    expected = (value(soft + step) - value(soft - step)) / 2
    assert float((jax.jit(jax.grad(value))(soft) * step).sum()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("shape", [(60, 4), (12, 100)])
def test_an_absent_class_leaves_the_derivatives_of_the_fit_without_it(shape):
    X, y = make(*shape, k=3, raw=False, seed=1)

    def model(scale, k):
        result = lx.fit(X * scale, y, n_classes=k, tol=1e-6)
        return jnp.column_stack([result.coef, result.intercept]), result.status

    with_it, status = jax.jit(jax.jacrev(lambda scale: model(scale, 4), has_aux=True))(0.7)
    assert status == lx.Status.SEPARATED and not with_it[3].any()
    np.testing.assert_allclose(with_it[:3], (model(0.701, 3)[0] - model(0.699, 3)[0]) / 0.002, atol=1e-4)


def test_one_class_has_no_slope_and_an_unfinished_fit_still_has_nan():
    X, y = make(60)
    slope = jax.jit(jax.grad(lambda alpha, y, steps: lx.fit(X, y, alpha=alpha, n_classes=2, max_iter=steps).coef.sum()))
    assert slope(1.0, y * 0, 100) == 0 and np.isnan(slope(1.0, y, 1))


def test_an_exported_fit_runs_in_another_process(tmp_path):
    X, y = make(k=3)
    exported = jax.export.export(jax.jit(lambda X, y: lx.fit(X, y, n_classes=3, history=True, max_iter=30)))(X, y)
    (tmp_path / "fit").write_bytes(exported.serialize())
    np.savez(tmp_path / "data.npz", X=X, y=y)
    code = """
import sys, pathlib, jax, numpy as np, logreg_xp
jax.config.update("jax_enable_x64", True)
data, fit = np.load(sys.argv[1] + "/data.npz"), jax.export.deserialize(pathlib.Path(sys.argv[1], "fit").read_bytes())
fit.call(data["X"], data["y"]).save(sys.argv[1] + "/result")
"""
    python(code, tmp_path)
    assert log_odds_gap(lx.load(tmp_path / "result"), reference(X, y), X) < 2e-3


@pytest.mark.parametrize("k", [2, 3])
def test_an_exported_prediction_takes_any_number_of_rows(k):
    X, y = make(k=k)
    model, offset = lx.fit(X, y), np.ones((300, k)[: k - 1]).cumsum(axis=-1) / 100
    (n,) = jax.export.symbolic_shape("n")
    shapes = (jax.ShapeDtypeStruct((n, *part.shape[1:]), part.dtype) for part in (X, offset))
    served = jax.export.export(jax.jit(lambda X, offset: lx.predict_proba(model, X, offset=offset)))(*shapes)
    for rows in (1, 300):
        expected = lx.predict_proba(model, X[:rows], offset=offset[:rows])
        np.testing.assert_allclose(served.call(X[:rows], offset[:rows]), expected)


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey, jnp.int32])
def test_a_key_gives_the_same_shuffle_traced_or_not(make_key, tmp_path):
    X, y = make(raw=False)

    def train(seed):
        return lx.fit(X, y, solver=lx.GradientAscent(batch_size=32, seed=seed), max_iter=2).coef

    traced = jax.jit(jax.vmap(train))(jnp.stack([make_key(0), make_key(1)]))
    np.testing.assert_allclose(traced, [train(make_key(0)), train(make_key(1))], rtol=1e-9)
    assert abs(traced[0] - traced[1]).max() > 1e-6
    model = lx.LogisticRegression(solver=lx.GradientAscent(seed=make_key(1))).fit(X, y)
    model.save(tmp_path / "model")
    assert lx.load(tmp_path / "model").solver == model.solver


def test_a_batch_of_results_predicts():
    X, y = make(k=3)
    fits = jax.vmap(lambda alpha: lx.fit(X, y, alpha=alpha))(jnp.array([0.1, 100.0]))
    second = lx.predict_proba(jax.tree.map(lambda leaf: leaf[1], fits), X)
    np.testing.assert_allclose(lx.predict_proba(fits, X)[1], second)
    np.testing.assert_allclose(lx.predict_proba(fits, np.stack([X * 0, X]))[1], second)


def test_ctrl_c_ends_a_compiled_fit_and_keeps_the_model():
    python("""
import _thread, signal, threading, numpy as np, logreg_xp as lx
from logreg_xp._backend import interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(2000, 50))
y = X[:, 0] + X[::-1, 0] > 0
model = lx.LogisticRegression(backend="jax").fit(X, y)
before, asked, answer = model.coef_.copy(), threading.Event(), interrupts._is_awaited
interrupts._is_awaited = lambda *arguments: asked.set() or answer(*arguments)
threading.Thread(target=lambda: asked.wait() and _thread.interrupt_main(), daemon=True).start()
try:
    model.set_params(solver=lx.GradientAscent(1e-9, batch_size=1), tol=0.0, max_iter=10**9).fit(X, y)
except KeyboardInterrupt:
    assert (model.coef_ == before).all() and threading.active_count() <= 3
else:
    raise AssertionError("The fit ended by itself.")
""")


def test_derivatives_that_are_not_computed_are_nan_and_not_zero():
    X, y = make(80, raw=False)

    def run_ascent(learning_rate, value, max_iter):
        start = jnp.full((1, 4), value), jnp.zeros(1)
        return lx.fit(X, y, solver=lx.GradientAscent(learning_rate), max_iter=max_iter, start=start, history=True)

    unfinished = jax.grad(lambda *values: run_ascent(*values, 3).coef.sum(), (0, 1))(1.0, 0.1)
    converged = jax.grad(lambda *values: run_ascent(*values, 1000).coef.sum(), (0, 1))(1.0, 0.1)
    history = jax.grad(lambda rate: run_ascent(rate, 0.1, 1000).history.log_likelihood[2])(1.0)
    assert np.isnan([*unfinished, history]).all() and not np.any(converged)


@pytest.mark.parametrize("solver", [None, lx.GradientAscent(1.0)])
def test_empty_batches_leave_a_scan_as_it_was(solver):
    X, y = make(80, raw=False)

    def update_model(start, row_count):
        result = lx.fit(X, y, sample_weight=jnp.arange(80) < row_count, n_classes=2, start=start, solver=solver)
        return result[:2], (result.status, result.coef)

    _, (status, coef) = jax.lax.scan(update_model, (jnp.zeros((1, 4)), jnp.zeros(1)), jnp.array([0, 80, 0]))
    assert status.tolist() == [lx.Status.INVALID_INPUT, lx.Status.CONVERGED, lx.Status.INVALID_INPUT]
    assert not coef[0].any() and (coef[2] == coef[1]).all()
    np.testing.assert_allclose(coef[1], lx.fit(X, y).coef, atol=0.01)


def test_default_solver_ignores_a_traced_start_of_nan():
    X, y = make(80, raw=False)
    result = jax.jit(lambda start: lx.fit(X, y, start=start))((jnp.full((1, 4), jnp.nan), jnp.zeros(1)))
    np.testing.assert_allclose(result.coef, lx.fit(X, y).coef, atol=1e-3)
