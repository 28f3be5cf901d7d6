"""CuPy: work on the card that holds X, with a Cholesky factorisation that reports failure."""

from contextlib import AbstractContextManager
from typing import Any

import cupy
import cupyx
from array_api_compat import cupy as compatible
from cupyx.scipy.linalg import solve_triangular

from .arrays import Array, DType
from .base import EAGER_GPU, Backend, Limits


class _Namespace:
    """CuPy as the standard has it, but with its own `clip`: the wrapper's waits for the device four times."""

    clip = staticmethod(lambda x, min=None, max=None: cupy.clip(x, min, max))

    def __getattr__(self, name: str) -> Any:
        return getattr(compatible, name)


class CuPyBackend(Backend):
    def __init__(self, xp: Any, dtype: DType, device: Any, wide: DType) -> None:
        super().__init__(_Namespace(), dtype, device, wide)

    @property
    def limits(self) -> Limits:
        return EAGER_GPU

    def session(self, size: float) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self.device.id)

    def scatter(self, values: Array, columns: Array, width: int) -> Array:
        spread = self.zeros((values.shape[0], width), values.dtype)
        spread[:, columns] = values
        return spread

    def cholesky(self, matrix: Array, shift: Array) -> Array:
        with cupyx.errstate(linalg="raise"):
            return super().cholesky(matrix, shift)

    def solve_lower(self, lower: Array, rhs: Array, transposed: bool = False) -> Array:
        return solve_triangular(lower, rhs, trans=int(transposed), lower=True)
