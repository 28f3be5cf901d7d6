"""Checking the arguments of a fit, and moving them to a backend."""

from typing import Any

import numpy as np

from .._backend import (
    Coded,
    any_traced,
    find_backend,
    is_traced,
    move,
    move_matrix,
    to_numpy,
)
from .._core.problem import Options, Problem
from .._result import FitResult
from .._schema import Schema
from .._solvers import ascent, verdict
from .alignment import as_factors, refuse_misaligned, refuse_other_columns
from .ascent import GradientAscent
from .bounds import Bounds, as_bounds, leaves
from .counts import as_proportions
from .inputs import (
    as_count,
    as_model,
    as_non_negative,
    as_number,
    as_offset,
    check_class_count,
    column_names,
)
from .request import Request
from .tables import as_table, settled
from .targets import Targets, as_targets

#: Iterations of the default solver that a history has room for when ``max_iter`` is not given.
HISTORY_LENGTH = 10_000
#: A history is allocated whole before the fit. This many iterations take 160 MB.
MAX_HISTORY_LENGTH = 10_000_000
#: Each step of Firth's method builds and factors the whole Hessian.
MAX_FIRTH_COEFFICIENTS = 5_000


def _known(array: Any, otherwise: Any = None) -> Any:
    """An array's values, if it is given and not traced."""
    return otherwise if array is None or is_traced(array) else to_numpy(array)


def _check_choices(solver: Any, **flags: Any) -> None:
    if not (solver is None or isinstance(solver, GradientAscent)):
        raise ValueError(f"solver must be None or a GradientAscent, not {solver!r}.")
    for name, flag in flags.items():
        if flag not in (True, False):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")


def _as_pair(start: Any, schema: Schema | None) -> Any:
    """``start`` as coefficients and intercepts, once it is known to have the table's columns."""
    if isinstance(start, FitResult):
        refuse_other_columns(schema and schema.names, start.feature_names)
        if schema and schema.categories and start.schema and list(schema) != start.terms:
            raise ValueError("start was fitted on other levels: declare the same categories in both tables.")
        return start.coef, start.intercept
    if not (start is None or isinstance(start, (tuple, list))):
        raise TypeError(f"start must be a FitResult or a pair such as (model.coef_, model.intercept_), not {start!r}.")
    refuse_other_columns(column_names(start[0]) if start else None, schema, "coef")
    return start


def _stopping(solver: GradientAscent | None, tol: Any, max_iter: Any, history: bool) -> tuple[Any, Any]:
    """``tol`` and ``max_iter``, with the solver's defaults. A ``max_iter`` of -1 leaves the limit to the plan."""
    if max_iter is None:
        max_iter = ascent.MAX_ITER if solver else HISTORY_LENGTH if history else -1
    elif history or not is_traced(max_iter):
        if as_count(max_iter, "max_iter", 0) > MAX_HISTORY_LENGTH and history:
            raise ValueError(f"With history=True, max_iter must be at most {MAX_HISTORY_LENGTH:,}, got {max_iter:,}.")
        max_iter = min(int(max_iter), 2**31 - 1)
    return (ascent.TOL if solver else verdict.TOL) if tol is None else as_number(tol, "tol"), max_iter


def _with_references(
    schema: Schema, X: Coded, weights: Any, alpha: Any, factor: Any, intercept: bool, bounds: Bounds | None
) -> Schema:
    """The schema with a reference level for each category that has no penalty, or a bound."""
    free = np.full(X.shape[1], not is_traced(alpha) and alpha == 0) | (_known(factor, 1) == 0)
    return settled(schema, X, _known(weights), free, intercept, bounds)


def prepare(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    trials: Any = None,
    offset: Any = None,
    alpha: Any = 1.0,
    l1_ratio: Any = 0.0,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    firth: bool = False,
    n_classes: int | None = None,
    solver: GradientAscent | None = None,
    tol: Any = None,
    max_iter: Any = None,
    start: Any = None,
    history: bool = False,
    backend: str | None = None,
    schema: Schema | None = None,
    settle: bool = True,
    encoded: bool = False,
    centred: bool = True,
    double: bool = False,
    start_name: str = "start",
) -> Request:
    """Check the arguments of `fit` and move them to the backend.

    ``schema`` is that of the table that X was read from, and ``settle`` chooses its reference levels.
    ``encoded`` says that y needs no check, ``centred`` lets a sparse X
    be centred, ``double`` works in float64 wherever that can be had, and ``start_name`` is for messages.
    """
    _check_choices(solver, fit_intercept=fit_intercept, firth=firth, history=history)
    refuse_misaligned(X=X, y=y, sample_weight=sample_weight, trials=trials, offset=offset)
    is_new_table = schema is None
    X, schema = as_table(X) if is_new_table else (X, schema)
    (n, p), start, rate = X.shape, _as_pair(start, schema), solver.learning_rate if solver else None
    seed = 0 if solver is None else solver.seed if is_traced(solver.seed) else solver.seed % 2**31
    if trials is not None:
        if n_classes not in (None, 2):
            raise ValueError("trials count successes and failures, so n_classes must be 2.")
        (y, sample_weight), n_classes = as_proportions(y, trials, sample_weight, n), 2
    others = (y, sample_weight, offset, alpha, l1_ratio, penalty_factor, tol, max_iter, rate, seed)
    others += (*(start or ()), *leaves(bounds))  # type: ignore[assignment]
    be = find_backend(backend, X, others, double)

    weights = None if sample_weight is None else as_non_negative(sample_weight, "sample_weight", n)
    targets = Targets(y, weights, n_classes) if encoded and n_classes else as_targets(y, n, n_classes, weights)
    y, weights, n_classes, proportions = targets
    check_class_count(n_classes)
    alpha, l1_ratio = as_number(alpha, "alpha"), as_number(l1_ratio, "l1_ratio", 1)
    (tol, max_iter), k = _stopping(solver, tol, max_iter, history), 1 if n_classes == 2 else n_classes
    if firth and (n_classes > 2 or solver is not None or is_traced(alpha) or alpha != 0 or bounds is not None):
        raise ValueError("firth=True needs two classes, alpha=0, no bounds and the default solver.")
    if firth and p > MAX_FIRTH_COEFFICIENTS:
        raise ValueError(
            f"firth=True takes at most {MAX_FIRTH_COEFFICIENTS:,} coefficients, and X needs {p:,}. "
            "Drop columns or merge levels, or use a penalty instead."
        )
    start = start and as_model(start[0], start[1], k, p, start_name)
    factor = None if penalty_factor is None else as_factors(penalty_factor, schema, p)
    checked_bounds = None if bounds is None else as_bounds(bounds, schema, k, p)
    if schema is not None and isinstance(X, Coded):
        if settle:
            schema = _with_references(schema, X, weights, alpha, factor, fit_intercept, checked_bounds)
            start = start and (start[0] * ~np.isin(np.arange(p), schema.idle), start[1])
        elif checked_bounds and is_new_table:  # A given model has no references, so bounds must hold them at zero.
            fitted = _with_references(schema, X, weights, alpha, factor, fit_intercept, checked_bounds)
            checked_bounds = checked_bounds.pin_references(fitted)
        X = X.without(schema.references)
    # A reference level's column is left out, so it stays at zero without a bound.
    bounds = checked_bounds and checked_bounds.replace_terms(schema.references if schema else [], -np.inf, np.inf)

    with be.session(0):
        problem = Problem(
            X=move_matrix(be, X, centred=centred and fit_intercept and solver is None),
            y=move(be, y, proportions),
            weights=None if weights is None else move(be, weights),
            offset=None if offset is None else move(be, as_offset(offset, n, n_classes)),
            alpha=be.number(alpha),
            l1_ratio=be.number(l1_ratio),
            penalty_factor=None if factor is None else move(be, factor),
            bounds=bounds and (move(be, bounds[0]), move(be, bounds[1])),
            start=start and (move(be, start[0]), move(be, start[1])),
            tol=be.number(tol),
            max_iter=max_iter,
            learning_rate=None if rate is None else be.number(rate if is_traced(rate) else float(rate)),
            seed=seed,
        )
    batching = ascent.Batching(solver.batch_size, bool(solver.average), bool(solver.shuffle)) if solver else None
    lasso = is_traced(l1_ratio) or l1_ratio > 0
    options = Options(
        n_classes,
        bool(fit_intercept),
        lasso,
        bool(firth),
        batching,
        history=max(max_iter, 1) if history else 0,
        exempt=0 if factor is None else int(np.sum(_known(factor, 1) == 0)),
        unchecked=any_traced(others),
    )
    return Request(be, problem, options, X, schema)
