"""The objective of a stream: one batch, and a stand-in for the loss of the rows that are gone.

The stand-in has their slope at the last coefficients. Its curvature has two parts. One is a quadratic,
which is accurate nearby. The other is that of a normal cloud of rows for each class, which is rough, but
holds however far the coefficients move: it remembers a class that was fitted so well that it had no curvature.
"""

from dataclasses import replace
from math import pi
from typing import Any, NamedTuple

from .._backend import Array, DType, Scalar
from .dataset import Dataset
from .design import Centred
from .likelihood import family_of, gradient
from .objective import Objective, Point

#: The mean of σ(z) for a normal z is about σ(mean / t), at the temperature t = sqrt(1 + this * variance).
SOFTENING = pi / 8


class Prior(NamedTuple):
    """Rows that are gone. Columns are centred, and end with the intercept's."""

    theta: Array
    gradient: Array  # of their log-likelihood at theta
    curvature: Array  # of the quadratic, in a form that `times` takes
    totals: Array  # the weight of each class's cloud
    means: Array  # (classes, p + 1)
    offsets: Array  # (scores, classes): each cloud's mean offset
    spread: Array  # (1, p + 1, p + 1) for a covariance that the clouds share, or each one's variances like the means
    sums: Array | None = None  # the intercept's row of each score's block, if ``curvature`` is only the diagonal

    @property
    def is_diagonal(self) -> bool:
        return bool(self.curvature.shape == self.theta.shape and self.spread.ndim == 2)

    def restricted(self, columns: Array) -> "Prior":
        """A diagonal prior in some of its columns."""
        names = "theta", "gradient", "curvature", "means", "spread", "sums"
        return self._replace(**{name: getattr(self, name).take(columns, axis=1) for name in names})


def is_whole(curvature: Array, table: Array) -> bool:
    """Whether a curvature is the whole Hessian of a table like theta."""
    return bool(curvature.ndim == 2 and curvature.shape != table.shape)


def centred(xp: Any, table: Array) -> Array:
    """A table like theta, less the shift common to all classes."""
    return table if table.shape[0] == 1 else table - xp.sum(table, axis=0) / table.shape[0]


def _split_diagonal(xp: Any, diagonal: Array, sums: Array) -> tuple[Array, Array]:
    """The columns' means, and the diagonal about those means. The intercept's entry of that is zero."""
    means = sums / xp.where(sums[:, -1:] > 0, sums[:, -1:], 1.0)
    return means, abs(diagonal - sums * means)


def times(xp: Any, curvature: Array, table: Array, sums: Array | None = None) -> Array:
    """A table like theta times a whole Hessian, a stack of each score's own block, or a diagonal of its own shape.

    A diagonal comes with the ``sums`` s of the columns, and stands for ``s s' / s[-1]`` plus the diagonal about their
    means. That is exact for independent columns, however far from zero they lie.
    """
    table = centred(xp, table)
    if is_whole(curvature, table):
        return centred(xp, xp.reshape(curvature @ xp.reshape(table, (-1,)), table.shape))
    if sums is None:
        return centred(xp, (curvature @ table[:, :, None])[:, :, 0])
    means, variances = _split_diagonal(xp, curvature, sums)
    return centred(xp, variances * table + sums * xp.vecdot(means, table)[:, None])


class _Clouds(NamedTuple):
    loss: Scalar
    gradient: Array
    weights: Array  # with these and the offsets, the means have their clouds' curvature as rows
    offsets: Array
    stiffness: Array  # the rest of the curvature: this times a shared covariance, or else its diagonal


class StreamObjective(Objective):
    plain = False

    def __init__(self, dataset: Dataset, ridge: Array, lasso: Array | None, bounds: Any, prior: Prior) -> None:
        super().__init__(dataset, ridge, lasso, bounds)
        be, classes = self.be, prior.totals.shape[0]
        self.prior, self.whole, self.shared = prior, is_whole(prior.curvature, prior.theta), prior.spread.ndim == 3
        self.means = Centred(be, prior.means, None, dataset.design.intercept)
        self.family = family_of(be, be.arange(classes), prior.totals, classes)
        self.tilt = centred(be.xp, prior.gradient) - self._clouds(prior.theta).gradient

    def _over_rivals(self, every: Array, own: Array) -> Array:
        """A class's mean squared distance from its rivals, from the sum of all their squares and its own."""
        k = self.shape[0]
        return every if k == 1 else (every + k * own) / (k - 1)

    def _clouds(self, theta: Array) -> _Clouds:
        """Each cloud's loss is that of its mean at its temperature, times that temperature. This is convex."""
        xp, family, spread, theta = self.be.xp, self.family, self.prior.spread, centred(self.be.xp, theta)
        pushed = theta @ spread[0, ...] if self.shared else theta
        squares = pushed * theta
        every = xp.sum(squares) if self.shared else spread @ xp.sum(squares, axis=0)
        own = xp.sum(squares, axis=1) if self.shared else xp.vecdot(spread, squares)
        temperature = xp.sqrt(1 + SOFTENING * abs(self._over_rivals(every, own)))

        plain = self.means.matvec(theta)
        scores = (plain + self.prior.offsets) / temperature
        link = family.link(scores * 1.0)
        losses = xp.reshape(family.losses(link), (-1,))
        # A loss grows with the temperature by its entropy.
        slopes = abs(losses + xp.sum(family.residual(link) * scores, axis=0)) * SOFTENING / temperature
        every = xp.sum(slopes) if self.shared else slopes @ spread
        own = slopes[:, None] if self.shared else slopes[:, None] * spread
        stiffness = self._over_rivals(every, own)
        slope = gradient(self.means, family, link) - centred(xp, stiffness * pushed)
        loss = self.be.scalar(xp.sum(losses * temperature))
        return _Clouds(loss, slope, self.prior.totals / temperature, scores - plain, stiffness)

    def _as_rows(self, clouds: _Clouds) -> Dataset:
        return Dataset(self.means, replace(self.family, weights=clouds.weights), clouds.offsets)

    def _diagonal(self, clouds: _Clouds) -> Array:
        """The diagonal of the curvature that neither the batch nor the means have."""
        diagonal, curvature = self.be.xp.linalg.diagonal, self.prior.curvature
        within = clouds.stiffness * diagonal(self.prior.spread) if self.shared else clouds.stiffness
        return within + (diagonal(curvature) if curvature.ndim == 3 else curvature)

    def evaluate(self, theta: Array) -> Point:
        point, clouds, move = super().evaluate(theta), self._clouds(theta), theta - self.prior.theta
        push = times(self.be.xp, self.prior.curvature, move, self.prior.sums)
        cost = point.cost + clouds.loss + self.be.inner(push / 2 - self.tilt, move)
        return point._replace(cost=cost, gradient=point.gradient + clouds.gradient + self.tilt - push)

    def hessian(self, theta: Array, dtype: DType, columns: Array | None = None) -> Array:
        """It leaves out how the temperatures change and, unless the quadratic is whole, all but the diagonal."""
        be, xp, clouds = self.be, self.be.xp, self._clouds(theta)
        hessian = super().hessian(theta, dtype, columns) + self._as_rows(clouds).hessian(theta, dtype, columns)
        if not self.whole:
            diagonal = self.restrict(self._diagonal(clouds), columns)
            return be.add_diagonal(hessian, be.cast(xp.reshape(diagonal, (-1,)), dtype))
        assert columns is None
        coupling = centred(xp, clouds.stiffness * centred(xp, be.eye(self.shape[0])))
        within = xp.reshape(coupling[:, None, :, None] * self.prior.spread[:, :, None, :], hessian.shape)
        return hessian + be.cast(within + self.prior.curvature, dtype)

    def moments(self, theta: Array) -> tuple[Array, Array]:
        clouds, (sums, squares) = self._clouds(theta), super().moments(theta)
        more_sums, more_squares = self._as_rows(clouds).moments(theta)
        prior_sums = self.prior.curvature[:, -1, :] if self.prior.sums is None else self.prior.sums
        return sums + more_sums + prior_sums, squares + more_squares + self._diagonal(clouds)
