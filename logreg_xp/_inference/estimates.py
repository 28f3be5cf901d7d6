"""What a summary's methods give: estimates with intervals, tests, and the influence of rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from .._backend import Array
from .display import Shown, digits, from_log, shown_rows


def quantile(level: float, df: int | None) -> float:
    """The half-width of an interval in standard errors: from Student's t, or the normal if ``df`` is None."""
    return float(special.ndtri((1 + level) / 2) if df is None else special.stdtrit(df, (1 + level) / 2))


def two_sided_log_p(z: Array, df: int | None) -> Array:
    size = np.abs(z)
    if df is None:
        return np.log(2) + special.log_ndtr(-size)
    with np.errstate(divide="ignore"):
        exact = np.log(special.stdtr(df, -size))
        # That far out, the tail is the density over its rate of decay.
        far = stats.t.logpdf(size, df) + np.log((df + size**2) / (df * size))
    return np.log(2) + np.where(exact > -700, exact, far)


def ratio(log: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(log)


def frame(axes: dict[str, Any], columns: dict[str, Array]) -> Any:
    """A pandas DataFrame with a row for each entry of the arrays, whose ``axes`` have these names and labels."""
    import pandas as pd

    levels = [pd.Index(labels, name=name, tupleize_cols=False) for name, labels in axes.items()]
    index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index=index)


class Test(NamedTuple):
    """A chi-square ``statistic`` on ``df`` degrees of freedom. With cluster errors, ``p`` is that of its F form."""

    statistic: float
    df: int
    p: float

    def __repr__(self) -> str:
        return f"Test(statistic={self.statistic:.5g}, df={self.df}, p={self.p:.3g})"


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Shown):
    """Estimates with standard errors and intervals. The arrays share one shape, whose ``axes`` are named."""

    title: str
    axes: dict[str, Any]
    estimate: Array
    se: Array
    ci_lower: Array
    ci_upper: Array
    level: float
    log_p: Array | None = None
    """Of the test that each is zero, where that has a meaning."""
    log_odds: bool = False
    """Whether the estimates are log-odds, and so have odds ratios."""

    @classmethod
    def wald(
        cls, title: str, axes: Any, estimate: Array, se: Array, level: float, df: int | None, log_odds: bool
    ) -> "Estimates":
        half = quantile(level, df) * se
        with np.errstate(invalid="ignore"):
            log_p = two_sided_log_p(estimate / se, df)
        return cls(title, axes, estimate, se, estimate - half, estimate + half, level, log_p, log_odds)

    @property
    def p(self) -> Array | None:
        return None if self.log_p is None else np.exp(self.log_p)

    def _ratio(self, log: Array) -> Array:
        if not self.log_odds:
            raise AttributeError("Only a contrast has an odds ratio: these estimates are on the scale of probability.")
        return ratio(log)

    @property
    def odds_ratio(self) -> Array:
        return self._ratio(self.estimate)

    @property
    def odds_ratio_lower(self) -> Array:
        return self._ratio(self.ci_lower)

    @property
    def odds_ratio_upper(self) -> Array:
        return self._ratio(self.ci_upper)

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each estimate."""
        names = ["estimate", "se", *["p"] * (self.log_p is not None), "ci_lower", "ci_upper"]
        names += ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"] * self.log_odds
        return frame(self.axes, {name: getattr(self, name) for name in names})

    def _tables(self) -> dict[str, list[list[str]]]:
        ends, axes = [f"{100 * self.level:g}% {end}" for end in ("lower", "upper")], list(self.axes.values())
        header = [", ".join(self.axes), "estimate", "se", *["p"] * (self.log_p is not None), *ends]
        rows = [header + ["odds ratio", *ends] * self.log_odds]
        for index in shown_rows(np.size(self.estimate)):
            se, *values = (np.ravel(part)[index] for part in (self.se, self.estimate, self.ci_lower, self.ci_upper))
            places = np.unravel_index(index, [len(labels) for labels in axes])
            name = ", ".join(str(labels[place]) for labels, place in zip(axes, places, strict=True))
            estimate, *bounds = (f"{value:.{digits(values[0], se)}g}" for value in values)
            p = [] if self.log_p is None else [from_log(np.ravel(self.log_p)[index], 3)]
            ratios = [from_log(value, digits(1, se)) for value in values if self.log_odds]
            rows.append([name, estimate, f"{se:.4g}", *p, *bounds, *ratios])
        return {self.title: rows}

    def _notes(self) -> list[str]:
        count = np.size(self.estimate)
        return [f"The first and last of {count:,} rows: to_frame() has them all"] * (len(shown_rows(count)) < count)


@dataclass(frozen=True, repr=False, eq=False)
class Influence(Shown):
    """How much each row sways the fit, and how badly it is fitted."""

    rows: Any
    leverage: Array
    cooks_distance: Array
    pearson_residual: Array
    deviance_residual: Array

    def _columns(self) -> dict[str, Array]:
        return {name: values for name, values in vars(self).items() if name != "rows"}

    def to_frame(self) -> Any:
        """A pandas DataFrame with the index of X."""
        return frame({"row": self.rows}, self._columns())

    def _tables(self) -> dict[str, list[list[str]]]:
        columns, top = self._columns(), np.argsort(-self.cooks_distance, kind="stable")[:10]
        rows = [[str(self.rows[index]), *(f"{values[index]:.4g}" for values in columns.values())] for index in top]
        return {f"The most influential of {len(self.leverage):,} rows": [["row", *columns], *rows]}
