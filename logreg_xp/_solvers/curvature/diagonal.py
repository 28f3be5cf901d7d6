"""For very many columns: the exact Hessian of the stiffest few, beside the diagonal of the rest."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ..._backend import Array, Scalar
from ..._model.kinks import shrink
from ..._model.objective import Objective, Point
from ..conjugate import newton_step
from ..lbfgs import Memory, accelerate
from .base import Head, Preconditioner, class_means, with_means_offset
from .block import Block, block_of
from .low_rank import correction, factors_of

#: Rare columns share their few rows, so most directions among them have only the ridge's curvature.
#: Counting a sparse matrix's diagonal at this share takes about a quarter fewer steps on text.
SPARSE_SHARE = 0.15
#: The least share of a column's curvature that its factors leave to the diagonal.
LEAST_LEFT = 1e-4


class Model(NamedTuple):
    hessian: Array  # of the head
    block: Block
    means: Array  # of each column of the tail, weighted by curvature; zero in the head
    inverse: Array  # of each centred column's curvature in the tail; zero in the head
    diagonal: Array
    sound: Scalar = True
    correction: Array | None = None  # for the tail's factors, in units in which ``inverse`` is 1


def centred_curvature(objective: Objective, theta: Array) -> tuple[Array, Array, Array]:
    """Each column's mean, its curvature about that mean, and its curvature as it stands."""
    be, (sums, squares) = objective.be, objective.moments(theta)
    means = class_means(be, sums)
    return means, be.xp.maximum(squares - sums * means, 16 * be.eps * squares), squares


@dataclass(frozen=True, kw_only=True)
class Diagonal(Preconditioner):
    rank: int = 0
    """How many factors of the tail to allow for."""

    def _share(self, objective: Objective) -> float:
        design = objective.dataset.design
        text = design.sparse and not design.coded and objective.lasso is None and objective.plain
        return SPARSE_SHARE if text else 1.0

    def build(self, objective: Objective, point: Point) -> Model:
        be, (means, curvature, squares) = objective.be, centred_curvature(objective, point.theta)
        columns = self.stiff_columns(objective, squares)
        hessian = self.hessian(objective, point.theta, columns)
        block = block_of(objective, hessian * 1.0, columns)
        tail = 1 - objective.spread(be.zeros((1, columns.shape[0])) + 1.0, columns)
        ridge, means, shared = objective.ridge / self._share(objective), means * tail, None

        def inverse_of(curvature: Array) -> Array:
            return tail * be.cast(curvature + ridge > 0) / (curvature + ridge + be.tiny)

        if self.rank:
            mean, typical = (be.xp.sum(table, axis=0) / table.shape[0] for table in (means, curvature))
            factors = factors_of(objective, point.theta, mean, inverse_of(typical)[0, :], self.rank)
            left = be.xp.clip(1 - be.xp.vecdot(factors.T, factors.T) / (typical + be.tiny), LEAST_LEFT, 1.0)
            curvature, shared = curvature * left, correction(objective, factors * inverse_of(typical * left) ** 0.5)
        return Model(hessian, block, means, inverse_of(curvature), squares, correction=shared)

    def solve(self, objective: Objective, model: Model, gradient: Array) -> Array:
        step = gradient - model.means * gradient[:, -1:]
        if model.correction is None:
            step *= model.inverse
        else:
            root = objective.be.xp.sqrt(model.inverse)
            step *= root
            step = (step - step @ model.correction.T @ model.correction) * root
        head = with_means_offset(objective.be, model.block.solve_own(objective, gradient), model.means, step)
        step += objective.spread(head, model.block.columns)
        return step


@dataclass(frozen=True, kw_only=True)
class Orthant(Diagonal):
    """The same for a penalty with kinks: a quasi-Newton step with the signs fixed, cut back where it passes one."""

    spread = 3e4  # Without an exact solve, a lasso's gap shrinks only as fast as the step.

    def _within(self, objective: Objective, model: Model, theta: Array, slope: Array) -> Model:
        """The model of the coefficients that are off their kinks or pulled off them."""
        be, columns = objective.be, model.block.columns
        moving = be.cast(objective.kinks.frees(theta, slope))
        lasso, at, diagonal = (objective.restrict(part, columns) for part in (objective.lasso, theta, model.diagonal))
        # The curvature of the parabola that lies on |theta| keeps a step along a flat direction finite.
        damping = lasso / (abs(at) + (diagonal + be.tiny) ** -0.5)
        block = block_of(objective, model.hessian * 1.0, columns, objective.restrict(moving, columns), damping)
        return model._replace(block=block, inverse=model.inverse * moving)

    def step(self, objective: Objective, model: Model, point: Point, memory: Memory | None) -> Array:
        be, xp, theta, lasso = objective.be, objective.be.xp, point.theta, objective.lasso
        assert lasso is not None
        slope = objective.steepest(theta, point.gradient)
        orthant = xp.sign(xp.where(theta == 0, slope, theta)) * be.cast(lasso > 0)
        # Past zero the penalty pulls the other way. That stops most coefficients, but hardly a stiff one.
        drag = xp.where(model.inverse > 0, xp.inf, 2 * lasso / (model.diagonal + be.tiny))

        def cut(step: Array) -> Array:
            end = theta + step
            stop = objective.kinks.inside(xp.where(end * orthant < 0, shrink(xp, end, drag), end))
            return xp.where(stop == end, step, stop - theta)

        solve = partial(self.solve, objective, self._within(objective, model, theta, slope))
        uncut = accelerate(be, memory, slope, solve, rescale=True)
        step = cut(uncut * be.cast(objective.kinks.frees(theta, slope)))
        # The intercept was to make up for the columns' means, so it takes back its part of what was cut.
        step = with_means_offset(be, step, model.means, step - uncut)

        def diagonal_step(_: Array) -> Array:
            inverse = be.cast(model.diagonal > 0) / (model.diagonal + objective.ridge + be.tiny)
            return objective.kinks.inside(shrink(xp, theta + point.gradient * inverse, lasso * inverse)) - theta

        # Cutting can turn a step uphill, which cannot happen to a purely diagonal one.
        step = be.when(objective.gain(theta, point.gradient, step) <= 0, diagonal_step, step)
        return objective.with_best_shift(theta, step)

    def newton_step(self, objective: Objective, model: Model, point: Point) -> Array:
        """Newton's step with the signs fixed. Only it shows a direction whose curvature comes from well-fitted rows."""
        within = self._within(objective, model, point.theta, objective.steepest(point.theta, point.gradient))
        return newton_step(objective, point, partial(self.solve, objective, within))[0]

    def head(self, objective: Objective, model: Model, point: Point, step: Array) -> Head:
        slope = objective.steepest(point.theta, point.gradient)
        fresh = model._replace(hessian=self.hessian(objective, point.theta, model.block.columns))
        block = self._within(objective, fresh, point.theta, slope).block
        return self.head_of(objective, block, point.theta, block.solve(objective, slope))
