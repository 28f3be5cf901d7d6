"""For very many dense columns that share a few strong factors, as genes and embeddings do.

A diagonal cannot show such factors. Nyström's method finds them from the Hessian's products with some rows.
"""

from operator import add

from ..._backend import Array
from ..._model.dataset import Dataset
from ..._model.factor import factorise, rounding_level
from ..._model.objective import Objective


def _whitened(objective: Objective, gram: Array, rows: Array) -> Array:
    """``inv(lower) @ rows``, where ``lower`` is the Cholesky factor of a Gram matrix that may be singular."""
    be = objective.be
    return be.invert_lower(factorise(be, gram).lower(be)) @ rows


def factors_of(objective: Objective, theta: Array, means: Array, inverse: Array, rank: int) -> Array:
    """``rank`` rows whose Gram matrix is the strongest part of the classes' mean Hessian.

    Columns are measured from their ``means``. ``inverse`` is one over each column's curvature, or 0 to leave it out.
    """
    be, xp, dataset, (k, d) = objective.be, objective.be.xp, objective.dataset, objective.shape
    probes = dataset.design.take(be.arange(rank) * (dataset.design.n // rank)).dense(be.dtype).T
    probes = (probes - means) * inverse
    probes -= (probes @ means)[:, None] * be.cast(be.arange(d) == d - 1)

    def work(block: Dataset) -> Array:
        scores = block.design.matvec(probes)
        scores *= xp.sum(block.family.variances(block.link(theta)), axis=0) / k
        return block.design.rmatvec(scores)

    images = dataset.sweep(work, add, max(dataset.block_rows, 4 * rank), rank)
    gram = images @ probes.T
    images *= be.cast(inverse > 0)
    return _whitened(objective, gram, images)


def correction(objective: Objective, factors: Array) -> Array:
    """W such that ``I - W'W`` is the inverse of ``I + F'F``, less a margin so that rounding leaves it positive."""
    be, gram = objective.be, objective.be.gram(factors)
    return _whitened(objective, be.add_diagonal(gram, be.zeros(gram.shape[:1]) + 1.0), factors) * (
        1 - 8 * rounding_level(be, gram)
    )
