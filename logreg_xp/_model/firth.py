"""Firth's bias reduction: the log-likelihood plus half the log-determinant of the information."""

from operator import add
from typing import Any

from .._backend import Array, Recent, Scalar
from .dataset import Dataset, gram_rows
from .factor import factorise
from .objective import Objective, Point

#: A step moves no row's log-odds by more than this, or than their own size. A longer one could leave a level
#: of one row with less curvature than rounding, where the determinant no longer pulls it back.
LONGEST = 4.0


class FirthObjective(Objective):
    """For two classes. Its optimum is always finite, but it is not convex, so there is no proof."""

    plain, convex = False, False

    def __init__(self, dataset: Dataset, ridge: Array) -> None:
        super().__init__(dataset, ridge)
        be = self.be
        # Collinear columns make the determinant zero; a constant on the diagonal takes those directions out.
        information = dataset.hessian(be.zeros(self.shape), be.dtype)
        diagonal = be.xp.linalg.diagonal(information)
        sound = factorise(be, information).is_sound(be)
        self.shift = be.constant(diagonal * be.select(sound, 0.0, be.eps**0.5) + be.cast(diagonal == 0))
        self.reference = be.constant(be.xp.sqrt(diagonal + self.shift))
        self.whiteners = Recent(be.shortcut(lambda: 1, 0))

    def _whitener(self, theta: Array) -> Array:
        """The inverse of the information's Cholesky factor."""
        be, hessian = self.be, self.dataset.hessian
        return self.whiteners.get(theta, lambda _: be.invert_lower(be.cholesky(hessian(theta, be.dtype), self.shift)))

    def _sum(self, theta: Array, whitener: Array, work: Any) -> Array:
        """The sum of ``work(block, whitened rows, variances, 1/2 - σ)``."""

        def each(block: Dataset) -> Array:
            link, white = block.link(theta), whitener @ block.design.dense(self.be.dtype)
            return work(block, white, block.family.variances(link), block.family.flip * (0.5 - link.miss))

        return self.dataset.sweep(each, add, gram_rows(self.be, self.shape[1]), self.shape[1])

    def evaluate(self, theta: Array) -> Point:
        xp, point, whitener = self.be.xp, super().evaluate(theta), self._whitener(theta)

        def pull(block: Dataset, white: Array, variances: Array, lean: Array) -> Array:
            """``sum x h (1/2 - σ)``, where h is a row's leverage."""
            return block.design.rmatvec(variances * xp.sum(white**2, axis=0) * lean)

        # Measured from its ceiling, the determinant leaves the cost positive and free of units.
        cost = point.cost + self.be.scalar(xp.sum(xp.log(xp.linalg.diagonal(whitener) * self.reference)))
        return point._replace(cost=cost, gradient=point.gradient + self._sum(theta, whitener, pull))

    def hessian_product(self, theta: Array, direction: Array) -> Array:
        """With the determinant's curvature, which can all but cancel the loss's."""
        xp, whitener = self.be.xp, self._whitener(theta)

        def information_change(block: Dataset, white: Array, variances: Array, lean: Array) -> Array:
            return white * (2 * variances * lean * block.design.matvec(direction)) @ white.T

        change = self._sum(theta, whitener, information_change)

        def pull_change(block: Dataset, white: Array, variances: Array, lean: Array) -> Array:
            own = (3 * lean**2 - 0.25) * xp.sum(white**2, axis=0) * block.design.matvec(direction)
            return block.design.rmatvec(variances * (own - lean * xp.sum(white * (change @ white), axis=0)))

        return super().hessian_product(theta, direction) - self._sum(theta, whitener, pull_change)

    def safe_length(self, theta: Array, step: Array, length: Scalar) -> Scalar:
        be, xp = self.be, self.be.xp

        def work(block: Dataset) -> Scalar:
            moves = abs(block.design.matvec(step)) / xp.clip(abs(block.scores(theta)), LONGEST, xp.inf)
            weights = block.family.weights
            return be.scalar(xp.max(moves if weights is None else xp.where(weights > 0, moves, 0.0)))

        return be.minimum(length, 1 / (self.dataset.sweep(work, be.maximum) + be.tiny))
