"""Predictions from given coefficients, in the kind of array and the precision of X."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backend import (
    Array,
    Backend,
    DType,
    any_traced,
    entries,
    find_backend,
    is_double,
    is_jax,
    is_sparse,
    is_traced,
    like,
    move,
    move_matrix,
    to_numpy,
)
from .._model.compensated import LARGE_INTERCEPT, SplitModel, compute_split_scores, split_model
from .._model.dataset import rows_per_block
from .._model.design import Design, design_of
from .._model.likelihood import probabilities
from .._result import FitResult
from .._schema import Schema
from .alignment import refuse_misaligned, refuse_other_columns
from .inputs import as_offset, check_width, column_names, refuse_non_finite
from .tables import as_matrix

type Transform = Callable[[Any, Array], Array]

#: A single pass over fewer entries than this is over before threads could help.
ONE_PASS = 2**20
MISSING_OFFSET = "This model was fitted with an offset: pass offset, as zeros if none is to apply."


class _Inputs(NamedTuple):
    X: Any
    coef: Array
    intercept: Array
    offset: Array | None
    split: SplitModel | None


def sum_skipped_entries(design: Design, coef: Array) -> Any:
    """A number that is not finite if X has NaN or infinity in a column that the product with ``coef`` may skip.

    Eager products leave out columns whose coefficients are zero. A compiled one skips none.
    """
    be = design.be
    has_zeros = be.shortcut(lambda: be.xp.any(coef == 0), False)
    if not has_zeros or design.coded or be.xp.all(be.xp.any(coef != 0, axis=0)):
        return 0.0
    return be.xp.sum(design.matvec(be.zeros((1, design.p + 1)) + be.tiny**0.25))


def _predict(be: Backend, inputs: _Inputs, options: tuple[Transform, DType]) -> tuple[Array, Array]:
    """``transform(xp, scores)`` of all rows, with floats in ``dtype``; and a sum that is finite if all of X is."""
    (transform, dtype), xp, design = options, be.xp, design_of(be, inputs.X)
    theta = xp.concat([inputs.coef, inputs.intercept[:, None]], axis=1)

    def work(bounds: tuple[int, int]) -> tuple[list[Array], Array]:
        block = design if len(blocks) == 1 else design.view(slice(*bounds))
        if inputs.split is None:
            scores = block.matvec(theta)
        else:
            scores = compute_split_scores(be, block.X, inputs.coef, inputs.split)
        if inputs.offset is not None:
            scores = scores + inputs.offset[:, bounds[0] : bounds[1]]
        values = transform(xp, scores)
        values = be.cast(values, dtype) if values.dtype == scores.dtype else values
        return [values], xp.sum(scores) + sum_skipped_entries(block, inputs.coef)

    blocks = be.shortcut(lambda: be.block_bounds(design.n, rows_per_block(design, theta.shape[0])), [(0, design.n)])
    parts, total = be.fold(work, blocks, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return parts[0] if len(parts) == 1 else xp.concat(parts), total


def _split_if_needed(be: Backend, matrix: Any, coef: Array, intercept: Array) -> SplitModel | None:
    if be.eps < 1e-10 or not is_double(coef) or any_traced((coef, intercept)) or is_sparse(matrix):
        return None
    if abs(to_numpy(intercept)).max() < LARGE_INTERCEPT:
        return None
    return SplitModel(*(move(be, part) for part in split_model(to_numpy(coef), to_numpy(intercept))))


def predict(
    coef: Array,
    intercept: Array,
    X: Any,
    offset: Any,
    transform: Transform,
    schema: Schema | None = None,
    who: str = "the model",
    sample_weight: Any = None,
) -> Array:
    """``transform`` of the scores of X. They are computed in the model's precision if that is higher than X's.

    A row whose ``sample_weight`` is zero may have any level.
    """
    matrix, (k, p) = as_matrix(X, schema, sample_weight=sample_weight), coef.shape
    if offset is not None:
        refuse_misaligned(X=X, offset=offset)
    check_width(matrix, p, who)
    be = output = find_backend(None, matrix, (coef, intercept, offset))
    if output.eps > 1e-10 and is_double(coef):
        be = find_backend(None, matrix, (coef, intercept, offset), double=True)
    size = be.shortcut(lambda: entries(matrix) * k, 0)  # Under jax.export the number of rows may be a symbol.
    with be.session(size if size > ONE_PASS else 0):
        offset = None if offset is None else move(be, as_offset(offset, matrix.shape[0], max(k, 2)))
        split = _split_if_needed(be, matrix, coef, intercept)
        # Dense rows are cast inside the product, one block at a time.
        keeps_dtype = is_jax(matrix) or (split is not None and not be.compiles)
        rows = matrix if keeps_dtype else move_matrix(be if is_sparse(matrix) else output, matrix)
        inputs = _Inputs(rows, move(be, coef), move(be, intercept), offset, split)
        values, total = be.run(_predict, inputs, (transform, output.dtype))
        if not is_traced(total) and not abs(float(total)) < np.inf:
            refuse_non_finite(matrix, schema or column_names(X))
    return like(X, values)


def predict_proba(result: FitResult, X: Any, *, offset: Any = None) -> Array:
    """The probability of each class for each row of X: shape (n, K), also for K = 2.

    A batch of results from ``jax.vmap`` adds its axes in front. X is then shared, unless it has those axes too.
    """
    if not isinstance(result, FitResult):
        raise TypeError(
            f"predict_proba takes the FitResult of lx.fit, not a {type(result).__name__}. For an estimator, a Pipeline "
            "or a search, call its own model.predict_proba(X); for a path, pass path.at(index)."
        )
    if result.has_offset and offset is None:
        raise ValueError(MISSING_OFFSET)
    if result.coef.ndim > 2:
        import jax

        axis = 0 if np.ndim(X) > 2 else None
        return jax.vmap(lambda one, X, offset: predict_proba(one, X, offset=offset), (0, axis, axis))(result, X, offset)
    refuse_other_columns(column_names(X), result.feature_names)
    return predict(result.coef, result.intercept, X, offset, probabilities, result.schema)
