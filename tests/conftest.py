"""One test body runs on every backend through the ``run`` fixture."""

import os
from dataclasses import dataclass
from functools import partial

import array_api_strict
import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import pytest

import logreg_xp as lx
from logreg_xp._backend import to_numpy

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("agg")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Test processes share a GPU.


def pytest_addoption(parser):
    parser.addoption("--draws", type=int, default=1, help="multiply the number of random tables in test_proof.py")
    parser.addoption("--gpu", action="store_true", help="fail unless JAX's default device is a GPU")


def pytest_configure(config):
    if config.getoption("--gpu") and jax.default_backend() != "gpu":
        raise pytest.UsageError("--gpu was given, but JAX sees no GPU: install the gpu extra.")


def pytest_report_header():
    return f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"


@dataclass
class Runner:
    """Calls the library with arrays of one kind, and hands back NumPy."""

    name: str
    asarray: object

    def convert(self, value):
        return self.asarray(value) if isinstance(value, np.ndarray) else value

    def __call__(self, function, *arguments, **options):
        arguments = [self.convert(value) for value in arguments]
        arrays = {name: self.convert(value) for name, value in options.items() if isinstance(value, np.ndarray)}
        if self.name == "jit" and "alpha" in options and not options.get("firth"):
            arrays["alpha"] = options["alpha"]
        call = partial(function, **{name: value for name, value in options.items() if name not in arrays})
        result = (jax.jit(call) if self.name == "jit" else call)(*arguments, **arrays)
        first = jax.tree.leaves(result)[0]
        assert np.ndim(first) == 0 or type(first) is type(self.asarray(np.zeros(1))), "not X's kind of array"
        return jax.tree.map(to_numpy, result)

    def fit(self, X, y, **options):
        return self(lx.fit, X, y, **{"n_classes": max(2, int(y.max()) + 1)} | options)


def runner(name):
    if name == "torch":
        torch = pytest.importorskip("torch")
        return Runner(name, partial(torch.tensor, device="cuda" if torch.cuda.is_available() else "cpu"))
    if name == "cupy":
        return Runner(name, pytest.importorskip("cupy").asarray)
    return Runner(name, {"numpy": np.asarray, "strict": array_api_strict.asarray}.get(name, jnp.asarray))


@pytest.fixture(params=["numpy", "strict", "jax", "jit", "torch", "cupy"])
def run(request):
    return runner(request.param)


@pytest.fixture(params=["numpy", "strict", "jit", "torch", "cupy"])
def run_once(request):
    """As ``run``, less the un-jitted JAX call, which compiles the same program as the jitted one."""
    return runner(request.param)


@pytest.fixture(params=["numpy", "jax"])
def backend(request):
    return request.param


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_programs():
    yield
    jax.clear_caches()
