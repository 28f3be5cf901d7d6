"""The ``y`` of `fit`: labels 0..K-1, proportions, or a table of soft labels or class counts."""

from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, concretely, is_foreign, is_traced, like, namespace
from .inputs import as_count, as_numbers, as_vector, extremes, refuse_identifiers


class Targets(NamedTuple):
    y: Array  # a vector, or for three classes or more a (K, n) table of shares
    weights: Array | None
    n_classes: int
    shares: bool = False  # whether y may hold fractions


def _together(y: Array, weights: Array) -> tuple[Array, Array]:
    """Both as one kind of array, which is JAX's if either is traced."""
    return (like(weights, y), weights) if is_traced(weights) else (y, like(y, weights))


def _without_padding(y: Array, weights: Array, most: float) -> Array:
    """y with 0 wherever a row of weight zero has a value that is not from 0 to ``most``."""
    y, weights = _together(y, weights)
    xp = namespace(y)
    if xp.isdtype(y.dtype, "bool"):
        return y
    with concretely(y):
        valid = (y >= 0) & (y <= most)
        if xp.isdtype(y.dtype, "real floating"):
            valid &= y == xp.floor(y) if y.ndim == 1 and most > 1 else y < np.inf
        return xp.where(valid | ((weights if y.ndim == 1 else weights[:, None]) != 0), y, 0)


def _from_table(y: Array, n: int, n_classes: int | None, weights: Array | None) -> Targets:
    """Each row's total multiplies its weight, and the rest are shares."""
    if y.shape[0] != n:
        raise ValueError(f"Inconsistent lengths: y has {y.shape[0]} rows, but X has {n}.")
    if n_classes not in (None, k := y.shape[1]):
        raise ValueError(f"y has {k} columns, but a table of soft labels needs one for each of {n_classes} classes.")
    xp = namespace(y)
    with concretely(y):
        y = y if xp.isdtype(y.dtype, "real floating") else xp.astype(y, xp.asarray(0.0).dtype)
        y = y if weights is None else _without_padding(y, weights, np.inf)
        if not is_traced(y) and not (min(span := extremes(y)) >= 0 and 0 < span[1] < np.inf):
            raise ValueError("A table of soft labels or class counts must be finite, at least 0 and not all 0.")
        xp = namespace(y)
        totals = xp.sum(y, axis=1)
        shares = y.T / xp.where(totals == 0, 1.0, totals)
        weights = totals if weights is None else totals * xp.astype(_together(y, weights)[1], totals.dtype)
        if not is_traced(weights) and extremes(weights)[1] == 0:
            raise ValueError("No row has both a label and a weight above zero.")
        return Targets(shares[1, :] if k == 2 else shares, weights, k, True)


def _has_every_label(y: Array, n_classes: int) -> bool:
    if not is_foreign(y):
        return bool(np.bincount(y.astype(np.intp, copy=False)).all())
    xp = namespace(y)
    with concretely(y):
        return all(bool(xp.any(y == label)) for label in range(n_classes - 1))


def _from_vector(y: Array, n_classes: int | None, weights: Array | None) -> Targets:
    xp, (low, high) = namespace(y), extremes(y)
    if not np.isfinite(low + high):
        raise ValueError("y contains NaN or infinity.")
    with concretely(y):
        fractional = xp.isdtype(y.dtype, "real floating") and bool(xp.any(y != xp.floor(y)))
    if fractional and (low < 0 or high > 1 or (n_classes or 2) > 2):
        raise ValueError(
            "y is continuous: it must hold the labels 0..K-1 or, for two classes, proportions from 0 to 1. "
            "Soft labels for more classes are a table with a column for each."
        )
    if low < 0 or high >= (n_classes or np.inf):
        raise ValueError(
            f"y must hold the labels 0..{n_classes - 1 if n_classes else 'K-1'}, "
            f"but has {low if low < 0 else high:g}. LogisticRegression takes any labels."
        )
    if n_classes is None:
        if low == high and not fractional:
            raise ValueError(f"y has only one class, {high:g}; a fit needs at least two.")
        n_classes = max(2, int(high) + 1)
        refuse_identifiers(n_classes, y.shape[0])
        if n_classes > 2 and not _has_every_label(y, n_classes):
            raise ValueError(
                f"y must hold all of the labels 0..K-1, but some below {high:g} are missing. "
                "LogisticRegression takes any labels."
            )
    return Targets(y, weights, n_classes, fractional)


def as_targets(y: Any, n: int, n_classes: int | None, weights: Array | None) -> Targets:
    """Check y, as far as it is not traced. A row of weight zero may have any label."""
    n_classes = None if n_classes is None else as_count(n_classes, "n_classes", 2)
    array = y if is_foreign(y) else as_numbers(y, "y")
    if array.ndim == 2 and array.shape[1] > 1:
        return _from_table(array, n, n_classes, weights)
    y = as_vector(y if array.ndim > 1 else array, "y", n)
    floating = namespace(y).isdtype(y.dtype, "real floating")
    if not is_traced(y):
        try:
            return _from_vector(y, n_classes, weights)
        except ValueError:
            if weights is None or (is_traced(weights) and n_classes is None):
                raise
        if not is_traced(weights):  # Judge by the rows that count.
            mask = _together(y, weights)[1]
            with concretely(y):
                counted = _from_vector(y[mask > 0], n_classes, weights)
            return counted._replace(y=_without_padding(y, weights, counted.n_classes - 1))
    if n_classes is None:
        raise ValueError("Pass n_classes: y is traced, so its classes cannot be counted.")
    # Only float labels can be NaN. Integers are left alone, so that vmap over the weights does not copy them.
    if floating and weights is not None:
        y = _without_padding(y, weights, n_classes - 1)
    return Targets(y, weights, n_classes, floating)
