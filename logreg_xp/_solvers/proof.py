"""A proved bound on how far the cost is above its minimum: the duality gap.

Let p be the fitted probabilities and q any others, and let g = X'(y - q). By weak duality

    cost - minimum  <=  sum of weight * KL(q || p)  +  sum of (h(theta) + h*(g) - g theta),

where h is a coefficient's penalty and h* its conjugate. No term is negative. Without a ridge h* is
infinite unless |g| is at most the lasso's strength, which for the intercept is 0. A bound adds nothing for a
coefficient that g presses against it. Other bounds are left out, which can only lower the minimum.

The bound holds for every q, so a poor curvature model can only make it loose. Here q is where p would
go under Newton's step in the model's head, and g is computed from that q, not taken on trust.
"""

from operator import add
from typing import NamedTuple

from .._backend import Array, Backend, Scalar
from .._model.dataset import Dataset, add_each
from .._model.kinks import Kinks, within
from .._model.likelihood import weighted
from .._model.objective import Objective, Point
from .curvature import Head
from .curvature.block import reference_class
from .rounding import Rounding

#: A model is outdated once some row has this many times less curvature than when it was built.
OUTDATED = 3.0


class Proof(NamedTuple):
    gap: Scalar  # the bound, as a share of the cost; at most 1
    quadratic: Scalar  # the part of the bound that shrinks with the square of the distance, in the cost's units
    tail: Scalar  # the part of that which comes from the gradient that q leaves, divided by the ridge
    linear: Scalar  # the lasso's part, which does not, as a share of the cost
    noise: Scalar  # the part that rounding adds, in the cost's units
    noise_step: Array  # a step that the gradient's rounding error could cause
    score_error: Scalar  # what rounding the coefficients does to a score
    sound: Scalar
    outdated: Scalar = False  # the gap holds, but a step of this model may be far too short
    head_step: Array | None = None  # beside a rough model's step, which may miss a flat direction that this finds


def _dual_point(objective: Objective, point: Point, head: Head) -> tuple[Scalar, Array, Scalar]:
    """The KL divergence of q from p, X'(q - p), and whether the head overstates some row's curvature by far."""
    be = objective.be

    def work(block: Dataset) -> tuple[Array, Array, Scalar]:
        family, counts, link = block.family, block.counts, block.link(point.theta)
        then = link if head.anchor is point.theta else block.link(head.anchor)
        move = family.response(then, block.design.matvec(block.be.cast(head.step)))
        outdated = (
            0 if then is link else be.xp.count_nonzero(family.variances(then) > OUTDATED * family.variances(link))
        )
        # A row of a subsample makes the moves of all those that it stands for, with its own weight alone.
        share, divergence = family.divergence(link, weighted(move, counts))
        own_weights = family.weights if counts is None else family.weights / counts
        shift = block.design.rmatvec(move * weighted(share, family.weights))
        return be.xp.sum(weighted(divergence, own_weights)), shift, outdated

    divergence, shift, outdated = head.rows.sweep(work, add_each)
    return be.scalar(divergence), be.cast(shift), be.flag(outdated > 0)


def _expected_surplus(objective: Objective, theta: Array, step: Array, surplus: Array) -> Array:
    """What ``g - ridge * theta`` would be if the step were exact in every column: the penalty's slope at its end."""
    xp, kinks, smooth = objective.be.xp, objective.kinks, objective.ridge * step
    if objective.lasso is None:
        return smooth
    end, pull = objective.moved(theta, step), surplus - smooth
    held = xp.where(end == 0, within(xp, pull, kinks.lasso), kinks.lasso * xp.sign(end))
    return xp.where(kinks.unblocked(end, pull - held) == 0, surplus, smooth + held)


def kinked_gap(be: Backend, ridge: Array, kinks: Kinks, theta: Array, surplus: Array) -> tuple[Array, Array, Array]:
    """Each coefficient's h + h* - g theta for ``g = ridge * theta + surplus``, as a quadratic and a linear term.

    Last comes the largest factor on y - q that makes its h* finite. The terms are those before that factor.
    """
    xp, lasso, bare = be.xp, kinks.lasso, ridge == 0
    if kinks.bounds is not None:
        slope = lasso * xp.sign(theta)
        surplus = xp.where(kinks.unblocked(theta, surplus - slope) == 0, slope, surplus)
    pull = surplus + ridge * theta
    held, over = xp.where(bare, pull, within(xp, pull, lasso)), bare & (abs(pull) > lasso)
    squares = (surplus - held) ** 2 * be.cast(~bare) / (2 * ridge + be.cast(bare))
    return squares, (lasso * xp.sign(theta) - held) * theta, xp.where(over, lasso / xp.where(over, abs(pull), 1.0), 1.0)


def _penalty_gap(objective: Objective, theta: Array, surplus: Array) -> tuple[Scalar, Scalar, Scalar]:
    """The sums of those two terms, and the least of those factors."""
    be, xp, ridge = objective.be, objective.be.xp, objective.ridge
    if objective.lasso is not None:
        squares, linear, factor = kinked_gap(be, ridge, objective.kinks, theta, surplus)
        return be.scalar(xp.sum(squares)), be.scalar(xp.sum(linear)), be.scalar(xp.min(factor))
    bare = ridge == 0
    halved = be.cast(~bare) / (2 * ridge + be.cast(bare))
    return be.inner(surplus * halved, surplus), 0.0, be.select(be.flag(xp.any(bare & (surplus != 0))), 0.0, 1.0)


def _shrinking(objective: Objective, point: Point, head: Head, share: Scalar, divergence: Scalar) -> Scalar:
    """The most that taking this share off y - q adds to the gap."""
    be, rows = objective.be, objective.dataset
    # The dual is concave, and at least 0 at q = y.
    crude = share * point.cost
    if objective.lasso is None or head.rows is not rows:
        return crude
    # To first order only the penalty's terms grow. The divergence is at most Pearson's chi-square.
    pearson = be.scalar(rows.sweep(lambda block: be.xp.sum(block.family.pearson(block.link(point.theta))), add))
    fine = share * (point.cost - point.loss + 2 * share * pearson) + 3 * divergence
    return be.select(fine < crude, fine, crude)


def prove(objective: Objective, point: Point, head: Head, rounding: Rounding) -> Proof:
    be = objective.be
    divergence, shift, outdated = _dual_point(objective, point, head)
    surplus = point.gradient - shift
    if objective.dataset.family.softmax:  # Over the classes g sums to zero, so the commonest's follows from the rest.
        surplus -= reference_class(objective) * be.xp.sum(surplus + objective.ridge * point.theta, axis=0)
    # In floating point g is never exactly 0. The part that may be rounding is removed here, and bounded separately.
    expected = _expected_surplus(objective, point.theta, head.step, surplus)
    surplus -= expected
    aside = rounding.set_aside(head, surplus)
    squares, linear, factor = _penalty_gap(objective, point.theta, expected + (surplus - aside))
    charge, cost = rounding.charge(head, aside), point.cost + be.tiny

    tail = (squares**0.5 + charge.hidden**0.5) ** 2
    linear = (factor * linear + charge.linear + _shrinking(objective, point, head, 1 - factor, divergence)) / cost
    gap = linear + ((divergence + tail) ** 0.5 + charge.noise**0.5) ** 2 / cost + be.eps**2
    parts = divergence + tail, tail, linear, charge.noise, charge.noise_step
    return Proof(be.select(gap < 1, gap, 1.0), *parts, rounding.score_error, head.sound, outdated)


def gap_beside(be: Backend, cost: Scalar, proved_cost: Scalar, proved_gap: Scalar) -> Scalar:
    """The gap of a model with this ``cost``, given another's. Each of the two costs may be off by rounding."""
    gap = (cost - proved_cost + proved_cost * proved_gap) / (cost + be.tiny) + 2 * be.eps
    return be.select(gap < 1, be.maximum(gap, be.eps), 1.0) + 0.0 * proved_gap  # No gap, which is NaN, stays none.
