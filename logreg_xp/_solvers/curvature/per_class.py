"""For many classes: each class's own block of the Hessian, without the coupling between classes.

Well-separated classes have their curvature on different rows, which one shared Gram matrix misses.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..._backend import Array, Scalar
from ..._model.dataset import Dataset, add_each, gram_rows
from ..._model.design import Design
from ..._model.factor import rounding_level
from ..._model.objective import Objective, Point
from .base import Head, Preconditioner

#: The curvature that a class has left after its busiest rows is small, so one row in this many can carry it.
SPREAD = 4


class Model(NamedTuple):
    anchor: Array
    whiten: Array  # (K, p + 1, p + 1): the inverse of each block's Cholesky factor
    resolved: Array
    diagonal: Array
    sound: Scalar


@dataclass(frozen=True, kw_only=True)
class PerClass(Preconditioner):
    share: float = 1.0
    """The share of the rows, those with most curvature, that a class takes one by one."""

    spread = 80.0

    def build(self, objective: Objective, point: Point) -> Model:
        be, xp, (k, d) = objective.be, objective.be.xp, objective.shape
        dataset, dtype = objective.thinned(self.stride).dataset, self.dtype(be)

        def work(block: Dataset) -> tuple[Array, ...]:
            # The floor keeps float32 products from turning subnormal, which is slow.
            variances = be.cast(block.family.variances(block.link(point.theta)), dtype) + 1e-20
            matrix = block.design.dense(dtype)
            if self.share == 1:
                return (be.gram(xp.sqrt(variances)[:, None, :] * matrix),)
            rows = be.by_rows(matrix.T)
            busy = be.largest(variances, 1 + int(self.share * (block.design.n - 1)))
            taken = xp.take_along_axis(variances, busy, axis=1)
            scaled = xp.reshape(be.take(rows, xp.reshape(busy, (-1,))), (k, -1, d))
            scaled *= xp.sqrt(taken)[:, :, None]
            left = xp.abs(xp.sum(variances, axis=1) - xp.sum(taken, axis=1))
            return be.gram(scaled.mT), left, be.gram((rows[::SPREAD, :] * SPREAD**0.5).T)

        blocks, *rest = dataset.sweep(work, add_each, min(4 * gram_rows(be, d), 4 * be.limits.block // k + 1), k * d)
        if rest:  # What curvature a class has left is spread evenly over all rows.
            blocks += rest[0][:, None, None] / dataset.design.n * rest[1]
        return self._whitened(objective, point, blocks)

    def _whitened(self, objective: Objective, point: Point, blocks: Array) -> Model:
        be, xp = objective.be, objective.be.xp
        own, ridge = xp.linalg.diagonal(blocks), be.cast(objective.ridge, blocks.dtype)
        diagonal, noise = own + ridge, 8 * rounding_level(be, blocks)
        whiten = be.whiten(blocks, ridge + noise * diagonal + be.cast(diagonal == 0, blocks.dtype))
        resolved = be.cast(xp.linalg.diagonal(whiten) ** 2 * diagonal < 0.1 / noise)
        sound = not self.single or be.flag(xp.min(resolved) > 0)
        return Model(point.theta, whiten, resolved, xp.astype(own, be.dtype), sound)

    def solve(self, objective: Objective, model: Model, gradient: Array) -> Array:
        white = model.whiten @ objective.be.cast(gradient, model.whiten.dtype)[:, :, None]
        return objective.be.cast((white.mT @ model.whiten)[:, 0, :])


@dataclass(frozen=True, kw_only=True, eq=False)
class Independent(PerClass):
    """For scores that belong to separate fits, whose blocks are the whole Hessian."""

    pairs: Array
    """Each row's products of two columns, with each pair once."""
    places: Array
    """The pair for each entry of a flattened block."""

    complete, spread = True, 9.0

    @classmethod
    def of(cls, design: Design) -> "Independent":
        be, xp, columns, d = design.be, design.be.xp, design.dense(design.be.dtype), design.p + 1
        low, high = (pick(be.arange(d)[:, None], be.arange(d)) for pick in (xp.minimum, xp.maximum))
        pairs = xp.concat([columns[: j + 1, :] * columns[j, :] for j in range(d)])
        return cls(pairs=pairs.T, places=xp.reshape(high * (high + 1) // 2 + low, (-1,)))

    def build(self, objective: Objective, point: Point) -> Model:
        (k, d), dataset, xp = objective.shape, objective.dataset, objective.be.xp
        blocks = xp.take(dataset.family.variances(dataset.link(point.theta)) @ self.pairs, self.places, axis=1)
        return self._whitened(objective, point, xp.reshape(blocks, (k, d, d)))

    def head(self, objective: Objective, model: Model, point: Point, step: Array) -> Head:
        return Head(
            objective.dataset,
            model.anchor,
            step,
            partial(self.solve, objective, model),
            model.resolved,
            False,
            lambda theta: theta * 0.0,
        )
