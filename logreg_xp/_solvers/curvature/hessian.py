"""The whole Hessian, from all rows or a subsample. Fresh at every step, it gives Newton's method."""

from dataclasses import dataclass
from typing import NamedTuple

from ..._backend import Array, Scalar, no
from ..._model.objective import Objective, Point
from .base import Head, Preconditioner, diagonal_of
from .block import Block, block_of

#: Beyond this side a Hessian is not kept, as factorising it costs about as much as building it.
KEPT_SIDE = 1000


class Model(NamedTuple):
    anchor: Array
    block: Block
    diagonal: Array
    sound: Scalar


@dataclass(frozen=True, kw_only=True)
class Hessian(Preconditioner):
    complete, spread = True, 9.0

    def _hessian(self, objective: Objective, theta: Array) -> tuple[Array, Array]:
        """The loss's Hessian and where it was taken. Along a path, a fit starts with the last one of the fit before."""
        kept = objective.be.shortcut(lambda: objective.dataset.kept)
        if not kept or self not in kept or kept[self][0] is objective.ridge:
            hessian = self.hessian(objective, theta)
            if kept is None or self.patience * self.stride == 1 or hessian.shape[0] > KEPT_SIDE:
                return theta, hessian
            kept[self] = None, theta, hessian
        kept[self] = objective.ridge, *kept[self][1:]
        return kept[self][1], kept[self][2] * 1.0

    def build(self, objective: Objective, point: Point) -> Model:
        anchor, hessian = self._hessian(objective, point.theta)
        diagonal = diagonal_of(objective, hessian)
        single = self.single if self.sampled is None else self.sampled
        block = block_of(objective, hessian, None, single=single)
        sound = objective.be.dtype != objective.be.xp.float32 and no(single)
        if sound is not True:
            sound |= block.factor.is_sound(objective.be) & self.sees_every_column(objective, diagonal)
        return Model(anchor, block, diagonal, sound)

    def solve(self, objective: Objective, model: Model, gradient: Array) -> Array:
        return model.block.solve_own(objective, gradient)

    def head(self, objective: Objective, model: Model, point: Point, step: Array) -> Head:
        return self.head_of(objective, model.block, model.anchor, model.block.solve(objective, point.gradient))
