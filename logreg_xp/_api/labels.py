"""Any labels as 0..K-1, and class weights as row weights."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from .._backend import Array, is_foreign, to_numpy
from .inputs import as_non_negative, convert_to_numpy, is_missing, refuse_identifiers


def as_labels(y: Any, n: int) -> Array:
    """y as a NumPy vector of n labels."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = convert_to_numpy(y)
    if hasattr(y, "columns") and labels.shape[1:] == (1,):  # A formula's left-hand side is such a table.
        labels = labels[:, 0]
    if (
        labels.dtype.kind == "U"
        and isinstance(y, (list, tuple))
        and not all(isinstance(v, str) for v in (y if labels.ndim == 1 else np.array(y, object).flat))
    ):
        labels = convert_to_numpy(y, object)  # NumPy would turn 1 and NaN into text beside the strings.
    if labels.ndim != 1:
        from sklearn.utils import column_or_1d

        labels = column_or_1d(labels, warn=True)
    if len(labels) != n:
        raise ValueError(f"Inconsistent lengths: y has {len(labels)} entries, but X has {n} rows.")
    return labels


def _encode_objects(labels: Array) -> tuple[Array, Array]:
    values = labels.tolist()
    distinct = set(values)
    if any(map(is_missing, distinct)):
        raise ValueError("y contains a missing value (NaN, NaT or None).")
    if not all(isinstance(value, str) for value in distinct):
        if any(isinstance(value, str) for value in distinct):
            raise ValueError("Unknown label type: y mixes text and other values.")
        if (typed := np.array(list(distinct))).dtype != object and typed.ndim == 1:
            return encode(labels.astype(typed.dtype))
    codes = {value: code for code, value in enumerate(sorted(distinct))}
    return np.fromiter(codes, object), np.fromiter(map(codes.__getitem__, values), np.intp, len(values))


def encode(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each label's place among them."""
    kind = labels.dtype.kind
    if kind in "OT":
        return _encode_objects(labels.astype(object, copy=False))
    if kind == "c":
        raise ValueError("Complex data not supported: y must hold labels.")
    if kind in "mM" and np.isnat(labels).any():
        raise ValueError("y contains a missing value (NaT).")
    if kind in "biuf":
        low, high = labels.min(), labels.max()
        if kind == "f" and not (np.isfinite(low) and np.isfinite(high)):
            raise ValueError("y contains NaN or infinity: drop the rows whose label is missing.")
        if kind == "f" and (labels != np.floor(labels)).any():
            raise ValueError("Unknown label type: y is continuous. For proportions, use lx.fit.")
        if int(low) > -(2**20) and int(high) < 2**20:  # Counting is far quicker than sorting.
            codes = labels.astype(np.intp, copy=False)
            codes = codes - int(low) if low else codes
            seen = np.ones(int(high) - int(low) + 1, bool) if int(high) - int(low) < 2 else np.bincount(codes) > 0
            classes = (seen.nonzero()[0] + int(low)).astype(labels.dtype)
            return classes, codes if len(classes) == len(seen) else (seen.cumsum() - 1)[codes]
    classes = np.sort(np.unique_values(labels))
    return classes, np.searchsorted(classes, labels)


def encode_training(y: Any, n: int) -> tuple[Array, Array]:
    classes, codes = encode(as_labels(y, n))
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a fit needs at least two.")
    refuse_identifiers(len(classes), n)
    return classes, codes


def encode_non_numeric(y: Any, sample_weight: Any) -> tuple[Array | None, Any]:
    """The classes and codes of a vector of labels such as text. For any other y, None and y itself.

    A label that only rows of weight zero have is no class.
    """
    if is_foreign(y) or y is None or (values := convert_to_numpy(y)).dtype.kind in "biufc":
        return None, y
    has_numbers = values.dtype == object and all(isinstance(value, (Number, np.bool_)) for value in values.flat)
    if has_numbers or values.shape[1:] not in ((), (1,)) or values.ndim == 0:
        return None, y
    labels = as_labels(y, len(values))
    weights = as_non_negative(1.0 if sample_weight is None else sample_weight, "sample_weight", len(labels))
    has_weight, codes = to_numpy(weights) > 0, np.zeros(len(labels), np.intp)
    classes, codes[has_weight] = encode_training(labels[has_weight], int(has_weight.sum()))
    return classes, codes


def encode_among(y: Any, n: int, classes: Array, strict: bool = True) -> Array:
    """Each label's place among known classes. Unless ``strict``, another label of their kind gets -1."""
    found, codes = encode(as_labels(y, n))
    places = {label: place for place, label in enumerate(classes.tolist())}
    unknown = [label for label in found.tolist() if label not in places]
    if unknown and (strict or isinstance(unknown[0], str) != isinstance(next(iter(places)), str)):
        raise ValueError(f"y has the label {unknown[0]!r}, which is not among the model's classes {classes.tolist()}.")
    return np.array([places.get(label, -1) for label in found.tolist()])[codes]


def encode_groups(groups: Any, n: int) -> tuple[Array, Array]:
    try:
        return encode(as_labels(groups, n))
    except ValueError as error:
        raise ValueError(f"groups must hold one cluster label for each of the {n} rows, with none missing.") from error


def read_groups(groups: Any, n: int) -> Array:
    """``groups`` as a NumPy vector in which no label is missing."""
    labels = convert_to_numpy(groups)
    if labels.shape[:1] != (n,) or any(map(is_missing, set(labels.ravel().tolist()))):
        raise ValueError(f"groups must hold one label for each of the {n} rows, with none missing.")
    return labels


def row_weights(sample_weight: Any, class_weight: Any, classes: Array, codes: Array) -> Array | None:
    """The product of the sample weights and the class weights, or None if there are neither."""
    weights = None
    if sample_weight is not None:
        weights = to_numpy(as_non_negative(sample_weight, "sample_weight", len(codes))).astype(float, copy=False)
    if class_weight is None:
        return weights
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        # As in scikit-learn, a spare key is let pass only if it cannot be a misspelling.
        if (unknown := [key for key in class_weight if key not in labels]) and not set(labels) <= set(class_weight):
            raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the classes {labels}.")
        factors = as_non_negative([class_weight.get(label, 1) for label in labels], "class_weight", len(labels))
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    return factors[codes] if weights is None else factors[codes] * weights
