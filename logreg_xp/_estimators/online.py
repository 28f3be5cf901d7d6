"""Learning from batches as they come: each is fitted together with a stand-in for the rows before it."""

from typing import Any

import numpy as np

from .._api.request import Request
from .._backend import Array, Backend, move, to_numpy
from .._core.problem import Options, Problem, at_start, objective_of
from .._model.dataset import Dataset, add_each
from .._model.design import centre_of
from .._model.likelihood import members
from .._model.stream import Prior, is_whole
from .._result import FitResult, Status
from .past import MOST_ENTRIES, Moments, Past, StandIn, make_empty_past

#: The default ``tol`` after the first batch. The stand-in is rough, and what a batch leaves undone is carried on.
LATER_TOL = 0.1


def _centre(be: Backend, problem: Problem, options: Options) -> Array:
    return centre_of(be, problem.X, problem.weights) * float(options.fit_intercept)


def _moments(be: Backend, problem: Problem, options: Options) -> tuple[Array, ...]:
    """The fields of this batch's `Moments`."""
    xp = be.xp

    def work(block: Dataset) -> tuple[Array, ...]:
        design, family = block.design, block.family
        table = members(family, options.n_classes)
        offsets = be.zeros((family.n_scores, options.n_classes)) if block.offset is None else block.offset @ table.T
        if (design.p + 1) ** 2 > MOST_ENTRIES:
            squares = design.squared().rmatvec(table)
        else:
            squares = block.gram(xp.sqrt(xp.sum(table, axis=0))[None, :], be.dtype)[None, ...]
        return xp.sum(table, axis=1), design.rmatvec(table), offsets, squares

    return objective_of(be, problem, options).dataset.sweep(work, add_each)


def _penalty_slope(be: Backend, problem: Problem, options: Options) -> Array:
    """The gradient of the log-likelihood that would make the start optimal."""
    objective, theta = at_start(be, problem, options)
    return objective.ridge * theta + (0.0 if objective.lasso is None else objective.lasso * be.xp.sign(theta))


def _absorb(be: Backend, problem: Problem, options: Options) -> tuple[Array, Array, Array | None]:
    """The gradient of all rows so far, and this batch's curvature and sums in the prior's form, at the start."""
    assert problem.prior is not None
    objective, theta = at_start(be, problem, options)
    rows, form = objective.dataset, problem.prior.curvature

    def blocks(block: Dataset) -> tuple[Array]:
        roots = be.xp.sqrt(block.family.variances(block.link(theta)))
        return (be.xp.stack([block.gram(roots[i : i + 1, :], be.dtype) for i in range(theta.shape[0])]),)

    sums = None
    if problem.prior.sums is not None:
        sums, curvature = rows.moments(theta)
    else:
        curvature = rows.hessian(theta, be.dtype) if is_whole(form, theta) else rows.sweep(blocks, add_each)[0]
    return objective.evaluate(theta).gradient + objective.ridge * theta, curvature, sums


def _one_epoch(request: Request, share: float, done: int) -> FitResult:
    problem = request.problem
    result = request.deliver(
        request.run(alpha=problem.alpha * share, max_iter=1, seed=(problem.seed + done) % 2**31), None
    )
    return result._replace(status=Status.MAX_ITER if np.isfinite(result.coef).all() else Status.DIVERGED)


def _theta(coef: Array, intercept: Array, centre: Array) -> Array:
    coef = to_numpy(coef).astype(float)
    return np.column_stack([coef, to_numpy(intercept) + coef @ centre])


def learn_batch(
    request: Request, past: Past | None, weight: float, seen: float, done: int
) -> tuple[FitResult, Past | None]:
    """Update the request's start with a batch of some ``weight``, after ``seen`` weight and ``done`` steps."""
    if request.options.ascent is not None:
        return _one_epoch(request, weight / (seen + weight), done), None
    be, (n, p), k = request.be, request.X.shape, request.n_scores
    with be.session(n * p * k + (0 if past is None else past.curvature.size)):
        start = request.problem.start or (move(be, np.zeros((k, p))), move(be, np.zeros(k)))
        centre = to_numpy(request.call(_centre)) if past is None else past.centre
        changes: dict[str, Any] = {"centre": move(be, centre), "memo": be.shortcut(dict)}
        if past is None:
            slope = to_numpy(request.call(_penalty_slope, start=start, **changes))
            past = make_empty_past(centre, slope)

        moments = Moments(*(np.asarray(to_numpy(part), float) for part in request.call(_moments, **changes)))
        if not np.isfinite(moments.squares).all():
            request.refuse_invalid(Status.INVALID_INPUT)
        moments = moments if past.moments is None else Moments(*add_each(past.moments, moments))
        stand_in = StandIn(past, moments, _theta(*start, centre), seen, weight / n, be.eps)
        changes["prior"] = Prior(*(None if part is None else move(be, part) for part in stand_in.prior))

        result = request.run(start=start, **changes)
        absorbed = request.call(_absorb, start=result[:2], **changes)
        gradient, curvature, sums = (None if part is None else to_numpy(part) for part in absorbed)
        result = request.deliver(result, None)
        return result, stand_in.absorbed(
            _theta(result.coef, result.intercept, centre), gradient, curvature, sums, weight
        )
