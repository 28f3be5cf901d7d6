"""What floating point can do to a proof.

These are estimates of rounding errors, made generous, and not worst cases. They matter in float32,
and where columns are dependent to within rounding.
"""

from operator import add
from typing import NamedTuple

from .._backend import Array, Scalar
from .._model.dataset import Dataset
from .._model.factor import irregular
from .._model.kinks import within
from .._model.objective import Objective, Point
from .curvature import Head

#: The relative error of a sound solve, even in float32.
SOLVE_ERROR = 1e-3
#: Columns count as dependent in float64 if their relative difference is below the square root of this.
FLATTEST = 1e-14


class Charge(NamedTuple):
    """What rounding adds to a gap, in the cost's units."""

    hidden: Scalar  # for the part of the gradient that was set aside, where only a ridge stands behind it
    linear: Scalar  # the same where a lasso does
    noise: Scalar  # for the errors of the gradient and of the coefficients
    noise_step: Array  # a step that the gradient's error could cause


def summation_error(objective: Objective, point: Point) -> Array | float:
    """In float32, how far the gradient is from the same sum with other rounding errors.

    Long sums can go far more wrong than usual, as when the rows are sorted by label.
    """
    be, theta, scale = objective.be, point.theta, 0.7
    if be.dtype != be.xp.float32:
        return 0.0

    def work(block: Dataset) -> Array:
        return block.design.rmatvec(scale * block.family.residual(block.link(theta)))

    return abs(objective.dataset.sweep(work, add) / scale - objective.ridge * theta - point.gradient)


class Rounding:
    """The errors at a point whose coefficients will be rounded to a precision of ``eps``.

    ``seen`` is the `summation_error`.
    """

    def __init__(self, objective: Objective, point: Point, diagonal: Array, eps: float, seen: Array = 0.0) -> None:
        be, xp, design = objective.be, objective.be.xp, objective.dataset.design
        self.objective, self.point, self.diagonal, self.scale = objective, point, diagonal, xp.sqrt(diagonal)
        mass = self.scale[:, -1:] if design.intercept else be.zeros((1, 1)) + abs(point.loss) ** 0.5
        spread = size = self.scale / (mass + be.tiny**0.5)
        if design.centre is not None:
            size = spread + xp.concat([abs(design.centre), be.zeros((1,))])
        self.curvature = be.inner(mass, mass)
        #: An entry of the gradient adds up x (y - p), and |y - p| is about the row's curvature.
        self.gradient_error = (size if design.implicit else spread) * (be.eps * mass * mass) + seen
        self.score_errors = size * abs(point.theta) * (eps + be.eps)
        self.score_error = be.scalar(xp.max(xp.sum(self.score_errors, axis=1)))

    def set_aside(self, head: Head, left: Array) -> Array:
        """The part of what the head's step has ``left`` of the gradient that may be rounding alone."""
        be, xp, error, scale = self.objective.be, self.objective.be.xp, self.gradient_error, self.scale
        solve_error = be.select(head.sound, SOLVE_ERROR, 0.0) * be.scalar(xp.max(abs(scale * head.step)))
        if self.objective.dataset.family.softmax:  # The class that is held still collects the others' errors.
            error, scale = xp.sum(error, axis=0), xp.max(scale, axis=0)
        return within(xp, left, 16 * error + head.resolved * (scale * solve_error))

    def charge(self, head: Head, aside: Array) -> Charge:
        """Charge each error of the gradient by the least curvature that could lie behind it."""
        objective, theta, error = self.objective, self.point.theta, self.gradient_error
        be, xp, unresolved, linear = objective.be, objective.be.xp, 1 - head.resolved, 0.0
        doubtful = aside + error * xp.reshape(irregular(be, theta.shape[0] * theta.shape[1]), theta.shape)
        if objective.dataset.family.softmax:
            unresolved = xp.max(unresolved, axis=0)
        if objective.lasso is not None:  # A lasso that outweighs the error limits how far a coefficient can be off.
            held = unresolved * be.cast(objective.lasso > 4 * (error + abs(aside)))
            strayed = held * doubtful * theta
            unresolved, linear = unresolved - held, be.inner(strayed, strayed) ** 0.5
        softest = unresolved / (2 * FLATTEST * self.diagonal + (2 * objective.ridge + be.tiny))
        step = head.solve(doubtful)
        noise = 2 * abs(be.inner(doubtful, step)) + be.inner(error * softest, error)
        noise += self.curvature * self.score_error * self.score_error / 2
        return Charge(be.inner(aside * softest, aside), linear, noise, step)

    def hardest_column(self) -> Scalar:
        """The column to which rounding does most harm. One whose square is out of range comes first."""
        be, xp, curvature = self.objective.be, self.objective.be.xp, self.diagonal + self.objective.ridge
        harm = self.gradient_error**2 / (curvature + be.tiny) + self.curvature * self.score_errors**2
        lost = ~xp.isfinite(curvature) | ((curvature == 0) & (abs(self.point.gradient) > 0))
        return be.integer(xp.argmax(xp.max(xp.where(lost, xp.inf, xp.where(harm >= 0, harm, 0.0)), axis=0)[:-1]))
