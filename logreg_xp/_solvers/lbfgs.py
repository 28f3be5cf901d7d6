"""L-BFGS's memory of past steps, in the compact form of Byrd, Nocedal and Schnabel (1994).

The usual two loops become four matrix products. Slots are reused in turn, and an empty slot is a
zero row and column of ``inverse``.
"""

from collections.abc import Callable
from typing import NamedTuple

from .._backend import Array, Backend, Scalar
from .._model.objective import Objective, Point

#: One odd direction must not shrink the step in all others, nor blow it up.
MIN_SCALE, MAX_SCALE = 0.05, 100.0
#: On a quadratic two steps agree on the curvature between them. Beyond this relative difference the cost is not one.
UNLIKE = 0.3


class Memory(NamedTuple):
    steps: Array  # S: one flattened step per row
    changes: Array  # Y: how far the gradient fell along each
    products: Array  # the diagonal of S Y'
    inverse: Array  # of the triangle of S Y' that pairs each step with itself and later changes
    count: Scalar


def empty(be: Backend, slots: int, size: int) -> Memory:
    return Memory(be.zeros((slots, size)), be.zeros((slots, size)), be.zeros((slots,)), be.zeros((slots, slots)), 0)


def forget(be: Backend, memory: Memory, flag: Scalar) -> Memory:
    inverse, count = be.select(flag, (memory.inverse * 0.0, 0), (memory.inverse, memory.count))
    return memory._replace(inverse=inverse, count=count)


def _conjugated(be: Backend, memory: Memory, step: Array, change: Array) -> tuple[Array, Array]:
    """A step and its change, less their part along the step before, if both saw about the same curvature.

    On a quadratic cost the steps are then those of conjugate gradients, without the need for an exact line search.
    """
    if be.shortcut(lambda: not memory.count):
        return step, change
    last = (memory.count + memory.products.shape[0] - 1) % memory.products.shape[0]
    before, its_change, its_product = memory.steps[last, :], memory.changes[last, :], be.scalar(memory.products[last])
    there, back, both = be.inner(step, its_change), be.inner(before, change), its_product * be.inner(step, change)
    alike = (
        (memory.count > 0)
        & (there * back > 0)
        & ((there - back) ** 2 < UNLIKE**2 * both)
        & (there * back < 0.99 * both)
    )
    return be.when(
        alike, lambda _: (step - there / its_product * before, change - back / its_product * its_change), (step, change)
    )


def learn(objective: Objective, memory: Memory, start: Point, end: Point) -> Memory:
    """Remember a step, or forget all if there was none."""
    be, xp, slots = objective.be, objective.be.xp, memory.products.shape[0]
    step, change = xp.reshape(end.theta - start.theta, (-1,)), xp.reshape(start.gradient - end.gradient, (-1,))
    if objective.lasso is not None:  # Only the curvature among the moving coefficients matters.
        change = change * be.cast(step != 0)
    else:
        step, change = _conjugated(be, memory, step, change)
    product = be.inner(step, change)

    def store(memory: Memory) -> Memory:
        slot = memory.count % slots
        here = be.cast(be.arange(slots) == slot)
        others = memory.inverse * (1 - here) * (1 - here)[:, None]
        column = (here - others @ (memory.steps @ change)) / product
        steps, changes = be.put(memory.steps, slot, step), be.put(memory.changes, slot, change)
        products = be.put(memory.products, slot, product)
        return Memory(steps, changes, products, others + column[:, None] * here, memory.count + 1)

    # The cost is convex, so only rounding can make the product negative.
    return be.when(product > be.tiny, store, forget(be, memory, product == 0))


def accelerate(
    be: Backend, memory: Memory | None, gradient: Array, solve: Callable[[Array], Array], rescale: bool
) -> Array:
    """``solve(gradient)``, corrected to agree with the curvature seen along the remembered steps."""
    if memory is None or be.shortcut(lambda: not memory.count):
        return solve(gradient)
    xp, shape, slots = be.xp, gradient.shape, memory.products.shape[0]
    steps, changes = memory.steps, memory.changes
    shares = memory.inverse @ (steps @ xp.reshape(gradient, (-1,)))
    rest = xp.reshape(solve(gradient - xp.reshape(shares @ changes, shape)), (-1,))
    if rescale:
        newest = (memory.count + slots - 1) % slots
        change = xp.reshape(changes[newest, :], shape)
        scale = be.scalar(memory.products[newest]) / (be.inner(change, solve(change)) + be.tiny)
        rest = rest * be.select(memory.count > 0, be.minimum(be.maximum(scale, MIN_SCALE), MAX_SCALE), 1.0)
    return xp.reshape(rest + (memory.products * shares - changes @ rest) @ memory.inverse @ steps, shape)
