"""Fits in which some classes have no weight. Such a class is *absent*, and has probability 0 for every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._api.inputs import refuse_non_finite
from .._api.request import Request
from .._backend import Array, move, to_numpy
from .._result import FitResult, Status

#: An absent class scores this much less than the mean of the others, for any row. exp(-1000) is 0 in float64.
ABSENT_MARGIN = 1000.0
#: The margin where bounds keep its coefficients from being that mean, so that the difference grows with the row.
BOUNDED_ABSENT_MARGIN = 1e30


def find_present_classes(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """A mask of the classes that have weight."""
    return np.ones(n_classes, bool) if weights is None else np.bincount(codes, weights, n_classes) > 0


def place_absent_classes(coef: Array, intercept: Array, present: Array, margin: float) -> tuple[Array, Array]:
    """The model in which each absent class scores ``margin`` less than the mean score of the ``present`` ones."""
    coef, intercept = coef.copy(), intercept.copy()
    if len(coef) == 1 and not present.all():
        coef[:], intercept[:] = 0, margin if present[1] else -margin
    elif not present.all():
        mean = coef[present].mean(axis=0)
        is_rounding = abs(mean) <= len(coef) * np.finfo(coef.dtype).eps * abs(coef[present]).max(axis=0)
        coef[~present], intercept[~present] = np.where(is_rounding, 0, mean), intercept[present].mean() - margin
    return coef, intercept


def revive_absent_classes(coef: Array, intercept: Array, present: Array, total_weight: float) -> tuple[Array, Array]:
    """A start from which the absent classes can be learned: each has the probability of at most half a row."""
    return place_absent_classes(coef, intercept, present, np.log(2 * total_weight + 1))


def run_on_weighted_classes(request: Request, codes: Array, weights: Array | None, /, **changes: Any) -> FitResult:
    """Fit as if rows of weight zero were not there, and give a class with no others probability 0."""
    present = find_present_classes(codes, weights, request.options.n_classes)
    if present.all():
        return request.deliver(request.run(**changes), None)
    shape = request.n_scores, request.X.shape[1]
    bounds = request.problem.bounds or (np.array(-np.inf), np.array(np.inf))
    lower, upper = (np.broadcast_to(to_numpy(side), shape) for side in bounds)
    if present.sum() > 1:
        result = _fit_present_classes(request, codes, present, lower[present], upper[present], changes)
    else:
        refuse_non_finite(request.X, request.schema)
        zeros = np.zeros(shape, request.result_dtype)
        result = FitResult(
            zeros.clip(lower, upper).astype(zeros.dtype),
            zeros.sum(axis=1),
            0,
            0.0,
            Status.CONVERGED,
            zeros,
            -1,
            gap=0.0,
        )
    coef, intercept = place_absent_classes(result.coef, result.intercept, present, ABSENT_MARGIN)
    bounded = coef.clip(lower, upper).astype(coef.dtype)
    is_moved = ~np.isclose(bounded, coef, rtol=4 * np.finfo(coef.dtype).eps, atol=0).all(axis=1)
    if is_moved[~present if len(coef) > 1 else 0].any():
        intercept = place_absent_classes(coef, intercept, present, BOUNDED_ABSENT_MARGIN)[1]
    return result._replace(coef=bounded, intercept=intercept)


def _fit_present_classes(
    request: Request, codes: Array, present: Array, lower: Array, upper: Array, changes: dict[str, Any]
) -> FitResult:
    """Fit the classes that are ``present``, within their bounds. The rows of the others are zero."""
    be, count = request.be, int(present.sum())
    with be.session(0):
        changes |= {"y": move(be, (present.cumsum() - 1).clip(0)[codes], floating=False), "start": None}
        if (offset := request.problem.offset) is not None:
            offset = to_numpy(offset)[present]
            changes["offset"] = move(be, offset if count > 2 else np.diff(offset, axis=0))
        if request.problem.bounds is not None:  # Two classes have one row of coefficients: their difference.
            sides = (lower, upper) if count > 2 else (lower[1:] - upper[:1], upper[1:] - lower[:1])
            changes["bounds"] = tuple(move(be, side) for side in sides)
    fewer = replace(request, options=replace(request.options, n_classes=count))
    result = fewer.deliver(fewer.run(**changes), None)

    def embed(values: Array) -> Array:
        table = np.zeros((len(present), *values.shape[1:]), values.dtype)
        table[present] = values if count > 2 else np.concatenate([-values / 2, values / 2])
        return table

    coef = embed(result.coef)
    if count == 2:  # Shift the two halves of the difference into their bounds.
        coef[present] += np.clip(0, (lower - coef[present]).max(axis=0), (upper - coef[present]).min(axis=0))
    return result._replace(coef=coef, intercept=embed(result.intercept), runaway=embed(result.runaway))
