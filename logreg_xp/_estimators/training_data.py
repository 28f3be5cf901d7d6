"""The arguments of an estimator's ``fit`` as a matrix with one label in each row."""

from typing import Any, NamedTuple

import numpy as np

from .._api.counts import Outcomes
from .._api.labels import encode_training
from .._api.tables import as_table
from .._backend import Array
from .._schema import Schema

NO_COLUMNS = "Found array with 0 feature(s) (shape={}) while a minimum of 1 is required."


class TrainingData(NamedTuple):
    matrix: Any
    schema: Schema | None
    classes: Array
    codes: Array
    sample_weight: Any
    offset: Any
    outcomes: Outcomes | None  # With ``trials``, how the rows above follow from the rows of X

    @property
    def has_counts(self) -> bool:
        """Whether some row of X stood for more than one trial."""
        return self.outcomes is not None and bool(np.bincount(self.outcomes.rows, self.outcomes.counts).max() > 1)


def read_training_data(X: Any, y: Any, sample_weight: Any, offset: Any, trials: Any) -> TrainingData:
    """Read the table and encode the labels. Binomial counts become one weighted row for each outcome."""
    matrix, schema = as_table(X)
    # scikit-learn's estimators must refuse an array without columns. A table or an offset shows that it is meant.
    if matrix.shape[1] == 0 and schema is None and offset is None:
        remedy = "For a model with only an intercept, pass a DataFrame without columns."
        raise ValueError(f"{NO_COLUMNS.format(tuple(matrix.shape))} {remedy}")
    if trials is None:
        return TrainingData(matrix, schema, *encode_training(y, matrix.shape[0]), sample_weight, offset, None)
    outcomes = Outcomes(y, trials, matrix.shape[0])
    return TrainingData(
        outcomes.of(matrix, "X"),
        schema,
        *encode_training(outcomes.codes, len(outcomes.codes)),
        outcomes.weights(sample_weight),
        outcomes.of(offset, "offset"),
        outcomes,
    )
