"""The linear algebra that the solvers need, for any library. A backend replaces what it can do faster."""

from .arrays import Array, Arrays, DType, Scalar


class LinearAlgebra(Arrays):
    def inner(self, a: Array, b: Array) -> Scalar:
        return self.scalar(self.xp.sum(a * b))

    def matvec(self, coef: Array, X: Array) -> Array:
        """``coef @ X.T`` for a tall X."""
        return coef @ X.T

    def rmatvec(self, residual: Array, X: Array) -> Array:
        """``residual @ X`` for a tall X."""
        return residual @ X

    def gram(self, matrix: Array) -> Array:
        return matrix @ matrix.mT

    def centred(self, X: Array, centre: Array, constant: float, dtype: DType, rows: Array | None = None) -> Array:
        """The (p + 1, n) matrix of centred columns, then a row of ``constant``; of some ``rows`` only, if given."""
        X = self.cast(X if rows is None else self.take(X, rows))
        last = self.zeros((X.shape[0], 1), dtype) + constant
        return self.xp.concat([self.cast(X - centre, dtype), last], axis=1).T

    def class_totals(self, labels: Array, weights: Array | None, n_classes: int) -> Array:
        marks = self.cast(self.marks(labels, n_classes))
        return self.xp.sum(marks if weights is None else marks * weights, axis=1)

    def cholesky(self, matrix: Array, shift: Array) -> Array:
        """The lower factor of ``matrix + diag(shift)``, or NaN if that is not positive definite."""
        try:
            return self.xp.linalg.cholesky(matrix + self.eye(matrix.shape[0], matrix.dtype) * shift)
        except (ValueError, RuntimeError):  # NumPy's and PyTorch's LinAlgError
            return matrix * float("nan")

    def whiten(self, matrices: Array, shifts: Array) -> Array:
        """The inverses of the `cholesky` factors of a stack of matrices."""
        lowers = (self.cholesky(matrices[i, ...], shifts[i, :]) for i in range(matrices.shape[0]))
        return self.xp.stack([self.invert_lower(lower) for lower in lowers])

    def invert_lower(self, lower: Array) -> Array:
        return self.solve_lower(lower, self.eye(lower.shape[-1], lower.dtype))

    def solve_lower(self, lower: Array, rhs: Array, transposed: bool = False) -> Array:
        """Solve ``lower @ x = rhs``, or ``lower.T @ x = rhs``, for a matrix ``rhs``."""
        if not self.xp.all(self.xp.linalg.diagonal(lower) > 0):
            return rhs * float("nan")
        return self.xp.linalg.solve(lower.T if transposed else lower, rhs)

    def cho_solve(self, lower: Array, rhs: Array) -> Array:
        """Solve ``lower @ lower.T @ x = rhs`` for a vector."""
        return self.solve_lower(lower, self.solve_lower(lower, rhs[:, None]), transposed=True)[:, 0]

    def cho_inverse(self, lower: Array) -> Array:
        """The inverse of ``lower @ lower.T``. It may overwrite ``lower``."""
        return self.gram(self.invert_lower(lower).T)

    def sparse_product(self, rows: Array, matrix: Array) -> Array:
        """``rows @ matrix``, for rows that may be zero in most places."""
        return rows @ matrix

    def solve_within(self, matrix: Array, free: Array, rhs: Array, definite: bool) -> Array:
        """Solve ``x @ matrix = rhs`` in the ``free`` unknowns of each row, with the others at zero."""
        xp, rows = self.xp, []
        for row in range(rhs.shape[0]):
            (index,) = xp.nonzero(free[row, :])
            part, known = xp.take(xp.take(matrix, index, axis=0), index, axis=1), xp.take(rhs[row, :], index)
            try:
                solved = xp.linalg.solve(part.T, known[:, None]).T if index.shape[0] else None
            except (ValueError, RuntimeError):  # NumPy's and PyTorch's LinAlgError
                solved = known[None, :] * float("nan")
            rows.append(
                self.zeros(rhs[:1, :].shape, rhs.dtype) if solved is None else self.scatter(solved, index, rhs.shape[1])
            )
        return xp.concat(rows)

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Eigenvalues and eigenvectors. Non-finite entries, on which some libraries raise, count as 0."""
        values, vectors = self.xp.linalg.eigh(self.xp.where(self.xp.isfinite(matrix), matrix, 0.0))
        return values, vectors
