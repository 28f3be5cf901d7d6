"""Choosing a setting from the scores of a cross-validation."""

from typing import NamedTuple

import numpy as np

from .._backend import Array

RULES = "best", "1se"


class FoldScores(NamedTuple):
    """The scores, by L1 ratio and strength, of the ``folds`` that the scorer could judge."""

    folds: Array
    scores: Array

    @classmethod
    def of(cls, scores: Array) -> "FoldScores":
        """Leave out any fold whose scores are all NaN, as ROC AUC's are for one class. Other NaNs rank last."""
        folds = np.flatnonzero(~np.isnan(scores).all(axis=(1, 2)))
        return cls(folds, np.where(np.isnan(scores[folds]), -np.inf, scores[folds]))

    @property
    def mean(self) -> Array:
        return self.scores.mean(axis=0)

    @property
    def error(self) -> Array:
        """The standard error of each mean. One fold gives none."""
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self.scores.std(axis=0, ddof=min(len(self.folds) - 1, 1))) / len(self.folds) ** 0.5

    def choose(self, rule: str, alphas: Array) -> tuple[int, int]:
        """The places of the L1 ratio and the strength that a rule picks. Both rules take the best ratio."""
        ratio, best = map(int, np.unravel_index(self.mean.argmax(), self.mean.shape))
        near = self.mean[ratio] >= self.mean[ratio, best] - self.error[ratio, best]
        return ratio, best if rule == "best" else int(np.where(near, alphas, -1).argmax())
