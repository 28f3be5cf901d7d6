"""PyTorch, CuPy and their devices: the user's precision settings, narrow dtypes, and how often a fit waits."""

from collections import Counter

import array_api_strict
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import runner
from helpers import log_odds_gap, make, reference

import logreg_xp as lx
from logreg_xp._backend import find_backend, to_numpy
from logreg_xp._backend.base import EAGER_GPU


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def on_host(result):
    return result._replace(coef=to_numpy(result.coef), intercept=to_numpy(result.intercept))


@pytest.fixture(params=["by level", "by product", "autocast"])
def careless(request, torch):
    """Each way to ask PyTorch for rough products. It gives the settings, which a fit must leave as they are."""
    products = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if request.param == "by level":
        torch.set_float32_matmul_precision("medium")
    elif request.param == "by product":
        products[0].fp32_precision, products[1].fp32_precision = "tf32", "bf16"
    with torch.autocast(device, torch.bfloat16, enabled=request.param == "autocast"):
        yield lambda: [*(each.fp32_precision for each in products), torch.is_autocast_enabled(device)]
    torch.set_float32_matmul_precision("highest")


def test_rough_products_do_not_reach_a_fit_or_a_prediction(careless):
    (X, y), move, before = make(20_000, 64, 8, raw=False), runner("torch").asarray, careless()
    X = X.astype(np.float32)
    result = lx.fit(move(X), move(y))
    assert result.converged and log_odds_gap(on_host(result), reference(X, y), X) < 0.01
    chances = to_numpy(lx.predict_proba(result, move(X)))
    np.testing.assert_allclose(chances, lx.predict_proba(on_host(result), X), rtol=2e-5)
    slope, expected = (
        lx.gradient(result.coef * 0 + 0.1, result.intercept, *data)[0] for data in ((move(X), y), (X, y))
    )
    np.testing.assert_allclose(to_numpy(slope), expected, atol=5e-3)
    assert careless() == before


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_bfloat16_is_fitted_as_the_float32_that_it_is(library):
    X, y = make(raw=False)
    X = runner("torch").asarray(X).bfloat16() if library == "torch" else jnp.asarray(X, jnp.bfloat16)
    exact = to_numpy(X).astype(np.float32)
    for backend in (None, "numpy", "jax"):
        model = lx.LogisticRegression(backend=backend).fit(X, y)
        assert model.coef_.dtype == np.float32 and log_odds_gap(model, reference(exact, y), exact) < 0.01
    np.testing.assert_allclose(to_numpy(model.predict_proba(X)), model.predict_proba(exact), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_device_without_float64(dtype):
    X, y = make(k=3)
    X, weights = np.round(10 * X).astype(dtype), np.linspace(0.5, 2, len(y))
    moved = array_api_strict.asarray(X, device=array_api_strict.Device("no_float64"))
    result = lx.fit(moved, y, sample_weight=weights)
    assert result.converged and result.coef.device == moved.device
    assert log_odds_gap(on_host(result), reference(X, y, weights=weights), X) < 0.01
    assert 0 < lx.gap(result.coef, result.intercept, moved, y, weights) < 1e-5
    assert lx.predict_proba(lx.fit(X, y), moved).dtype == array_api_strict.float32


@pytest.mark.parametrize("library", ["strict", "torch", "cupy"])
def test_a_failed_cholesky_shows(library):
    matrix = runner(library).asarray(np.array([[1.0, 2, 0], [2, 1, 0], [0, 0, 1]]))
    be = find_backend(None, matrix)
    assert np.isnan(to_numpy(be.cholesky(matrix, be.zeros((3,))))[-1, -1])


@pytest.mark.parametrize("library", ["strict", "torch", "cupy"])
def test_what_float32_cannot_prove_is_fitted_again_in_float64(library):
    X, y = make(150_000, 4, raw=False)
    X[:, 1] = X[:, 0] + 3e-4 * np.random.default_rng(1).normal(size=len(y))
    X = X.astype(np.float32)
    result = runner(library).fit(X, y, alpha=0.0)
    assert result.status == 0 and result.coef.dtype == np.float32
    assert log_odds_gap(result, reference(X, y, 0), X) < 0.01


@pytest.mark.parametrize(("shape", "calls", "waits"), [((1_000_000, 30, 2), 1500, 150), ((100_000, 30, 10), 2500, 200)])
def test_a_fit_on_a_gpu_makes_few_calls_and_waits_for_few(torch, monkeypatch, shape, calls, waits):
    """Without a GPU, the CPU is given the blocks and the plan of one."""
    from torch.utils._python_dispatch import TorchDispatchMode

    from logreg_xp._backend.torch import TorchBackend

    counts = Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            counts[operation.overloadpacket.__name__] += not operation.is_view
            return operation(*arguments, **(options or {}))

    if not torch.cuda.is_available():
        monkeypatch.setattr(TorchBackend, "limits", EAGER_GPU)
    X, y = make(*shape, raw=False)
    X, y = map(runner("torch").asarray, (X.astype(np.float32), y))
    with Counting():
        assert lx.fit(X, y, n_classes=shape[2]).converged
    assert counts.total() < calls and 0 < counts["_local_scalar_dense"] + counts["nonzero"] < waits, counts
