"""What both estimators share: the fitted model, and everything that is done with it."""

import os
from collections import Counter
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from .._api.alignment import refuse_misaligned, refuse_other_columns
from .._api.counts import Outcomes
from .._api.inputs import column_names, replace_missing
from .._api.labels import encode_among, row_weights
from .._api.predict import MISSING_OFFSET, Transform, predict
from .._api.request import Request
from .._backend import Array, is_foreign, is_sparse, is_traced, like, namespace, to_numpy
from .._model.likelihood import log_probabilities, probabilities
from .._result import FitResult
from .._schema import Schema

if TYPE_CHECKING:
    from .._inference.summary import Summary


def feature_names(X: Any) -> Array | None:
    """X's column names if they are text, as scikit-learn has it."""
    names = column_names(X) or []
    text = [isinstance(name, str) for name in names]
    if any(text) and not all(text):
        raise TypeError("X has both text and other column names: convert them with X.columns = X.columns.astype(str).")
    if any(text) and len(set(names)) < len(text):
        twice = next(name for name, count in Counter(names).items() if count > 1)
        raise ValueError(f"X has more than one column named {twice!r}: rename them.")
    return np.array(names, object) if any(text) else None


def check_offset_columns(offset: Any, classes: Array) -> None:
    """A table of offsets whose columns are named by class must have them in the classes' order."""
    if (names := column_names(offset)) is not None and set(names) == set(classes.tolist()):
        refuse_other_columns(names, classes.tolist(), "offset")


def _decisions(xp: Any, scores: Array) -> Array:
    return scores[0, :] if scores.shape[0] == 1 else scores.T


def _choices(xp: Any, scores: Array) -> Array:
    return xp.astype(scores[0, :] > 0 if scores.shape[0] == 1 else xp.argmax(scores, axis=0), xp.int32)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted logistic model. It predicts where X lives, and keeps no training rows."""

    classes_: Array
    coef_: Any
    intercept_: Array
    _schema: Schema | None = None  # that of a table with categories
    _bound_offset: Any = None  # what a scorer's copy of the model uses, since a scorer cannot pass an offset
    # This is all that scikit-learn's AutoRequestMixin does. GPU images ship a release that cannot import it.
    _auto_request_sample_weight = True

    @property
    def terms_(self) -> Array:
        """The name of each column of ``coef_``: "age" for a number, and "plan[gold]" for a level of a category."""
        if "coef_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        names = self._schema or vars(self).get("feature_names_in_", (f"x{j}" for j in range(self.coef_.shape[1])))
        return np.array(list(map(str, names)), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _adopt(
        self, result: FitResult, classes: Array, names: Array | None, schema: Schema | None = None, **more: Any
    ) -> Self:
        """Replace the fitted state. It comes last in a fit, so that a failure leaves the old state."""
        schema = schema if schema and schema.categories else None
        fitted = {
            "classes_": classes,
            "coef_": np.array(result.coef),
            "intercept_": np.array(result.intercept),
            "n_features_in_": len(schema.names) if schema else result.coef.shape[1],
            "_schema": schema,
            "feature_names_in_": names,
            "n_iter_": np.array([result.n_iter], np.int32),
            "status_": result.status,
            "grad_norm_": result.grad_norm,
            "gap_": result.gap,
            "history_": result.history,
        } | more
        for name, value in fitted.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)
        return self

    def _dense_coef(self) -> Array:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.coef_.toarray() if is_sparse(self.coef_) else self.coef_

    def _check_names(self, X: Any) -> None:
        found, known = column_names(X), getattr(self, "feature_names_in_", None)
        known = getattr(self, "_training", {}).get("columns") if known is None else known.tolist()
        if found != known:
            if found is None or hasattr(X, "iloc"):  # scikit-learn's own messages, for the tables that it always knows.
                validate_data(self, X, skip_check_array=True, reset=False, ensure_2d=False)
            refuse_other_columns(found, known)

    def _predict(self, X: Any, offset: Any, transform: Transform, sample_weight: Any = None) -> Array:
        coef, offset = self._dense_coef(), self._bound_offset if offset is None else offset
        self._check_names(X)
        if offset is None and getattr(self, "_training", {}).get("offset"):
            raise ValueError(MISSING_OFFSET)
        check_offset_columns(offset, self.classes_)
        return predict(coef, self.intercept_, X, offset, transform, self._schema, type(self).__name__, sample_weight)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Scores: the log-odds of the second class, shape (n,), or one per class, shape (n, K)."""
        return self._predict(X, offset, _decisions)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each class, shape (n, K)."""
        return self._predict(X, offset, probabilities)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The log-probability of each class, shape (n, K), finite however far from the boundary."""
        return self._predict(X, offset, log_probabilities)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class. Labels that X's library cannot hold, such as text, come as a NumPy array."""
        choices = self._predict(X, offset, _choices)
        if is_foreign(choices) and self.classes_.dtype.kind in "biuf":
            classes = like(X, self.classes_)
            if is_traced(classes) or (to_numpy(classes) == self.classes_).all():
                return namespace(choices).take(classes, choices, axis=0)
        return self.classes_[to_numpy(choices)]

    def _read_outcomes(self, y: Any, trials: Any) -> Outcomes | None:
        """The outcomes that y counts, or None if y holds labels."""
        self._dense_coef()
        if trials is None and getattr(self, "_training", {}).get("has_counts"):
            raise ValueError(
                "This model was fitted on counts, so score needs trials too. If y holds labels, pass trials=1."
            )
        if trials is not None and self.classes_.tolist() != [0, 1]:
            raise ValueError(f"trials needs a model of the classes 0 and 1, got {self.classes_.tolist()}.")
        return None if trials is None else Outcomes(y, trials, np.shape(y)[0])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, trials: Any = None) -> float:
        """The share of rows, by weight, that `predict` gets right. With ``trials`` it is the share of the trials."""
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight, offset=offset, trials=trials)
        choices = to_numpy(self._predict(X, offset, _choices, sample_weight))
        if (outcomes := self._read_outcomes(y, trials)) is not None:
            return float(
                np.average(outcomes.of(choices, "X") == outcomes.codes, weights=outcomes.weights(sample_weight))
            )
        codes = encode_among(y, len(choices), self.classes_, strict=False)
        return float(np.average(choices == codes, weights=row_weights(sample_weight, None, self.classes_, codes)))

    def sparsify(self) -> Self:
        """Hold ``coef_`` as a SciPy sparse array, which is smaller after a lasso."""
        from scipy.sparse import csr_array

        self.coef_ = csr_array(self._dense_coef())
        return self

    def densify(self) -> Self:
        """Hold ``coef_`` as a NumPy array again."""
        self.coef_ = self._dense_coef()
        return self

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        cov: str = "model",
        level: float = 0.95,
        *,
        groups: Any = None,
        offset: Any = None,
        trials: Any = None,
        weights: str | None = None,
        ci: str | None = None,
        baseline: Any = None,
        feature_names: Any = None,
    ) -> "Summary":
        """Standard errors, tests and odds ratios of an unpenalised fit, given the data it was fitted on.

        Parameters
        ----------
        X, y, sample_weight, offset, trials
            As they were given to `fit`.
        cov : {"model", "HC0", "cluster"}
            The kind of standard errors. "cluster" needs a label for each row in ``groups``.
        level : float
            That of the intervals.
        weights : {"frequency", "sampling"}, optional
            What ``sample_weight`` stands for. Sampling weights get sandwich errors. It must be given if the weights
            are integers other than 0 and 1. Unless it is given, fractions are sampling weights.
        ci : {"wald", "profile"}, optional
            "profile" gives profile-likelihood intervals and likelihood-ratio p-values, and is the default for Firth.
        baseline : optional
            The class that the others are compared with; the first unless given.
        feature_names : list, optional
            Names for the columns of X, such as those that a Pipeline made.
        """
        from .._inference.summarise import read_rows, refuse_unsuitable, summarise

        refuse_unsuitable(self)
        rows = read_rows(self, X, y, sample_weight, trials, offset, groups, weights)
        return summarise(self, rows, cov, level, ci, baseline, feature_names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `load` reads, without pickle. A failure leaves the old file whole."""
        from .saving import save

        self._dense_coef()
        save(self, path)

    def to_sklearn(self) -> Any:
        """scikit-learn's own fitted model that predicts the same; with categories, a Pipeline that encodes them."""
        from .export import to_sklearn

        return to_sklearn(self)


def terms_at_bounds(request: Request, result: FitResult) -> list[int]:
    """The columns of ``coef`` in which some bound holds."""
    if request.problem.bounds is None:
        return []
    lower, upper = (to_numpy(side).astype(result.coef.dtype) for side in request.problem.bounds)
    held = np.flatnonzero(((result.coef <= lower) | (result.coef >= upper)).any(axis=0))
    return np.setdiff1d(held, request.schema.idle if request.schema else []).tolist()


def training_facts(request: Request, weights: Array | None, class_weight: Any, **changes: Any) -> dict[str, Any]:
    """What later calls need to know of a fit, whatever happens to the parameters meanwhile."""
    problem, options, names = request.problem, request.options, list(request.schema.names) if request.schema else []
    return {
        # Text names are checked by scikit-learn.
        "columns": None if all(isinstance(name, str) for name in names) else replace_missing(names),
        "alpha": float(problem.alpha),
        "l1_ratio": float(problem.l1_ratio),
        "fit_intercept": options.fit_intercept,
        "firth": options.firth,
        "offset": problem.offset is not None,
        "class_weight": class_weight is not None,
        "weight": float(problem.X.shape[0] if weights is None else weights.sum()),
    } | changes
