"""What the solver and its proof ask of a curvature model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

from ..._backend import Array, Backend, DType, Scalar, no
from ..._model.dataset import Dataset
from ..._model.objective import Objective, Point
from ..._model.subsample import subsample
from ..conjugate import newton_step
from ..lbfgs import Memory, accelerate
from .block import Block, block_of


class Head(NamedTuple):
    """Newton's step within some rows and columns whose Hessian is known exactly. The proof starts from it."""

    rows: Dataset
    anchor: Array  # the theta at which that Hessian was taken
    step: Array
    solve: Callable[[Array], Array]
    resolved: Array  # in the shape of theta: 1 for the unknowns of the head whose curvature is above rounding
    sound: Scalar  # whether all of the head's is
    flat_part: Callable[[Array], Array]


@dataclass(frozen=True, kw_only=True)
class Curvature(ABC):
    stride: int = 1
    """The model is built from one row in this many."""
    single: bool = False
    """Build it in float32, twice as fast. If that is too coarse, the model is not sound."""
    sampled: Scalar | None = None
    """In a compiled program: whether those two settings still hold, or all rows and digits have taken over."""
    patience: int = 1
    """Steps to take before the model may be built again."""
    drift: float = 0.05
    """How far the steps must have gone before it is, in typical log-odds."""
    budget: int = 2**30
    """Steps to take before the next, costlier model takes over."""
    width: int = 0
    """The most columns in the head, for a model that is not complete."""
    stiff: float = 1e6
    """A column joins the head if its curvature is this many times its penalty's: it may hide a flat direction."""

    #: Whether it measures the curvature of every direction.
    complete: ClassVar[bool] = False
    #: How far below ``tol`` a step's typical change in log-odds usually is when the fit first passes.
    spread: ClassVar[float] = 40.0

    @abstractmethod
    def build(self, objective: Objective, point: Point) -> Any:
        """A named tuple with the loss's ``diagonal`` curvature, and whether the model is ``sound`` enough to use."""

    @abstractmethod
    def step(self, objective: Objective, model: Any, point: Point, memory: Memory | None) -> Array:
        """The step to the model's minimum."""

    @abstractmethod
    def head(self, objective: Objective, model: Any, point: Point, step: Array) -> Head:
        """The part of the model that is exact, and Newton's step in it."""

    def dtype(self, be: Backend) -> DType:
        return be.xp.float32 if self.single else be.wide

    def hessian(self, objective: Objective, theta: Array, columns: Array | None = None) -> Array:
        return objective.thinned(self.stride, self.sampled).hessian(theta, self.dtype(objective.be), columns)

    def sees_every_column(self, objective: Objective, diagonal: Array) -> Scalar:
        return self.stride == 1 or no(subsample(objective.dataset, self.stride).misses_a_column(diagonal))

    def stiff_columns(self, objective: Objective, diagonal: Array) -> Array:
        """The unpenalised columns, then those whose curvature most outweighs their penalty, then the intercept."""
        be, xp, lasso = objective.be, objective.be.xp, objective.lasso
        penalty = objective.ridge if lasso is None else objective.ridge + lasso**2
        free, curvature = objective.unpenalised, xp.max(diagonal, axis=0)
        # Under a cap, a column without a penalty outranks all that have one, however weak.
        ratio = xp.minimum(curvature / (penalty + be.tiny), be.tiny**-0.5)
        stiffness = (ratio + free * be.tiny**-0.5 * (2 + xp.log1p(curvature)))[:-1]
        return objective.top_columns(stiffness, be.size(xp.count_nonzero(stiffness > self.stiff), self.width))

    def head_of(self, objective: Objective, block: Block, anchor: Array, step: Array) -> Head:
        be, within = objective.be, block.factor.resolved(objective.be)
        resolved = block.unflatten(objective, within)
        rows = objective.thinned(self.stride, self.sampled).dataset
        solve, flat_part = partial(block.solve, objective), partial(block.flat_part, objective)
        return Head(rows, anchor, step, solve, resolved, be.flag(be.xp.min(within) > 0), flat_part)


@dataclass(frozen=True, kw_only=True)
class Preconditioner(Curvature):
    """A model that is a linear map, so that L-BFGS can improve on it."""

    iterate: bool = False
    """Improve on it by conjugate gradients instead, which finds Newton's step at the price of many passes."""

    @abstractmethod
    def solve(self, objective: Objective, model: Any, gradient: Array) -> Array:
        """The inverse of the curvature times a gradient, up to a shift common to all classes."""

    def step(self, objective: Objective, model: Any, point: Point, memory: Memory | None) -> Array:
        solve = partial(self.solve, objective, model)
        if self.iterate:
            return newton_step(objective, point, solve)[0]
        return objective.without_shift(accelerate(objective.be, memory, point.gradient, solve, not self.complete))

    def head(self, objective: Objective, model: Any, point: Point, step: Array) -> Head:
        """Unless the model has a head of its own, that of the stiffest columns."""
        columns = self.stiff_columns(objective, model.diagonal)
        block = block_of(objective, self.hessian(objective, point.theta, columns), columns)
        return self.head_of(objective, block, point.theta, block.solve(objective, point.gradient))


def diagonal_of(objective: Objective, hessian: Array) -> Array:
    """A copy of a Hessian's diagonal, with a row for each score."""
    be = objective.be
    return be.xp.reshape(be.xp.astype(be.xp.linalg.diagonal(hessian), be.dtype), (objective.shape[0], -1))


def class_means(be: Backend, sums: Array) -> Array:
    """Each score's mean row, from its curvature-weighted sums of the columns; zero in the intercept's place."""
    total, d = sums[:, -1:], sums.shape[1]
    return sums * (be.cast(be.arange(d) < d - 1) * be.cast(total > 0) / (total + be.tiny))


def with_means_offset(be: Backend, table: Array, means: Array, step: Array) -> Array:
    """``table`` with its last column, the intercept, making up for a step in columns measured from ``means``."""
    return be.xp.concat([table[:, :-1], table[:, -1:] - be.xp.vecdot(means, step)[:, None]], axis=1)
