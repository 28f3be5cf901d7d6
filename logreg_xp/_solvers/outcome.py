"""What every solver starts from, records and returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from .._backend import Array, Scalar
from .._model.objective import Objective, Point
from .._progress import tick

RUNNING = -1
"""The status of a solver that has not ended."""
SETTLED = -2
"""That of a fit in which a class has no weight and the others have converged. Users see ``SEPARATED``."""


class Outcome(NamedTuple):
    theta: Array
    n_iter: Scalar
    grad_norm: Scalar
    status: Scalar
    runaway: Array
    record: Array | None
    gap: Scalar = float("nan")
    column: Scalar = -1
    point: Any = None  # the last that was evaluated, which theta may be a short step beyond


@dataclass(frozen=True)
class Recorder:
    """Keeps the history and moves the progress bar, where they were asked for."""

    capacity: int = 0
    bar: Scalar | None = None

    @cached_property
    def active(self) -> bool:
        return self.capacity > 0 or self.bar is not None

    def blank(self, objective: Objective) -> Array | None:
        return objective.be.zeros((self.capacity, 2)) + float("nan") if self.capacity else None

    def note(
        self, objective: Objective, record: Array | None, iteration: Scalar, point: Point, scale: Scalar = 1.0
    ) -> Array | None:
        be = objective.be
        if self.bar is not None:
            be.notify(tick, self.bar, -point.loss)
        if record is None:
            return None
        return be.put(
            record, iteration, be.array([-point.loss, objective.gradient_norm(point.theta, point.gradient) * scale])
        )
