"""The table of an unpenalised fit: what follows from its estimates and covariance, and how it is shown."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._api.alignment import refuse_misaligned
from .._api.counts import as_proportions
from .._api.inputs import as_non_negative, listed
from .._api.labels import encode_among
from .._backend import Array, to_numpy
from . import effects
from .display import Shown, digits, from_log
from .estimates import Estimates, Influence, Test, frame, quantile, ratio, two_sided_log_p
from .fitted import Fitted
from .nesting import Fingerprint, refuse_other_data, stray_terms
from .profile import Profiles

_COLUMNS = ("coef", "se", "z", "p", "ci_lower", "ci_upper", "odds_ratio", "odds_ratio_lower", "odds_ratio_upper")
_ERRORS = {"model": "model-based", "HC0": "robust (HC0)", "cluster": "cluster-robust"}
_NOT_TRAINING_DATA = (
    "influence needs the training data that the model was fitted on: pass the same X, y, sample_weight, trials and "
    "offset."
)


def _row_labels(X: Any, n: int) -> Any:
    return X.index if hasattr(X, "iloc") else range(n)


def _as_weights(sample_weight: Any, n: int) -> Array:
    return to_numpy(as_non_negative(1.0 if sample_weight is None else sample_weight, "sample_weight", n))


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Shown):
    """Estimates with tests and intervals, and measures of the whole fit.

    Arrays have one entry per term, intercept first. With three classes or more they have one row
    for each of ``classes`` after the first, which is the baseline that they are compared with.
    """

    terms: list[str]
    classes: list[Any]
    coef: Array
    covariance: Array
    """Of ``coef.ravel()``."""
    cov: str
    level: float
    n_obs: float
    """The sum of the weights."""
    n_rows: int
    weights: str | None
    """Either "frequency", "sampling", or None if there are no weights."""
    log_likelihood: float
    null_deviance: float
    lr_statistic: float
    """The likelihood-ratio test against the model with only its constant; of penalised likelihoods with Firth."""
    lr_df: int
    firth: bool
    constant: int | None
    """Which term is the intercept, or the user's own constant column."""
    df: int | None
    """With cluster errors, the degrees of freedom of Student's t, which takes the place of the normal."""
    _fitted: Fitted
    _data: Fingerprint
    _profiles: Profiles | None

    @property
    def ci(self) -> str:
        """Where the intervals and p-values come from: "wald" or "profile"."""
        return "wald" if self._profiles is None else "profile"

    @property
    def se(self) -> Array:
        return np.sqrt(self.covariance.diagonal()).reshape(self.coef.shape)

    @property
    def z(self) -> Array:
        return self.coef / self.se

    @property
    def log_p(self) -> Array:
        """The natural logarithm of `p`, which stays finite when that underflows."""
        return two_sided_log_p(self.z if self._profiles is None else np.sqrt(self._profiles.statistic), self.df)

    @property
    def p(self) -> Array:
        return np.exp(self.log_p)

    @property
    def ci_lower(self) -> Array:
        return self.coef - quantile(self.level, self.df) * self.se if self._profiles is None else self._profiles.lower

    @property
    def ci_upper(self) -> Array:
        return 2 * self.coef - self.ci_lower if self._profiles is None else self._profiles.upper

    @property
    def odds_ratio(self) -> Array:
        return ratio(self.coef)

    @property
    def odds_ratio_lower(self) -> Array:
        return ratio(self.ci_lower)

    @property
    def odds_ratio_upper(self) -> Array:
        return ratio(self.ci_upper)

    @property
    def deviance(self) -> float:
        return -2 * self.log_likelihood

    @property
    def aic(self) -> float:
        return float(self.deviance + 2 * self.coef.size)

    @property
    def bic(self) -> float:
        return float(self.deviance + np.log(self.n_obs) * self.coef.size)

    @property
    def mcfadden_r2(self) -> float:
        return 1 - self.deviance / self.null_deviance

    @property
    def lr_p(self) -> float:
        return float(special.chdtrc(self.lr_df, self.lr_statistic))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row per term or, with three classes or more, per class and term."""
        axes = {"class": self.classes[1:]} if self.coef.ndim == 2 else {}
        return frame(axes | {"term": self.terms}, {name: getattr(self, name) for name in _COLUMNS})

    def test(self, names: Any) -> Test:
        """The joint Wald test that these terms are zero, for every class. A category's name stands for its levels."""
        fitted, known = self._fitted, {term: [index] for index, term in enumerate(self.terms)}
        known |= {
            str(fitted.schema.names[each.column]): list(fitted.terms_of(each.column))
            for each in fitted.schema.categories
        }
        names = [names] if isinstance(names, (str, int)) else list(names)
        terms = sorted({index for name in names for index in fitted.find(name, known)})
        chosen = np.arange(self.coef.size).reshape(-1, len(self.terms))[:, terms].ravel()
        if not 0 < len(chosen) <= (self.df or np.inf):
            raise ValueError(
                f"A test of {len(chosen)} coefficients needs more groups than that."
                if terms
                else "There is no term to test."
            )
        if self.cov != "model":
            units = np.arange(len(self.terms)) == np.array(terms)[:, None]
            fitted.check_robust_rank(fitted.center_combinations(units * 1.0), listed([repr(name) for name in names]))
        z, se = self.z.ravel()[chosen], self.se.ravel()[chosen]
        statistic, df = (
            float(z @ np.linalg.solve(self.covariance[np.ix_(chosen, chosen)] / se / se[:, None], z)),
            len(z),
        )
        return Test(
            statistic,
            df,
            float(special.chdtrc(df, statistic) if self.df is None else special.fdtrc(df, self.df, statistic / df)),
        )

    def compare(self, smaller: "Summary") -> Test:
        """The likelihood-ratio test against the summary of a smaller model of the same data."""
        if not isinstance(smaller, Summary):
            raise TypeError("compare takes another summary: pass smaller_model.summary(X, y).")
        if self.firth or smaller.firth:
            raise ValueError("Two Firth fits have different penalties, so they cannot be compared. Use summary.test.")
        if {self.cov, smaller.cov} != {"model"}:
            raise ValueError(
                "A likelihood ratio is not robust, and does not hold for sampling weights. Use summary.test."
            )
        if set(self.classes) != set(smaller.classes):
            raise ValueError("The two models were fitted to other data: they have other classes.")
        refuse_other_data(self._data, smaller._data)
        df, statistic = self.coef.size - smaller.coef.size, smaller.deviance - self.deviance
        if df <= 0:
            raise ValueError("The models are not nested this way round: call compare on the one with more terms.")
        stray = [
            index
            for index in stray_terms(self._data, smaller._data)
            if index != smaller.constant or not self._has_constant
        ]
        if stray or statistic < -1e-5 * self.deviance:
            which = listed([repr(smaller.terms[index]) for index in stray]) or "a term"
            raise ValueError(
                f"The models are not nested, or have other data: the larger has no column equal to {which}."
            )
        return Test(max(statistic, 0.0), df, float(special.chdtrc(df, max(statistic, 0.0))))

    @property
    def _has_constant(self) -> bool:
        return bool(self.lr_df < self.coef.size)

    def contrast(self, weights: Mapping[Any, float]) -> Estimates:
        """A linear combination of terms, such as ``{"a": 1, "b": -1}``, with its odds ratio and a Wald interval."""
        fitted, (r, m), names = self._fitted, self._fitted.theta.shape, list(map(str, self._fitted.schema))
        # A reference level is a term whose coefficient is 0.
        known = {names[column]: m for column in fitted.schema.references} | {
            term: j for j, term in enumerate(self.terms)
        }
        combination, weights = np.zeros(m + 1), dict(weights)
        for name, weight in weights.items():
            combination[fitted.find(name, known)] += weight
        if not (np.isfinite(combination).all() and combination[:m].any()):
            raise ValueError("A contrast needs finite weights, and one that is not 0.")
        combination = combination[:m]
        centred = fitted.center_combinations(combination[None, :])
        for row in centred:
            fitted.check_robust_rank(row[None, :], "this contrast")
        estimate, se = self.coef @ combination, np.sqrt(np.vecdot(centred @ fitted.covariance, centred))
        label = " ".join(f"{weight:+g} {name}" for name, weight in weights.items())
        axes = {"class": self.classes[1:]} if r > 1 else {"contrast": [label]}
        title = f"{label}, in log-odds against {self.classes[0]}" if r > 1 else self._comparison(self.classes[1])
        return Estimates.wald(title, axes, estimate, se if r > 1 else se[0], self.level, self.df, True)

    def marginal_effects(self, X: Any, sample_weight: Any = None, *, offset: Any = None) -> Estimates:
        """Each term's effect on the probability, averaged over the rows of X.

        It is a slope, or the change from 0 to 1 for a column whose training rows hold only those, or from the
        reference for a level. With two classes it is the effect on the event; with more there is a row for every class.
        """
        refuse_misaligned(X=X, sample_weight=sample_weight, offset=offset)
        fitted, matrix = self._fitted, self._fitted.matrix(X, sample_weight)
        weights, binary = _as_weights(sample_weight, matrix.shape[0]), self.coef.ndim == 1
        classes, shifts = (
            fitted.others if binary else list(range(len(self.classes))),
            fitted.shifts(offset, len(weights)),
        )
        shown, *found = effects.marginal_effects(
            fitted, matrix, shifts, weights / weights.sum(), classes, self.constant
        )
        estimate, se = (part[0] if binary else part for part in found)
        axes = ({} if binary else {"class": fitted.classes}) | {"term": [self.terms[index] for index in shown]}
        title = f"Average effects on the probability of {self.classes[1] if binary else 'each class'}"
        return Estimates.wald(title, axes, estimate, se, self.level, self.df, False)

    def predict(self, X: Any, *, offset: Any = None) -> Estimates:
        """The (n, K) probabilities, in the order of ``classes_``, with intervals made on the log-odds scale."""
        refuse_misaligned(X=X, offset=offset)
        fitted, matrix, half_width = self._fitted, self._fitted.matrix(X), quantile(self.level, self.df)
        shifts, width = fitted.shifts(offset, matrix.shape[0]), len(self.classes) * self.coef.size
        parts = [
            effects.predictions(fitted, part, shifts[rows], half_width) for rows, part in fitted.blocks(matrix, width)
        ]
        axes = {"row": _row_labels(X, len(shifts)), "class": fitted.classes}
        return Estimates("Probabilities", axes, *np.concatenate(parts, axis=1), level=self.level)  # type: ignore[misc]

    def influence(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, trials: Any = None
    ) -> Influence:
        """Each training row's leverage, Cook's distance and residuals. A weighted row counts as a whole."""
        refuse_misaligned(X=X, y=y, sample_weight=sample_weight, offset=offset, trials=trials)
        fitted, matrix, k = self._fitted, self._fitted.matrix(X, sample_weight), len(self.classes)
        n = matrix.shape[0]
        if trials is None:
            shares, weights = (
                np.eye(k)[encode_among(y, n, np.fromiter(fitted.classes, object))],
                _as_weights(sample_weight, n),
            )
        else:
            share, weights = as_proportions(y, trials, sample_weight, n)
            shares = np.column_stack([1 - share, share])
        if shares.shape[1] != k or not np.allclose(weights @ shares, self._data.totals, rtol=1e-9, atol=0):
            raise ValueError(_NOT_TRAINING_DATA)
        shifts, parts, sums = fitted.shifts(offset, n), [], np.zeros((2 * k - 1, len(self.terms)))
        for rows, design in fitted.blocks(matrix, (k - 1) * self.coef.size):
            arguments = fitted, design, shifts[rows], shares[rows], weights[rows]
            parts.append(effects.influence(*arguments))
            sums += effects.sum_residual_products(*arguments)
        means, gradient = (sums[:k] / self._data.totals[:, None] + fitted.origin).T, sums[k:].ravel()
        has_same_means = (abs(means - self._data.means).max(axis=1) <= 2 * self._data.slack).all()
        if not (has_same_means and gradient @ fitted.inverse @ gradient <= fitted.max_distance**2):
            raise ValueError(_NOT_TRAINING_DATA)
        return Influence(_row_labels(X, n), *np.concatenate(parts, axis=1))

    def _comparison(self, label: Any) -> str:
        return f"{label} against {self.classes[0]} (the event is {label})"

    def _category_tests(self) -> dict[str, list[list[str]]]:
        rows, schema = [], self._fitted.schema
        for name in (str(schema.names[each.column]) for each in schema.categories):
            with suppress(ValueError):  # It has one level, or too few groups inform its levels.
                test = self.test(name)
                rows.append([name, f"{test.statistic:.2f}", str(test.df), f"{test.p:.3g}"])
        return {"Wald tests of all levels of a category": [["", "statistic", "df", "p"], *rows]} if rows else {}

    def _tables(self) -> dict[str, list[list[str]]]:
        """For each comparison, a header and a row of text per term."""
        share = f"{100 * self.level:g}%"
        header = [
            "",
            "coef",
            "se",
            "z" if self.df is None else "t",
            "p",
            f"{share} lower",
            f"{share} upper",
            "odds ratio",
            f"{share} lower",
            f"{share} upper",
        ]
        numbers = np.stack([self.coef, self.se, self.z, self.log_p, self.ci_lower, self.ci_upper], axis=-1).reshape(
            -1, len(self.terms), 6
        )
        tables = {}
        for label, block in zip(self.classes[1:], numbers, strict=True):
            rows = tables[self._comparison(label)] = [header]
            for term, (coef, se, z, log_p, *bounds) in zip(self.terms, block, strict=True):
                estimates = [f"{value:.{digits(coef, se)}g}" for value in (coef, *bounds)]
                ratios = [from_log(value, digits(1, se)) for value in (coef, *bounds)]
                rows.append([term, estimates[0], f"{se:.4g}", f"{z:.2f}", from_log(log_p, 3), *estimates[1:], *ratios])
        return tables | self._category_tests()

    def _sample(self) -> str:
        if self.weights == "sampling":
            return f"{self.n_rows:,} rows, whose sampling weights stand for {self.n_obs:,.10g} individuals"
        counted = f" of {self.n_rows:,} rows, whose weights are frequencies of individuals" if self.weights else ""
        return f"{self.n_obs:,.10g} observations{counted}"

    def _notes(self) -> list[str]:
        method = "Firth's bias-reduced" if self.firth else "Maximum likelihood"
        notes = [
            f"{method} estimates from {self._sample()}, with {_ERRORS[self.cov]} standard errors",
            (
                f"Log-likelihood {self.log_likelihood:.2f}, deviance {self.deviance:.2f}, "
                f"null deviance {self.null_deviance:.2f}"
            ),
            f"AIC {self.aic:.2f}, BIC {self.bic:.2f}, McFadden's R² {self.mcfadden_r2:.4f}",
        ]
        if self.weights == "sampling":  # The measures of fit depend on the scale of the weights.
            del notes[1:]
        if self.df is not None:
            notes[0] += f" from {self.df + 1:,} groups, and Student's t on {self.df:,} degrees of freedom"
        if self._profiles is not None:
            notes.insert(1, "The intervals and p-values are from the profile likelihood; se and z are Wald's")
        if self.lr_df and not np.isnan(self.lr_statistic):
            test = (
                "Penalised likelihood-ratio test"
                if self.firth
                else "Likelihood-ratio test" + " (not robust)" * (self.cov != "model")
            )
            p = f"= {self.lr_p:.3g}" if self.lr_p > 1e-300 else "< 1e-300"
            notes.append(f"{test}: {self.lr_statistic:.2f} on {self.lr_df} degrees of freedom, p {p}")
        return notes
