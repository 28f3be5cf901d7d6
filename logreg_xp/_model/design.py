"""The rows of X, however they are stored, as a linear map from parameters to scores.

Parameters ``theta`` have shape (K, p + 1): a row per score, with the intercept last. Scores have
shape (K, n). Columns are measured from ``centre``, so that a year or a timestamp is not collinear
with the intercept; `Design.to_model` and `Design.from_model` convert.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

from .._backend import Array, Backend, Coded, Csr, DType, Scalar, Triplets, is_stored_sparse

#: A single row's distance from the mean grows with the columns, until float32 cannot tell them from
#: the intercept. From this many on, the means of groups of rows take the place of single rows
#: wherever the groups are a small part of X.
MANY_COLUMNS, GROUP = 256, 64
#: A dense copy of so few entries costs less than setting up a sparse product.
FEW_ENTRIES = 200_000


class Design(ABC):
    """``n`` rows of ``p`` columns, with ``size`` stored entries."""

    sparse = coded = False
    #: Whether the products subtract the centre's share afterwards, so that its rounding error stays.
    implicit = False

    def __init__(self, be: Backend, X: Any, centre: Array | None, intercept: bool) -> None:
        self.be, self.X, self.centre, self.intercept = be, X, centre, intercept
        self.n, self.p = X.shape

    @property
    def size(self) -> int:
        return self.n * self.p

    def holding(self, X: Any) -> Self:
        """The same columns with other rows."""
        other = object.__new__(type(self))
        other.be, other.centre, other.intercept, other.p = self.be, self.centre, self.intercept, self.p
        other.X, other.n = X, X.shape[0]
        return other

    def view(self, rows: slice) -> Self:
        return self.holding(self.X[rows, :])

    def take(self, rows: Array) -> Self:
        return self.holding(self.be.take(self.X, rows))

    def gathered(self, rows: Array) -> "Design":
        """A copy of some rows, in the form in which a few of them are quickest to multiply."""
        return self.take(rows)

    def window(self, start: Scalar, count: int) -> Self:
        return self.holding(self.be.window(self.X, 0, start, count))

    def to_model(self, theta: Array) -> tuple[Array, Array]:
        """Coefficients and intercepts for the columns as the user gave them."""
        coef, intercept = theta[:, :-1], theta[:, -1]
        return coef, intercept if self.centre is None else intercept - coef @ self.centre

    def from_model(self, coef: Array, intercept: Array) -> Array:
        if self.centre is not None:
            intercept = intercept + coef @ self.centre
        return self.be.xp.concat([coef, intercept[:, None] * float(self.intercept)], axis=1)

    def uncentred(self, gradient: Array) -> Array:
        """A gradient in theta as one in the user's coefficients and intercept."""
        if self.centre is None:
            return gradient
        return self.be.xp.concat([gradient[:, :-1] + gradient[:, -1:] * self.centre, gradient[:, -1:]], axis=1)

    def _with_totals(self, products: Array, residual: Array, centre: Array | None) -> Array:
        totals = self.be.xp.sum(residual, axis=1)[:, None]
        if centre is not None:
            products = products - totals * centre
        return self.be.xp.concat([products, totals if self.intercept else totals * 0.0], axis=1)

    @abstractmethod
    def matvec(self, theta: Array) -> Array:
        """``w·x + b`` for each row x."""

    @abstractmethod
    def rmatvec(self, residual: Array) -> Array:
        """``sum(x * residual)`` over the rows, in the shape of theta: the transpose of `matvec`."""

    @abstractmethod
    def dense(self, dtype: DType, columns: Array | None = None) -> Array:
        """A new dense (p + 1, n) array of the centred columns and the intercept's, or of some that end with that."""

    @abstractmethod
    def narrowed(self, rows: Array | None) -> "Design":
        """A centred float32 copy of some rows, or of all."""

    def restricted(self, columns: Array) -> "Design":
        """A copy of some columns, of which the last is the intercept."""
        centre = None if self.centre is None else self.be.xp.take(self.centre, columns[:-1])
        return Centred(self.be, self.dense(self.be.dtype, columns).T, centre, self.intercept)

    def gram(self, roots: Array, columns: Array | None, owners: Array | None) -> Array | None:
        """The Gram matrix of the `products`, if it can be had without them."""
        return None

    def own_gram(self, roots: Array, columns: Array, owners: Array) -> Array | None:
        """The entries of that matrix whose two owners are the same, if they can be had without the others."""
        return None

    def products(self, factors: Array, columns: Array | None = None, owners: Array | None = None) -> Array:
        """Each row of the `dense` form times each row of ``factors``, in the dtype of those.

        With ``owners``, each column but the intercept is multiplied by only its owner's row.
        """
        matrix, xp = self.dense(factors.dtype, columns), self.be.xp
        if owners is not None:
            return xp.concat([matrix[:-1, :] * xp.take(factors, owners, axis=0), matrix[-1:, :] * factors])
        if factors.shape[0] > 1:
            return self.be.xp.reshape(factors[:, None, :] * matrix, (-1, self.n))
        matrix *= factors
        return matrix

    def squared(self) -> "Design":
        """The same rows with every centred entry squared."""
        matrix = self.dense(self.be.dtype)
        matrix *= matrix
        return Centred(self.be, matrix.T, None, self.intercept)


class Dense(Design):
    """A matrix that is left as it is, and centred implicitly."""

    implicit = True

    def matvec(self, theta: Array) -> Array:
        coef, intercept = self.to_model(theta)
        scores = self.be.matvec(coef, self.be.cast(self.X))
        scores += intercept[:, None]
        return scores

    def rmatvec(self, residual: Array) -> Array:
        return self._with_totals(self.be.rmatvec(residual, self.be.cast(self.X)), residual, self.centre)

    def _origin(self) -> Array:
        return self.be.zeros((self.p,)) if self.centre is None else self.centre

    def dense(self, dtype: DType, columns: Array | None = None) -> Array:
        X, centre = self.X, self._origin()
        if columns is not None:
            X, centre = self.be.take(X, columns[:-1], 1), self.be.xp.take(centre, columns[:-1])
        return self.be.centred(X, centre, float(self.intercept), dtype)

    def gathered(self, rows: Array) -> Design:
        be, X = self.be, self.be.cast(self.be.take(self.X, rows))
        parts = [X if self.centre is None else X - self.centre, be.zeros((X.shape[0], 1)) + float(self.intercept)]
        return Centred(be, be.by_rows(be.xp.concat(parts, axis=1)), self.centre, self.intercept)

    def explicit(self) -> "Centred":
        return Centred(self.be, self.dense(self.be.dtype).T, self.centre, self.intercept)

    def narrowed(self, rows: Array | None) -> Design:
        narrow = self.be.narrowed()
        matrix = self.be.centred(self.X, self._origin(), float(self.intercept), narrow.dtype, rows)
        return Centred(narrow, matrix.T, narrow.cast_all(self.centre), self.intercept)


class Centred(Design):
    """A centred copy of a small matrix, with the intercept's column: a product is one call."""

    def __init__(self, be: Backend, X: Array, centre: Array | None, intercept: bool) -> None:
        super().__init__(be, X, centre, intercept)
        self.p -= 1

    def matvec(self, theta: Array) -> Array:
        return self.be.matvec(theta, self.X)

    def narrowed(self, rows: Array | None) -> Design:
        narrow = self.be.narrowed()
        return Centred(
            narrow,
            narrow.cast(self.X if rows is None else self.be.take(self.X, rows)),
            narrow.cast_all(self.centre),
            self.intercept,
        )

    def rmatvec(self, residual: Array) -> Array:
        return self.be.rmatvec(residual, self.X)

    def products(self, factors: Array, columns: Array | None = None, owners: Array | None = None) -> Array:
        if columns is None and factors.shape[0] == 1 and factors.dtype == self.X.dtype:
            return self.X.T * factors
        return super().products(factors, columns, owners)

    def dense(self, dtype: DType, columns: Array | None = None) -> Array:
        xp = self.be.xp
        if columns is None:
            return xp.astype(self.X.T, dtype)
        return self.be.cast(self.be.take(self.X, columns, 1).T, dtype)


class Sparse(Design):
    """A sparse matrix, whose stored entries are already centred."""

    sparse = True

    def __init__(self, be: Backend, X: Coded | Csr | Triplets, intercept: bool) -> None:
        super().__init__(be, X, X.centre, intercept)

    @property
    def size(self) -> int:
        return int(self.X.size)

    def view(self, rows: slice) -> Self:
        return self.holding(self.X.take(rows) if rows.step else self.X.rows_between(rows.start, rows.stop))

    def take(self, rows: Array) -> Self:
        return self.holding(self.X.take(rows))

    def matvec(self, theta: Array) -> Array:
        return self.X.matvec(theta[:, :-1]) + theta[:, -1:]

    def rmatvec(self, residual: Array) -> Array:
        return self._with_totals(self.X.rmatvec(residual), residual, None)

    def dense(self, dtype: DType, columns: Array | None = None) -> Array:
        block = self.X.dense(None if columns is None else columns[:-1])
        return self.be.centred(block, self.be.zeros((block.shape[1],)), float(self.intercept), dtype)

    def narrowed(self, rows: Array | None) -> Design:
        narrow = self.be.narrowed()
        return Sparse(narrow, (self.X if rows is None else self.X.take(rows)).astype(narrow.dtype), self.intercept)

    def squared(self) -> Design:
        return self.holding(self.X.squared())

    def restricted(self, columns: Array) -> Design:
        return Sparse(self.be, self.X.astype(self.be.dtype).columns(columns[:-1]), self.intercept)

    def gram(self, roots: Array, columns: Array | None, owners: Array | None) -> Array | None:
        if isinstance(self.X, Triplets) or (owners is None and roots.shape[0] > 1):
            return None
        real = self.be.arange(self.p) if columns is None else columns[:-1]
        if self.n * real.shape[0] < FEW_ENTRIES and not self.coded:
            return None
        return self.X.astype(self.be.dtype).gram(
            roots, real, real * 0 if owners is None else owners, float(self.intercept)
        )

    def own_gram(self, roots: Array, columns: Array, owners: Array) -> Array | None:
        if isinstance(self.X, Triplets):
            return None
        return self.X.astype(self.be.dtype).own_gram(roots, columns[:-1], owners, float(self.intercept))


class Categorical(Sparse):
    """Numbers beside categories, which are held as their codes."""

    coded = True

    def gram(self, roots: Array, columns: Array | None, owners: Array | None) -> Array | None:
        if owners is not None:
            return super().gram(roots, columns, owners)
        return self.X.gram(roots, None if columns is None else columns[:-1], float(self.intercept))


def design_of(be: Backend, X: Any, intercept: bool = True, centre: Array | None = None) -> Design:
    if isinstance(X, Coded):
        return Categorical(be, X, intercept)
    return Sparse(be, X, intercept) if is_stored_sparse(X) else Dense(be, X, centre, intercept)


def centre_of(be: Backend, X: Any, weights: Array | None) -> Array:
    """A typical row: the median of three that have weight. A sparse matrix comes with its own.

    It costs no pass over X, an outlier cannot drag it away, and it leaves a constant column
    exactly zero. The curvature absorbs its distance from the mean.
    """
    if is_stored_sparse(X):
        return X.centre
    xp, (n, p) = be.xp, X.shape
    rows = be.array([0, n // 2, n - 1], be.arange(0).dtype)

    def with_weight(_: Array) -> Array:
        position, heavy = be.arange(n), be.pooled(weights > 0, X)  # type: ignore[operator]
        first, last = xp.min(xp.where(heavy, position, n - 1)), xp.max(xp.where(heavy, position, 0))
        return xp.stack([first, xp.min(xp.where(heavy & (2 * position >= first + last), position, last)), last])

    if weights is not None:
        rows = be.when(be.shortcut(lambda: not xp.all(xp.take(weights, rows) > 0), True), with_weight, rows)
    three = be.cast(be.take(X, rows))
    if weights is None and MANY_COLUMNS <= p <= n and n >= 16 * GROUP:
        near = xp.reshape(xp.clip(rows, 0, n - GROUP)[:, None] + be.arange(GROUP), (-1,))
        groups = xp.reshape(be.cast(be.take(X, near)), (3, GROUP, p))
        three = three + xp.sum(groups - three[:, None, :], axis=1) / GROUP
    a, b, c = three[0, :], three[1, :], three[2, :]
    return be.constant(xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c)))
