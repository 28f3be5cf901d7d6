"""`GradientAscent`: the settings of that solver, as users give them."""

from dataclasses import dataclass
from typing import Any

from .._backend import (
    is_jax,
    is_traced,
)
from .inputs import (
    as_count,
    as_number,
)


@dataclass(frozen=True)
class GradientAscent:
    """Plain gradient ascent from zero: ``w += learning_rate * gradient``.

    An iteration is an epoch. It stops after the first one whose full gradient, taken beforehand and
    summed or averaged like the steps, has a norm of at most ``tol`` (default 1e-4), or after
    ``max_iter`` (default 1,000).

    Parameters
    ----------
    learning_rate : float or None
        None derives from the data a rate at which no step can overshoot.
    batch_size : int or None
        Rows in a step: None for all, 1 for row by row. A short last batch counts.
    average : bool
        Average the gradient over the batch; if False, sum it.
    shuffle : bool
        Visit the rows in a new order each epoch, the same on every backend.
    seed : int or JAX key
        Decides those orders. It may be traced.
    """

    learning_rate: float | None = None
    batch_size: int | None = None
    average: bool = True
    shuffle: bool = True
    seed: Any = 0

    def __post_init__(self) -> None:
        if self.learning_rate is not None:
            rate = as_number(self.learning_rate, "learning_rate")
            if not is_traced(rate) and rate == 0:
                raise ValueError("learning_rate must be above 0.")
        if self.batch_size is not None:
            as_count(self.batch_size, "batch_size", 1)
        if is_jax(self.seed):  # As a number, it can be compared and saved.
            from .._backend.jax import seed_of

            object.__setattr__(self, "seed", seed_of(self.seed))
        if not is_traced(self.seed):
            as_count(self.seed, "seed", 0)
