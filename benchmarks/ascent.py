"""Gradient ascent against a loop that does nothing but its arithmetic, and against scikit-learn's SGD."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import SGDClassifier

import logreg_xp as lx

from .features import Row, versus
from .workloads import Workload, independent

RATE = 0.05


def _gradient(xp: Any, design: Any, y: Any, w: Any, ridge: Any) -> Any:
    return (y - 1 / (1 + xp.exp(-(design @ w)))) @ design - ridge * w


def _bare(work: Workload, size: int | None, epochs: int) -> np.ndarray:
    """The same rule with a ridge of 1, as it would be typed into a notebook. Only full batches test the gradient."""
    (n, p), rng = work.X.shape, np.random.default_rng(0)
    design, y, w = np.c_[work.X, np.ones(n)], work.y.astype(float), np.zeros(p + 1)
    ridge = np.r_[np.ones(p), 0.0] * (size or n) / n
    for _ in range(epochs):
        if size is None:
            gradient = _gradient(np, design, y, w, ridge)
            w = w + RATE / n * gradient
            if np.linalg.norm(gradient) == 0:
                break
            continue
        order = rng.permutation(n)
        for start in range(0, n, size):
            rows = order[start : start + size]
            w = w + RATE / len(rows) * _gradient(np, design[rows], y[rows], w, ridge)
    return w


def _on_numpy(work: Workload, size: int | None, epochs: int) -> Row:
    ours = partial(lx.fit, work.X, work.y, solver=lx.GradientAscent(RATE, size), tol=0.0, max_iter=epochs)
    # Batches come in another order, so their answers agree only roughly.
    np.testing.assert_allclose(ours().coef[0], _bare(work, size, epochs)[:-1], atol=1e-9 if size is None else 1.0)
    batches = {None: "full batches", 1: "row by row"}.get(size, f"batches of {size}")
    what = f"NumPy, {work.shape}, {batches}, {epochs:,} epochs"
    return versus(what, ours, {"a bare loop": partial(_bare, work, size, epochs)})


def _full_under_jit(work: Workload, epochs: int) -> Row:
    n, p = work.X.shape
    X, y, design, ridge = jax.device_put((work.X, work.y, np.c_[work.X, np.ones(n)], np.r_[np.ones(p), 0.0]))

    def step(design: Any, y: Any, state: Any) -> Any:
        gradient = _gradient(jnp, design, y, state[0], ridge)
        return state[0] + RATE / n * gradient, jnp.linalg.norm(gradient), state[2] + 1

    @jax.jit
    def bare(design: Any, y: Any) -> Any:
        start = jnp.zeros(p + 1), jnp.inf, 0
        return jax.lax.while_loop(lambda s: (s[1] > 0) & (s[2] < epochs), partial(step, design, y), start)

    ours = jax.jit(partial(lx.fit, n_classes=2, solver=lx.GradientAscent(RATE), tol=0.0, max_iter=epochs))
    np.testing.assert_allclose(ours(X, y).coef[0], bare(design, y)[0][:-1], atol=1e-9)
    return versus(
        f"jit, {work.shape}, full batches, {epochs:,} epochs",
        lambda: jax.block_until_ready(ours(X, y)),
        {"a bare jitted loop": lambda: jax.block_until_ready(bare(design, y))},
    )


def _rows_under_jit(work: Workload, epochs: int) -> Row:
    ours = jax.jit(partial(lx.fit, n_classes=2, solver=lx.GradientAscent(RATE, 1), tol=0.0, max_iter=epochs))
    arguments, options = jax.device_put((work.X, work.y)), {"learning_rate": "constant", "eta0": RATE, "tol": None}

    def theirs() -> Any:
        with warnings.catch_warnings(action="ignore"):
            return SGDClassifier("log_loss", alpha=1 / len(work.y), max_iter=epochs, **options).fit(work.X, work.y)

    what = f"jit, {work.shape}, row by row, {epochs} epochs"
    return versus(what, lambda: jax.block_until_ready(ours(*arguments)), {"SGDClassifier": theirs})


def ascent(rng: np.random.Generator) -> list[Row]:
    tiny, medium, large = (independent(rng, *shape) for shape in ((120, 4), (20_000, 20), (500_000, 50)))
    runs = [(tiny, None, 10_000), (tiny, 32, 1000), (tiny, 1, 100), (medium, None, 200), (medium, 1024, 50)]
    runs += [(medium, 32, 10), (medium, 1, 2), (large, None, 40), (large, 20_000, 5)]
    return [
        *(_on_numpy(*run) for run in runs),
        _full_under_jit(tiny, 10_000),
        *(_rows_under_jit(work, 10) for work in (independent(rng, 1000, 10), medium, large)),
    ]
