"""Percentile intervals from refitting on resampled rows. A resample is a set of weights, not a copy."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._api.alignment import refuse_misaligned
from .._api.inputs import as_count, as_level
from .._api.labels import encode_groups, encode_non_numeric
from .._api.prepare import prepare
from .._api.request import Request
from .._api.tables import rows_of
from .._backend import Array, move, move_matrix, to_numpy
from .._core.together import can_fit_together, fit_together
from .._result import Status
from .covariance import LEAST_CLUSTERS
from .identification import RankChecker
from .weights import kind_of_weights

#: Weights that are drawn and fitted at once.
CHUNK = 2**20


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap:
    """The outcome of `bootstrap`. Tables have a row per score, and the intercept in the first column."""

    terms: list[str]
    coef: Array
    """The fit on all rows."""
    samples: Array
    """The fits that succeeded, along a first axis."""
    level: float
    failures: dict[str, int]
    """How many resamples were left out, by cause: a `Status` name, or "UNIDENTIFIED"."""
    classes: Array | None = None
    """The sorted labels, if y held text or other labels that are not numbers."""

    @property
    def ci_lower(self) -> Array:
        return np.quantile(self.samples, (1 - self.level) / 2, axis=0)

    @property
    def ci_upper(self) -> Array:
        return np.quantile(self.samples, (1 + self.level) / 2, axis=0)

    @property
    def se(self) -> Array:
        return self.samples.std(axis=0, ddof=1)

    @property
    def n_failed(self) -> int:
        return sum(self.failures.values())

    @property
    def n_separated(self) -> int:
        return self.failures.get(Status.SEPARATED.name, 0)

    def __repr__(self) -> str:
        width, tables = max(map(len, self.terms)), np.stack([self.coef, self.se, self.ci_lower, self.ci_upper], axis=-1)
        lines = [f"{100 * self.level:g}% percentile intervals from {len(self.samples):,} resamples"]
        if self.failures:
            causes = ", ".join(f"{count:,} {cause.lower()}" for cause, count in self.failures.items())
            lines.append(f"{self.n_failed:,} more were left out ({causes}), so the intervals may be too narrow")
        for index, table in enumerate(tables):
            lines.append(
                (f"class {index if self.classes is None else self.classes[index]}" if len(tables) > 1 else "").ljust(
                    width
                )
                + "".join(f"{name:>12}" for name in ("coef", "se", "lower", "upper"))
            )
            lines += [
                term.ljust(width) + "".join(f"{value:12.5g}" for value in row)
                for term, row in zip(self.terms, table, strict=True)
            ]
        return "\n".join(lines)


def _draw(rng: np.random.Generator, count: int, units: Array, weights: Array | None, individuals: bool) -> Array:
    """The weights of ``count`` resamples: of individuals, or of the ``units`` that the rows belong to."""
    if individuals and weights is not None:
        return rng.multinomial(round(weights.sum()), weights / weights.sum(), count).astype(float)
    n = units.max() + 1
    drawn = rng.integers(n, size=(count, n)) + n * np.arange(count)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=count * n).reshape(count, n).astype(float).take(units, axis=1)
    return counts if weights is None else counts * weights


def _as_outcomes(request: Request) -> Request:
    """Counts, given as shares with weights, as a row for each class of each row."""
    be, problem, shares = request.be, request.problem, to_numpy(request.problem.y).astype(float)
    counts = (np.stack([1 - shares, shares]) if shares.ndim == 1 else shares) * to_numpy(problem.weights)
    labels, rows = np.nonzero(counts)
    X = rows_of(request.X, rows)
    with be.session(0):
        problem = problem._replace(
            X=move_matrix(be, X, centred=request.options.fit_intercept and request.options.ascent is None),
            y=move(be, labels, floating=False),
            weights=move(be, counts[labels, rows]),
            offset=None if problem.offset is None else move(be, to_numpy(problem.offset)[:, rows]),
        )
    return replace(request, problem=problem, X=X).resident()


def _number_groups(groups: Any, weights: Array | None, n: int) -> Array:
    """Each row's index among the groups that have weight. The rows of the others join the first."""
    codes = encode_groups(groups, n)[1]
    has_weight = np.bincount(codes, weights) > 0
    if has_weight.sum() < LEAST_CLUSTERS:
        raise ValueError(f"Resampling groups needs at least {LEAST_CLUSTERS}, and these rows have {has_weight.sum()}.")
    return np.where(has_weight, has_weight.cumsum() - 1, 0)[codes]


def _refit(request: Request, weights: Array) -> tuple[Array, Array]:
    """Each resample's table and status."""
    be, options, k, p = request.be, request.options, request.n_scores, request.X.shape[1]
    tables, status = np.zeros((len(weights), k, p + 1)), np.full(len(weights), int(Status.MAX_ITER))
    if can_fit_together(request.problem, options):
        with be.session(weights.size):
            coef, intercept, settled = map(
                to_numpy, be.run(fit_together, (request.problem, move(be, weights)), options)
            )
        tables[:, 0], status[settled] = np.column_stack([intercept, coef]), Status.CONVERGED
    for index in np.flatnonzero(status):
        with be.session(0):
            changes = {"weights": move(be, weights[index])} | ({"start": None} if options.ascent else {})
        result = request.run(**changes) if weights[index].any() else None
        if result is not None:
            tables[index], status[index] = (
                np.column_stack([to_numpy(result.intercept), to_numpy(result.coef)]),
                result.status,
            )
    return tables, status


def bootstrap(
    X: Any,
    y: Any,
    *,
    n_resamples: int = 1000,
    level: float = 0.95,
    seed: int = 0,
    weights: str | None = None,
    groups: Any = None,
    **options: Any,
) -> Bootstrap:
    """Percentile intervals for the coefficients of any fit, penalised or not.

    Parameters
    ----------
    X, y, **options
        As in `fit`. y may also hold labels such as text.
    n_resamples : int
    level : float
    seed : int
        The same seed draws the same resamples on every backend.
    weights : {"frequency", "sampling"}, optional
        Frequencies resample individuals, and sampling weights resample rows. It must be given if
        ``sample_weight`` holds integers other than 0 and 1. ``trials`` are frequencies.
    groups : array, optional
        A label for each row. Whole groups are then resampled.

    Returns
    -------
    Bootstrap
        Resamples that are separated, do not converge or leave a coefficient undetermined are left out, and counted
        in ``failures``.
    """
    n_resamples, level, rng = as_count(n_resamples, "n_resamples", 2), as_level(level), np.random.default_rng(seed)
    refuse_misaligned(X=X, y=y, groups=groups, sample_weight=options.get("sample_weight"), offset=options.get("offset"))
    classes, y = (None, y) if options.get("trials") is not None else encode_non_numeric(y, options.get("sample_weight"))
    request = prepare(X, y, **options).resident()
    given, n = request.problem.weights, request.X.shape[0]
    kind = kind_of_weights(weights, options.get("sample_weight"), n)
    individuals = given is not None and groups is None and kind != "sampling"
    units = np.arange(n) if groups is None else _number_groups(groups, None if given is None else to_numpy(given), n)
    whole = request.run()
    if not whole.converged:
        raise ValueError(
            f"The fit on all rows ended with status {Status(int(whole.status)).name}, "
            "so there is no estimate to resample around."
        )
    request = replace(request, problem=request.problem._replace(start=(whole.coef, whole.intercept)))
    if individuals and request.problem.y.dtype == request.be.dtype:
        individuals = to_numpy(given).max() > 1.001  # A proportion of one individual is a soft label.
        request = _as_outcomes(request) if individuals else request
    row_weights, (n, p) = None if given is None else to_numpy(request.problem.weights).astype(float), request.X.shape

    ranks, kept, failures = RankChecker(request, row_weights), [], Counter[str]()
    for done in range(0, n_resamples, size := max(CHUNK // n, 1)):
        drawn = _draw(rng, min(size, n_resamples - done), units, row_weights, individuals)
        tables, status = _refit(request, drawn)
        blind = np.array([not (code or ranks.is_identified(each)) for code, each in zip(status, drawn, strict=True)])
        failures.update([Status(code).name for code in status if code] + ["UNIDENTIFIED"] * int(blind.sum()))
        kept.append(tables[(status == 0) & ~blind])
    samples = np.concatenate(kept)
    if len(samples) < 2:
        raise ValueError(f"Too few resamples could be fitted ({dict(failures)}): use a penalty, or firth=True.")
    names = [f"x{j}" for j in range(p)] if request.schema is None else list(map(str, request.schema))
    estimate = np.column_stack([to_numpy(whole.intercept), to_numpy(whole.coef)]).astype(float)
    return Bootstrap(["intercept", *names], estimate, samples, level, dict(failures), classes)
