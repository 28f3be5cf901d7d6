"""Whether a resample's rows determine the unpenalized coefficients as fully as all rows do."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._api.request import Request
from .._backend import Array, Csr, is_sparse, to_numpy
from .covariance import check_coefficient_count

#: The least Cholesky pivots, for columns of length 1, at which a column is independent in all rows, and in a resample.
INDEPENDENT_PIVOT, RESAMPLE_PIVOT = 1e-9, 1e-11
#: Entries of a dense X that are gathered at once.
BLOCK = 2**18


def _find_independent_columns(gram: Array, tolerance: float) -> Array:
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    _, pivots, rank, _ = lapack.dpstrf(gram / scale / scale[:, None], tolerance)
    return np.sort(pivots[:rank] - 1)


class RankChecker:
    """Compares the rank of the unpenalized columns, with the intercept's, in a resample and in all rows with weight.

    The rank falls if a column becomes constant, a category loses a level, or some columns become dependent.
    """

    def __init__(self, request: Request, weights: Array | None) -> None:
        problem, X, self.intercept = request.problem, request.X, request.options.fit_intercept
        factor = np.ones(X.shape[1]) if problem.penalty_factor is None else to_numpy(problem.penalty_factor)
        self.columns, self.basis = np.flatnonzero(float(problem.alpha) * factor == 0), np.zeros(0, int)
        if not self.columns.size:
            return
        check_coefficient_count(len(self.columns), "A bootstrap without a penalty")
        rows = np.arange(X.shape[0]) if weights is None else np.flatnonzero(weights)
        if is_sparse(X):
            self.X: Any = Csr.of(X.tocsr()[:, self.columns], float, centred=self.intercept).matrix
        else:
            self.X = to_numpy(X)
            self.center = np.median(self._gather(rows[:: len(rows) // 15 + 1]), axis=0) * self.intercept
        self.basis = _find_independent_columns(self._compute_gram(rows), INDEPENDENT_PIVOT)

    def _gather(self, rows: Array) -> Array:
        return self.X[rows[:, None], self.columns].astype(float, copy=False)

    def _compute_gram(self, rows: Array) -> Array:
        if sparse.issparse(self.X):
            design = sparse.hstack([self.X[rows], np.full((len(rows), 1), float(self.intercept))], "csr")
            return (design.T @ design).toarray()
        gram, size = np.zeros((len(self.columns) + 1,) * 2), max(BLOCK // len(self.columns), len(self.columns))
        for start in range(0, len(rows), size):
            design = np.full((len(block := rows[start : start + size]), len(gram)), float(self.intercept))
            design[:, :-1] = self._gather(block) - self.center
            gram += design.T @ design
        return gram

    def _has_full_rank(self, rows: Array) -> bool:
        gram = self._compute_gram(rows)[self.basis][:, self.basis]
        return len(_find_independent_columns(gram, RESAMPLE_PIVOT)) == len(self.basis)

    def is_identified(self, weights: Array) -> bool:
        """Whether the rows that have these weights keep the rank. Usually a few of them show that."""
        if not self.basis.size:
            return True
        rows = np.flatnonzero(weights)
        stride = len(rows) // (4 * len(self.basis))
        return (stride > 3 and self._has_full_rank(rows[::stride])) or self._has_full_rank(rows)
