"""Conjugate gradients, for a Hessian that is too large to hold."""

from collections.abc import Callable
from typing import Any

from .._backend import Array, Scalar
from .._model.dataset import Dataset
from .._model.objective import Objective, Point

Linear = Callable[[Array], Array]

#: Products for one Newton step. A step that is cut short still descends.
MOST_PRODUCTS = 1000


def conjugate_gradients(
    rows: Dataset, precondition: Linear, product: Linear, rhs: Array, aim: Callable[[Scalar], Scalar], most: int
) -> tuple[Array, Scalar]:
    """Solve ``product(x) = rhs`` until the squared residual is ``aim(its first value)``, and say if it got near."""
    be = rows.be

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        solution, residual, direction, size, count = state
        image = product(direction)
        curvature = be.inner(direction, image)
        length = be.select(curvature > 0, size / (abs(curvature) + be.tiny), 0.0)  # Otherwise there is no solution.
        residual = residual - length * image
        guess = precondition(residual)
        new_size, count = be.inner(residual, guess), be.select(curvature > 0, count + 1, most)
        return solution + length * direction, residual, guess + new_size / size * direction, new_size, count

    guess = precondition(rhs)
    size = be.inner(rhs, guess)
    enough = aim(size)
    solution, residual, _, left, _ = be.loop(
        lambda state: (state[3] > enough) & (state[4] < most), step, (rhs * 0.0, rhs, guess, size, 0), rows.work
    )
    # Well-fitted rows hardly count in the residual, yet may be far from their optimum. The last term exposes them.
    return solution + precondition(residual), (size >= 0) & (left <= be.maximum(be.eps**0.7 * size, enough))


def newton_step(objective: Objective, point: Point, precondition: Linear) -> tuple[Array, Scalar]:
    """Newton's step from exact products with the Hessian, with a lasso's signs fixed, and whether it was found."""
    be, theta = objective.be, point.theta
    slope = objective.steepest(theta, point.gradient)
    moving = 1.0 if objective.lasso is None else be.cast(objective.kinks.frees(theta, slope))

    def aim(gain: Scalar) -> Scalar:
        """Far from the optimum a rough solve will do, and near it rounding sets a floor."""
        share = gain / (point.cost + be.tiny)
        return gain * be.maximum(be.minimum(share * share, 1e-2), be.eps**0.7) + 100 * be.eps**2 * point.cost

    def product(direction: Array) -> Array:
        return (objective.hessian_product(theta, direction) + objective.ridge * direction) * moving

    return conjugate_gradients(
        objective.dataset,
        lambda rest: objective.without_shift(precondition(rest) * moving),
        product,
        slope,
        aim,
        MOST_PRODUCTS,
    )
