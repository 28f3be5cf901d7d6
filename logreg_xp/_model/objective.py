"""The penalised log-likelihood.

Solvers lower its ``cost``, the loss plus the penalty. A ``gradient`` always points the way of
improvement: it is the gradient of the log-likelihood less that of the smooth penalties.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from .._backend import Array, DType, Recent, Scalar
from .dataset import Dataset
from .kinks import Kinks
from .subsample import Either, subsample

#: A penalty below this share of a row's weight only postpones a runaway, so it counts as none.
NEGLIGIBLE = 1e-8


class Point(NamedTuple):
    theta: Array
    loss: Scalar
    cost: Scalar
    gradient: Array


class Objective:
    """``loss + sum(ridge * theta**2) / 2 + sum(lasso * |theta|)``, with a strength per column.

    With ``bounds`` on theta, ``lasso`` is given even if it is zero: it is None only where there are no kinks.
    """

    #: Whether only the rows and the penalty count, so that there is a proof and separated rows can run away.
    plain = True
    convex = True

    def __init__(
        self, dataset: Dataset, ridge: Array, lasso: Array | None = None, bounds: tuple[Array, Array] | None = None
    ) -> None:
        self.be, self.dataset, self.ridge, self.bounds = dataset.be, dataset, ridge, bounds
        self.lasso: Array = lasso
        self.kinks = Kinks(self.be.xp, lasso, bounds)
        self.penalties = Recent(self.be.shortcut(lambda: 1, 0))  # the penalty in the form that a whole Hessian needs
        self.shape = (dataset.family.n_scores, dataset.design.p + 1)

    @property
    def strength(self) -> Array:
        """Each column's ridge and lasso together."""
        return self.ridge if self.lasso is None else self.ridge + self.lasso

    def _measure_squared_row_norm(self) -> Scalar:
        """The largest squared norm among a few centered rows, clipped to the range from 1e-16 to 1."""
        be, design = self.be, self.dataset.design
        rows = design.take(be.arange(min(design.n, 8)) * max(design.n // 8, 1)).dense(be.dtype)[:-1, :]
        return be.scalar(be.xp.max(be.xp.clip(be.xp.sum(rows * rows, axis=0), 1e-16, 1.0)))

    def find_negligible(self, strengths: Array) -> Array:
        """A mask of the strengths that count as no penalty. The limit is lower for rows of small norm."""
        be, xp = self.be, self.be.xp
        limit = NEGLIGIBLE / self.dataset.design.n * be.scalar(xp.sum(self.dataset.totals))
        is_weak = be.flag(xp.any((strengths > 0) & (strengths <= limit)))
        return strengths <= be.when(is_weak, lambda limit: limit * self._measure_squared_row_norm(), limit)

    def drop_negligible(self, alphas: Sequence[float], factor: float) -> Sequence[float]:
        """These falling strengths, up to the first that is negligible when it is multiplied by ``factor``."""
        return alphas[: int(self.be.xp.count_nonzero(~self.find_negligible(self.be.array(alphas) * factor)))]

    @cached_property
    def unpenalised(self) -> Array:
        """1 for each column, the intercept's included, that no penalty holds back; else 0."""
        return self.be.cast(self.find_negligible(self.strength))

    @property
    def smooth(self) -> Array:
        """1 for each column, the intercept's included, that has no kink; else 0."""
        be, xp = self.be, self.be.xp
        plain = self.ridge >= 0 if self.lasso is None else self.lasso == 0
        return be.cast(
            plain
            if self.bounds is None
            else plain & xp.all(xp.isinf(self.bounds[0]) & xp.isinf(self.bounds[1]), axis=0)
        )

    @cached_property
    def lacks_class(self) -> Scalar:
        """Whether a class has no weight, so that its intercept would fall for ever."""
        be, dataset = self.be, self.dataset
        return dataset.design.intercept and self.plain and be.flag(be.xp.min(dataset.totals) <= 0)

    @cached_property
    def finite_scores(self) -> Array:
        """A column with 0 for each score that runs away as a class has no weight, and otherwise 1."""
        be, dataset = self.be, self.dataset
        present = be.cast((dataset.totals > 0) | (not (dataset.design.intercept and self.plain)))[:, None]
        return present if dataset.family.softmax else present[:1, :] * present[1:, :]

    def less_mean(self, table: Array) -> Array:
        """A softmax's table less its mean over the `finite_scores`."""
        xp, finite = self.be.xp, self.finite_scores
        return table - xp.sum(table * finite, axis=0) / xp.sum(finite) if self.dataset.family.softmax else table

    def thinned(self, stride: int, sampled: Scalar | None = None) -> "Objective":
        """An estimate of this objective from one row in ``stride``. For ``sampled``, see `Either`."""
        if stride == 1:
            return self
        return self._on(
            subsample(self.dataset, stride).dataset if sampled is None else Either(self.dataset, stride, sampled)
        )

    def narrowed(self) -> "Objective":
        """This objective on a float32 copy of the rows."""
        return self._on(self.dataset.narrowed())

    def _on(self, rows: Dataset) -> "Objective":
        assert self.plain
        return Objective(rows, *rows.be.cast_all((self.ridge, self.lasso, self.bounds)))

    def without_shift(self, table: Array) -> Array:
        """``table`` less any shift common to all classes, which a softmax ignores and only kinks can want."""
        if not self.dataset.family.softmax:
            return table
        shift = self.be.xp.sum(table, axis=0) / self.shape[0]
        return table - (shift if self.lasso is None else shift * self.smooth)

    def with_best_shift(self, theta: Array, step: Array) -> Array:
        """A lasso's step, with the shift common to all classes that makes the penalty least at its end."""
        be, xp, k, lasso = self.be, self.be.xp, self.shape[0], self.lasso
        if k == 1 or lasso is None:
            return step
        # The minimum lies at a kink, or at that of the parabola between two: it is the median of all these.
        end, ranks = theta + step, be.cast(k - 2 * be.arange(k + 1))[:, None] / k
        mean = xp.sum(end, axis=0) / k * be.cast((self.ridge > 0) | (lasso == 0))
        shift = xp.sort(xp.concat([end, mean + ranks * lasso / (self.ridge + be.tiny**0.5)]), axis=0)[k, :]
        if self.bounds is not None:
            shift = xp.minimum(
                xp.maximum(shift, xp.max(end - self.bounds[1], axis=0)), xp.min(end - self.bounds[0], axis=0)
            )
        return xp.where(end == shift, -theta, step - shift)

    def endless(self, directions: Array) -> Array:
        """The part of each direction that no bound ever stops. A shift common to all classes may free more of it."""
        xp = self.be.xp
        if self.bounds is not None and self.dataset.family.softmax:
            lowest = xp.min(xp.where(xp.isinf(self.bounds[0]), 0.0, directions), axis=-2)[..., None, :]
            highest = xp.max(xp.where(xp.isinf(self.bounds[1]), 0.0, directions), axis=-2)[..., None, :]
            directions = directions - xp.clip(lowest, -xp.inf, 0.0) - xp.clip(highest, 0.0, xp.inf)
        return self.kinks.endless(directions)

    def moved(self, theta: Array, step: Array) -> Array:
        return self.kinks.moved(theta, step, self.be.eps)

    def evaluate(self, theta: Array) -> Point:
        be = self.be
        loss, gradient = self.dataset.loss_and_gradient(theta)
        loss, push = be.scalar(loss), self.ridge * theta
        cost, gradient = loss + be.inner(push, theta) / 2, gradient - push
        if self.lasso is not None:
            cost += be.scalar(be.xp.sum(self.lasso * be.xp.abs(theta)))
        return Point(theta, loss, cost, gradient)

    def hessian(self, theta: Array, dtype: DType, columns: Array | None = None) -> Array:
        """The Hessian without the penalty."""
        return self.dataset.hessian(theta, dtype, columns)

    def hessian_product(self, theta: Array, direction: Array) -> Array:
        """The Hessian without the penalty, times a direction."""
        return self.dataset.hessian_product(theta, direction)

    def safe_length(self, theta: Array, step: Array, length: Scalar) -> Scalar:
        """As much of this ``length`` of a step as the cost can be computed along."""
        return length

    def moments(self, theta: Array) -> tuple[Array, Array]:
        """That Hessian's column for the intercept, and its diagonal, for each score."""
        return self.dataset.moments(theta)

    def restrict(self, table: Array, columns: Array | None) -> Array:
        """Some columns of a table in the shape of theta, or all."""
        return table if columns is None else self.be.xp.take(table, columns, axis=-1)

    def spread(self, table: Array, columns: Array | None) -> Array:
        """The inverse of `restrict`, with zeros in the other columns."""
        return table if columns is None else self.be.scatter(table, columns, self.shape[1])

    def top_columns(self, priority: Array, count: int) -> Array:
        """The ``count`` columns of X with the highest priority, and then the intercept."""
        chosen = self.be.largest(priority, count)
        return self.be.xp.concat([chosen, self.be.array([self.shape[1] - 1], chosen.dtype)])

    def gain(self, theta: Array, gradient: Array, step: Array) -> Scalar:
        """How much the cost would fall if the gradient stayed as given all along the step."""
        be, gain = self.be, self.be.inner(gradient, step)
        return gain if self.lasso is None else gain - be.scalar(be.xp.sum(self.kinks.rise(theta, step)))

    def steepest(self, theta: Array, gradient: Array) -> Array:
        """The gradient with the kinks included: zero exactly at the optimum."""
        return gradient if self.lasso is None else self.kinks.steepest(theta, gradient)

    def gradient_norm(self, theta: Array, gradient: Array) -> Scalar:
        """The length of the gradient with respect to the user's coefficients and intercept."""
        gradient = self.steepest(theta, self.dataset.design.uncentred(gradient))
        return self.be.inner(gradient, gradient) ** 0.5
