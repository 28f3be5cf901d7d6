"""The default estimator, and a jitted `lx.fit`, against the fastest peer at equal accuracy."""

import json
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import sparse

import logreg_xp as lx

from .calibrate import calibrate
from .peer_environment import get_peer_versions
from .peers import list_peers
from .scoring import ACCURACY, objective
from .timing import in_turns, peak_bytes, seconds
from .workloads import Workload

CALIBRATIONS = Path(__file__).with_name(".calibration")
#: The seconds that a peer may take; in a brief race, the greater of the second figure and four times ours.
LONGEST, BRIEF = 200.0, 3.0


def _arguments(work: Workload) -> dict[str, Any]:
    return {"alpha": work.alpha, "l1_ratio": work.l1_ratio, "sample_weight": work.weights}


def optimum_of(work: Workload) -> float:
    """The lowest objective, from a float64 fit far tighter than the default."""
    result = lx.fit(work.X.astype(float), work.y, tol=1e-7, **_arguments(work))
    return objective(work, result.coef, result.intercept)


def contenders(work: Workload, optimum: float, brief: bool) -> dict[str, float]:
    """The fastest peers' tolerances. Finding them takes far longer than the race, so they are kept."""
    versions = version("scikit-learn"), get_peer_versions()
    key = f"{work.shape} {work.X.__class__} {optimum:.9g} {np.isfortran(np.asarray(work.X))} {versions}"
    path = CALIBRATIONS / f"{zlib.crc32(key.encode()):08x}.json"
    if not path.exists():
        limit = 4 * seconds(lambda: lx.fit(work.X, work.y, **_arguments(work)))
        found = calibrate(work, optimum, limit, max(limit, BRIEF) if brief else LONGEST)
        CALIBRATIONS.mkdir(exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def _jitted(work: Workload) -> tuple[Any, float]:
    """A warm call on arrays that JAX already holds, and the time that tracing and compiling took."""

    def train(X: Any, y: Any, weights: Any, alpha: Any) -> lx.FitResult:
        X = work.X if X is None else X  # A sparse matrix cannot be an argument.
        return lx.fit(X, y, sample_weight=weights, alpha=alpha, l1_ratio=work.l1_ratio, n_classes=work.n_classes)

    X = None if sparse.issparse(work.X) else np.asarray(work.X)
    arguments = jax.device_put((X, work.y, work.weights, float(work.alpha)))
    jax.clear_caches()
    jitted = jax.jit(train)
    compile_time = seconds(lambda: jitted.lower(*arguments).compile())
    return lambda: jax.block_until_ready(jitted(*arguments)), compile_time


def race(work: Workload, with_jax: bool, brief: bool = False) -> dict[str, Any]:
    def estimator() -> lx.LogisticRegression:
        return lx.LogisticRegression(alpha=work.alpha, l1_ratio=work.l1_ratio).fit(work.X, work.y, work.weights)

    optimum, model, peers = optimum_of(work), estimator(), list_peers(work)
    rivals = {name: peers[name].bind_arguments(work, tol) for name, tol in contenders(work, optimum, brief).items()}
    answers, calls = [(model.coef_, model.intercept_)], {"ours": estimator, **rivals}
    row: dict[str, Any] = {"shape": work.shape}
    if with_jax:
        calls["jit"], row["compile"] = _jitted(work)
        result = calls["jit"]()
        answers.append((result.coef, result.intercept))
    lowest = min([optimum, *(objective(work, *rival()) for rival in rivals.values())])
    row["gap"] = max(objective(work, *answer) for answer in answers) / lowest - 1
    if not row["gap"] <= ACCURACY:
        raise AssertionError(f"Our objective is {row['gap']:.1e} above the optimum, so the race is void.")

    times = in_turns(calls)
    size = work.X.data.nbytes + work.X.indices.nbytes if sparse.issparse(work.X) else np.asarray(work.X).nbytes
    peer = min(rivals, key=times.__getitem__, default=None)
    return row | {
        "ours": times["ours"],
        "jit": times.get("jit"),
        "peer": peer,
        "peer_time": times.get(peer),
        "memory": peak_bytes(estimator) / size,
    }
