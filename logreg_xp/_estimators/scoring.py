"""Scoring the fits of a cross-validation on held-out rows, with any scorer and any labels."""

import re
from copy import copy
from inspect import signature
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse
from sklearn import metrics

from .._api.path import PathResult
from .._api.predict import predict
from .._api.request import Request
from .._api.tables import rows_of
from .._backend import Array, entries, numpy_backend, to_numpy
from .._model.likelihood import family_of
from .._result import FitResult
from .classifier import feature_names
from .logistic import LogisticRegression
from .training_data import TrainingData

#: Entries of X that are gathered at once to score held-out rows.
CHUNK = 2**20


def _transposed(xp: Any, scores: Array) -> Array:
    return scores.T


class Scorer:
    """A ``scoring`` parameter, as a function of a model, rows, their labels, and those labels' places in its classes.

    scikit-learn's own metrics are given those places as labels, so that the positive class is the second.
    A scorer that may know the labels, as it names one or is the user's own code, is given the real ones.
    """

    def __init__(self, scoring: Any) -> None:
        self.scorer = metrics.get_scorer(scoring)
        shown = repr(self.scorer)  # Only this tells a scorer's metric and arguments without a private name.
        found = re.match(r"make_scorer\((\w+)", shown)
        metric = getattr(metrics, found[1], None) if found else None
        if metric is not None and not any(value is metric for value in vars(self.scorer).values()):
            metric = None  # The user's own function has the name of one of scikit-learn's.
        names_label = re.search(r"labels=|pos_label=(?!None)", shown)
        self.coded = isinstance(scoring, str) or (metric is not None and not names_label)
        accepted = signature(metric).parameters if self.coded and metric else {}
        self.takes_labels = "labels" in accepted
        self.takes_weights = "sample_weight" in accepted and "multi_class=ovo" not in shown

    def __call__(self, model: Any, X: Any, y: Any, codes: Array, /, **params: Any) -> float:
        k = len(model.classes_)
        if not self.coded:
            try:
                return float(self.scorer(model, X, y, **params))
            except ValueError:  # It may have been written for scikit-learn's search, which encodes all labels.
                if np.array_equal(model.classes_, np.arange(k)):
                    raise
        model = copy(model)
        model.classes_ = np.arange(k)
        if self.takes_labels and len(np.unique(codes)) < k:
            params["labels"] = model.classes_
        with sklearn.config_context(enable_metadata_routing=True):  # It lets the scorer pass arguments on.
            return float(self.scorer(model, X, codes, **params))


def expand_columns(table: Array, columns: Array | None, width: int) -> Array:
    """Zeros with a last axis of this ``width``, and ``table`` in these ``columns``. None stands for all columns."""
    if columns is None:
        return table
    expanded = np.zeros((*table.shape[:-1], width), table.dtype)
    expanded[..., columns] = table
    return expanded


class Folds:
    """Scores fits on held-out rows.

    The fits are those of ``request``, which has only the ``columns`` of X. ``params`` are the scorer's, for all rows.
    """

    def __init__(
        self, scoring: Any, X: Any, data: TrainingData, request: Request, columns: Array | None, params: dict[str, Any]
    ) -> None:
        self.scoring, self.classes, self.codes, self.params = scoring, data.classes, data.codes, params
        self.matrix, self.schema = request.X.tocsr() if issparse(request.X) else request.X, request.schema
        self.has_weight = to_numpy(request.problem.weights) > 0
        self.columns, self.width = columns, data.matrix.shape[1]
        self.offset = None if request.problem.offset is None else to_numpy(request.problem.offset)
        self.X = data.matrix.tocsr() if issparse(data.matrix) else data.matrix
        if hasattr(X, "columns") and callable(scoring):
            self.X = X if data.outcomes is None else data.outcomes.of(X, "X")

    def _make_model(self, fit: FitResult, test: Array) -> LogisticRegression:
        """A fit as the estimator that a scorer expects."""
        fit = fit._replace(coef=expand_columns(fit.coef, self.columns, self.width))
        model = LogisticRegression()._adopt(fit, self.classes, feature_names(self.X), self.schema)
        if self.offset is not None:
            model._bound_offset = self.offset[0, test] if len(self.offset) == 1 else self.offset[:, test].T
        return model

    def _scores(self, fits: PathResult, test: Array) -> Array:
        """Shape (fits, scores, rows)."""
        matrix, used = self.matrix, np.flatnonzero(fits.coef.any(axis=(0, 1)))
        if (issparse(matrix) or isinstance(matrix, np.ndarray)) and 0 < 2 * len(used) < matrix.shape[1]:
            columns: Any = used  # A lasso leaves most of them out.
        else:
            columns = slice(None)
        coef, intercept = np.concatenate(fits.coef[:, :, columns]), fits.intercept.ravel()
        chunks = np.array_split(test, min(len(test), 1 + entries(matrix) * len(test) // len(self.codes) // CHUNK))
        blocks = (rows_of(matrix, rows)[:, used] if columns is used else rows_of(matrix, rows) for rows in chunks)
        parts = [to_numpy(predict(coef, intercept, block, None, _transposed)).T for block in blocks]
        scores = np.concatenate(parts, axis=1).reshape(len(fits.alphas), -1, len(test))
        return scores if self.offset is None else scores + self.offset[:, test]

    def score(self, fits: PathResult, test: Array) -> list[float]:
        if "sample_weight" in self.params:  # A row without weight may have a level that the fits know nothing of.
            test = test[self.has_weight[test]]
        y, codes, n = self.classes[self.codes[test]], self.codes[test], len(self.codes)
        params = {
            name: rows_of(value, test) if np.shape(value)[:1] == (n,) else value for name, value in self.params.items()
        }
        if callable(self.scoring):  # It may look at the rows or the coefficients, so it gets the real ones.
            score, rows = Scorer(self.scoring), rows_of(self.X, test)
            models = (self._make_model(fits.at(index), test) for index in range(len(fits.alphas)))
            return [score(model, rows, y, codes, **params) for model in models]
        tables = self._scores(fits, test)
        if self.scoring in (None, "neg_log_loss"):
            # Cap each row's loss as scikit-learn does. Otherwise a class that the fold never saw would dominate.
            family = family_of(numpy_backend(np.float64), codes, None, len(self.classes))
            losses = np.stack([family.losses(family.link(table)).ravel() for table in tables.astype(float, copy=False)])
            return list(-np.average(np.minimum(losses, 52 * np.log(2)), axis=1, weights=params.get("sample_weight")))
        # A named scorer sees only predictions, so a model that passes the scores through will do.
        score, k = Scorer(self.scoring), tables.shape[1]
        passing = fits.at(0)._replace(coef=np.eye(k), intercept=np.zeros(k))
        identity = LogisticRegression()._adopt(passing, self.classes, None)
        return [score(identity, table.T, y, codes, **params) for table in tables]
