"""`LogisticRegressionCV`: choosing the penalty by cross-validation."""

from copy import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.utils import metadata_routing

from .._api.alignment import refuse_misaligned
from .._api.ascent import GradientAscent
from .._api.evaluate import gap
from .._api.grid import derive_search_grid, measure_columns
from .._api.inputs import as_count, as_number
from .._api.labels import encode_among, read_groups, row_weights
from .._api.path import as_strengths
from .._api.prepare import prepare
from .._api.request import Request
from .._backend import Array, move, to_numpy
from .._result import FitResult, Status
from .absent_classes import find_present_classes, revive_absent_classes, run_on_weighted_classes
from .choice import RULES, FoldScores
from .classifier import Classifier, check_offset_columns, feature_names, terms_at_bounds, training_facts
from .scoring import Folds, Scorer, expand_columns
from .search import Split, compute_fold_weights, drop_empty_columns, search_settings, split_rows
from .spellings import check_multi_class, penalty_of, replace_placeholder, solver_of
from .training_data import TrainingData, read_training_data
from .warnings import warn_about


def _average_models(tables: Array, splits: list[Split], codes: Array, weights: Array, class_count: int) -> Array:
    """The mean of the folds' coefficients and intercepts. A class that one fold lacks must keep some probability."""
    has_weight, total = find_present_classes(codes, weights, class_count), np.zeros_like(tables[0])
    for table, split in zip(tables, splits, strict=True):
        fold_weights = compute_fold_weights(weights, split)
        present = find_present_classes(codes, fold_weights, class_count) | ~has_weight
        total += np.column_stack(revive_absent_classes(table[:, :-1], table[:, -1], present, fold_weights.sum()))
    return total / len(splits)


def _audit_average(request: Request, result: FitResult, data: TrainingData, weights: Array, alpha: float) -> float:
    """The gap of a mean of the folds' models."""
    problem = request.problem
    penalty = {"l1_ratio": problem.l1_ratio, "penalty_factor": problem.penalty_factor, "bounds": problem.bounds}
    options: dict[str, Any] = penalty | {"offset": data.offset, "fit_intercept": request.options.fit_intercept}
    return float(gap(result.coef, result.intercept, request.X, data.codes, weights, alpha=alpha, **options))


class LogisticRegressionCV(Classifier):
    """Logistic regression whose penalty is chosen by cross-validation.

    Parameters
    ----------
    alphas : int or array
        The strengths to try; an int derives that many from the data, on a log scale.
    Cs : int or array, optional
        Another way to give ``1 / alphas``. An int gives scikit-learn's grid, from 1e-4 to 1e4.
    l1_ratios : array
    cv : int, splitter or list of (train, test), optional
        Five stratified folds unless given.
    scoring : str or callable, optional
        Any scikit-learn scorer; log-loss unless given.
    rule : {"best", "1se"}
        "best" picks the setting with the best mean score. "1se" picks the strongest penalty whose mean score is
        within one standard error of that, which gives a simpler model that predicts about as well.
    refit : bool
        Fit all rows at the chosen setting. If False, average the folds' models: each one's best, or with
        ``rule="1se"`` those at the chosen setting. ``status_`` is then ``AVERAGED``.
    n_jobs : optional
        Has no effect: each fit already uses the threads that the BLAS limit allows.
    use_legacy_attributes : bool
        Only False is accepted.
    penalty, multi_class, dual, intercept_scaling
        As in `LogisticRegression`.
    penalty_factor, bounds, fit_intercept, class_weight, solver, tol, max_iter, random_state, verbose, backend
        As in `LogisticRegression`.

    Attributes
    ----------
    alpha_, C_, l1_ratio_ : float
        The chosen setting.
    alphas_, Cs_, l1_ratios_ : ndarray
        Those tried.
    scores_, n_iter_ : ndarray of shape (folds, l1_ratios, alphas)
    coefs_paths_ : ndarray of shape (folds, l1_ratios, alphas, 1 or K, p + fit_intercept)
        Any intercept comes last.
    coef_, intercept_, terms_, classes_, n_features_in_, feature_names_in_, status_, gap_
        As in `LogisticRegression`.
    """

    __metadata_request__fit: ClassVar = {"groups": metadata_routing.UNUSED}  # The splitter asks for them.
    _paths: Array  # `coefs_paths_`, in the columns that were fitted
    _path_columns: Array | None = None  # those columns, unless they are all

    def __init__(
        self,
        *,
        alphas: Any = 10,
        Cs: Any = None,
        l1_ratios: Any = (0.0,),
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        solver: str | GradientAscent = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        random_state: Any = None,
        backend: str | None = None,
        penalty: str | None = "auto",
        multi_class: str = "auto",
        dual: bool = False,
        intercept_scaling: float = 1,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.random_state = random_state
        self.backend = backend
        self.penalty = penalty
        self.multi_class = multi_class
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.use_legacy_attributes = use_legacy_attributes

    @property
    def coefs_paths_(self) -> Array:
        """Every fold's coefficients. Those of a sparse X's empty columns are stored only while the result is in use."""
        width = self._dense_coef().shape[1]
        if self._path_columns is None:
            return self._paths
        has_intercept = self._paths.shape[-1] > len(self._path_columns)
        return expand_columns(
            self._paths, np.r_[self._path_columns, width : width + has_intercept], width + has_intercept
        )

    def _get_Cs(self) -> Any:
        return replace_placeholder(self.Cs)

    def _get_scoring(self) -> Any:
        return replace_placeholder(self.scoring)

    def _grid(self) -> Array | int:
        """The strengths, or how many are to be derived from the data."""
        if (Cs := self._get_Cs()) is None:
            return (
                as_count(self.alphas, "alphas", 1) if isinstance(self.alphas, Integral) else as_strengths(self.alphas)
            )
        if not (isinstance(self.alphas, Integral) and self.alphas == 10):
            raise ValueError("Give alphas or Cs, not both.")
        if isinstance(Cs, Integral):
            return np.logspace(4, -4, as_count(Cs, "Cs", 1))
        if not (np.asarray(Cs) > 0).all():
            raise ValueError(f"Cs must be above 0, not {Cs!r}.")
        return as_strengths(1 / np.asarray(Cs, float), "Cs")

    def _settings(self) -> tuple[Array | int, Array]:
        """The strengths and the L1 ratios to try."""
        given = [None] if self.l1_ratios is None else as_strengths(self.l1_ratios, "l1_ratios")
        penalised, ratios = zip(*dict.fromkeys(penalty_of(self.penalty, ratio) for ratio in given), strict=True)
        return self._grid() if penalised[0] else np.zeros(1), np.array([as_number(r, "l1_ratios", 1) for r in ratios])

    def get_metadata_routing(self) -> Any:
        """Where `fit` and `score` send metadata, when scikit-learn's routing is on."""
        router = metadata_routing.MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=metadata_routing.MethodMapping().add(caller="fit", callee="split"))
        scoring = metadata_routing.MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        return router.add(scorer=self.scoring if callable(self.scoring) else None, method_mapping=scoring)

    def _route(self, method: str, **params: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments for the splitter, and those for the scorer."""
        given = {name: value for name, value in params.items() if value is not None}
        weights = {"sample_weight": given["sample_weight"]} if "sample_weight" in given else {}
        if not get_config()["enable_metadata_routing"]:
            if others := sorted(given.keys() - {"sample_weight", "groups"}):
                raise TypeError(
                    f"{method} takes {others[0]!r} only with sklearn.set_config(enable_metadata_routing=True)."
                )
            return {"groups": given.get("groups")}, weights
        routed = metadata_routing.process_routing(self, method, **given)
        # Only a scorer object can say whether it wants weights, so any other gets them.
        scorer = dict(routed["scorer"]["score"]) if hasattr(self.scoring, "get_metadata_routing") else weights
        return dict(routed["splitter"]["split"]) if method == "fit" else {}, scorer

    def _with_class_weights(
        self, params: dict[str, Any], classes: Array, codes: Array, factors: Array
    ) -> dict[str, Any]:
        """The scorer's arguments, with each row's class weight in its weight if the scorer can take one."""
        if "sample_weight" in params:
            return params | {"sample_weight": row_weights(params["sample_weight"], None, classes, codes) * factors}
        takes = self.class_weight is not None and (self._get_scoring() is None or Scorer(self.scoring).takes_weights)
        return params | {"sample_weight": factors} if takes else params

    def _winners(self, scores: Array, alphas: Array) -> tuple[Array, Array, Array]:
        """The fold, L1 ratio and strength of each model that counts towards the answer."""
        judged = FoldScores.of(scores)
        if self.refit or self.rule != "best":
            return judged.folds, *(np.full(len(judged.folds), place) for place in judged.choose(self.rule, alphas))
        return judged.folds, *np.unravel_index(
            judged.scores.reshape(len(judged.folds), -1).argmax(axis=1), scores.shape[1:]
        )

    def _prepare(self, data: TrainingData, weights: Array, is_penalized: bool) -> Request:
        check_multi_class(self.multi_class, len(data.classes))
        check_offset_columns(data.offset, data.classes)
        shared = ("penalty_factor", "bounds", "fit_intercept", "tol", "max_iter", "backend")
        return prepare(
            data.matrix,
            data.codes,
            sample_weight=weights,
            offset=data.offset,
            n_classes=len(data.classes),
            solver=solver_of(self.solver),
            alpha=float(is_penalized),
            schema=data.schema,
            encoded=True,
            **{name: getattr(self, name) for name in shared},
        ).resident()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
        trials: Any = None,
        **params: Any,
    ) -> Self:
        """Score every setting on every fold, then fit the best.

        ``offset`` and ``trials`` are as in `LogisticRegression`. ``groups`` goes to the splitter. With scikit-learn's
        metadata routing on, it and ``params`` go to whichever of the splitter and the scorer asks for them.
        """
        if self.rule not in RULES:
            raise ValueError(f"rule must be 'best' or '1se', not {self.rule!r}.")
        if replace_placeholder(self.use_legacy_attributes):
            raise ValueError("use_legacy_attributes=True is not supported: leave it out, and read C_ as a number.")
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight, groups=groups, offset=offset, trials=trials, **params)
        names, (alphas, ratios) = feature_names(X), self._settings()
        data = read_training_data(X, y, sample_weight, offset, trials)
        classes, codes = data.classes, data.codes
        if groups is not None:
            groups = read_groups(groups, len(codes) if data.outcomes is None else data.outcomes.n)
        given: Array = row_weights(1.0 if data.sample_weight is None else data.sample_weight, None, classes, codes)
        weights = row_weights(given, self.class_weight, classes, codes)
        for_splitter, for_scorer = self._route("fit", sample_weight=sample_weight, groups=groups, **params)
        for_scorer = for_scorer if data.outcomes is None else data.outcomes.expand_params(for_scorer)
        for_scorer = self._with_class_weights(for_scorer, classes, codes, weights / np.where(given > 0, given, 1))

        request = self._prepare(data, weights, bool(np.any(alphas)))
        columns, narrow = drop_empty_columns(request)
        if isinstance(alphas, int):  # Where no column can be penalized, every strength gives the same fit.
            statistics = measure_columns(narrow)
            alphas = (
                np.logspace(4, -4, alphas) if statistics is None else derive_search_grid(statistics, ratios, alphas)
            )
        splits = split_rows(self.cv, data, for_splitter)
        folds = Folds(self._get_scoring(), X, data, narrow, columns, for_scorer)
        requests = [narrow.with_l1_ratio(float(ratio)) for ratio in ratios]
        search = search_settings(requests, alphas, splits, weights, folds, self.verbose > 0)

        winners = counted, ratio_indices, alpha_indices = self._winners(search.scores, alphas)
        table = _average_models(search.tables[winners], [splits[i] for i in counted], codes, weights, len(classes))
        coef, intercept = expand_columns(table[:, :-1], columns, request.X.shape[1]), table[:, -1]
        if request.problem.bounds is not None:  # A mean of values at a bound may round past it.
            coef = coef.clip(*map(to_numpy, request.problem.bounds)).astype(coef.dtype)
        if self.refit:
            alpha, ratio = float(alphas[alpha_indices[0]]), float(ratios[ratio_indices[0]])
            request = request.with_l1_ratio(ratio)
            start = move(request.be, coef), move(request.be, intercept)
            result = run_on_weighted_classes(request, codes, weights, alpha=request.be.number(alpha), start=start)
            warn_about(result, request, classes)
        else:
            best, ratio = alphas[alpha_indices], float(ratios[ratio_indices].mean())
            with np.errstate(divide="ignore"):  # The mean is of the strengths as they were given.
                alpha = float(best.mean() if self._get_Cs() is None else 1 / np.mean(1 / best))
            status = Status(search.status[winners].max() or Status.AVERAGED)
            result = FitResult(coef, intercept, 0, np.nan, status, coef * 0, -1)
            if request.options.ascent is None:
                result = result._replace(gap=_audit_average(request.with_l1_ratio(ratio), result, data, weights, alpha))

        facts = {"alpha": alpha, "l1_ratio": ratio, "at_bounds": terms_at_bounds(request, result)}
        with np.errstate(divide="ignore"):
            inverses = {"Cs_": 1 / alphas, "C_": float(1 / np.float64(alpha))}
        return self._adopt(
            result,
            classes,
            names,
            request.schema,
            alphas_=alphas,
            l1_ratios_=ratios,
            alpha_=alpha,
            l1_ratio_=ratio,
            scores_=search.scores,
            n_iter_=search.n_iter,
            solver_=self.solver,
            _paths=search.tables if self.fit_intercept else search.tables[..., :-1],
            _path_columns=columns,
            _training=training_facts(request, weights, self.class_weight, has_counts=data.has_counts, **facts),
            **inverses,
        )

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, trials: Any = None, **params: Any
    ) -> float:
        """The score by ``scoring`` if that was given, and otherwise the accuracy. ``params`` are routed to it."""
        for_scorer = self._route("score", sample_weight=sample_weight, **params)[1]
        if (scoring := self._get_scoring()) is None:
            return super().score(X, y, sample_weight, offset, trials=trials)
        refuse_misaligned(X=X, y=y, offset=offset, trials=trials, **for_scorer)
        if (outcomes := self._read_outcomes(y, trials)) is not None:
            X, y, offset = outcomes.of(X, "X"), outcomes.codes, outcomes.of(offset, "offset")
            for_scorer = outcomes.expand_params(for_scorer)
        model = copy(self)
        model._bound_offset = offset
        return Scorer(scoring)(model, X, y, encode_among(y, len(y), self.classes_, strict=False), **for_scorer)
