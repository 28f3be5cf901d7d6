"""Labelled rows and columns go by their labels, or are refused."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from .._backend import is_traced, to_numpy
from .._schema import Schema
from .inputs import as_non_negative, listed, replace_missing


def _index(value: Any) -> Any:
    """The index of a pandas object, or None."""
    index = getattr(value, "index", None)
    return index if hasattr(index, "equals") else None


def _is_permutation(first: Any, second: Any) -> bool:
    """Whether two pandas indexes hold the same labels in another order."""
    if len(first) != len(second) or first.equals(second):
        return False
    if first.nlevels != second.nlevels:  # A MultiIndex can look up only tuples of its own length.
        first, second = first.to_flat_index(), second.to_flat_index()
    return bool(first.isin(second).all() and second.isin(first).all())


def refuse_misaligned(**values: Any) -> None:
    """Rows are paired by position, which is wrong if two indexes hold the same labels in another order."""
    indexes = [(name, index) for name, value in values.items() if (index := _index(value)) is not None]
    for (first, ours), (second, theirs) in combinations(indexes, 2):
        if _is_permutation(ours, theirs):
            raise ValueError(
                f"{first} and {second} have the same index labels in another order, so their rows may not belong "
                f"together. Pass {second}.loc[{first}.index] to match them by label, or {second}.to_numpy() to pair "
                "them by position."
            )


def refuse_other_columns(found: Any, expected: Any, what: str = "X") -> None:
    """Refuse the ``expected`` names in another order, and any other names unless one side has only 0, 1, 2..."""
    if found is None or expected is None or list(found) == list(expected):
        return
    found, expected = replace_missing(found), replace_missing(expected)
    if found == expected:
        return
    if set(found) == set(expected) and len(found) == len(expected):
        raise ValueError(f"{what} has the model's columns in another order: select them as {what}[{expected!r:.300}].")
    if all(names != list(range(len(names))) for names in (found, expected)):
        sides = {"lacks": set(expected) - set(found), "has the unknown": set(found) - set(expected)}
        faults = [f"{verb} {listed(sorted(map(repr, names)))}" for verb, names in sides.items() if names]
        raise ValueError(
            f"{what} {' and '.join(faults) or 'repeats a name'}, so its columns are not the model's. "
            f"Rename them, or pass {what}.to_numpy() to take them by position."
        )


def by_column(factors: Any, names: Any, p: int, what: str, default: float) -> Any:
    """A dict or a labelled Series as a value for each column, with a ``default`` for those that it leaves out."""
    index = _index(factors)
    columns = list(range(p)) if names is None else list(names)
    if index is not None and getattr(factors, "ndim", 0) == 1:
        if list(index) == columns or (list(index) == list(range(p)) and set(columns) != set(index)):
            return factors
        if not index.is_unique:
            raise ValueError(f"{what} names {index[index.duplicated()][0]!r} twice.")
        factors = dict(factors.items())
    if not isinstance(factors, Mapping):
        return factors
    if unknown := sorted(map(repr, factors.keys() - set(columns))):
        remedy = " X has no column names: pass a DataFrame, or an array." * (names is None)
        raise ValueError(f"{what} names {listed(unknown)}, which X has no column for.{remedy}")
    return np.array([factors.get(name, default) for name in columns])


def as_factors(factors: Any, schema: Schema | None, p: int) -> Any:
    """``penalty_factor`` as a value for each of p terms. That of a category applies to all its levels."""
    count = p if schema is None else len(schema.names)
    factors = by_column(factors, schema and schema.names, count, "penalty_factor", 1.0)
    factors = as_non_negative(factors, "penalty_factor", count, "columns")
    if schema is None or count == p:
        return factors
    return (factors if is_traced(factors) else to_numpy(factors))[np.repeat(np.arange(count), schema.widths)]
