"""A sparse matrix for each backend, with the few operations that a fit needs.

A column with an entry in every row is stored less its ``centre``, which changes no pattern. Only
such a column can have an offset, like a timestamp's, that dwarfs its spread.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, DType

#: Columns with entries in more than this share of the rows are multiplied faster as dense ones.
COMMON = 0.04


def compressed(kind: Any, shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Any:
    """A SciPy matrix on the given arrays. The constructor would check them, and copy slices."""
    matrix = kind(shape, dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


class Csr:
    """SciPy's compressed rows, for NumPy."""

    def __init__(self, matrix: Any, centre: Array) -> None:
        self.matrix, self.centre, self.shape, self.size = matrix, centre, matrix.shape, matrix.data.size

    @classmethod
    def of(cls, matrix: Any, dtype: DType, centred: bool = False) -> "Csr":
        from scipy.sparse import csr_array

        matrix = csr_array(matrix, dtype=dtype)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        plain = cls(matrix, np.zeros(matrix.shape[1], dtype))
        return plain._centred() if centred else plain

    def _centred(self) -> "Csr":
        matrix, n = self.matrix, self.shape[0]
        rows = np.linspace(0, n - 1, 15).astype(int)
        tried = np.append(rows, np.diff(matrix.indptr).argmin())  # The shortest row rules out most common words.
        found = np.concatenate([matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]] for row in tried])
        full = np.flatnonzero(np.bincount(found, minlength=self.shape[1]) == len(tried))
        if full.size:
            full = full[np.bincount(matrix[:, full].indices, minlength=full.size) == n]
        if not full.size:
            return self
        centre = np.zeros_like(self.centre)
        centre[full] = np.median(matrix[rows][:, full].toarray(), axis=0)
        if matrix.dtype == np.float32:  # A difference that float32 would round must not change the problem.
            exact = matrix[:, full].toarray() - centre[full].astype(float)
            centre[full] *= (exact == exact.astype(np.float32)).all(axis=0)
        data = centre[matrix.indices]
        return Csr(self._with(np.subtract(matrix.data, data, out=data)), centre)

    def _with(self, data: Array) -> Any:
        return compressed(type(self.matrix), self.shape, data, self.matrix.indices, self.matrix.indptr)

    @cached_property
    def _transposed(self) -> Any:
        from scipy.sparse import csc_array

        return compressed(csc_array, self.shape[::-1], self.matrix.data, self.matrix.indices, self.matrix.indptr)

    def rows_between(self, start: int, stop: int) -> "Csr":
        whole, indptr = self.matrix, self.matrix.indptr[start : stop + 1]
        span, shape = slice(indptr[0], indptr[-1]), (len(indptr) - 1, self.shape[1])
        part = compressed(type(whole), shape, whole.data[span], whole.indices[span], indptr - indptr[0])
        return Csr(part, self.centre)

    def take(self, rows: Array) -> "Csr":
        return Csr(self.matrix[rows], self.centre)

    def without_empty_columns(self, spared: Array = False) -> tuple[Array, "Csr"]:
        """The columns that have an entry or are ``spared``, and the matrix of those."""
        whole, seen = self.matrix, np.zeros(self.shape[1], bool) | spared
        seen[whole.indices] = True
        used, places = np.flatnonzero(seen), np.empty(self.shape[1], whole.indices.dtype)
        places[used] = np.arange(len(used))
        part = compressed(type(whole), (self.shape[0], len(used)), whole.data, places[whole.indices], whole.indptr)
        return used, Csr(part, self.centre[used])

    def matvec(self, coef: Array) -> Array:
        if not (coef[0, -1] or coef.any()):  # At the start, and for a step in the intercept alone.
            return np.zeros((len(coef), self.shape[0]), coef.dtype)
        return np.ascontiguousarray((self.matrix @ coef.T).T)

    def rmatvec(self, residual: Array) -> Array:
        return (self._transposed @ residual.T).T

    def astype(self, dtype: DType) -> "Csr":
        return Csr(self._with(self.matrix.data.astype(dtype, copy=False)), self.centre.astype(dtype))

    def squared(self) -> "Csr":
        return Csr(self._with(self.matrix.data**2), self.centre)

    def dense(self, columns: Array | None) -> Array:
        if columns is not None and not len(columns):  # SciPy would read every entry to find none.
            return np.zeros((self.shape[0], 0), self.matrix.dtype)
        return (self.matrix if columns is None else self.matrix[:, columns]).toarray()

    def columns(self, columns: Array) -> "Csr":
        return Csr(self.matrix[:, columns], self.centre[columns])

    def _scaled(self, roots: Array, columns: Array, owners: Array) -> tuple[Any, Array, Array]:
        """These columns times their owners' rows of ``roots``, in CSC form; and each entry's owner and root."""
        part = self.matrix[:, columns].tocsc().astype(roots.dtype, copy=False)
        owners = owners.repeat(np.diff(part.indptr))
        part.data *= (factors := roots[owners, part.indices])
        return part, owners, factors

    def own_gram(self, roots: Array, columns: Array, owners: Array, constant: float) -> Array:
        """The entries of `gram` whose two owners are the same. Each owner gets its own copy of the rows."""
        (part, each, factors), (k, n), m = self._scaled(roots, columns, owners), roots.shape, len(columns)
        indptr = np.append(part.indptr, part.indptr[-1].repeat(k)).astype(np.int64)
        apart = compressed(type(part), (k * n, m + k), part.data, each * np.int64(n) + part.indices, indptr)
        gram = (apart.T @ apart).toarray("C")
        sums = constant * np.bincount(np.arange(m).repeat(np.diff(part.indptr)), part.data * factors, m)
        gram[np.arange(m), m + owners] = gram[m + owners, np.arange(m)] = sums
        gram[m:, m:] = np.diag(constant * np.vecdot(roots, roots))
        return gram

    def gram(self, roots: Array, columns: Array, owners: Array, constant: float) -> Array:
        """The Gram matrix of these columns, each times its owner's row of ``roots``, and of ``constant * roots``."""
        part, side = self._scaled(roots, columns, owners)[0], len(columns) + len(roots)
        counts = np.diff(part.indptr)
        common = counts > COMMON * part.shape[0]
        dense = np.concatenate([part[:, common].toarray().T, constant * roots])
        part.data *= ~common.repeat(counts)
        part.eliminate_zeros()
        part.resize(part.shape[0], side)
        gram, places = (part.T @ part).toarray("C"), np.append(common.nonzero()[0], np.arange(len(columns), side))
        across = part.T @ dense.T
        across[places] = dense @ dense.T
        gram[:, places], gram[places] = across, across.T
        return gram

    def triplets(self) -> "Triplets":
        entries = self.matrix.tocoo()
        rows, columns = (
            index.astype(np.uint32) for index in entries.coords
        )  # JAX would check signed ones at each use.
        return Triplets(entries.data, rows, columns, self.centre, self.shape)


@dataclass(frozen=True)
class Triplets:
    """Entries with their coordinates, for JAX: a product is a gather and a scatter."""

    values: Array
    rows: Array
    columns: Array
    centre: Array
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return int(self.values.size)

    def _sum_into(self, length: int, targets: Array, table: Array, sources: Array) -> Array:
        xp = table.__array_namespace__()
        table, values = (table[0], self.values) if len(table) == 1 else (table.T, self.values[:, None])
        terms = table.at[sources].get(mode="clip") * values
        return xp.zeros((length, *table.shape[1:]), terms.dtype).at[targets].add(terms).reshape(length, -1).T

    def _positions(self, chosen: Array, length: int) -> Array:
        """Where each index stands among the chosen ones; past the end, where a scatter drops it, if nowhere."""
        xp = self.values.__array_namespace__()
        return xp.full(length, len(chosen), xp.uint32).at[chosen].set(xp.arange(len(chosen), dtype=xp.uint32))

    def take(self, rows: Array) -> "Triplets":
        moved = self._positions(rows, self.shape[0])[self.rows]
        return replace(self, values=self.values * (moved < len(rows)), rows=moved, shape=(len(rows), self.shape[1]))

    def matvec(self, coef: Array) -> Array:
        return self._sum_into(self.shape[0], self.rows, coef, self.columns)

    def rmatvec(self, residual: Array) -> Array:
        return self._sum_into(self.shape[1], self.columns, residual, self.rows)

    def astype(self, dtype: DType) -> "Triplets":
        return replace(self, values=self.values.astype(dtype), centre=self.centre.astype(dtype))

    def squared(self) -> "Triplets":
        return replace(self, values=self.values**2)

    def dense(self, columns: Array | None) -> Array:
        xp, (n, p) = self.values.__array_namespace__(), self.shape
        places = None if columns is None else self._positions(columns, p)
        blank = xp.zeros((n, p if columns is None else len(columns)), self.values.dtype)
        table = blank.at[self.rows, self.columns if places is None else places[self.columns]].add(self.values)
        return table if places is None else table[:, places[columns]]  # A column may be asked for twice.
