"""The information at a fit, its inverse, and the middle of a sandwich."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._api.inputs import listed, name_column
from .._api.labels import encode_groups
from .._api.request import Request
from .._backend import Array, Backend, is_sparse, to_numpy
from .._core.problem import Options, Problem, at_start
from .._model.dataset import Dataset, add_each

#: An eigenvalue of the scaled information below this leaves its inverse fewer than three digits.
COLLINEAR = 1e-12
#: The spread of fewer sums than this says next to nothing about their variance.
LEAST_CLUSTERS = 5
#: A covariance matrix of this side takes 800 MB, and a summary needs several.
MAX_COEFFICIENTS = 10_000
#: Entries of the clusters' gradients that are held at once.
BLOCK = 2**20


class Moments(NamedTuple):
    centre: Array
    loss: Array
    gradient: Array
    information: Array


def moments(be: Backend, problem: Problem, options: Options) -> Moments:
    objective, theta = at_start(be, problem, options)
    point, centre = objective.evaluate(theta), objective.dataset.design.centre
    centre = be.zeros((theta.shape[1] - 1,)) if centre is None else centre
    return Moments(centre, point.loss, point.gradient, objective.hessian(theta, be.dtype))


def _outer_products(be: Backend, problem: Problem, options: Options, per_individual: bool) -> Array:
    objective, theta = at_start(be, problem, options)

    def work(block: Dataset) -> tuple[Array]:
        residual, weights = block.family.residual(block.link(theta)), block.family.weights
        if per_individual and weights is not None:
            residual = residual / (be.xp.sqrt(weights) + be.tiny)
        return (block.gram(residual, be.dtype),)

    return objective.dataset.sweep(work, add_each, width=theta.shape[0] * theta.shape[1])[0]


def individual_products(be: Backend, problem: Problem, options: Options) -> Array:
    """The sum of each individual's gradient times itself, where weights are frequencies."""
    return _outer_products(be, problem, options, True)


def row_products(be: Backend, problem: Problem, options: Options) -> Array:
    """The same for each row's weighted gradient."""
    return _outer_products(be, problem, options, False)


def _residuals(be: Backend, problem: Problem, options: Options) -> Array:
    objective, theta = at_start(be, problem, options)
    parts = objective.dataset.unblocked().sweep(lambda block: [block.family.residual(block.link(theta))], list.__add__)
    return be.xp.concat(parts, axis=1)


def _sum_by_cluster(X: Any, codes: Array, residuals: Array, centre: Array) -> Any:
    """Each cluster's gradient in the centered columns, as a row of a matrix that is sparse if X is."""
    matrix, stack = (sparse.csr_array, sparse.hstack) if is_sparse(X) else (np.asarray, np.hstack)
    sums = []
    for residual in residuals:
        members = sparse.csr_array((residual, (codes, np.arange(len(codes)))))
        totals = matrix(members.sum(axis=1)[:, None])
        sums += [matrix(members @ X) - totals @ matrix(centre[None, :]), totals]
    return stack(sums)


def cluster_products(request: Request, groups: Any, weights: Array | None, centre: Array) -> tuple[Array, int]:
    """The same over clusters, times G / (G - 1) for G clusters; and G - 1."""
    X, n = request.X.tocsr() if is_sparse(request.X) else to_numpy(request.X), request.X.shape[0]
    names, codes = encode_groups(groups, n)
    count = int(np.count_nonzero(np.bincount(codes, weights)))
    if count < LEAST_CLUSTERS:
        raise ValueError(
            f"Cluster-robust errors need at least {LEAST_CLUSTERS} groups, and these rows have {count}. "
            "Put the groups in the model as columns instead."
        )
    residuals, order = to_numpy(request.call(_residuals)), np.argsort(codes, kind="stable")
    ends, width = np.bincount(codes).cumsum(), len(residuals) * (X.shape[1] + 1)
    # A dense block of clusters must stay small. Sparse sums have no more entries than X.
    step, products = len(names) if is_sparse(X) else max(BLOCK // width, width), np.zeros((width, width))
    for first in range(0, len(names), step):
        rows = (
            order[ends[first - 1] if first else 0 : ends[first : first + step][-1]]
            if step < len(names)
            else slice(None)
        )
        sums = _sum_by_cluster(X[rows], codes[rows] - first, residuals[:, rows], centre)
        products += (sums.T @ sums).toarray() if is_sparse(sums) else sums.T @ sums
    return products * (count / (count - 1)), count - 1


def check_coefficient_count(count: int, purpose: str) -> None:
    if count > MAX_COEFFICIENTS:
        raise ValueError(
            f"{purpose} takes at most {MAX_COEFFICIENTS:,} coefficients, and this model has {count:,}. "
            "Drop columns, or merge levels or classes."
        )


def inverse_of(information: Array, columns: Array, names: Any) -> Array:
    """The inverse of the information, whose unknowns belong to ``columns`` (-1 for an intercept)."""
    scale = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1))
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    if values[0] < COLLINEAR:
        involved = np.linalg.norm(vectors[:, values < COLLINEAR], axis=1) > 1e-4
        culprits = [name_column(names, j) for j in np.unique(columns[involved & (columns >= 0)])]
        raise ValueError(
            f"Collinear or constant: {listed(culprits or ['the intercept'], 20)}. Their effects cannot be told apart: "
            "drop one of them (for one-hot columns, use drop='first') and fit again."
        )
    return (vectors / values) @ vectors.T / scale / scale[:, None]
