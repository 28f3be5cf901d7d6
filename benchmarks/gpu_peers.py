"""The rivals on a GPU. Each takes JAX arrays, shares their memory, and gives a function from a tolerance to a model."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
import sklearn
from sklearn.linear_model import LogisticRegression

Peer = Callable[[float], tuple[Any, Any]]
MAX_ITER = 1000


def cost(model: tuple[Any, Any], X: Any, y: Any) -> Any:
    """The objective at ``alpha=1``."""
    scores = jnp.matmul(X, model[0].T, precision="highest") + model[1]
    if scores.shape[1] == 1:
        return optax.sigmoid_binary_cross_entropy(scores[:, 0], y).sum() + (model[0] ** 2).sum() / 2
    return optax.softmax_cross_entropy_with_integer_labels(scores, y).sum() + (model[0] ** 2).sum() / 2


def on_torch(X: Any, y: Any, k: int) -> Peer:
    import torch

    X, y = torch.from_dlpack(X), torch.from_dlpack(y)

    def fit(tol: float) -> tuple[Any, Any]:
        with sklearn.config_context(array_api_dispatch=True), warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(solver="lbfgs", tol=tol, max_iter=MAX_ITER).fit(X, y)
        return model.coef_.cpu().numpy(), model.intercept_.cpu().numpy()

    return fit


def on_cuml(X: Any, y: Any, k: int) -> Peer:
    import cuml
    import cupy

    X, y = cupy.from_dlpack(X), cupy.from_dlpack(y.astype(X.dtype))

    def fit(tol: float) -> tuple[Any, Any]:
        model = cuml.LogisticRegression(tol=tol, max_iter=MAX_ITER, output_type="numpy").fit(X, y)
        return model.coef_, model.intercept_

    return fit


def on_optax(X: Any, y: Any, k: int) -> Peer:
    solver = optax.lbfgs()

    @jax.jit
    def fit(X: Any, y: Any, tol: float) -> Any:
        def loss(model: Any) -> Any:
            return cost(model, X, y) / len(y)

        def step(carry: Any) -> Any:
            model, state = carry
            value, gradient = optax.value_and_grad_from_state(loss)(model, state=state)
            updates, state = solver.update(gradient, state, model, value=value, grad=gradient, value_fn=loss)
            return optax.apply_updates(model, updates), state

        def going(carry: Any) -> Any:
            count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < MAX_ITER) & (optax.tree.norm(gradient) > tol))

        start = jnp.zeros((1 if k == 2 else k, X.shape[1]), X.dtype), jnp.zeros(1 if k == 2 else k, X.dtype)
        return jax.lax.while_loop(going, step, (start, solver.init(start)))[0]

    return lambda tol: jax.block_until_ready(fit(X, y, tol))


#: The module that each needs, and its maker.
PEERS = {"optax L-BFGS": ("optax", on_optax), "scikit-learn on PyTorch": ("torch", on_torch), "cuML": ("cuml", on_cuml)}
