"""X as a matrix: finding a table's categories for a fit, and matching them to a model's afterwards."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._backend import Array, Coded, Levels, is_foreign, is_sparse, like, namespace, to_numpy
from .._schema import Category, Schema, as_text
from .._warn import warn_caller
from .bounds import Bounds
from .frames import Columns, Factor, columns_of
from .inputs import (
    as_non_negative,
    as_numbers,
    check_width,
    column_names,
    convert_to_numpy,
    decode_arrow,
    listed,
    name_column,
)
from .text import is_number, refuse_unless_category


def _checked(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D array for X, got {X.ndim}D array of shape {tuple(X.shape)}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if X.shape[0] == 0:
        raise ValueError(f"Found array with 0 sample(s) (shape={tuple(X.shape)}) while a minimum of 1 is required.")
    return X


def _coded(columns: Columns, schema: Schema, places: list[tuple[Array, Array]], complete: bool) -> Coded:
    """``places`` holds each category's codes, and the level that each code stands for: -1 for none."""
    categories = [
        Levels(schema.starts[each.column], len(each.levels), *found)
        for each, found in zip(schema.categories, places, strict=True)
    ]
    numbers = columns.numbers(schema.numeric).astype(float, copy=False)
    return Coded.of(numbers, schema.starts[schema.numeric], categories, complete)


def _factor(columns: Columns, index: int, every: bool = True) -> Factor:
    try:
        return columns.factor(index, every)
    except TypeError as error:
        raise TypeError(
            f"X's {name_column(columns.names, index)} holds neither numbers nor levels ({error})."
        ) from None


def _sorted(values: list[Any]) -> list[int]:
    try:
        return sorted(range(len(values)), key=values.__getitem__)
    except TypeError:  # Text beside other values
        return sorted(range(len(values)), key=lambda index: str(values[index]))


def _category(columns: Columns, index: int) -> tuple[Category, tuple[Array, Array]] | None:
    """A column as a category and its places for `_coded`, or None if it holds numbers."""
    codes, values, declared, ordered = _factor(columns, index)
    missing = bool(codes.min() < 0)
    if not declared:
        flags = missing and values and all(isinstance(value, (bool, np.bool_)) for value in values)
        if not flags and all(map(is_number, values)):
            return None
        counts = np.bincount(codes[codes >= 0] if missing else codes)
        refuse_unless_category(f"X's {name_column(columns.names, index)}", values, counts)
    order = range(len(values)) if ordered else _sorted(values)
    levels = np.full(len(values) + 1, len(values))
    levels[order] = np.arange(len(values))
    return Category(index, (*map(values.__getitem__, order), *[None] * missing)), (codes, levels)


def as_table(X: Any) -> tuple[Any, Schema | None]:
    """X as a matrix to be fitted and, if it is a table, its columns. One with categories is `Coded`."""
    if (names := column_names(X)) is None:
        return as_matrix(X), None
    columns = columns_of(X)
    found = [each for index in columns.textual() if columns.n and (each := _category(columns, index))]
    schema = Schema(tuple(names), tuple(category for category, _ in found))
    matrix = (
        _coded(columns, schema, [places for _, places in found], True) if found else columns.numbers(schema.numeric)
    )
    return _checked(matrix), schema


def _match(category: Category, factor: Factor, strict: bool, weights: Array | None) -> tuple[Array, list[str]]:
    """The level of each of a column's values and then of a missing one, and those that rows have but the fit lacked."""
    values = [*factor.values, None]
    levels = np.array([category.places.get(value, -1) for value in values])
    for index in np.flatnonzero(levels[:-1] < 0):
        levels[index] = category.indices_by_text.get(str(values[index]), -1)
    lacked = (levels < 0) | (category.free and not strict and np.isin(levels, category.empty))
    if not lacked[: None if factor.codes.min() < 0 else -1].any():
        return levels, []
    lacked &= np.bincount(factor.codes.astype(np.intp) % len(values), weights, len(values)) > 0
    return levels, [as_text(None) if values[i] is None else repr(values[i]) for i in np.flatnonzero(lacked)]


def _matched(columns: Columns, schema: Schema, learning: bool, sample_weight: Any) -> Coded:
    places, unseen, fatal = [], list[str](), list[str]()
    weights = None if sample_weight is None else to_numpy(as_non_negative(sample_weight, "sample_weight", columns.n))
    for category in schema.categories:
        factor = _factor(columns, category.column, every=False)
        levels, lacked = _match(category, factor, learning, weights)
        places.append((factor.codes, levels))
        if lacked:
            found = f"{name_column(schema.names, category.column)} has {listed(lacked)}"
            (fatal if learning or category.free else unseen).append(found)
    if fatal:
        remedy = (
            "A stream's levels are those of its first batch: declare them all there, as with pd.CategoricalDtype."
            if learning
            else "Without a penalty nothing is known of such a level: drop or recode those rows, or fit with alpha > 0."
        )
        raise ValueError(f"X's {'; '.join(fatal)}, which the fit did not see. {remedy}")
    if unseen:
        warn_caller(f"X's {'; '.join(unseen)}, which the fit did not see. Such a level counts as 0.")
    complete = not unseen and (weights is None or all((levels[codes] >= 0).all() for codes, levels in places))
    return _coded(columns, schema, places, complete)


def as_matrix(X: Any, schema: Schema | None = None, learning: bool = False, sample_weight: Any = None) -> Any:
    """X as a matrix for a model with this ``schema``: NumPy's, SciPy's, another library's, or `Coded`.

    If the model is ``learning`` from X, it may have any level that was declared, and no other.
    A row whose ``sample_weight`` is zero may have any level.
    """
    if schema is not None and schema.categories and not (is_sparse(X) or is_foreign(X)):
        X = (
            X
            if column_names(X) is not None
            else _checked(X if isinstance(X, np.ndarray) else convert_to_numpy(X, object))
        )
        if column_names(X) is not None or X.shape[1] != len(schema) or X.shape[1] == len(schema.names):
            check_width(X, len(schema.names), "the model")
            _checked(np.empty((X.shape[0], X.shape[1]), "V0"))
            return _matched(columns_of(X), schema, learning, sample_weight)
    if type(X) is not np.ndarray or X.dtype.kind != "f":
        if column_names(X) is not None:
            X = columns_of(X).numbers(list(range(X.shape[1])))
        elif not (is_sparse(X) or is_foreign(X)):
            X = convert_to_numpy(X)
            if X.dtype.kind in "OUS" and X.ndim == 2 and X.size:
                X = Columns(X).numbers(list(range(X.shape[1])))
            X = as_numbers(X, "X")
        elif "complex" in str(X.dtype):
            raise ValueError("Complex data not supported: X must hold real numbers.")
    return _checked(X)


def rows_of(values: Any, rows: Array) -> Any:
    """Some rows of an array, a sparse matrix, a table or a list."""
    if is_foreign(values):
        return namespace(values).take(values, like(values, rows), axis=0)
    if hasattr(values, "num_columns"):  # Arrow cannot take rows of a string view or of a run-end encoded column.
        return type(values).from_arrays([decode_arrow(each).take(rows) for each in values.columns], values.column_names)
    if hasattr(values, "take") and not isinstance(values, np.ndarray):
        return values.take(rows)
    return (
        [values[row] for row in rows]
        if isinstance(values, (list, tuple))
        else (values.tocsr() if hasattr(values, "tocoo") else values)[rows]
    )


def settled(
    schema: Schema, X: Coded, weights: Array | None, free: Array, intercept: bool, bounds: Bounds | None
) -> Schema:
    """The schema with the levels that have no weight, and a reference for each category that is unpenalized or bounded.

    ``free`` marks the unpenalized terms. Without a reference, the intercept and the other levels would absorb a bound
    on one level. The reference is the first level that has rows and no bound of its own, if there is one.
    """
    seen, spans = _terms_seen(X, weights), [schema.get_term_slice(each.column) for each in schema.categories]
    is_free = [bool(free[span].all()) for span in spans]
    is_bounded = [bounds is not None and bool(bounds.is_bounded[span].any()) for span in spans]
    eligible = seen if bounds is None else seen & ~bounds.has_own_bound
    # Without an intercept one category keeps all its levels, which take the intercept's place.
    complete = None if intercept else min(range(len(spans)), key=lambda i: (not is_free[i], is_bounded[i]))
    categories = []
    for i, (category, span) in enumerate(zip(schema.categories, spans, strict=True)):
        has_reference = (is_free[i] or is_bounded[i]) and i != complete and eligible[span].any()
        reference = int(eligible[span].argmax()) if has_reference else None
        empty = tuple(np.flatnonzero(~seen[span]).tolist())
        categories.append(replace(category, empty=empty, free=is_free[i], reference=reference))
    return replace(schema, categories=tuple(categories))


def _terms_seen(X: Coded, weights: Array | None) -> Array:
    return X.by_level(np.ones((1, X.shape[0])) if weights is None else np.asarray(weights, float)[None])[0] > 0


def with_rows_seen(schema: Schema, X: Coded, weights: Array | None) -> Schema:
    """The schema after one more batch."""
    seen = _terms_seen(X, weights)
    categories = (
        replace(each, empty=tuple(level for level in each.empty if not seen[schema.starts[each.column] + level]))
        for each in schema.categories
    )
    return replace(schema, categories=tuple(categories))
