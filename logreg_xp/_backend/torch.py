"""PyTorch: its precision settings held off, and linear algebra that does not wait for the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .arrays import Array
from .base import CPU, EAGER_GPU, Backend, Limits
from .hold import Hold


@contextmanager
def _exact_products() -> Iterator[None]:
    kinds = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    before = [kind.fp32_precision for kind in kinds]
    try:
        for kind in kinds:
            kind.fp32_precision = "ieee"
        yield
    finally:
        for kind, precision in zip(kinds, before, strict=True):
            kind.fp32_precision = precision


_real_float32 = Hold(_exact_products)


class TorchBackend(Backend):
    @property
    def limits(self) -> Limits:
        return CPU if self.device.type == "cpu" else EAGER_GPU

    @contextmanager
    def session(self, size: float) -> Iterator[None]:
        with _real_float32.held(), torch.autocast(self.device.type, enabled=False):
            yield

    def take(self, X: Array, indices: Array, axis: int = 0) -> Array:
        return X.index_select(axis, indices)

    def largest(self, values: Array, count: int) -> Array:
        return values.topk(count).indices

    def scatter(self, values: Array, columns: Array, width: int) -> Array:
        return self.zeros((values.shape[0], width), values.dtype).index_copy_(1, columns, values)

    def cholesky(self, matrix: Array, shift: Array) -> Array:
        lower, failed = torch.linalg.cholesky_ex(matrix + torch.diag_embed(shift))
        return lower.masked_fill_(failed[..., None, None] != 0, torch.nan)

    def whiten(self, matrices: Array, shifts: Array) -> Array:
        return self.invert_lower(self.cholesky(matrices, shifts))

    def solve_lower(self, lower: Array, rhs: Array, transposed: bool = False) -> Array:
        return torch.linalg.solve_triangular(lower.mT if transposed else lower, rhs, upper=transposed)
