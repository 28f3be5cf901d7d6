"""All that differs between array libraries: which one does the work, and moving arrays to it."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .arrays import Array, DType, Scalar
from .base import SLICE, Backend, Limits, Recent, no
from .coded import Coded, Levels
from .numpy import numpy_backend
from .sparse import Csr, Triplets

__all__ = [
    "SLICE",
    "Array",
    "Backend",
    "Coded",
    "Csr",
    "DType",
    "Levels",
    "Limits",
    "Recent",
    "Scalar",
    "Triplets",
    "no",
    "numpy_backend",
]

BACKENDS = (None, "numpy", "jax")


def is_jax(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def is_traced(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def any_traced(values: Iterable[Any]) -> bool:
    return "jax" in sys.modules and any(map(is_traced, values))


def concretely(array: Array) -> AbstractContextManager[Any]:
    """A context in which work on a concrete array is done at once, even inside a user's jit."""
    if not is_jax(array):
        return nullcontext()
    from .jax import concretely

    return concretely(array)


def is_sparse(value: Any) -> bool:
    """Whether this is a SciPy sparse matrix or a `Coded` table. Either has ``tocsr``."""
    scipy = sys.modules.get("scipy.sparse")
    return isinstance(value, Coded) or (scipy is not None and bool(scipy.issparse(value)))


def is_foreign(value: Any) -> bool:
    """Whether this is an array of a library other than NumPy."""
    if value is None or isinstance(value, (np.ndarray, np.generic, float, int)):
        return False
    from array_api_compat import is_array_api_obj

    return is_array_api_obj(value)


def namespace(array: Array) -> Any:
    if not is_foreign(array):
        return numpy_backend(np.float64).xp
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_numpy(value: Any) -> Array:
    if not is_foreign(value) or is_jax(value):
        return np.asarray(value)
    from array_api_compat import is_cupy_array, is_torch_array

    if is_torch_array(value):  # NumPy has no bfloat16.
        return (value.float() if str(value.dtype).endswith("bfloat16") else value).numpy(force=True)
    return value.get() if is_cupy_array(value) else np.from_dlpack(value)


def is_single(dtype: DType) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.itemsize <= 4 and "float" in dtype.type.__name__
    return str(dtype).endswith(("float32", "float16"))


def is_double(values: Any) -> bool:
    """Whether an array is float64. Nested lists count as that too."""
    dtype = getattr(values, "dtype", np.dtype(float))
    return dtype.char == "d" if isinstance(dtype, np.dtype) else str(dtype).endswith("float64")


def _kind_of(X: Any) -> type[Backend]:
    from array_api_compat import is_cupy_array, is_torch_array

    if is_torch_array(X):
        from .torch import TorchBackend

        return TorchBackend
    if is_cupy_array(X):
        from .cupy import CuPyBackend

        return CuPyBackend
    return Backend


def find_backend(name: str | None, X: Any, others: Iterable[Any] = (), double: bool = False) -> Backend:
    """The backend that is named, or else the one where X lives, in X's precision."""
    if name not in BACKENDS:
        raise ValueError(f"Unknown backend {name!r}: choose 'numpy', 'jax', or None to work where X lives.")
    traced = any_traced((X, *others))
    if traced and name == "numpy":
        raise ValueError("backend='numpy' cannot run inside jax.jit, vmap or grad: leave backend out.")
    xp = namespace(X)
    single = not double and is_single(X.dtype)
    dtype = np.float32 if single else np.float64
    if traced or name == "jax" or (name is None and is_jax(X)):
        from . import jax

        if not single and (traced or (is_jax(X) and not double and X.dtype != np.float64) or jax.is_bound_to_float32()):
            dtype = jax.default_dtype()
        return jax.jax_backend(dtype)
    if name == "numpy" or not is_foreign(X):
        return numpy_backend(dtype)
    floats = xp.__array_namespace_info__().dtypes(device=X.device, kind="real floating")
    wide = xp.float64 if "float64" in floats else xp.float32
    return _kind_of(X)(xp, xp.float32 if single else wide, X.device, wide)


def move(backend: Backend, value: Any, floating: bool = True) -> Array:
    """An array as the backend's kind: in its working precision or, if not ``floating``, as labels."""
    xp = backend.xp
    if backend.compiles:
        if not is_jax(value):  # jit itself moves NumPy arrays, and lets them follow a sharded X.
            return to_numpy(value).astype(backend.dtype if floating else np.int32, copy=False)
        return backend.cast(value, None if floating else value.dtype if value.dtype.kind in "iu" else np.int32)
    if backend.device is None:
        value = to_numpy(value)
        return backend.cast(value) if floating else value if value.dtype.kind == "i" else value.astype(np.intp)
    index_dtype = backend.arange(0).dtype  # Some devices have no int64.
    if not (is_foreign(value) and namespace(value).__name__ == xp.__name__):
        host_dtype = f"float{xp.finfo(backend.dtype).bits}" if floating else f"int{xp.iinfo(index_dtype).bits}"
        value = np.array(to_numpy(value), host_dtype)
    elif getattr(value, "requires_grad", False):
        value = value.detach()
    return backend.cast(xp.asarray(value, device=backend.device), None if floating else index_dtype)


def move_matrix(backend: Backend, X: Any, centred: bool = False) -> Any:
    """X as the backend's kind of dense or sparse matrix."""
    if isinstance(X, Coded):
        X = X.centred() if centred else X
        if isinstance(X.numbers, np.ndarray) and not backend.compiles:
            return X
        matrix = X.astype(backend.dtype)
        return matrix.triplets() if backend.compiles else matrix
    if is_sparse(X):
        matrix = Csr.of(X, backend.dtype, centred)
        return matrix.triplets() if backend.compiles else matrix
    # A large NumPy array of another dtype, a memory map perhaps, is cast block by block.
    is_large = isinstance(X, np.ndarray) and X.size > (2**22 if X.dtype == np.float32 else 2**26)
    return X if is_large and not backend.compiles else move(backend, X)


def stays(backend: Backend, result: Array, X: Any) -> bool:
    """Whether a result is to be left on its device as it is, which spares waiting for it."""
    return is_traced(result) or (backend.compiles and is_jax(X))


def is_stored_sparse(X: Any) -> bool:
    """Whether `move_matrix` made this from a sparse matrix."""
    return isinstance(X, (Coded, Csr, Triplets))


def entries(X: Any) -> int:
    """How many numbers a dense or sparse matrix stores."""
    return X.size if is_sparse(X) or is_stored_sparse(X) else X.shape[0] * X.shape[1]


def like(X: Any, value: Array) -> Array:
    """``value`` as the kind of array that X is, on X's device."""
    if is_traced(value):
        return value
    if not is_foreign(X):
        return to_numpy(value)
    xp = namespace(X)
    if is_foreign(value) and namespace(value) is xp:
        return value
    value = np.array(to_numpy(value))
    if is_jax(X):
        with concretely(X):
            return xp.asarray(value)
    if value.dtype.itemsize == 8 and value.dtype.name not in xp.__array_namespace_info__().dtypes(device=X.device):
        value = value.astype(f"{value.dtype.kind}4")
    return xp.asarray(value, device=X.device)
