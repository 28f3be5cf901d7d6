"""The numbers behind ``model.summary``, and the refusals that keep them from misleading."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._api.alignment import refuse_misaligned
from .._api.counts import Outcomes
from .._api.inputs import as_level, check_width, listed, refuse_non_finite
from .._api.labels import encode_among, row_weights
from .._api.prepare import prepare
from .._api.request import Request
from .._api.tables import as_matrix
from .._backend import Array, to_numpy
from .._result import Status
from .._schema import Schema
from .covariance import (
    Moments,
    check_coefficient_count,
    cluster_products,
    individual_products,
    inverse_of,
    moments,
    row_products,
)
from .effects import find_indicator_columns
from .fitted import SINGULAR_ROBUST, Fitted, check_offset
from .nesting import fingerprint
from .null import constant_of, firth_statistic, null_log_likelihood
from .profile import profiles
from .summary import Summary
from .weights import kind_of_weights

#: How many standard errors from the optimum a fit may be: a few times what the solver leaves.
NEAR = 0.02
NOT_FITTED_ON = (
    "This is not the data that the model was fitted on{}: pass the same X, y, sample_weight, trials and offset."
)


@dataclass(frozen=True)
class Rows:
    """The training data, checked, with counts as a row for each outcome."""

    matrix: Any
    codes: Array
    weights: Array | None
    offset: Any
    groups: Any
    count: int  # of the rows that were given with a weight above 0
    kind: str | None  # of the weights


def read_rows(model: Any, X: Any, y: Any, sample_weight: Any, trials: Any, offset: Any, groups: Any, kind: Any) -> Rows:
    model._check_names(X)
    refuse_misaligned(X=X, y=y, sample_weight=sample_weight, trials=trials, offset=offset, groups=groups)
    matrix = as_matrix(X, model._schema, sample_weight=sample_weight)
    check_width(matrix, model.coef_.shape[1], type(model).__name__)
    n = matrix.shape[0]
    kind = kind_of_weights(kind, sample_weight, n) or (None if trials is None else "frequency")
    if trials is None:
        codes = encode_among(y, n, model.classes_)
        weights = row_weights(sample_weight, None, model.classes_, codes)
        return Rows(
            matrix, codes, weights, offset, groups, n if weights is None else int(np.count_nonzero(weights)), kind
        )
    if model.classes_.tolist() != [0, 1]:
        raise ValueError("trials need a model that was fitted with trials, or on the labels 0 and 1.")
    if kind == "sampling" and groups is None:
        raise ValueError("With trials and sampling weights, name the sampled units: pass cov='cluster' and groups.")
    each = Outcomes(y, trials, n)
    weights, given = each.weights(sample_weight), (each.of(offset, "offset"), each.of(groups, "groups"))
    return Rows(each.of(matrix, "X"), each.codes, weights, *given, len(np.unique(each.rows[weights > 0])), kind)


def refuse_unsuitable(model: Any) -> None:
    model._dense_coef()
    training = model._training
    check_coefficient_count(model.coef_.shape[0] * (model.coef_.shape[1] + 1), "A summary")
    if model.status_ == Status.AVERAGED:
        raise ValueError("With refit=False the coefficients are a mean, and no optimum. Fit with refit=True.")
    if model.status_ == Status.SEPARATED:
        raise ValueError(
            "The classes are separated, so there are no estimates to test. Fit with firth=True and alpha=0."
        )
    if held := training.get("at_bounds"):
        raise ValueError(
            f"A bound holds {listed([repr(term) for term in model.terms_[held]])}, so standard errors and tests would "
            "not be valid. Use lx.bootstrap with the same bounds, or fit without them."
        )
    if training["alpha"] > 0:
        raise ValueError(
            "The fit is penalised, so these standard errors and p-values would be wrong. Fit with alpha=0, "
            "or use lx.bootstrap."
        )
    if training.get("partial"):
        raise ValueError("partial_fit only approximates the optimum. Call fit on all rows first.")
    if model.status_ != Status.CONVERGED:
        raise ValueError(
            f"The fit did not converge ({model.status_.name}). Follow the remedy in its warning and fit again."
        )
    if training["class_weight"]:
        raise ValueError("class_weight invents rows, so the standard errors would be wrong. Fit without it.")


def _methods(training: dict[str, Any], rows: Rows, cov: str, ci: str | None) -> tuple[str, str]:
    """The kinds of errors and of intervals."""
    if cov not in ("model", "HC0", "cluster"):
        raise ValueError(f"cov must be 'model', 'HC0' or 'cluster', not {cov!r}.")
    if ci not in (None, "wald", "profile"):
        raise ValueError(f"ci must be 'wald' or 'profile', not {ci!r}.")
    if (cov == "cluster") != (rows.groups is not None):
        raise ValueError("cov='cluster' and groups go together: give both or neither.")
    check_offset(training["offset"], rows.offset)
    sampled = rows.kind == "sampling"
    remedy = (
        "Sampling weights need them: if these are frequencies, pass weights='frequency'"
        if sampled
        else "Use cov='model'"
    )
    if (cov != "model" or sampled) and (training["firth"] or ci == "profile"):
        what = "Firth's estimates" if training["firth"] else "profile intervals"
        raise ValueError(f"Robust errors are not defined for {what}. {remedy}.")
    return "HC0" if sampled and cov == "model" else cov, ci or ("profile" if training["firth"] else "wald")


def _totals(model: Any, rows: Rows) -> Array:
    totals, weight = np.bincount(rows.codes, rows.weights, len(model.classes_)).astype(float), model._training["weight"]
    if not np.isclose(totals.sum(), weight, rtol=1e-9, atol=0):
        raise ValueError(NOT_FITTED_ON.format(f" ({totals.sum():.10g} rows by weight, not {weight:.10g})"))
    if not totals.all():
        raise ValueError(
            f"Class {model.classes_.tolist()[totals.argmin()]!r} has no weight: drop its rows and fit again."
        )
    return totals


def _schema(model: Any, feature_names: Any) -> Schema:
    """The model's columns, under the names that are to be shown."""
    schema = model._schema or Schema(tuple(model.terms_))
    if feature_names is None:
        return schema
    if len(names := tuple(map(str, feature_names))) != len(schema.names) or len(set(names)) < len(names):
        raise ValueError(f"feature_names must be {len(schema.names)} different names, one for each column of X.")
    return replace(schema, names=names)


def _baseline(classes: list[Any], baseline: Any) -> int:
    if baseline is not None and baseline not in classes:
        raise ValueError(f"baseline must be one of the classes {classes}, not {baseline!r}.")
    return 0 if baseline is None else classes.index(baseline)


def _request(model: Any, rows: Rows, schema: Schema, backend: str | None) -> Request:
    shared = {name: model._training[name] for name in ("fit_intercept", "firth")}
    return prepare(
        rows.matrix,
        rows.codes,
        sample_weight=rows.weights,
        offset=rows.offset,
        alpha=0.0,
        n_classes=len(model.classes_),
        start=(model._dense_coef(), model.intercept_),
        backend=backend,
        schema=schema,
        settle=False,
        encoded=True,
        double=True,
        **shared,
    )


def _compute_max_distance(model: Any, found: Moments, total: float) -> float:
    """The longest Newton step, in standard errors, that a converged model can have on its training rows."""
    coef = model._dense_coef()
    rounding = np.finfo(coef.dtype).eps * (abs(coef) @ abs(found.centre) + abs(model.intercept_) + 4).max()
    return float(NEAR + rounding * np.sqrt(total))


def _check_robust_variances(summary: Summary) -> None:
    """Refuse a table in which some robust standard error is zero but for the fit's own error."""
    fitted = summary._fitted
    combinations = fitted.center_combinations(np.eye(len(summary.terms)))
    ratios = summary.covariance.diagonal() / np.vecdot(combinations @ fitted.inverse, combinations)
    if (singular := np.flatnonzero(ratios <= fitted.noise_ratio)).size:
        raise ValueError(SINGULAR_ROBUST.format(repr(summary.terms[singular[0] % len(summary.terms)])))


def _sandwich(request: Request, rows: Rows, cov: str, centre: Array) -> tuple[Array, int | None]:
    """Its middle, and the degrees of freedom."""
    if cov == "cluster":
        return cluster_products(request, rows.groups, rows.weights, centre)
    return to_numpy(request.call(row_products if rows.kind == "sampling" else individual_products)), None


def summarise(
    model: Any, rows: Rows, cov: str, level: float, ci: str | None, baseline: Any, feature_names: Any
) -> Summary:
    training, classes, (k, p) = model._training, model.classes_.tolist(), model.coef_.shape
    (cov, ci), level, totals = _methods(training, rows, cov, ci), as_level(level), _totals(model, rows)
    schema, baseline = _schema(model, feature_names), _baseline(classes, baseline)
    request = _request(model, rows, schema, model.backend)
    found = Moments(*map(to_numpy, request.call(moments)))
    if not np.isfinite(found.gradient).all():
        refuse_non_finite(rows.matrix, schema)

    # The unknowns, intercept first, of each other class against the baseline.
    others, names = np.delete(np.arange(len(classes)), baseline), [*map(str, schema), "intercept"]
    columns = np.setdiff1d(np.arange(-1 if training["fit_intercept"] else 0, p), schema.idle).astype(int)
    if not columns.size:
        raise ValueError("The model has no column and fit_intercept=False, so it has no coefficient to summarize.")
    kept = ((others * (k > 1))[:, None] * (p + 1) + columns % (p + 1)).ravel()
    information, gradient = found.information[np.ix_(kept, kept)], found.gradient.ravel()[kept]
    named = model._schema or hasattr(model, "feature_names_in_") or feature_names is not None
    inverse = inverse_of(information, np.tile(columns, len(others)), names if named else None)
    squared_distance, max_distance = (
        abs(gradient @ inverse @ gradient),
        _compute_max_distance(model, found, totals.sum()),
    )
    if not squared_distance <= max_distance**2:
        raise ValueError(NOT_FITTED_ON.format(", or tol was too loose to reach the optimum"))
    middle, df = (None, None) if cov == "model" else _sandwich(request, rows, cov, found.centre)
    covariance = inverse if middle is None else inverse @ middle[np.ix_(kept, kept)] @ inverse

    table = np.column_stack([model._dense_coef(), model.intercept_]).astype(float)[:, columns]
    table = np.vstack([0 * table, table]) if k == 1 else table
    table, uncentre = table[others] - table[baseline], np.eye(len(columns))
    uncentre[0] -= np.r_[found.centre, 0][columns]
    theta, uncentre = table @ (2 * np.eye(len(columns)) - uncentre).T, np.kron(np.eye(len(others)), uncentre)
    expected = vars(model).get("feature_names_in_", training.get("columns"))
    fitted = Fitted(
        schema=schema,
        expected=expected,
        classes=classes,
        baseline=baseline,
        columns=columns,
        centre=found.centre,
        theta=theta,
        covariance=covariance,
        inverse=inverse,
        offset=training["offset"],
        is_indicator=np.r_[find_indicator_columns(rows.matrix, rows.weights), False][columns],
        max_distance=max_distance,
        # Sums that vanish at the optimum add up, in squares, to at most the squared distance from it.
        noise_ratio=4 * squared_distance + 1e-14 * totals.sum() / rows.count,
    )

    constant = constant_of(request, rows.weights, columns)
    null = null_log_likelihood(rows.codes, totals, rows.weights, rows.offset, constant is not None)
    statistic = np.nan if rows.kind == "sampling" else max(2 * (-float(found.loss) - null), 0.0)
    if training["firth"]:
        closed = constant is not None and rows.offset is None
        statistic = firth_statistic(request, found, totals, constant, kept) if closed else np.nan
    alone = np.flatnonzero([] if constant is None else constant[columns])
    terms = [names[column] for column in columns]
    given_names = [name if named else None for name in terms]
    summary = Summary(
        terms=terms,
        classes=[classes[index] for index in (baseline, *others)],
        coef=table[0] if k == 1 else table,
        covariance=uncentre @ covariance @ uncentre.T,
        cov=cov,
        level=level,
        n_obs=float(totals.sum()),
        n_rows=rows.count,
        weights=rows.kind,
        log_likelihood=-float(found.loss),
        null_deviance=-2 * null,
        lr_statistic=statistic,
        lr_df=(len(columns) - (constant is not None)) * len(others),
        constant=int(alone[0]) if len(alone) == 1 else None,
        df=df,
        firth=training["firth"],
        _fitted=fitted,
        _data=fingerprint(
            request, fitted, rows.codes, rows.weights, information.diagonal()[: len(columns)], given_names
        ),
        _profiles=profiles(_request(model, rows, schema, "numpy"), fitted, level) if ci == "profile" else None,
    )
    if middle is not None:
        _check_robust_variances(summary)
    return summary
