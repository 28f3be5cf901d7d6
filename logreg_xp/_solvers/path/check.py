"""The proof for all lanes of a stretch at once. It is that of `proof`, and holds a fit to the same promises.

It works in float64 only, and does not weigh up rounding: where that could matter it fails, and leaves
the strength to the solver that does.
"""

from functools import reduce
from math import exp
from typing import NamedTuple

from ..._backend import Array
from ..._model.dataset import Dataset
from ..._model.likelihood import weighted
from ..curvature.working_set import flatten, unflatten
from ..proof import kinked_gap
from ..rounding import FLATTEST
from ..verdict import FAR, PROMISED, TOL, Goal, gap_allowed
from .stretch import Lanes, Stretch

#: The Hessian may overstate a row's curvature this many times before a step counts as longer than it is.
OUTDATED = 4.0
#: Entries of the lanes' gradients that are held at once.
AT_ONCE = 2**20


class Check(NamedTuple):
    gap: Array  # of each lane, once it has taken its step
    excess: Array  # how many times too far from the working set's optimum it seems; it passes at 1
    complete: Array  # whether nothing outside the set is pulled in
    gradient: Array  # the last lane's, for all of theta
    missed: Array  # in the shape of theta: what some lane pulls in


class _Sums(NamedTuple):
    divergence: Array
    curvature: Array  # along the step
    pull: Array  # X'(y - q), for all of X
    change: Array  # the step's largest, in log-odds
    outdated: Array


def _dual_point(stretch: Stretch, lanes: Lanes) -> _Sums:
    be, xp, count, whole = stretch.be, stretch.be.xp, lanes.theta.shape[0], stretch.whole.dataset
    tables, moves = stretch.tables(lanes.theta), stretch.tables(lanes.move)
    anchors = xp.repeat(stretch.anchor, count, axis=0)

    def by_lane(values: Array) -> Array:
        return xp.reshape(values, (-1, count, values.shape[-1] // count))

    def work(blocks: tuple[Dataset, Dataset]) -> _Sums:
        (family, link), (_, then) = stretch.link(blocks[0], tables), stretch.link(blocks[0], anchors)
        change = xp.reshape(blocks[0].design.matvec(moves), (stretch.k, -1))
        stiffness = xp.repeat(lanes.stiffness[:, 0], blocks[0].design.n)
        move = family.response(then, change) * stiffness
        share, divergence = family.divergence(link, move)
        residual = family.residual(link) - move * weighted(share, family.weights)
        curvature = weighted(family.response(link, change) * change, family.weights)
        now, before = family.variances(link), family.variances(then) * stiffness
        floor = weighted(exp(-FAR), family.weights) + be.tiny
        odds = (
            family.log_odds(change) if family.weights is None else family.log_odds(change) * be.cast(family.weights > 0)
        )
        return _Sums(
            xp.sum(by_lane(weighted(divergence, family.weights)), axis=(0, 2)),
            xp.sum(by_lane(curvature), axis=(0, 2)),
            blocks[1].design.rmatvec(xp.reshape(residual, (stretch.k * count, -1))),
            xp.max(by_lane(odds), axis=(0, 2)),
            xp.max(by_lane(before / (now + floor)), axis=(0, 2)),
        )

    def merge(a: _Sums, b: _Sums) -> _Sums:
        return _Sums(*(x + y for x, y in zip(a[:3], b[:3], strict=True)), *map(xp.maximum, a[3:], b[3:]))

    rows = stretch.block_rows(count, whole.design)
    return be.fold(work, list(zip(stretch.rows.blocks(rows), whole.blocks(rows), strict=True)), merge)


def _gap(stretch: Stretch, lanes: Lanes, sums: _Sums, pull: Array) -> tuple[Array, Array, Array]:
    """Each lane's gap before its step, the part of that which shrinks with the square, and the ridge's part."""
    be, xp, ridge, kinks = stretch.be, stretch.be.xp, lanes.alpha * stretch.ridge, stretch.kinks_at(lanes.alpha)
    surplus, bare = pull - ridge * lanes.theta, (stretch.ridge == 0) & (stretch.kinks.lasso == 0)
    # No gradient is exactly 0. That of an intercept is charged as if it were 100 log-odds from its optimum,
    # and that of a column by the least curvature that could lie behind it.
    aside = kinks.unblocked(lanes.theta, surplus) * be.cast(bare)
    intercept = be.arange(bare.shape[0]) >= bare.shape[0] - stretch.k
    noise = xp.where(intercept, 100 * abs(aside), aside * aside / (2 * FLATTEST * stretch.diagonal + be.tiny))
    squares, linear, factor = kinked_gap(be, ridge, kinks, lanes.theta, surplus - aside)
    tail, shrinking = xp.sum(squares, axis=1), (1 - xp.min(factor, axis=1)) * lanes.cost[:, 0]
    quadratic = sums.divergence + tail
    return quadratic + xp.sum(abs(linear) + noise, axis=1) + shrinking, quadratic, tail


def _score_error(stretch: Stretch, lanes: Lanes, eps: float) -> Array:
    """What rounding the coefficients to a precision of ``eps`` does to a typical score."""
    be, xp, design = stretch.be, stretch.be.xp, stretch.whole.dataset.design
    curvature = xp.min(stretch.diagonal[-stretch.k :] if design.intercept else lanes.cost)  # about that of all rows
    size, centre = xp.sqrt(stretch.diagonal / (curvature + be.tiny)), design.centre
    if centre is not None:
        size = size + flatten(stretch.whole, xp.concat([abs(centre), be.zeros((1,))]), stretch.unknowns)
    return eps * (abs(lanes.theta) @ size)


def _check(stretch: Stretch, lanes: Lanes, goal: Goal) -> Check:
    be, xp, whole, sums = stretch.be, stretch.be.xp, stretch.whole, _dual_point(stretch, lanes)
    pull, cost, gain = stretch.flat(sums.pull), lanes.cost[:, 0], lanes.gain[:, 0]
    gap, quadratic, tail = _gap(stretch, lanes, sums, xp.take(pull, stretch.unknowns, axis=1))
    # Along a step that passes, no row's curvature grows by a tenth.
    curvature = sums.curvature + lanes.alpha[:, 0] * ((lanes.move * lanes.move) @ stretch.ridge)
    gap = xp.maximum(gap - gain + 0.55 * curvature, 1e-3 * gap)
    error, promised = _score_error(stretch, lanes, goal.eps + be.eps), max(goal.tol, TOL) * (PROMISED / TOL)
    gap = (xp.sqrt(gap / (cost - gain)) + error) ** 2 + 1e3 * be.eps**2

    # Outside the set theta is 0, and adds nothing to the gap unless it is pulled harder than its penalty holds it.
    outside = 1 - unflatten(whole, be.zeros(stretch.unknowns.shape) + 1.0, stretch.unknowns)
    tables = xp.reshape(pull, (-1, *whole.shape))
    missed = abs(whole.kinks.unblocked(be.zeros((1, 1)), tables)) * outside > lanes.alpha[:, :, None] * whole.lasso

    totals = xp.sum(whole.dataset.totals)
    errors = xp.sqrt(2 * xp.clip(tail - gain, 0.0, xp.inf) * whole.dataset.design.n / totals)
    if xp.any(whole.unpenalised[:-1] > 0):  # Their standard errors
        errors = xp.maximum(errors, xp.sqrt(2 * quadratic))
    change = sums.change * xp.clip(sums.outdated / OUTDATED, 1.0, xp.inf) / min(goal.tol + be.tiny, 0.04)
    excess = xp.maximum(xp.maximum(change, xp.sqrt(gap / gap_allowed(be, goal.tol))), errors / promised)
    excess = xp.where(stretch.is_boxed(lanes), xp.maximum(excess, 2.0), excess)
    return Check(gap, excess, ~xp.any(missed, axis=(1, 2)), tables[-1, ...], xp.any(missed, axis=0))


def check(stretch: Stretch, lanes: Lanes, goal: Goal) -> Check:
    xp, size = stretch.be.xp, max(AT_ONCE // (stretch.k * stretch.whole.shape[1]), 1)

    def joined(first: Check, then: Check) -> Check:
        gap, excess, complete = map(xp.concat, zip(first[:3], then[:3], strict=True))
        return Check(gap, excess, complete, then.gradient, first.missed | then.missed)

    parts = (lanes.where(xp, lanes.number // size == part) for part in range(-(-lanes.number.shape[0] // size)))
    return reduce(joined, (_check(stretch, part, goal) for part in parts))
