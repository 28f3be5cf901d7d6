"""What a stream keeps of its rows, in NumPy arrays, and the stand-in for them that follows from it."""

from typing import NamedTuple

import numpy as np

from .._backend import Array
from .._model.stream import Prior, is_whole, times

#: The most entries of a matrix, or a stack of them, that a stream keeps: 32 MB. Beyond that it keeps the diagonal.
MOST_ENTRIES = 2**22
#: With more parameters than this, the curvature between classes is not worth its time.
COUPLED = 512
#: Scores are held near zero with this share of one row's weight, so that early rows cannot run away.
WEAK = 0.01
#: The least curvature that a row is taken to have if it was given to `fit`, and so was never measured.
UNMEASURED = 0.01
#: Once the log of a class's share has moved this far, half of the curvature comes from the normal approximation.
DRIFT = 0.5


class Moments(NamedTuple):
    """Weighted sums over rows, whose columns are centred and end with the intercept's."""

    totals: Array  # of 1, by class
    sums: Array  # of the columns, by class
    offsets: Array  # by score and class
    squares: Array  # (1, p + 1, p + 1) of the products of two columns, or else by class of each column's square

    def log_shares(self, row: float) -> Array:
        """The log of each class's share of the weight, with half a ``row`` added to each."""
        return np.log((self.totals + row / 2) / (self.totals + row / 2).sum())

    def products(self, eps: float) -> Array:
        """The mean product of two columns, or its diagonal, with a margin for rounding errors of ``eps``."""
        products = self.squares.sum(axis=0) / self.totals.sum()
        return products if products.ndim == 1 else products + np.diag(8 * eps * products.diagonal())

    def clouds(self, eps: float) -> tuple[Array, Array, Array]:
        """The means, mean offsets and spread of a `Prior`. A class without rows lies at the mean of all."""
        seen, total = self.totals[:, None] > 0, self.totals.sum()
        share = 1 / np.where(seen, self.totals[:, None], np.inf)
        means, offsets = self.sums * share, self.offsets * share.T
        if self.squares.ndim == 3:
            spread = (self.products(eps) - means.T @ self.sums / total)[None]
        else:
            spread = abs(self.squares * share - means**2)
        return means if seen.all() else np.where(seen, means, self.sums.sum(axis=0) / total), offsets, spread


class Past(NamedTuple):
    """The batches so far."""

    centre: Array
    gradient: Array  # of the stand-in for all rows, at the model's coefficients
    curvature: Array  # the sum of each batch's, at the coefficients that it led to
    measured: float  # the weight of the rows behind ``curvature``; rows given to `fit` are not among them
    moments: Moments | None = None
    log_shares: Array = 0.0  # the mean over the rows behind ``moments`` of the `Moments.log_shares` at their time
    sums: Array | None = None  # those of `times`, if ``curvature`` is only the diagonal


def make_empty_past(centre: Array, gradient: Array) -> Past:
    """A past without rows, in the fullest form of `times` that is affordable for the shape of ``gradient``."""
    k, d = gradient.shape
    if k * d * d > MOST_ENTRIES:
        return Past(centre, gradient, np.zeros((k, d)), 0.0, sums=np.zeros((k, d)))
    return Past(centre, gradient, np.zeros((k * d, k * d) if k == 1 or k * d <= COUPLED else (k, d, d)), 0.0)


class StandIn:
    """The `Prior` for a batch of rows that weigh about ``row``. ``moments`` include it, and ``seen`` does not."""

    def __init__(self, past: Past, moments: Moments, theta: Array, seen: float, row: float, eps: float) -> None:
        self.past, self.moments, self.weak, self.log_shares = past, moments, WEAK * row, moments.log_shares(row)
        self.unit = self._unit(moments.products(eps), theta)
        # A quadratic describes earlier rows well only if the model has changed little since, which steady shares imply.
        drift = 0.0 if past.moments is None else np.max((self.log_shares - past.log_shares) ** 2)
        trust = DRIFT**2 / (drift + DRIFT**2)
        totals = 0.0 * moments.totals if past.moments is None else past.moments.totals
        unmeasured = max(seen - totals.sum(), 0.0)  # Such rows are taken to be like the others.
        curvature = (self.weak + UNMEASURED * unmeasured) * self.unit + trust * past.curvature
        totals = (totals + unmeasured * np.exp(self.log_shares)) * max(1 - trust * past.measured / (seen or 1), 0.0)
        self.unit_sums = sums = None
        if past.sums is not None:
            self.unit_sums = np.broadcast_to(moments.sums.sum(axis=0) / moments.totals.sum(), theta.shape)
            sums = (self.weak + UNMEASURED * unmeasured) * self.unit_sums + trust * past.sums
        gradient = past.gradient - self.weak * times(np, self.unit, theta, self.unit_sums)
        self.prior = Prior(theta, gradient, curvature, totals, *(past.moments or moments).clouds(eps), sums)

    def _unit(self, products: Array, theta: Array) -> Array:
        """The curvature of an average row that has 1 in each score, in the past's form."""
        k, curvature = len(theta), self.past.curvature
        if is_whole(curvature, theta):
            return products if k == 1 else np.kron(np.eye(k) - 1 / k, products)
        return np.broadcast_to(products.diagonal() if products.ndim == curvature.ndim else products, curvature.shape)

    def absorbed(self, theta: Array, gradient: Array, curvature: Array, sums: Array | None, weight: float) -> Past:
        """The past once the batch has led to ``theta``, where all rows have this gradient and it has this curvature."""
        past, share = self.past, weight / self.moments.totals.sum()
        return Past(
            past.centre,
            gradient + self.weak * times(np, self.unit, theta, self.unit_sums),
            past.curvature + curvature,
            past.measured + weight,
            self.moments,
            past.log_shares + (self.log_shares - past.log_shares) * share,
            None if sums is None else past.sums + sums,
        )
