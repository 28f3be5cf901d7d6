"""`LogisticRegression`, the scikit-learn estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._api.alignment import refuse_misaligned
from .._api.ascent import GradientAscent
from .._api.inputs import check_width
from .._api.labels import as_labels, encode, encode_among, row_weights
from .._api.prepare import prepare
from .._api.request import Request
from .._api.tables import as_matrix, as_table, with_rows_seen
from .._backend import Array, Coded, is_double, is_single, is_sparse, is_traced
from .._model.compensated import LARGE_INTERCEPT
from .._progress import progress_bar
from .._result import Status
from .._schema import Schema
from .absent_classes import find_present_classes, revive_absent_classes, run_on_weighted_classes
from .classifier import (
    Classifier,
    check_offset_columns,
    feature_names,
    terms_at_bounds,
    training_facts,
)
from .online import LATER_TOL, learn_batch
from .spellings import check_multi_class, penalty_of, replace_placeholder, solver_of
from .training_data import NO_COLUMNS, read_training_data
from .warnings import warn_about


class LogisticRegression(Classifier):
    """Logistic regression with scikit-learn's interface, which reaches the optimum on raw data.

    Minimises ``sum(weight * logloss) + alpha * (l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|_2^2)``.

    Parameters
    ----------
    alpha : float
        Strength of the penalty; 0 for none.
    C : float, optional
        Another way to give ``1 / alpha``.
    l1_ratio : float
        0 for ridge, 1 for lasso, between for elastic net.
    penalty_factor : array of shape (p,), dict or Series, optional
        Each column's multiple of the penalty; 0 leaves it free. A column that is not named has 1.
    bounds : (lower, upper) or dict, optional
        Limits on the coefficients, as in `fit`, such as ``{"income": (0, None)}``.
    fit_intercept : bool
    class_weight : dict or "balanced", optional
    firth : bool
        Firth's bias reduction, which is finite under separation. Needs two classes and ``alpha=0``.
    solver : str or GradientAscent
        "auto" and scikit-learn's names all select the default solver.
    tol, max_iter : optional
        As in `fit`; None selects the solver's own.
    warm_start : bool
        Start from the last fit, if that had the same classes and number of columns.
    history : bool
        Record ``history_``.
    random_state : optional
        Has no effect: the default solver is not random, and `GradientAscent` has a seed of its own.
    verbose : int
        Show a progress bar.
    backend : {None, "numpy", "jax"}
        Where the fit is done; None for where X lives.
    penalty : {"auto", "l2", "l1", "elasticnet", None}
        As in scikit-learn before 1.10. Unless it is "auto" or "elasticnet", it overrules ``l1_ratio``.
    multi_class : {"auto", "multinomial"}
        Both mean the softmax. "ovr" is refused with three classes or more.
    dual, intercept_scaling, n_jobs
        Have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (1, p) for two classes, else (K, p)
    intercept_ : ndarray of shape (1,) or (K,)
    terms_ : ndarray
        The name of each column of ``coef_``. A text or category column has one for each level, such as "plan[gold]".
    classes_, n_features_in_, feature_names_in_, n_iter_, solver_
        As in scikit-learn.
    status_, gap_, grad_norm_, history_
        As in `FitResult`.

    Examples
    --------
    >>> import logreg_xp as lx
    >>> model = lx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[2.5]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        alpha: float = 1.0,
        C: float | None = None,
        l1_ratio: float | None = 0.0,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        firth: bool = False,
        solver: str | GradientAscent = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        warm_start: bool = False,
        history: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        backend: str | None = None,
        multi_class: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.firth = firth
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.history = history
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend
        self.penalty = penalty
        self.multi_class = multi_class
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.n_jobs = n_jobs

    def _strength(self) -> Any:
        if replace_placeholder(self.C) is None:
            return self.alpha
        if not (isinstance(self.C, Real) and self.C > 0):
            raise ValueError(f"C must be a number above 0, not {self.C!r}.")
        if self.alpha != 1.0:
            raise ValueError(f"Give alpha or C, not both: alpha={self.alpha!r}, C={self.C!r}.")
        return 1 / self.C

    def _request(self, X: Any, codes: Array, classes: Array, **more: Any) -> Request:
        if is_traced(X):
            raise ValueError("The estimator cannot be fitted inside jax.jit, vmap or grad: use lx.fit there.")
        check_multi_class(self.multi_class, len(classes))
        check_offset_columns(more["offset"], classes)
        penalised, l1_ratio = penalty_of(self.penalty, self.l1_ratio)
        shared = ("penalty_factor", "bounds", "fit_intercept", "firth", "tol", "max_iter", "history", "backend")
        options: dict[str, Any] = (
            {name: getattr(self, name) for name in shared} | {"solver": solver_of(self.solver)} | more
        )
        alpha = self._strength() if penalised else 0.0
        return prepare(X, codes, n_classes=len(classes), alpha=alpha, l1_ratio=l1_ratio, encoded=True, **options)

    def _get_start(self) -> tuple[Array, Array]:
        """The fitted model, as a start from which every class can be learned."""
        training = getattr(self, "_training", {})
        if not (absent := training.get("absent_classes")):
            return self._dense_coef(), self.intercept_
        present = ~np.isin(np.arange(len(self.classes_)), absent)
        return revive_absent_classes(self._dense_coef(), self.intercept_, present, training["weight"])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, trials: Any = None) -> Self:
        """Fit to X of shape (n, p) and any n labels. An ``offset`` is a known part of each row's score.

        With ``trials``, y counts the successes out of that many, and the classes are 0 and 1.
        """
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight, offset=offset, trials=trials)
        names, data = feature_names(X), read_training_data(X, y, sample_weight, offset, trials)
        matrix, schema, classes, codes, sample_weight, offset, _ = data
        weights, start = row_weights(sample_weight, self.class_weight, classes, codes), None
        if self.warm_start and hasattr(self, "coef_") and self.coef_.shape[1] == matrix.shape[1]:
            # Coefficients that ran away are a worse start than none.
            usable = list(self._schema or ()) == list(schema if schema and schema.categories else ())
            usable &= np.array_equal(self.classes_, classes) and getattr(self, "status_", None) != Status.DIVERGED
            start = self._get_start() if usable else None
        request = self._request(
            matrix, codes, classes, sample_weight=weights, offset=offset, start=start, schema=schema
        )
        with progress_bar(self.verbose > 0) as bar:
            result = run_on_weighted_classes(request, codes, weights, progress=bar)
        warn_about(result, request, classes)
        facts = training_facts(request, weights, self.class_weight, at_bounds=terms_at_bounds(request, result))
        absent = np.flatnonzero(~find_present_classes(codes, weights, len(classes))).tolist()
        facts |= {"has_counts": data.has_counts, "absent_classes": absent}
        return self._adopt(result, classes, names, request.schema, _training=facts, _past=None, solver_=self.solver)

    @available_if(lambda self: not self.firth)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from one more batch, which may be a single row. The rows of all calls count as one data set.

        The default solver needs no learning rate: it carries the curvature of past batches forward.
        `GradientAscent` makes one pass. Give ``classes`` in the first call unless that batch has them all.
        """
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all rows at once: give partial_fit a dict.")
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if fitted := hasattr(self, "coef_"):
            self._check_names(X)
            named = getattr(self, "feature_names_in_", self._training.get("columns"))
            matrix, schema = (
                as_matrix(X, self._schema, learning=True, sample_weight=sample_weight),
                self._schema or (None if named is None else Schema(tuple(named))),
            )
        else:
            matrix, schema = as_table(X)
        if matrix.shape[1] == 0:
            raise ValueError(NO_COLUMNS.format(tuple(matrix.shape)))
        known = None if classes is None else encode(as_labels(classes, len(classes)))[0]
        if fitted:
            check_width(matrix, self.coef_.shape[1], type(self).__name__)
            if known is not None and not np.array_equal(known, self.classes_):
                raise ValueError(f"classes={known.tolist()} differs from the earlier {self.classes_.tolist()}.")
            known = self.classes_
        elif known is None:
            known = encode(as_labels(y, matrix.shape[0]))[0]
        if len(known) < 2:
            raise ValueError("Only one class is known: pass all classes to the first partial_fit as classes=.")
        codes = encode_among(y, matrix.shape[0], known)
        weights = row_weights(sample_weight, self.class_weight, known, codes)
        start, past = (self._get_start(), getattr(self, "_past", None)) if fitted else (None, None)
        if isinstance(matrix, Coded):
            matrix = (
                matrix.centred(past and past.centre)
                if self.fit_intercept and not isinstance(self.solver, GradientAscent)
                else matrix
            )
            schema = with_rows_seen(schema, matrix, weights) if fitted and schema else schema
        elif past is not None and past.centre.any() and is_sparse(matrix):  # The earlier batches were dense.
            matrix = matrix.toarray()
        request = self._request(
            matrix,
            codes,
            known,
            sample_weight=weights,
            offset=offset,
            start=start,
            schema=schema,
            settle=not fitted,
            tol=LATER_TOL if fitted and self.tol is None else self.tol,
            history=False,
            centred=False,
            double=not isinstance(self.solver, GradientAscent),  # A stream's sums are long, and outlive the batch.
            start_name="the model",
        )
        facts, done = training_facts(request, weights, self.class_weight), int(self.n_iter_[0]) if fitted else 0
        seen = self._training["weight"] if fitted else 0.0
        result, past = learn_batch(request, past, facts["weight"], seen, done)
        if result.status == Status.DIVERGED:
            raise ValueError("Gradient ascent overflowed on this batch: lower learning_rate.")
        was_double = fitted and is_double(self.coef_)
        if is_single(matrix.dtype) and not was_double and abs(result.intercept).max() < LARGE_INTERCEPT:
            result = result._replace(coef=result.coef.astype(np.float32), intercept=result.intercept.astype(np.float32))
        names = getattr(self, "feature_names_in_", None) if fitted else feature_names(X)
        facts |= {"weight": seen + facts["weight"], "partial": True}
        result = result._replace(n_iter=done + result.n_iter)
        return self._adopt(result, known, names, request.schema, _training=facts, _past=past, solver_=self.solver)
