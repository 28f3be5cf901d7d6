"""A table of numbers and categories, for NumPy. A category is its integer codes, and never a block of dummies.

It has the methods of a `Csr`, and a Gram matrix that costs a few counts for each row however many levels there are.
Small categories share one code, whose values are the *cells* of their cross table, so that there is less to count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, DType
from .sparse import Csr, compressed

#: Rows whose weighted numbers stay in cache.
CHUNK = 2**13


class Levels(NamedTuple):
    """One category, whose ``size`` terms begin at ``start``."""

    start: int
    size: int
    codes: Array  # for each row, an index into ``places``
    places: Array  # the level that a code stands for, or -1 for none


class _Group(NamedTuple):
    """Categories that share a code."""

    first: int  # cell
    terms: Array  # (cells, categories): each cell's terms. One past the last stands for none


class _Chosen(NamedTuple):
    """A group's share of some columns."""

    places: Array  # among the columns
    cells: Array  # each row's, out of ``size``
    size: int
    dummies: Array | None  # (cells, places); None if the cells are the places and then one for none

    def gather(self, sums: Array) -> Array:
        """Sums for each of the ``places``, from those for each cell."""
        return sums[:-1] if self.dummies is None else self.dummies.T @ sums


def _grouped(categories: Sequence[Levels], most: float) -> list[list[Levels]]:
    """Groups of at most ``most`` cells, or of one category."""
    groups: list[list[Levels]] = []
    for each in sorted(categories, key=lambda each: -each.size):
        roomy = (group for group in groups if prod(other.size for other in group) * each.size <= most)
        if group := next(roomy, None):
            group.append(each)
        else:
            groups.append([each])
    return groups


@dataclass(frozen=True, eq=False)
class Coded:
    """The columns are the terms of the model: one for each column of ``numbers``, and one for each level."""

    numbers: Any  # (n, q), less their centre; a SciPy matrix if the table's own are sparse
    places: Array  # the term of each of those
    codes: Array  # (n, groups): each row's cells
    groups: tuple[_Group, ...]
    members: Any  # sparse (cells, terms + 1): 1 for each of a cell's terms
    live: Array  # for each term, 0 if it is left out, as a reference level is; else 1
    centre: Array

    ndim = 2

    @classmethod
    def of(cls, numbers: Any, places: Array, categories: Sequence[Levels], complete: bool) -> "Coded":
        """If every row of every category has a level, the table is ``complete``."""
        from scipy.sparse import csr_array

        n, width = numbers.shape[0], len(places) + sum(each.size for each in categories)
        sharing, groups, first = _grouped(categories, n**0.5 * complete), [], 0  # Two groups have at most n pairs.
        codes = np.empty((n, len(sharing)), np.int32)
        for index, group in enumerate(sharing):
            cells, stride = np.full(n, first, np.int32), 1
            for each in reversed(group):
                cells += (each.places % (each.size + 1) * stride).astype(np.int32).take(each.codes, mode="wrap")
                stride *= each.size
            terms = np.indices([each.size for each in group]).reshape(len(group), -1).T + [each.start for each in group]
            groups.append(_Group(first, np.append(terms, [[width]], axis=0) if len(group) == 1 else terms))
            codes[:, index], first = cells, first + len(groups[-1].terms)
        sizes = np.concatenate([[0], *(np.full(*group.terms.shape) for group in groups)])
        terms = np.concatenate([group.terms.ravel() for group in groups])
        members = compressed(csr_array, (first, width + 1), np.ones(terms.size), terms, sizes.cumsum())
        return cls(numbers, places, codes, tuple(groups), members, np.ones(width), np.zeros(width))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), len(self.live)

    @property
    def size(self) -> int:
        return int(self.numbers.size + self.codes.size)

    @property
    def dtype(self) -> DType:
        return self.numbers.dtype

    def __getitem__(self, rows: Any) -> "Coded":
        return replace(self, numbers=self.numbers[rows], codes=self.codes[rows])

    take = __getitem__

    def rows_between(self, start: int, stop: int) -> "Coded":
        return self[start:stop]

    def without(self, terms: list[int]) -> "Coded":
        """The same with just these terms left out."""
        live = np.ones(self.shape[1], self.dtype)
        live[terms] = 0
        return replace(self, live=live)

    def centred(self, centre: Array | None = None) -> "Coded":
        """The same with its numbers measured from ``centre``, or from a typical row."""
        if not isinstance(self.numbers, np.ndarray) or self.centre.any():
            return self
        if centre is None:
            centre, some = np.zeros_like(self.centre), np.sort(self.numbers[:: len(self.codes) // 15 + 1], axis=0)
            centre[self.places] = some[len(some) // 2]
        return replace(self, numbers=self.numbers - centre[self.places], centre=centre)

    def astype(self, dtype: DType) -> Csr:
        """Counting is always in float64, so another precision takes the sparse form."""
        return Csr(self.tocsr(), self.centre).astype(dtype)

    def squared(self) -> "Coded":
        return replace(self, numbers=self.numbers**2)

    def _cells(self) -> Any:
        """The sparse (n, cells) matrix of the codes."""
        from scipy.sparse import csr_array

        codes = self.codes.ravel() if self.codes.size < 2**31 else self.codes.ravel().astype(np.int64)
        starts = np.arange(0, codes.size + 1, len(self.groups), codes.dtype)
        return compressed(csr_array, (self.shape[0], self.members.shape[0]), np.ones(codes.size), codes, starts)

    _forwards = cached_property(_cells)

    @cached_property
    def _backwards(self) -> tuple[Any, Any]:
        return self.members.T, self._forwards.T

    def matvec(self, coef: Array) -> Array:
        padded = np.zeros((self.shape[1] + 1, len(coef)))
        np.multiply(coef.T, self.live[:, None], out=padded[:-1])
        scores = self._forwards @ (self.members @ padded)
        scores += self.numbers @ padded[self.places]
        return np.ascontiguousarray(scores.T)

    def by_level(self, values: Array) -> Array:
        """The sums of each row of ``values`` over each level's rows, even one that is left out; 0 for other terms."""
        return (self._backwards[0] @ (self._backwards[1] @ values.T))[:-1].T

    def rmatvec(self, residual: Array) -> Array:
        sums = self.by_level(residual) * self.live
        sums[:, self.places] = np.vecdot(residual[:, None], self.numbers.T)
        return sums

    def _chosen(self, columns: Array) -> list[_Chosen]:
        found, among = [], np.full(self.shape[1] + 1, -1)
        among[columns] = np.where(self.live[columns], np.arange(len(columns)), -1)
        for (first, terms), codes in zip(self.groups, self.codes.T, strict=True):
            held = among[terms]
            if not (places := np.unique(held[held >= 0])).size:
                continue
            if terms.shape[1] > 1:
                dummies = (held[:, :, None] == places).any(axis=1).astype(float)
                found.append(_Chosen(places, codes - first, len(terms), dummies))
            else:
                index = np.where(held < 0, len(places), np.searchsorted(places, held)).astype(codes.dtype)
                found.append(_Chosen(places, index.take(codes - first), len(places) + 1, None))
        return found

    def _numeric(self, columns: Array) -> tuple[Array, Array]:
        """The places among ``columns`` of those that hold numbers, and those numbers."""
        among = np.full(self.shape[1], -1)
        among[columns] = np.arange(len(columns))
        wanted = among[self.places] >= 0
        return among[self.places][wanted], self.numbers if wanted.all() else self.numbers[:, wanted]

    def dense(self, columns: Array | None) -> Array:
        columns = np.arange(self.shape[1]) if columns is None else columns
        table, (places, numbers) = np.zeros((self.shape[0], len(columns) + 1)), self._numeric(columns)
        table[:, places] = numbers
        for group in self._chosen(columns):
            if group.dummies is None:
                table[np.arange(len(table)), np.r_[group.places, len(columns)][group.cells]] = 1
            else:
                table[:, group.places] = group.dummies[group.cells]
        return table[:, :-1]

    def gram(self, roots: Array, columns: Array | None, constant: float) -> Array:
        """``sum(v v')`` over the rows, where v is ``roots ⊗ x`` for these columns of x and then a ``constant``."""
        columns = np.arange(self.shape[1]) if columns is None else columns
        (k, n), d, groups, (numeric, chosen) = (
            roots.shape,
            len(columns) + 1,
            self._chosen(columns),
            self._numeric(columns),
        )
        gram, numbers = np.zeros((k, d, k, d)), np.ones((n, len(numeric) + 1))
        numbers[:, :-1] = chosen
        for first, second in combinations_with_replacement(range(k), 2):
            block = gram[first, :, second]
            _fill(block, np.multiply(roots[first], roots[second], dtype=float), np.r_[numeric, d - 1], numbers, groups)
            block[-1] *= constant
            block[:, -1] *= constant
            if first != second:
                gram[second, :, first] = block
        return gram.reshape(k * d, k * d)

    def tocsr(self) -> Any:
        """The one-hot form of the stored entries, as a SciPy matrix."""
        from scipy.sparse import coo_array, diags_array

        numbers, kept = coo_array(self.numbers), diags_array(self.live, shape=(len(self.live) + 1, len(self.live)))
        placed = coo_array((numbers.data, (numbers.row, self.places[numbers.col])), shape=self.shape)
        return (self._cells() @ (self.members @ kept) + placed).tocsr()


def _fill(gram: Array, weights: Array, numeric: Array, numbers: Array, groups: list[_Chosen]) -> None:
    """Write the weighted Gram matrix of the groups and of ``numbers``, whose last column is all ones."""
    from scipy.sparse import csc_array

    def put(rows: Array, columns: Array, sums: Array) -> None:
        gram[rows[:, None], columns], gram[columns[:, None], rows] = sums, sums.T

    n = len(weights)
    chunks, pairs = [slice(start, start + CHUNK) for start in range(0, n, CHUNK)], np.empty(n, np.intp)
    put(numeric, numeric, sum(numbers[rows].T * weights[rows] @ numbers[rows] for rows in chunks))
    for group in groups:
        starts = np.arange(n + 1, dtype=group.cells.dtype)
        sums = compressed(csc_array, (group.size, n), weights, group.cells, starts) @ numbers
        put(group.places, numeric, group.gather(sums))
        if group.dummies is None:
            gram[group.places, group.places] = sums[:-1, -1]
        else:
            put(group.places, group.places, group.gather(sums[:, -1:] * group.dummies))
    for down, across in combinations(groups, 2):
        np.add(np.multiply(down.cells, across.size, out=pairs, dtype=np.intp), across.cells, out=pairs)
        sums = np.bincount(pairs, weights, down.size * across.size).reshape(down.size, across.size)
        put(across.places, down.places, across.gather(down.gather(sums).T))
