"""What a summary keeps of its model, to work on other rows: no rows of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh

from .._api.alignment import refuse_other_columns
from .._api.inputs import as_offset, check_width, column_names, listed, refuse_non_finite
from .._api.tables import as_matrix
from .._backend import Array, is_sparse, to_numpy
from .._model.likelihood import probabilities
from .._schema import Schema

#: Entries of each temporary, in a block of rows.
BLOCK = 2**18
SINGULAR_ROBUST = (
    "The robust covariance of {} is singular. That happens when terms single out the groups, as a coefficient for each "
    "cluster does. Use cov='model' for such terms, or leave them out."
)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model as the log-odds of each of the ``others`` against the ``baseline``, in centred columns."""

    schema: Schema  # with the names to show
    expected: list[Any] | None  # the column names that a table must have
    classes: list[Any]
    baseline: int
    columns: Array  # the model's column for each term of the summary; -1 for the intercept
    centre: Array  # of every column of the model
    theta: Array  # (others, terms)
    covariance: Array  # of theta, flattened
    inverse: Array  # the same from the information alone
    offset: bool
    is_indicator: Array  # for each term, whether its training rows hold only 0 and 1
    max_distance: float  # the longest Newton step, in standard errors, that the training rows may give
    noise_ratio: float  # a robust variance below this multiple of the model-based one is only the fit's own error

    @property
    def others(self) -> list[int]:
        return [index for index in range(len(self.classes)) if index != self.baseline]

    @property
    def origin(self) -> Array:
        """What is taken off each term's column."""
        return np.r_[self.centre, 0][self.columns]

    def combination(self, row: int, term: int) -> Array:
        """An uncentred coefficient as a combination of the solver's parameters."""
        weights = (
            np.r_[-self.centre, 1] if self.columns[term] < 0 else np.arange(len(self.centre) + 1) == self.columns[term]
        )
        signs = np.zeros(len(self.classes))
        signs[[self.others[row], self.baseline]] = 1, -1
        return np.outer(signs[1:] if len(signs) == 2 else signs, weights)

    def check_robust_rank(self, combinations: Array, subject: str) -> None:
        """Refuse a test of these rows of weights on the flattened theta if their robust covariance is singular."""
        if self.covariance is self.inverse:
            return
        robust, model = (combinations @ matrix @ combinations.T for matrix in (self.covariance, self.inverse))
        scale = np.sqrt(model.diagonal())
        ratios = eigvalsh(*(matrix / scale / scale[:, None] for matrix in (robust, model)))
        if ratios[0] <= self.noise_ratio + 1e-12 * ratios[-1]:
            raise ValueError(SINGULAR_ROBUST.format(subject))

    def center_combinations(self, combinations: Array) -> Array:
        """Rows of weights on one class's terms, as weights on the flattened theta for each class in turn."""
        return np.kron(np.eye(len(self.theta)), combinations - combinations[:, :1] * self.origin)

    def terms_of(self, column: int) -> Array:
        """The terms that a column of the table has in the summary."""
        start = self.schema.starts[column]
        return np.flatnonzero((self.columns >= start) & (self.columns < start + self.schema.widths[column]))

    def find(self, name: Any, known: dict[str, Any], what: str = "term") -> Any:
        """``known[name]``, or an error that lists the near matches."""
        if str(name) not in known:
            folded = {key.casefold(): key for key in known}
            near = [folded[key] for key in get_close_matches(str(name).casefold(), folded, 5, 0.5)]
            hint = f"Did you mean {listed(list(map(repr, near))).replace(' and ', ' or ')}?"
            raise ValueError(
                f"There is no {what} {name!r}. {hint if near else f'There are {listed(list(map(repr, known)))}.'}"
            )
        return known[str(name)]

    def matrix(self, X: Any, sample_weight: Any = None) -> Any:
        """X as a NumPy or SciPy matrix of the model's columns. A row of weight zero may have any level."""
        refuse_other_columns(column_names(X), self.expected)
        matrix = as_matrix(X, self.schema, sample_weight=sample_weight)
        check_width(matrix, len(self.centre), "the model")
        return matrix.tocsr() if is_sparse(matrix) else to_numpy(matrix)

    def shifts(self, offset: Any, n: int) -> Array:
        """The (n, classes) offsets of the scores."""
        check_offset(self.offset, offset)
        if offset is None:
            return np.broadcast_to(0.0, (n, len(self.classes)))
        table = to_numpy(as_offset(offset, n, len(self.classes))).T
        return np.column_stack([np.zeros(n), table]) if len(self.classes) == 2 else table

    def blocks(self, matrix: Any, width: int = 1) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, and their centred terms. ``width`` is that of the caller's temporaries."""
        size, first, origin = max(BLOCK // max(width, len(self.columns)), 16), int(self.columns[0] < 0), self.origin
        used = slice(None) if len(self.columns) - first == matrix.shape[1] else self.columns[first:]
        for start in range(0, matrix.shape[0], size):
            part = matrix[start : start + size][:, used]
            design = np.ones((part.shape[0], len(self.columns)))
            np.subtract(part.toarray() if is_sparse(part) else part, origin[first:], out=design[:, first:])
            if not np.isfinite(design.sum()):
                refuse_non_finite(matrix, self.schema)
            yield slice(start, start + size), design

    def scores(self, design: Array, shifts: Array) -> Array:
        """The (n, classes) scores."""
        scores = np.array(shifts, float)
        scores[:, self.others] += design @ self.theta.T
        return scores

    def variances(self, design: Array, covariance: Array) -> Array:
        """The (n, others, others) covariance of each row's log-odds."""
        (r, m), n = self.theta.shape, len(design)
        halves = design @ covariance.reshape(r, m, r * m).swapaxes(0, 1).reshape(m, -1)
        return np.vecdot(halves.reshape(n, r, r, m), design[:, None, None, :])


def check_offset(fitted_with: bool, offset: Any) -> None:
    if fitted_with == (offset is None):
        raise ValueError(f"The model was fitted {'with' if fitted_with else 'without'} an offset: pass the same here.")


def chances(scores: Array) -> Array:
    """The probabilities of scores whose last axis is the classes."""
    flat = scores.reshape(-1, scores.shape[-1]).T
    return probabilities(np, flat[1:] - flat[:1] if len(flat) == 2 else flat).reshape(scores.shape)


def slopes(chance: Array, classes: list[int], others: list[int]) -> Array:
    """The derivatives of some classes' probabilities in the others' log-odds, along two new last axes."""
    rest = chance @ (1 - np.eye(chance.shape[-1])[:, classes])  # 1 - p, without the cancellation
    same = np.equal.outer(classes, others)
    return chance[..., classes, None] * np.where(same, rest[..., None], -chance[..., None, others])
