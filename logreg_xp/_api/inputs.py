"""Turning what users pass into arrays, and refusing bad values by name."""

from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._backend import Array, concretely, is_foreign, is_single, is_sparse, is_traced, namespace, to_numpy

#: The solver factors matrices with a row and a column for each class.
MAX_CLASSES = 5_000


def column_names(X: Any) -> list[Any] | None:
    """A table's column names; None for an array. Arrow's ``columns`` are the data."""
    return list(X.column_names if hasattr(X, "num_columns") else X.columns) if hasattr(X, "columns") else None


def name_column(names: Any, index: int) -> str:
    return f"column {index}" if names is None else f"column {str(names[index])!r}"


def listed(words: list[str], most: int = 8) -> str:
    words = words if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def is_missing(value: Any) -> bool:
    return value is None or value is np.ma.masked or type(value).__name__ == "NAType" or bool(value != value)


def replace_missing(values: Any) -> list[Any]:
    """The values, with None for each kind of missing value."""
    return [None if is_missing(value) else value for value in values]


def parse_number(value: Any) -> float:
    """``float(value)``, except that underscores do not group digits: "1_2" is a code, and not 12."""
    if isinstance(value, (str, bytes)) and "_" in str(value):
        raise ValueError(f"could not convert string to float: {value!r}")
    return float(value)


def _contains_mask(values: Any) -> bool:
    """Whether a nested list holds a masked array or ``np.ma.masked``, whose mask ``np.asarray`` would drop."""
    types = set(map(type, values))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in types):
        return True
    if types.isdisjoint((list, tuple)):
        return False
    return _contains_mask(list(chain.from_iterable(item for item in values if isinstance(item, (list, tuple)))))


def _replace_masked(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return values.tolist()  # A masked entry becomes None.
    return [_replace_masked(item) for item in values] if isinstance(values, (list, tuple)) else values


def decode_arrow(column: Any) -> Any:
    """An Arrow array or chunked array in a type that every kernel takes, with each missing value as a null."""
    import pyarrow as pa

    if pa.types.is_run_end_encoded(column.type):
        from pyarrow.compute import run_end_decode

        column = run_end_decode(column)
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    plain_type = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(value_type, value_type)
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(column.type.index_type, plain_type))
    return column.cast(plain_type)


def convert_to_numpy(values: Any, dtype: Any = None) -> Array:
    """``np.asarray(values, dtype)``, with NaN, NaT or None for every entry that is masked or null."""
    if type(values) is np.ndarray or is_foreign(values):
        return np.asarray(to_numpy(values), dtype)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return values.astype(float).filled(np.nan) if values.dtype.kind in "biuf" else np.array(values.tolist(), object)
    if isinstance(values, (list, tuple)) and _contains_mask(values):
        return np.asarray(_replace_masked(values), dtype)
    library = type(values).__module__.partition(".")[0]
    if library in ("pyarrow", "polars") and (names := column_names(values)):
        values = np.column_stack([convert_to_numpy(values[name]) for name in names])
    elif library == "pyarrow" and hasattr(values, "null_count"):  # NumPy reads a dictionary's null as its last level.
        values = decode_arrow(values)
    elif library == "polars" and str(getattr(values, "dtype", "")).endswith("Int128"):  # NumPy has no such dtype.
        values = values.to_list()
    return np.asarray(values, dtype)


def as_numbers(values: Any, what: str) -> Array:
    """A NumPy array of real numbers, from anything that holds only such."""
    array = convert_to_numpy(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} must hold real numbers.")
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        raise ValueError(f"{what} holds dates or durations: convert them to numbers, such as days.")
    if is_single(array.dtype):  # bfloat16, which NumPy does not count as a float
        return array.astype(np.float32)
    try:
        if not {str, bytes, np.str_, np.bytes_}.isdisjoint(map(type, array.flat)):
            numbers = (np.nan if value is None else parse_number(value) for value in array.ravel().tolist())
            return np.fromiter(numbers, float, array.size).reshape(array.shape)
        return array.astype(float)
    except (ValueError, TypeError) as error:
        if any(type(value).__name__ == "NAType" for value in array.flat):
            raise ValueError(f"{what} contains a missing value (NaN): drop or impute it.") from None
        raise type(error)(f"{what} is not numeric ({error}): encode or drop it.") from None


def check_width(X: Any, p: int, who: str) -> None:
    if X.shape[1] != p:
        raise ValueError(f"X has {X.shape[1]} features, but {who} is expecting {p} features as input.")


def refuse_non_finite(X: Any, names: Any = None) -> None:
    """Name the first column with NaN or infinity. It costs a pass, so call it only once a result is not finite."""
    if is_sparse(X):
        entries = X.tocsr().tocoo()
        nan, bad = (
            np.bincount(entries.col[test(entries.data)], minlength=X.shape[1]) > 0 for test in (np.isnan, np.isinf)
        )
    else:
        xp = namespace(X)
        low, high = to_numpy(xp.min(X, axis=0)), to_numpy(xp.max(X, axis=0))
        nan, bad = np.isnan(high), np.isinf(low) | np.isinf(high)
    for found, what in ((nan, "NaN"), (bad, "infinity")):
        if found.any():
            raise ValueError(
                f"X contains {what} in {name_column(names, int(found.argmax()))}: drop or impute those values."
            )


def as_vector(values: Any, what: str, length: int, of: str = "rows") -> Array:
    array = values if is_foreign(values) else as_numbers(values, what)
    if hasattr(values, "columns") and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{what} should be a 1d array, but has shape {tuple(array.shape)}.")
    if array.shape[0] != length:
        raise ValueError(f"Inconsistent lengths: {what} has {array.shape[0]} entries, but X has {length} {of}.")
    return array


def extremes(array: Array) -> tuple[float, float]:
    """The least and the greatest of concrete values; NaN if there is one."""
    xp = namespace(array)
    with concretely(array):
        array = xp.astype(array, xp.int8) if xp.isdtype(array.dtype, "bool") else array
        return float(xp.min(array)), float(xp.max(array))


def as_non_negative(values: Any, what: str, length: int, of: str = "rows") -> Array:
    array = as_vector(np.full(length, values, float) if isinstance(values, Real) else values, what, length, of)
    if length and not is_traced(array):
        low, high = extremes(array)
        if not (low >= 0 and high < np.inf):
            raise ValueError(f"{what} contains {'negative values' if low < 0 else 'NaN or infinity'}.")
        if high == 0 and of == "rows":
            raise ValueError(f"{what} is zero for every row: at least one weight must be non-zero.")
    return array


def as_offset(offset: Any, n: int, n_classes: int) -> Array:
    """The offsets as a (scores, n) table."""
    array = offset if is_foreign(offset) else as_numbers(offset, "offset")
    wanted = (n,) if n_classes == 2 else (n, n_classes)
    if tuple(array.shape) != wanted:
        raise ValueError(f"offset should have shape {wanted}, not {tuple(array.shape)}.")
    if not is_traced(array) and not np.isfinite(extremes(array)).all():
        raise ValueError("offset contains NaN or infinity.")
    return array[None, :] if n_classes == 2 else array.T


def as_model(coef: Any, intercept: Any, k: int, p: int, what: str) -> tuple[Array, Array]:
    parts = [part if is_foreign(part) else as_numbers(part, what) for part in (coef, intercept)]
    if (shapes := [tuple(part.shape) for part in parts]) != [(k, p), (k,)]:
        raise ValueError(
            f"For this X and y, {what} needs coef of shape {(k, p)} and intercept of shape {(k,)}, "
            f"not {shapes[0]} and {shapes[1]}."
        )
    if not all(is_traced(part) or np.isfinite(to_numpy(part)).all() for part in parts):
        raise ValueError(f"{what} contains NaN or infinity.")
    return parts[0], parts[1]


def as_number(value: Any, what: str, high: float = np.inf) -> Any:
    """A finite number from 0 to ``high``, unless it is traced."""
    if is_traced(value) and value.ndim == 0:
        return value
    if (
        not (isinstance(value, (float, Real)) or getattr(value, "shape", None) == ())
        or not 0 <= value <= high
        or value == np.inf
    ):
        raise ValueError(
            f"{what} must be a finite number {'of at least 0' if high == np.inf else f'from 0 to {high:g}'}, "
            f"not {value!r}."
        )
    return float(value)


def as_count(value: Any, what: str, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_level(level: Any) -> float:
    if not (isinstance(level, (float, np.floating)) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, like 0.95, not {level!r}.")
    return float(level)


def check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"y has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If y is an amount or an ID, use a regression model or group its values."
        )


def refuse_identifiers(n_classes: int, n: int) -> None:
    if n_classes > max(30, n / 2):
        raise ValueError(
            f"y has {n_classes} classes in {n} rows, so it looks like an ID or a continuous target, not class labels."
        )
    check_class_count(n_classes)
