"""The part of a penalty that is not smooth: an L1 term has a kink at zero, and a bound is one more."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._backend import Array


def within(xp: Any, values: Array, bound: Array) -> Array:
    """Each value, or the nearest that is no larger than ``bound`` in size."""
    return xp.minimum(xp.maximum(values, -bound), bound)


def shrink(xp: Any, values: Array, amount: Array) -> Array:
    """Move each value towards zero by ``amount``, stopping there."""
    return values - within(xp, values, amount)


class Kinks(NamedTuple):
    """``sum(lasso * |theta|)``, for a theta between the lower and the upper ``bounds``."""

    xp: Any
    lasso: Array
    bounds: tuple[Array, Array] | None = None

    def map(self, change: Callable[[Array], Array]) -> "Kinks":
        return Kinks(self.xp, change(self.lasso), self.bounds and (change(self.bounds[0]), change(self.bounds[1])))

    def holds(self, theta: Array) -> Array:
        """Which coefficients are at a kink."""
        zero = (theta == 0) & (self.lasso > 0)
        return zero if self.bounds is None else zero | (theta <= self.bounds[0]) | (theta >= self.bounds[1])

    def frees(self, theta: Array, slope: Array) -> Array:
        """Which coefficients can move: those that are off their kinks, and those that a `steepest` slope pulls off."""
        return ~self.holds(theta) | (slope != 0)

    def unblocked(self, theta: Array, push: Array) -> Array:
        """``push``, or 0 where it presses a coefficient against its bound."""
        if self.bounds is None:
            return push
        return self.xp.where(
            ((theta <= self.bounds[0]) & (push < 0)) | ((theta >= self.bounds[1]) & (push > 0)), 0.0, push
        )

    def steepest(self, theta: Array, gradient: Array) -> Array:
        """What is left of a gradient once the kinks have resisted all that they can: zero exactly at the optimum."""
        xp, lasso = self.xp, self.lasso
        return self.unblocked(
            theta, gradient - xp.where(theta == 0, within(xp, gradient, lasso), lasso * xp.sign(theta))
        )

    def inside(self, theta: Array) -> Array:
        """The nearest theta within the bounds."""
        return theta if self.bounds is None else self.xp.minimum(self.xp.maximum(theta, self.bounds[0]), self.bounds[1])

    def moved(self, theta: Array, step: Array, eps: float) -> Array:
        """``theta + step``, exactly at any bound that it passes or misses by rounding alone."""
        end = theta + step
        if self.bounds is None:
            return end
        (lower, upper), near = self.bounds, 2 * eps * (abs(theta) + abs(end))
        return self.xp.where(end - near <= lower, lower, self.xp.where(end + near >= upper, upper, end))

    def endless(self, direction: Array) -> Array:
        """The part of a direction that no bound ever stops."""
        if self.bounds is None:
            return direction
        xp, (lower, upper) = self.xp, self.bounds
        return xp.where(xp.isinf(xp.where(direction < 0, lower, upper)), direction, 0.0)

    def rise(self, theta: Array, step: Array) -> Array:
        """What a step adds to each L1 term. The difference of two absolute values would round away a small one."""
        after = self.lasso * self.xp.sign(theta + step)
        return after * step + (after - self.lasso * self.xp.sign(theta)) * theta
