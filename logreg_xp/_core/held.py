"""Fits in which one linear combination of the parameters is held at a value: the profile of the objective."""

from contextlib import suppress
from dataclasses import dataclass
from math import copysign, inf, sqrt
from typing import NamedTuple

from .._backend import Array
from .._model.objective import Objective, Point
from .._result import Status
from .._solvers.curvature.hessian import Hessian, Model
from .._solvers.loop import minimise
from .._solvers.outcome import Recorder
from .._solvers.plan import Plan
from .._solvers.verdict import Goal

#: A held fit may end this far above its minimum, plus `RELATIVE` of how far that is above the free one.
ABSOLUTE, RELATIVE = 2e-5, 1e-5
#: From this near an interval's end, in standard errors, Newton's step on the profile lands on it.
NEAR = 0.01
MOST_FITS = 200


class ProfileError(ValueError):
    def __init__(self) -> None:
        super().__init__("A fit with one coefficient held did not converge, so there is no profile: pass ci='wald'.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Held(Hessian):
    """Newton's steps among those that leave ``combination · theta`` as it is."""

    combination: Array
    known: Model | None = None
    """A Hessian to use in place of building one."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def build(self, objective: Objective, point: Point) -> Model:
        return self.known or Hessian().build(objective, point)

    def solve(self, objective: Objective, model: Model, gradient: Array) -> Array:
        be, step = objective.be, super().solve(objective, model, gradient)
        along = super().solve(objective, model, self.combination)
        return step - along * (be.inner(self.combination, step) / be.inner(self.combination, along))


class _Fit(NamedTuple):
    distance: float  # of the combination from its estimate, in standard errors
    theta: Array
    rise: float  # of the cost above its minimum
    slope: float  # of that in the distance


class Profile:
    """The least cost at each value of ``combination · theta``, around the ``optimum`` and its Hessian's ``model``."""

    def __init__(self, objective: Objective, optimum: Point, model: Model, combination: Array) -> None:
        self.objective, self.optimum, inner = objective, optimum, objective.be.inner
        along = model.block.solve(objective, combination)
        self.estimate, self.se = inner(combination, optimum.theta), sqrt(inner(combination, along))
        self.along, self.centre = along / self.se, _Fit(0.0, optimum.theta, 0.0, 0.0)
        # The optimum's Hessian serves until its steps have cost as much as a few of its own would.
        models = Held(combination=combination, known=model, patience=12, budget=12), Held(combination=combination)
        self.plan = Plan(models, memory=10)
        self.routes = [] if objective.convex else [self.along, self._evenly(combination)]

    def _evenly(self, combination: Array) -> Array:
        """Like ``along``, but for rows that all have the same curvature."""
        objective = self.objective
        flat = Hessian().build(objective, self.optimum._replace(theta=self.optimum.theta * 0.0))
        along = flat.block.solve(objective, combination)
        return along * (self.se / objective.be.inner(combination, along))

    def _least(self, fit: _Fit) -> _Fit:
        """A cost that is not convex has several valleys, so jump to the same distance by other routes too."""
        for route in self.routes:
            with suppress(ProfileError):
                rival = self._towards(fit._replace(theta=self.optimum.theta + fit.distance * route), fit.distance)
                fit = rival if rival.rise < fit.rise - 10 * ABSOLUTE else fit
        return fit

    def _towards(self, last: _Fit, distance: float) -> _Fit:
        """The fit at this distance, or as far towards it as is safe, starting from the last."""
        objective, move = self.objective, (distance - last.distance) * self.along
        share = objective.safe_length(last.theta, move, 1.0)
        distance, start = (
            last.distance + share * (distance - last.distance),
            objective.evaluate(last.theta + share * move),
        )
        if not 0 < start.cost < inf:
            raise ProfileError
        slack = ABSOLUTE + RELATIVE * min(abs(start.cost - self.optimum.cost), distance**2 / 2)
        found = minimise(objective, start, self.plan, Goal(sqrt(2 * slack / start.cost), 500), Recorder())
        if found.status != Status.CONVERGED:
            raise ProfileError
        inner, point = objective.be.inner, found.point
        rise = point.cost - inner(point.gradient, found.theta - point.theta) / 2 - self.optimum.cost
        return _Fit(distance, found.theta, max(rise, 0.0), -inner(point.gradient, self.along))

    def rise_at_zero(self) -> float:
        """How much the cost rises if the combination is held at 0."""
        fit, distance = self.centre, -self.estimate / self.se
        for _ in range(MOST_FITS):
            if abs((fit := self._towards(fit, distance)).distance - distance) <= 1e-9 * abs(distance):
                return self._least(fit).rise
        raise ProfileError

    def end(self, root: float) -> float:
        """The value, on the side of this ``root``'s sign, at which twice the rise is its square."""
        fit, side, root, inside, outside = self.centre, copysign(1, root), abs(root), 0.0, inf
        size = root
        for _ in range(MOST_FITS):
            fit = self._towards(fit, side * size)
            size, reached = abs(fit.distance), sqrt(2 * fit.rise)
            inside, outside = (size, outside) if reached < root else (inside, size)
            newton = size + (root - reached) * reached / (side * fit.slope) if side * fit.slope > 0 else inf
            if (abs(reached - root) < NEAR and newton < inf) or outside - inside < 1e-6 * inside:
                if (lower := self._least(fit)) is fit:
                    return self.estimate + side * self.se * min(newton, outside)
                fit, inside, outside = lower, 0.0, inf
                continue
            size = newton if inside < newton < min(outside, 3 * size) else min((inside + outside) / 2, 3 * size)
        raise ProfileError
