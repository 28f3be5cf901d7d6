"""Rows over several devices and several processes, all on this machine's CPU."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import log_odds_gap, make, python

import logreg_xp as lx


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])
def test_devices_never_gather_x(axis_type, tmp_path):
    X, y = make(90_001, 7)
    np.savez(tmp_path / "data.npz", X=X.astype(np.float32), y=y)
    code = r"""
import re, sys, jax, numpy as np, logreg_xp as lx
from logreg_xp._backend import jax as backend
backend.CPU = backend.CPU._replace(window=2**14)  # Each device works through its own rows, a few at a time.
data = np.load(sys.argv[1] + "/data.npz")
mesh = jax.make_mesh((4,), ("rows",), axis_types=(getattr(jax.sharding.AxisType, sys.argv[2]),))
X, y, weights = lx.shard(data["X"], data["y"], mesh=mesh)
assert {shard.data.shape for shard in X.addressable_shards} == {(22_501, 7)}
train = jax.jit(lambda X, y, weights: lx.fit(X, y, sample_weight=weights, n_classes=2)).lower(X, y, weights).compile()
text = train.as_text()
assert "all-reduce" in text and not re.search(r"\[(90004,[78]|[78],90004)\]", text), "some device holds all of X"
assert not re.search("all-gather|all-to-all", text)
result = train(X, y, weights)
assert result.converged and result.gap <= 1e-6 and result.coef.is_fully_replicated
assert len(lx.predict_proba(result, X).sharding.device_set) == 4
result.save(sys.argv[1] + "/result")
"""
    python(code, tmp_path, axis_type, XLA_FLAGS="--xla_force_host_platform_device_count=4", JAX_PLATFORMS="cpu")
    assert log_odds_gap(lx.load(tmp_path / "result"), lx.fit(X, y), X) < 2e-3


def test_two_processes_with_unequal_rows_and_a_missing_class(tmp_path):
    X, y = make(701, 4, 3)
    X, y = X[np.argsort(y, kind="stable")], np.sort(y)
    assert 2 not in y[:250]
    np.savez(tmp_path / "data.npz", X=X, y=y)
    address = free_address()
    code = """
import sys, jax, numpy as np, logreg_xp as lx
folder, address, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
jax.distributed.initialize(address, 2, rank, cluster_detection_method="deactivate",
                           coordinator_bind_address=address, initialization_timeout=90)
data = np.load(folder + "/data.npz")
X, y = (np.split(data[name], [250])[rank] for name in "Xy")
try:
    lx.shard(X, y[: len(y) - rank])
except ValueError as error:
    print(error)
X, y, weights = lx.shard(X, y)
lx.fit(X, y, sample_weight=weights).save(f"{folder}/{rank}")
"""
    with ThreadPoolExecutor(2) as pool:
        printed = list(pool.map(lambda rank: python(code, tmp_path, address, rank, JAX_PLATFORMS="cpu"), range(2)))
    assert "Process 1 was given bad input" in printed[0] and "Inconsistent lengths" in printed[1]
    first, second = lx.load(tmp_path / "0"), lx.load(tmp_path / "1")
    assert first.converged and (first.coef == second.coef).all() and log_odds_gap(first, lx.fit(X, y), X) < 1e-6


def test_the_manuals_script_resumes_from_its_saved_model(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/large-data.md").read_text("utf-8")
    (script,), (X, y) = re.findall(r"```py\n(# train.py.*?)```", manual, re.DOTALL), make(501, 4, 3)
    monkeypatch.chdir(tmp_path)
    for rank, rows in enumerate(np.split(np.arange(501), [200])):
        np.save(f"X{rank}.npy", X[rows]), np.save(f"y{rank}.npy", y[rows])
    # This stands for a run that died two steps short of its end.
    afresh = lx.fit(X, y)
    lx.fit(X, y, max_iter=afresh.n_iter - 2).save("model.npz")
    assert lx.load("model.npz").status == lx.Status.MAX_ITER

    address = free_address()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda rank: python(script, address, 2, rank, JAX_PLATFORMS="cpu"), range(2)))
    resumed = lx.load("model.npz")
    assert resumed.converged and resumed.n_iter < afresh.n_iter - 1 and log_odds_gap(resumed, afresh, X) < 0.01
