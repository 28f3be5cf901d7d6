"""For a penalty with kinks: Newton's steps on the coefficients that are in the model or about to enter.

A set is a vector of *unknowns*, which index the flattened theta. The intercepts come last.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..._backend import Array, Scalar
from ..._model.factor import factorise, rounding_level
from ..._model.objective import Objective, Point
from ..lbfgs import Memory
from .base import Curvature, Head
from .block import Block, reference_class
from .pivoting import Quadratic, minimise_quadratic

#: Coefficients that may enter at once, beyond half as many as are in the model.
NEWCOMERS = 24
#: The `demand` from which a coefficient is about to enter.
NEAR = 0.95
#: A quadratic that promises this share of the cost is a poor guide, so the first valid step on it will do.
FAR_FALL = 1e-4


def demand(objective: Objective, theta: Array, gradient: Array) -> Array:
    """The pull on each coefficient over its L1 penalty, so that above 1 it enters; infinite once it is in."""
    be, xp, kinks = objective.be, objective.be.xp, objective.kinks
    pull = abs(kinks.unblocked(theta, gradient)) / (kinks.lasso + be.tiny**0.5)
    return xp.where((theta != 0) | (kinks.lasso == 0), xp.inf, pull)[:, :-1]


def most_wanted(objective: Objective, priority: Array, count: int) -> Array:
    """The unknowns of the ``count`` coefficients with the highest priority, and of the intercepts."""
    be, (k, d) = objective.be, objective.shape
    chosen = be.largest(be.xp.reshape(priority, (-1,)), count)
    return be.xp.concat([chosen + chosen // (d - 1), be.cast(be.arange(k) * d + (d - 1), chosen.dtype)])


def flatten(objective: Objective, table: Array, unknowns: Array | None) -> Array:
    """These unknowns of a table that broadcasts to the shape of theta, or all."""
    xp, (k, d) = objective.be.xp, objective.shape
    if unknowns is None:
        return xp.reshape(xp.broadcast_to(table, (k, d)), (-1,))
    flat = xp.reshape(table, (-1,))
    return xp.take(flat, unknowns if flat.shape[0] == k * d else unknowns % d)


def unflatten(objective: Objective, values: Array, unknowns: Array | None) -> Array:
    """The inverse of `flatten`, with zeros for the other unknowns."""
    be, (k, d) = objective.be, objective.shape
    return be.xp.reshape(values if unknowns is None else be.scatter(values[None, :], unknowns, k * d), (k, d))


def live(objective: Objective, unknowns: Array | None) -> Array:
    """0 for the commonest class's unknown wherever a softmax's shift is free, as that one is held still; else 1."""
    free = objective.unpenalised * objective.smooth * float(objective.dataset.family.softmax)
    return 1 - flatten(objective, reference_class(objective) * free, unknowns)


class _Face(Block):
    """A `Block` whose ``columns`` are unknowns."""

    def flatten(self, objective: Objective, table: Array) -> Array:
        return flatten(objective, table, self.columns)

    def unflatten(self, objective: Objective, values: Array) -> Array:
        return unflatten(objective, values, self.columns)


class Model(NamedTuple):
    anchor: Array
    unknowns: Array | None  # None for all
    hessian: Array
    diagonal: Array
    sound: Scalar  # False if the model has outgrown the capacity


@dataclass(frozen=True, kw_only=True)
class WorkingSet(Curvature):
    capacity: int | None = None
    """The most coefficients in the set, or None to take them all."""

    complete, spread = True, 9.0

    def _unknowns(self, objective: Objective, point: Point) -> tuple[Array | None, Scalar]:
        if self.capacity is None:
            return None, True
        be, xp, pressure = objective.be, objective.be.xp, demand(objective, point.theta, point.gradient)
        used, wanted = (be.integer(xp.count_nonzero(mask)) for mask in (pressure == xp.inf, pressure > NEAR))
        # A tenth of the capacity is kept for newcomers.
        fits = (used < 0.9 * self.capacity) | (self.capacity == pressure.shape[0] * pressure.shape[1])
        count = be.select(fits, be.maximum(be.minimum(wanted, 3 * used // 2 + NEWCOMERS), 1), 1)
        return most_wanted(objective, pressure, be.size(count, self.capacity)), fits

    def build(self, objective: Objective, point: Point) -> Model:
        be, (unknowns, fits) = objective.be, self._unknowns(objective, point)
        if unknowns is None:
            hessian = self.hessian(objective, point.theta)
        else:
            hessian = objective.dataset.hessian_of(point.theta, be.wide, unknowns)
        diagonal = unflatten(objective, be.xp.astype(be.xp.linalg.diagonal(hessian), be.dtype), unknowns)
        return Model(point.theta, unknowns, hessian, diagonal, fits & self.sees_every_column(objective, diagonal))

    def step(self, objective: Objective, model: Model, point: Point, memory: Memory | None) -> Array:
        be, xp, wide, design = objective.be, objective.be.xp, objective.be.widened(), objective.dataset.design

        def flat(table: Array) -> Array:
            return wide.cast(flatten(objective, table, model.unknowns))

        theta, gradient, kinks = flat(point.theta)[None, :], flat(point.gradient)[None, :], objective.kinks.map(flat)
        ridge, moving = flat(objective.ridge), wide.cast(live(objective, model.unknowns))
        jitter = 8 * rounding_level(be, model.hessian) + design.coded * design.n * be.eps  # A count adds up row by row.
        quadratic = Quadratic.of(wide, xp.astype(model.hessian, wide.dtype), ridge, moving, jitter)
        move, _ = minimise_quadratic(wide, quadratic, kinks, theta, gradient, 64 * be.eps, FAR_FALL * point.cost)
        # A column without any curvature is empty, and goes as near to zero as it may.
        move = xp.where(quadratic.live < moving, kinks.inside(theta * 0.0) - theta, move)
        return objective.with_best_shift(point.theta, unflatten(objective, be.cast(move[0, :]), model.unknowns))

    def head(self, objective: Objective, model: Model, point: Point, step: Array) -> Head:
        be, xp, hessian = objective.be, objective.be.xp, model.hessian
        moving = be.cast(~objective.kinks.holds(objective.moved(point.theta, step)))
        if objective.dataset.family.softmax:  # Only a ridge resists a shift of a column whose classes all move.
            moving *= 1 - reference_class(objective) * xp.min(moving, axis=0) * be.cast(objective.ridge == 0)
        moving = flatten(objective, moving * be.cast(model.diagonal + objective.ridge > 0), model.unknowns)
        keep, added = be.cast(moving, hessian.dtype), flatten(objective, objective.ridge, model.unknowns) + (1 - moving)
        factor = factorise(be, be.add_diagonal(hessian * keep * keep[:, None], be.cast(added, hessian.dtype)))
        return self.head_of(objective, _Face(model.unknowns, moving, factor), model.anchor, step)
