"""What weights stand for: repeated individuals, or the share of a population that a sampled row represents."""

from typing import Any

from .._api.inputs import as_non_negative
from .._backend import to_numpy


def kind_of_weights(kind: Any, sample_weight: Any, n: int) -> str | None:
    """The kind that was asked for. By default 0 and 1 are frequencies, and fractions are sampling weights."""
    if not (kind is None or (isinstance(kind, str) and kind in ("frequency", "sampling"))):
        raise ValueError("weights must be 'frequency' or 'sampling'. The weights themselves go in sample_weight.")
    if kind is not None or sample_weight is None:
        return kind
    values = to_numpy(as_non_negative(sample_weight, "sample_weight", n))
    if (values % 1 != 0).any():
        return "sampling"
    if values.max() > 1:
        raise ValueError(
            f"sample_weight holds integers up to {values.max():g}, and the standard errors depend on their meaning. "
            "Pass weights='frequency' if they count identical individuals, or weights='sampling' for survey weights."
        )
    return "frequency"
