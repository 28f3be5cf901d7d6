"""Making and updating arrays in one library, dtype and device, where the Array API leaves a gap."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

type Array = Any
type DType = Any
type Scalar = Any
"""A number or flag that steers a solver: a Python value when eager, a tracer under jit."""


class Arrays:
    one: Any = 1.0

    scalar: Callable[[Any], Scalar] = float

    def __init__(self, xp: Any, dtype: DType, device: Any, wide: DType) -> None:
        """``wide`` is the most precise dtype to be had."""
        self.xp, self.dtype, self.device, self.wide = xp, dtype, device, wide
        self.eps, self.wide_eps = (2.0**-23 if each == xp.float32 else 2.0**-52 for each in (dtype, wide))
        self.tiny = 1e-36 if self.eps > 1e-10 else 1e-300
        #: Log-odds at which a probability stops shrinking, so that curvature never underflows.
        self.saturation = 40.0 if self.eps > 1e-10 else 100.0

    # Making arrays

    def array(self, values: Any, dtype: DType = None) -> Array:
        return self.xp.asarray(values, dtype=dtype or self.dtype, device=self.device)

    def zeros(self, shape: tuple[int, ...], dtype: DType = None) -> Array:
        return self.xp.zeros(shape, dtype=dtype or self.dtype, device=self.device)

    def eye(self, size: int, dtype: DType = None) -> Array:
        return self.xp.eye(size, dtype=dtype or self.dtype, device=self.device)

    def arange(self, size: int) -> Array:
        return self.xp.arange(size, device=self.device)

    def cast(self, array: Array, dtype: DType = None) -> Array:
        dtype = dtype or self.dtype
        return array if array.dtype == dtype else self.xp.astype(array, dtype)

    def cast_all(self, value: Any) -> Any:
        """``value``, or nested tuples, with every array of floats in the working precision."""
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.cast_all, value))
        floats = hasattr(value, "ndim") and value.dtype in (self.xp.float32, self.xp.float64)
        return self.cast(value) if floats else value

    def take(self, X: Array, indices: Array, axis: int = 0) -> Array:
        """Some rows or columns of a large matrix."""
        return self.xp.take(X, indices, axis=axis)

    def by_rows(self, matrix: Array) -> Array:
        """The matrix with each row in one piece of memory."""
        return self.xp.reshape(self.xp.reshape(matrix, (-1,)), matrix.shape)

    def slicers(self, start: Scalar, count: int) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """Functions that cut ``count`` entries from a matrix's first axis, and from any array's last."""
        span = slice(start, start + count)
        return itemgetter((span, ...)), itemgetter((..., span))

    def largest(self, values: Array, count: int) -> Array:
        """The indices of the ``count`` largest values along the last axis, in any order."""
        return self.xp.argsort(-values)[..., :count]

    # Updates. Each may overwrite its first argument, so callers pass only arrays that they own.

    def put(self, array: Array, index: Scalar, row: Array) -> Array:
        """Set ``array[index] = row``."""
        array[index, ...] = row
        return array

    def scatter(self, values: Array, columns: Array, width: int) -> Array:
        """A matrix of zeros, ``width`` wide, that holds ``values`` in the given columns."""
        xp = self.xp
        order = xp.argsort(columns)
        place = xp.searchsorted(xp.take(columns, order), self.arange(width))
        source = xp.take(order, xp.clip(place, max=columns.shape[0] - 1))
        return xp.where(xp.take(columns, source) == self.arange(width), xp.take(values, source, axis=1), 0.0)

    def marks(self, labels: Array, n_classes: int) -> Array:
        """An index of each row's own class in a (K, n) table, for `pick` and `place`."""
        return self.cast(self.arange(n_classes), labels.dtype)[:, None] == labels

    def pick(self, table: Array, marks: Array) -> Array:
        return self.xp.sum(self.xp.where(marks, table, 0.0), axis=0)

    def place(self, table: Array, marks: Array, values: Array | float) -> Array:
        return self.xp.where(marks, values, table)

    def add_diagonal(self, matrix: Array, diagonal: Array) -> Array:
        return matrix + self.eye(matrix.shape[0], matrix.dtype) * diagonal

    def bounded_exp(self, log_odds: Array) -> Array:
        """The odds, within the limits of `saturation`."""
        return self.xp.exp(self.xp.clip(log_odds, -self.saturation, self.saturation))
