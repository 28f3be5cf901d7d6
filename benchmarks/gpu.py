"""The GPU race: ``python -m benchmarks.gpu``. With ``--small`` it runs on a CPU too.

Every library gets float32 arrays that are already on the device, in its own format, and is timed
warm. Libraries that are not installed are named and left out.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter
from typing import Any

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # scikit-learn's Array API path needs it before SciPy loads.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The libraries share the card.

import jax
import jax.numpy as jnp
import numpy as np
from jax import random

import logreg_xp as lx
from logreg_xp._backend import to_numpy

from .calibrate import TOLERANCES
from .gpu_peers import PEERS, Peer, cost
from .scoring import ACCURACY
from .timing import in_turns

#: A peer whose fit takes longer than this many seconds is given no tighter tolerance.
PATIENCE = 4.0


def _labels(key: Any, X: Any, k: int) -> Any:
    """Labels from a model whose scores have a standard deviation of 2."""
    first, second = random.split(key)
    scores = X @ random.normal(first, (X.shape[1], 1 if k == 2 else k))
    scores = 2 * (scores - scores.mean(axis=0)) / scores.std()
    return random.categorical(second, jnp.pad(scores, ((0, 0), (int(k == 2), 0))))


def independent(keys: Any, n: int, p: int, k: int) -> tuple[Any, Any]:
    X = random.normal(keys[0], (n, p))
    return X, _labels(keys[1], X, k)


def correlated(keys: Any, n: int, p: int, k: int) -> tuple[Any, Any]:
    """Each column has correlation 0.8 with the one before."""
    mix = np.linalg.cholesky(0.8 ** abs(np.arange(p) - np.arange(p)[:, None]))
    X = random.normal(keys[0], (n, p)) @ mix.T.astype(np.float32)
    return X, _labels(keys[1], X, k)


def embeddings(keys: Any, n: int, p: int, k: int) -> tuple[Any, Any]:
    """Unit vectors around one centre per class, with a decaying spectrum."""
    y, rotation = random.randint(keys[0], (n,), 0, k), np.linalg.qr(np.random.default_rng(0).normal(size=(p, p)))[0]
    X = (0.2 * random.normal(keys[1], (k, p))[y] + random.normal(keys[2], (n, p)) + 0.5) * jnp.arange(1, p + 1) ** -0.5
    X = X @ rotation.astype(np.float32)
    return X / jnp.linalg.norm(X, axis=1, keepdims=True), y


#: Each workload's maker, rows, columns and classes.
WORKLOADS = {
    "tall": (independent, 10_000_000, 100, 2),
    "embeddings": (embeddings, 1_000_000, 768, 100),
    "classes": (correlated, 2_000_000, 100, 10),
    "medium": (correlated, 500_000, 500, 2),
    "small": (correlated, 50_000, 50, 2),
}


def make(name: str, small: bool = False) -> tuple[Any, Any, int]:
    """X, y and the number of classes. They are drawn on the device, as the host would take minutes."""
    maker, n, p, k = WORKLOADS[name]
    n, p, k = (3000, 20, min(k, 4)) if small else (n, p, k)
    return *jax.jit(partial(maker, n=n, p=p, k=k))(random.split(random.key(0), 3)), k


def score(model: tuple[Any, Any], X: Any, y: Any) -> float:
    """A model's objective, in float64."""
    with jax.enable_x64(True):
        return float(jax.jit(cost)(tuple(to_numpy(part).astype(float) for part in model[:2]), X, y))


def loosest(fit: Peer, reaches: Callable[[Any], bool]) -> float | None:
    """The loosest tolerance at which a peer reaches the optimum, if there is one."""
    fit(TOLERANCES[0])
    for tol in TOLERANCES[:15]:
        start = perf_counter()
        if reaches(fit(tol)):
            return tol
        if perf_counter() - start > PATIENCE:
            break
    return None


def race(name: str, small: bool) -> None:
    X, y, k = make(name, small)
    print(f"\n{name}: {X.shape[0]:,} × {X.shape[1]:,}, {k} classes")
    start = perf_counter()
    train = jax.jit(partial(lx.fit, n_classes=k)).lower(X, y).compile()
    spare = train.memory_analysis().temp_size_in_bytes / X.nbytes
    print(f"  compiled in {perf_counter() - start:.1f} s, with temporaries of {spare:.2f} times X")

    calls = {"logreg_xp under jit": lambda: jax.block_until_ready(train(X, y))}
    for module in filter(find_spec, ("torch", "cupy")):
        calls[f"logreg_xp on {module}"] = partial(lx.fit, *map(import_module(module).from_dlpack, (X, y)), n_classes=k)
    results = {who: call() for who, call in calls.items()}
    scores = [score(result, X, y) for result in results.values()]
    best = min(scores)
    assert all(result.converged for result in results.values()) and max(scores) <= best * (1 + ACCURACY)

    def reaches(model: Any) -> bool:
        value = score(model, X, y)
        assert not value < best * (1 - ACCURACY), "a peer went below the proved optimum"
        return value <= best * (1 + ACCURACY)

    for who, (module, peer) in PEERS.items():
        if not find_spec(module):
            print(f"  {who}: not installed")
        elif tol := loosest(fit := peer(X, y, k), reaches):
            calls[who] = partial(fit, tol)
        else:
            print(f"  {who}: never reached the optimum")
    times = in_turns(calls, patience=3.0, pause=0.0)
    for who, seconds in times.items():
        steps = f", {int(results[who].n_iter)} steps" if who in results else ""
        print(f"  {who}: {1e3 * seconds:.1f} ms, {seconds / times['logreg_xp under jit']:.2f}x{steps}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), help=f"some of {', '.join(WORKLOADS)}")
    parser.add_argument("--small", action="store_true", help="a few thousand rows, to check that it runs")
    arguments = parser.parse_args()
    if not arguments.small and jax.default_backend() != "gpu":
        parser.error("JAX sees no GPU: install the gpu extra, or pass --small.")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    for name in arguments.names:
        race(name, arguments.small)


if __name__ == "__main__":
    main()
