"""For many classes and columns: the Hessian as (class covariance) ⊗ (weighted Gram matrix).

Each class has its curvature around its own rows, so each measures the columns from its own mean.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..._backend import Array, Scalar
from ..._model.dataset import Dataset, add_each, gram_rows
from ..._model.factor import factorise
from ..._model.objective import Objective, Point
from .base import Preconditioner, class_means, with_means_offset


class Model(NamedTuple):
    means: Array
    classes: Array  # (K, K) eigenvectors of the class covariance
    columns: Array  # (p + 1, p + 1) whitens the Gram matrix plus the ridge
    inverse: Array  # (K, p + 1) inverse curvature in those two bases
    diagonal: Array
    sound: Scalar


@dataclass(frozen=True, kw_only=True)
class Kronecker(Preconditioner):
    spread = 80.0

    def build(self, objective: Objective, point: Point) -> Model:
        be, xp, (k, d) = objective.be, objective.be.xp, objective.shape
        dataset, dtype = objective.thinned(self.stride).dataset, self.dtype(be)

        def work(block: Dataset) -> tuple[Array, ...]:
            link = block.link(point.theta)
            variances = block.family.variances(link) / k
            gram = block.gram(xp.sqrt(xp.sum(variances, axis=0))[None, :], dtype)
            return be.gram(block.family.roots(link)), gram, block.design.rmatvec(variances)

        classes, gram, sums = dataset.sweep(work, add_each, max(dataset.block_rows, gram_rows(be, d + 4 * k)), d)
        means = class_means(be, be.cast(sums))
        # A little of the spread between the classes stays, so that rounding cannot turn the rest negative.
        between = be.cast(means * xp.sqrt(0.999 * be.cast(sums[:, -1:])), dtype)
        columns = be.arange(d) < d - 1
        within = (gram - be.gram(between.T)) * be.cast(columns == columns[:, None], dtype)
        covariance = be.cast(dataset.family.hessian(classes))
        covariance = covariance * (k / (xp.sum(xp.linalg.diagonal(covariance)) + be.tiny))
        variances, rotation = be.eigh(covariance)
        ridge = be.cast(objective.ridge, dtype)
        factor = factorise(be, be.add_diagonal(within, ridge))
        whiten = be.cast(be.invert_lower(factor.lower(be)))
        # The ridge is the same for all classes, so its share of each whitened column escapes their variances.
        ridge_share = whiten**2 @ objective.ridge
        curvature = xp.abs(variances)[:, None] * xp.abs(1 - ridge_share) + ridge_share
        # The smallest eigenvalue belongs to the softmax's free shift.
        inverse = be.cast(be.arange(k) > 0)[:, None] / (curvature + be.eps)
        diagonal = xp.linalg.diagonal(covariance)[:, None] * be.cast(xp.linalg.diagonal(gram))
        return Model(means, rotation, whiten, inverse, diagonal, not self.single or factor.is_sound(be))

    def solve(self, objective: Objective, model: Model, gradient: Array) -> Array:
        centred = gradient - model.means * gradient[:, -1:]
        step = model.classes @ (model.classes.T @ centred @ model.columns.T * model.inverse) @ model.columns
        return with_means_offset(objective.be, step, model.means, step)
