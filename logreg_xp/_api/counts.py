"""Binomial counts: successes out of trials."""

from typing import Any

import numpy as np

from .._backend import Array, any_traced, namespace, to_numpy
from .inputs import as_non_negative, as_vector
from .tables import rows_of


def _checked(successes: Any, trials: Any, n: int) -> tuple[Array, Array]:
    successes, trials = as_vector(successes, "y", n), as_non_negative(trials, "trials", n)
    if any_traced((successes, trials)):
        return successes, trials
    successes, trials = to_numpy(successes).astype(float), to_numpy(trials).astype(float)
    wrong = ~((successes >= 0) & (successes <= trials) & (successes % 1 == 0) & (trials % 1 == 0))
    if wrong.any():
        row = wrong.argmax()
        raise ValueError(
            f"With trials, y counts the successes, and both are whole numbers. Row {row} has {successes[row]:g} "
            f"out of {trials[row]:g}. For proportions, give lx.fit the trials as sample_weight."
        )
    return successes, trials


def as_proportions(successes: Any, trials: Any, weights: Any, n: int) -> tuple[Array, Array]:
    """Each row's share of successes, and its weight times its trials."""
    successes, trials = _checked(successes, trials, n)
    shares = successes / namespace(trials).maximum(trials, 1)
    if weights is None:
        return shares, trials
    weights = as_non_negative(weights, "sample_weight", n)
    return shares, trials * (weights if any_traced((weights,)) else to_numpy(weights))


class Outcomes:
    """Counts as labelled rows: one for each row's successes and one for its failures, if it has any."""

    def __init__(self, successes: Any, trials: Any, n: int) -> None:
        successes, trials = _checked(successes, trials, n)
        counts = np.column_stack([trials - successes, successes])
        self.rows, self.codes = np.nonzero(counts)
        self.n, self.counts = n, counts[self.rows, self.codes]

    def of(self, values: Any, what: str) -> Any:
        """The rows of a matrix or a vector, or None."""
        if values is not None and np.shape(values)[:1] != (self.n,):
            raise ValueError(f"Inconsistent lengths: {what} must have an entry for each of the {self.n} rows.")
        return None if values is None else rows_of(values, self.rows)

    def expand_params(self, params: dict[str, Any]) -> dict[str, Any]:
        """A scorer's arguments for the outcomes, whose counts become weights, from those for the rows."""
        by_row = {name: self.of(value, name) for name, value in params.items() if np.shape(value)[:1] == (self.n,)}
        return params | by_row | {"sample_weight": self.weights(params.get("sample_weight"))}

    def weights(self, sample_weight: Any) -> Array:
        given = as_non_negative(1.0 if sample_weight is None else sample_weight, "sample_weight", self.n)
        return self.counts * to_numpy(given)[self.rows]
