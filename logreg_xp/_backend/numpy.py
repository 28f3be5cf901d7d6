"""NumPy: LAPACK, threads, updates in place, and calls with little overhead."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, reduce
from itertools import combinations_with_replacement
from operator import iadd, methodcaller
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import threads
from .arrays import Array, DType, Scalar
from .base import SLICE, Backend

#: From this many matrix entries on, BLAS would start threads of its own, which are slow on a busy machine.
LIMITED_SIZE = 20_000
#: Below this many, handing work to a second thread costs more than it saves.
THREADED_SIZE = 400_000
#: Up to this many entries the call is most of a product's cost, and ``dot`` is the quickest to call.
FEW_ENTRIES = 2**12
#: With so few classes BLAS spends longer repacking X than multiplying, unless X comes in small slices.
FEW_CLASSES = 32
#: Rows of up to this many entries are too short for NumPy's and BLAS's inner loops.
SHORT_ROW = 24
#: ``matmul`` keeps the GIL unless its result has more entries than this. A stack of partial sums has.
GIL_RESULT = 500
#: Threads share one Gram matrix of several tiles of this side, as one for each would take too much memory.
TILE = 512


class _Namespace:
    """NumPy, less the Python wrappers that take half the time of a call on a small array."""

    reshape = staticmethod(np.ndarray.reshape)
    astype = staticmethod(np.ndarray.astype)
    take = staticmethod(np.ndarray.take)
    argsort = staticmethod(np.ndarray.argsort)
    clip = staticmethod(np.ndarray.clip)
    linalg = SimpleNamespace(qr=np.linalg.qr, diagonal=methodcaller("diagonal", 0, -2, -1))

    @staticmethod
    def sum(x: Array, axis: int | None = None) -> Array:
        return np.add.reduce(x, axis)

    @staticmethod
    def max(x: Array, axis: int | None = None) -> Array:
        return np.maximum.reduce(x, axis)

    @staticmethod
    def min(x: Array, axis: int | None = None) -> Array:
        return np.minimum.reduce(x, axis)

    @staticmethod
    def any(x: Array, axis: int | None = None) -> Array:
        return np.logical_or.reduce(x, axis)

    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        setattr(self, name, value)
        return value


@cache
def _lapack(name: str, dtype: DType) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


@contextmanager
def _threaded(shared: bool) -> Iterator[None]:
    with np.errstate(all="ignore"), threads.team(shared):
        yield


class NumPyBackend(Backend):
    fold = staticmethod(threads.fold)

    def __init__(self, xp: Any, dtype: DType, device: Any, wide: DType) -> None:
        super().__init__(xp, dtype, device, wide)
        # NumPy takes as long to convert a Python number as to do a small sum with it.
        self.one, self._lowest, self._highest = (np.array(x, dtype) for x in (1, -self.saturation, self.saturation))

    def session(self, size: float) -> AbstractContextManager[Any]:
        # A trial step may overflow; the solvers look at the values and report a status.
        if size <= LIMITED_SIZE or threads.in_team():
            return np.errstate(all="ignore")
        return _threaded(size > THREADED_SIZE)

    def take(self, X: Array, indices: Array, axis: int = 0) -> Array:
        if X.flags.forc:  # NumPy's own would first copy an X that is not in C order.
            return X.take(indices, axis) if X.flags.c_contiguous else X.T.take(indices, 1 - axis).T
        return X[:, indices] if axis else X[indices]

    def largest(self, values: Array, count: int) -> Array:
        return np.sort(np.argpartition(values, -count)[..., -count:]) if count else np.arange(0)

    def scatter(self, values: Array, columns: Array, width: int) -> Array:
        spread = np.zeros((values.shape[0], width), values.dtype)
        spread[:, columns] = values
        return spread

    def marks(self, labels: Array, n_classes: int) -> Array:
        return labels * np.intp(labels.size) + np.arange(labels.size)

    def pick(self, table: Array, marks: Array) -> Array:
        return table.take(marks)

    def place(self, table: Array, marks: Array, values: Array | float) -> Array:
        table.put(marks, values)
        return table

    def add_diagonal(self, matrix: Array, diagonal: Array) -> Array:
        matrix = np.ascontiguousarray(matrix)
        matrix.ravel()[:: len(matrix) + 1] += diagonal
        return matrix

    def bounded_exp(self, log_odds: Array) -> Array:
        if log_odds.size < 512:  # clip is quicker for each entry, but slower to call.
            return np.exp(np.minimum(np.maximum(log_odds, self._lowest), self._highest))
        bounded = log_odds.clip(self._lowest, self._highest)
        return np.exp(bounded, bounded)

    def inner(self, a: Array, b: Array) -> Scalar:
        return float(np.vdot(a, b))

    def matvec(self, coef: Array, X: Array) -> Array:
        if X.size <= FEW_ENTRIES:
            return coef.dot(X.T)
        (k, p), n = coef.shape, len(X)
        if coef.size > 1000 and np.count_nonzero(coef) < p / 16:  # At zero, or after a lasso, most of X is not needed.
            used = np.flatnonzero(coef.any(axis=0))
            return coef[:, used] @ X[:, used].T
        if not (1 < k <= FEW_CLASSES and p > SHORT_ROW and n > 2 * SLICE and X.strides[1] == X.itemsize):
            return coef @ X.T
        scores, whole = np.empty((k, n), np.result_type(coef, X)), n - n % SLICE
        np.matmul(coef, X[:whole].reshape(-1, SLICE, p).mT, out=scores[:, :whole].reshape(k, -1, SLICE).swapaxes(0, 1))
        scores[:, whole:] = coef @ X[whole:].T
        return scores

    def rmatvec(self, residual: Array, X: Array) -> Array:
        if X.size <= FEW_ENTRIES or (len(residual) == 1 and X.dtype == np.float64 and X.flags.forc):
            return residual.dot(X)
        (k, n), p = residual.shape, X.shape[1]
        if k * p <= GIL_RESULT and n >= 2048:
            rows = n // SLICE
        elif 1 < k <= FEW_CLASSES and p > SHORT_ROW and n > 2 * SLICE:
            rows = SLICE
        else:
            return residual @ X
        whole = n - n % rows
        total = np.add.reduce(residual[:, :whole].reshape(k, -1, rows).swapaxes(0, 1) @ X[:whole].reshape(-1, rows, p))
        return total if whole == n else total + residual[:, whole:] @ X[whole:]

    def add_grams(self, work: Callable[[Any], Array], blocks: Sequence[Any], side: int) -> Array:
        return reduce(iadd, map(work, blocks)) if side > 3 * TILE else super().add_grams(work, blocks, side)

    def _tiled_gram(self, matrix: Array) -> Array:
        gram = np.empty((len(matrix), len(matrix)), matrix.dtype)

        def fill(tile: tuple[slice, slice]) -> None:
            gram[tile[::-1]] = np.matmul(matrix[tile[0]], matrix[tile[1]].T, out=gram[tile]).T

        panels = [slice(*bounds) for bounds in self.block_bounds(len(matrix), TILE)]
        self.fold(fill, list(combinations_with_replacement(panels, 2)), lambda a, b: None)
        return gram

    def gram(self, matrix: Array) -> Array:
        if matrix.ndim == 2 and len(matrix) > 3 * TILE:
            return self._tiled_gram(matrix)
        # The symmetric routine has no quick path for small input.
        if matrix.size < 2**14 and matrix.shape[0] < SHORT_ROW:
            return matrix @ matrix.copy("K").mT
        # dot releases the GIL at any size, but copies what is not contiguous.
        return np.dot(matrix, matrix.T) if matrix.ndim == 2 and matrix.flags.forc else matrix @ matrix.mT

    def centred(self, X: Array, centre: Array, constant: float, dtype: DType, rows: Array | None = None) -> Array:
        n, p = len(X if rows is None else rows), X.shape[1]
        design = np.empty((p + 1, n), dtype, order="F" if X.flags.c_contiguous and p > SHORT_ROW else "C")

        def fill(span: slice) -> None:
            part = X[span] if rows is None else self.take(X, rows[span])
            np.subtract(part.T, centre[:, None], out=design[:p, span], dtype=np.result_type(self.dtype, dtype))
            design[p, span] = constant

        spans = [slice(*bounds) for bounds in self.block_bounds(n, self.limits.block // 4 // (p + 1) + 1)]
        self.fold(fill, spans, lambda a, b: None)
        return design

    def class_totals(self, labels: Array, weights: Array | None, n_classes: int) -> Array:
        return np.bincount(labels, weights, n_classes).astype(self.dtype)

    def cholesky(self, matrix: Array, shift: Array) -> Array:
        shifted = self.add_diagonal(matrix.copy(), shift).T
        lower, failed = _lapack("potrf", matrix.dtype)(shifted, lower=True, overwrite_a=True)
        return lower * np.nan if failed else lower

    def whiten(self, matrices: Array, shifts: Array) -> Array:
        if matrices.shape[-1] <= SHORT_ROW:  # One call for the whole stack, but any one matrix can fail it.
            with suppress(np.linalg.LinAlgError):
                return np.linalg.inv(
                    np.linalg.cholesky(matrices + shifts[:, None] * np.eye(shifts.shape[1], dtype=shifts.dtype))
                )
        return super().whiten(matrices, shifts)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        return _lapack("syevd", matrix.dtype)(np.where(np.isfinite(matrix), matrix, 0))[:2]  # NumPy's works in float64.

    def invert_lower(self, lower: Array) -> Array:
        return _lapack("trtri", lower.dtype)(lower, lower=True)[0]

    def cho_solve(self, lower: Array, rhs: Array) -> Array:
        if len(rhs) > 100:  # Two solves for a vector read the factor at memory speed; potrs repacks it.
            return super().cho_solve(lower, rhs)
        return _lapack("potrs", lower.dtype)(lower, rhs, lower=True)[0]

    def solve_lower(self, lower: Array, rhs: Array, transposed: bool = False) -> Array:
        return _lapack("trtrs", lower.dtype)(lower, rhs, lower=True, trans=transposed)[0]

    def cho_inverse(self, lower: Array) -> Array:
        half = _lapack("potri", lower.dtype)(lower, lower=True, overwrite_c=True)[0]
        return self.add_diagonal(half.T + half, -half.diagonal())

    def sparse_product(self, rows: Array, matrix: Array) -> Array:
        if matrix.size > 2**14 and 3 * len(used := rows.any(axis=0).nonzero()[0]) < len(matrix):
            return rows.take(used, 1) @ matrix.take(used, 0)
        return rows @ matrix

    def solve_within(self, matrix: Array, free: Array, rhs: Array, definite: bool) -> Array:
        solutions, solve = np.zeros_like(rhs), _lapack("posv" if definite else "gesv", matrix.dtype)
        if 2 * len(used := free.any(axis=0).nonzero()[0]) < len(matrix) and len(rhs) > 1:
            matrix, free = matrix.take(used, 0).take(used, 1), free.take(used, 1)
        else:
            used = np.arange(len(matrix))
        for mask, known, solution in zip(free, rhs, solutions, strict=True):
            if (index := mask.nonzero()[0]).size:
                places = used.take(index)
                *_, values, failed = solve(matrix.take(index, 0).take(index, 1).T, known.take(places), overwrite_a=True)
                solution[places] = np.nan if failed else values
        return solutions


@cache
def numpy_backend(dtype: DType) -> NumPyBackend:
    return NumPyBackend(_Namespace(), dtype, None, np.float64)
