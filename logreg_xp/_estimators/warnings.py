"""Turning a status into a warning that gives the cause and the remedy."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._api.fit import fit
from .._api.inputs import listed, name_column
from .._api.request import Request
from .._backend import Array, Backend, Coded, is_sparse, to_numpy
from .._core.problem import Options, Problem, objective_of
from .._result import FitResult, Status
from .._warn import warn_caller

#: A column or class takes part in a separation if it has this share of the largest one's part.
SHARE = 0.01


class SeparationWarning(ConvergenceWarning):  # type: ignore[misc]
    """Some classes can be told apart perfectly, so the coefficients have no finite optimum."""


def _spreads(be: Backend, problem: Problem, options: Options) -> Array:
    return objective_of(be, problem, options).dataset.spreads()[:-1]


def _runaway_of_column(request: Request, index: int) -> Array:
    problem, X = request.problem, request.X
    column = X.tocsr()[:, [index]] if is_sparse(X) else to_numpy(X[:, index : index + 1])
    weights = None if problem.weights is None else to_numpy(problem.weights)
    options: dict[str, Any] = {
        "alpha": 0.0,
        "fit_intercept": request.options.fit_intercept,
        "n_classes": request.options.n_classes,
    }
    options["bounds"] = problem.bounds and tuple(to_numpy(side)[:, [index]] for side in problem.bounds)
    return fit(column, to_numpy(problem.y), sample_weight=weights, **options).runaway


def _separating_columns(result: FitResult, request: Request) -> tuple[Array, Array]:
    """The columns behind a separation, and a direction in them, scaled to their part in the scores."""
    parts = np.nan_to_num(result.runaway * to_numpy(request.call(_spreads)))
    order = np.argsort(-abs(parts).max(axis=0), kind="stable")
    columns = order[abs(parts).max(axis=0)[order] > SHARE * abs(parts).max()]
    # Once every row is classified correctly all columns share in the runaway, though one may suffice.
    alone = {j: _runaway_of_column(request, int(j)) for j in columns[: 8 * (len(columns) > 1)]}
    if enough := [j for j, runaway in alone.items() if runaway.any()]:
        return np.array(enough), np.hstack([alone[j] / abs(alone[j]).max() for j in enough])
    return columns, parts[:, columns]


def _pure_levels(request: Request) -> Array:
    """The unpenalised levels whose rows lack a class. The runaway cannot name one that is a reference."""
    X, schema, k = request.X, request.schema, request.options.n_classes
    if not (isinstance(X, Coded) and schema):
        return np.zeros(0, int)
    members, weights = np.arange(k)[:, None] == to_numpy(request.problem.y), request.problem.weights
    free = np.isin(np.arange(len(schema.names)), [each.column for each in schema.categories if each.free])
    has = (
        X.by_level(members * (1.0 if weights is None else to_numpy(weights))).T
        * np.repeat(free, schema.widths)[:, None]
        > 0
    )
    return np.flatnonzero(has.any(axis=1) & ~has[:, has.any(axis=0)].all(axis=1))


def _separation(result: FitResult, request: Request, classes: Array) -> str:
    pure = _pure_levels(request) if request.problem.bounds is None else np.zeros(0, int)
    columns, parts = (pure, np.zeros(0)) if pure.size else _separating_columns(result, request)
    labels = [repr(label) for label in classes.tolist()]
    who = f"Classes {listed(labels)} are separated"
    if len(parts) > 1 and parts.size:
        apart = abs(parts - np.median(parts, axis=0)).max(axis=1)
        moved = [label for label, size in zip(labels, apart, strict=True) if size > SHARE * apart.max()]
        if 0 < len(moved) <= len(labels) / 2:
            who = f"{'Class' if len(moved) == 1 else 'Classes'} {listed(moved)} and the other classes are separated"
    terms = request.schema and list(request.schema)
    by = f" by {listed([name_column(terms, j) for j in np.sort(columns)])}" if len(columns) else ""
    remedy = "a penalty such as alpha=1.0" + (", or firth=True with alpha=0" if len(classes) == 2 else "")
    return (
        f"{who}{by}: some rows can be predicted perfectly, so no finite optimum exists and the coefficients "
        f"only show where the solver stopped. Use {remedy}."
    )


def _message(result: FitResult, request: Request, classes: Array) -> str:
    if result.status == Status.SEPARATED:
        return _separation(result, request, classes)
    if result.status == Status.DIVERGED:
        return "Gradient ascent diverged: the learning rate is too large. Lower it, or pass learning_rate=None."
    if result.status == Status.PRECISION:
        wider = "pass X as float64, or " if result.coef.dtype == np.float32 else ""
        return (
            f"The fit did not converge, as {result.coef.dtype} cannot hold the answer precisely enough. "
            f"The likely cause is {name_column(request.schema, result.column)}: "
            f"{wider}centre and rescale it, or strengthen the penalty."
        )
    remedy = "standardise the columns, or use solver='auto'" if request.options.ascent else "or strengthen the penalty"
    return (
        f"The fit did not converge in {result.n_iter} iterations (gradient norm {result.grad_norm:.3g}). "
        f"Raise max_iter, {remedy}."
    )


def warn_about(result: FitResult, request: Request, classes: Any) -> None:
    if not result.converged:
        kind = SeparationWarning if result.status == Status.SEPARATED else ConvergenceWarning
        warn_caller(_message(result, request, classes), kind)
