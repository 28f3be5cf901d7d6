"""The ``bounds`` of a fit as two tables: the least and the most that each coefficient may be."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, any_traced, is_foreign, is_traced, namespace, to_numpy
from .._schema import Schema
from .alignment import by_column, refuse_other_columns
from .inputs import as_numbers, column_names, listed, name_column

FORM = (
    "bounds must be a pair (lower, upper), each a number, an array or None, or a dict from column names to such pairs"
)


class Bounds(NamedTuple):
    """Checked bounds. A traced bound counts as finite."""

    lower: Array  # (1, p) or (K, p)
    upper: Array
    is_bounded: Array  # (p,): whether the term has a finite bound
    has_own_bound: Array  # (p,): whether that bound was given for the term, and not for its whole category

    def replace_terms(self, terms: list[int], lower: float, upper: float) -> tuple[Array, Array]:
        """Both sides, with these terms' bounds replaced by ``lower`` and ``upper``."""
        mask = np.isin(np.arange(len(self.is_bounded)), terms)[None, :]
        return namespace(self.lower).where(mask, lower, self.lower), namespace(self.upper).where(
            mask, upper, self.upper
        )

    def pin_references(self, schema: Schema) -> "Bounds":
        """The same, with the reference level of each bounded category held at zero."""
        terms = [
            schema.starts[each.column] + each.reference
            for each in schema.categories
            if each.reference is not None and self.is_bounded[schema.get_term_slice(each.column)].any()
        ]
        return Bounds(*self.replace_terms(terms, 0.0, 0.0), self.is_bounded, self.has_own_bound)


def _is_finite(side: Array) -> Array:
    return np.ones(side.shape, bool) if is_traced(side) else np.isfinite(side)


def _pair(pair: Any) -> tuple[Any, Any]:
    # A list of tuples is how SciPy gives a pair for each column, which for two columns would pass unnoticed.
    by_scipy = isinstance(pair, list) and all(isinstance(side, tuple) for side in pair)
    if by_scipy or isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(f"{FORM}, not {pair!r:.200}.")
    return tuple(pair)


def _numbers(side: Any, none: float) -> Array:
    if is_foreign(side):
        return side if is_traced(side) else to_numpy(side).astype(float)
    values = np.array(side, object if isinstance(side, (list, tuple)) else None)
    return (
        as_numbers(np.where(np.equal(values, None), none, values) if values.dtype == object else values, "bounds") * 1.0
    )


def _side(side: Any, none: float, schema: Schema | None, k: int, p: int) -> Array:
    """One side of a pair, for all columns, as a (1, p) or (K, p) table."""
    count = p if schema is None else len(schema.names)
    if schema is not None and (names := column_names(side)) is not None:
        refuse_other_columns(names, schema.names if len(names) == count else schema, "bounds")
    side = _numbers(by_column(side, schema and schema.names, count, "bounds", none), none)
    if side.shape[-1:] == (count,) and schema is not None:
        side = side[..., np.repeat(np.arange(count), schema.widths)]
    if side.shape not in ((), (p,), (1, p), (k, p)):
        raise ValueError(
            f"Each side of bounds must be a number, or have shape ({count},) or {(k, p)}, not {side.shape}."
        )
    return namespace(side).broadcast_to(side, side.shape if side.ndim == 2 else (1, p))


def _from_pair(bounds: Any, schema: Schema | None, k: int, p: int) -> Bounds:
    lower, upper = (_side(*each, schema, k, p) for each in zip(_pair(bounds), (-np.inf, np.inf), strict=True))
    is_bounded, has_own_bound = _is_finite(lower).any(axis=0) | _is_finite(upper).any(axis=0), np.zeros(p, bool)
    for category in schema.categories if schema else ():
        span = schema.get_term_slice(category.column)  # type: ignore[union-attr]
        if any((side[:, span] != side[:, span][:, :1]).any() for side in (lower, upper) if not is_traced(side)):
            has_own_bound[span] = is_bounded[span]
    return Bounds(lower, upper, is_bounded, has_own_bound)


def _from_mapping(bounds: Mapping[Any, Any], schema: Schema | None, k: int, p: int) -> Bounds:
    """A name is that of a column, which covers all of a category's levels, or that of one level's term."""
    schema = schema or Schema(tuple(range(p)))
    if unknown := sorted(map(repr, bounds.keys() - {*schema, *schema.names})):
        raise ValueError(f"bounds names {listed(unknown)}, which X has no column for.")
    # Entry 0 of each side stands for no bound, and entry i for the i-th name.
    entries, sides, finite = {name: i for i, name in enumerate(bounds, 1)}, [], np.zeros(len(bounds) + 1, bool)
    by_term = np.array([entries.get(name, 0) for name in schema], int)
    by_category = np.repeat(np.array([entries.get(name, 0) for name in schema.names], int), schema.widths)
    chosen = np.where(by_term > 0, by_term, by_category)
    for index, none in enumerate((-np.inf, np.inf)):
        values = [np.array(none), *(_numbers(_pair(pair)[index], none) for pair in bounds.values())]
        for name, entry in entries.items():
            if values[entry].shape not in ((), (k,)):
                raise ValueError(f"The bounds of {name!r} must be numbers, or have one for each row of coef.")
            finite[entry] |= _is_finite(values[entry]).any()
        xp = namespace(next(filter(is_traced, values), values[0]))
        row_count = max(value.size for value in values)
        sides.append(xp.stack([xp.broadcast_to(value, (row_count,)) for value in values], axis=1)[:, chosen])
    return Bounds(sides[0], sides[1], finite[chosen], finite[by_term])


def as_bounds(bounds: Any, schema: Schema | None, k: int, p: int) -> Bounds | None:
    """Check the ``bounds`` of a model with k rows of p coefficients. The result is None if nothing is bounded."""
    checked = (_from_mapping if isinstance(bounds, Mapping) else _from_pair)(bounds, schema, k, p)
    if any_traced(checked):
        return checked
    low, high = np.broadcast_arrays(checked.lower, checked.upper)
    if (wrong := np.argwhere(~((low <= high) & (low < np.inf) & (high > -np.inf)))).size:
        row, column = wrong[0]
        raise ValueError(
            f"No coefficient lies within the bounds of {name_column(schema, int(column))}: the lower is "
            f"{low[row, column]:g} and the upper {high[row, column]:g}. Use None or infinity for no bound."
        )
    return checked if checked.is_bounded.any() else None


def leaves(bounds: Any) -> list[Any]:
    """The numbers and arrays in ``bounds``, any of which may be traced."""
    if isinstance(bounds, (Mapping, list, tuple)):
        return [leaf for part in (bounds.values() if isinstance(bounds, Mapping) else bounds) for leaf in leaves(part)]
    return [bounds]
