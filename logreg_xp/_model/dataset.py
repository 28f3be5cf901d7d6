"""Labelled rows, and sums over them block by block."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import add
from typing import Any

from .._backend import SLICE, Array, Backend, DType, Recent, Scalar
from . import likelihood
from .design import Design
from .likelihood import Family, Rows


def add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(add, a, b))


def block_scores(be: Backend) -> int:
    """Entries of each (K, rows) temporary in a block."""
    return be.limits.block // 8


def rows_per_block(design: Design, n_scores: int) -> int:
    block, scores = design.be.limits.block, block_scores(design.be)
    if not design.sparse:
        # With many classes BLAS needs long blocks, but the temporaries must stay small.
        rows = max(scores // (n_scores + 2), min(16 * n_scores, 4 * scores // n_scores))
        return max(min(block // (design.p + 1), rows), SLICE)
    if design.size * n_scores < (block if design.coded else block // 4):  # Too little for a second thread.
        return design.n
    # Each block returns a whole gradient, so it should hold many entries for each column.
    blocks = min(max(design.size // (40 * design.p), 2), 2 + design.size // block)
    return -(-design.n // blocks)


def gram_rows(be: Backend, side: int) -> int:
    """Rows that go into a Gram matrix at once: they stay in cache, yet adding up the results costs little."""
    return max(be.limits.block // 4 // side, min(2 * side, 2048))


class Batch:
    """A few rows of X with their labels, weights and offsets."""

    def __init__(self, design: Design, family: Family, offset: Array | None) -> None:
        self.design, self.family, self.offset = design, family, offset

    def scores(self, theta: Array) -> Array:
        scores = self.design.matvec(theta)
        return scores if self.offset is None else scores + self.offset

    def gradient(self, theta: Array) -> Array:
        """The gradient of the log-likelihood."""
        return likelihood.gradient(self.design, self.family, self.family.link(self.scores(theta)))


class Dataset(Batch):
    """Any number of rows, which are worked on in blocks.

    In a subsample, ``counts`` says how many rows each stands for. The weights include that.
    """

    def __init__(
        self, design: Design, family: Family, offset: Array | None = None, counts: Array | None = None
    ) -> None:
        self.be, self.design, self.family, self.offset, self.counts = design.be, design, family, offset, counts
        self.block_rows = rows_per_block(design, family.n_scores)
        self.windowed = self.be.limits.window > 0 and not design.sparse
        self._blocks: dict[int, list[Dataset]] = {}
        self.kept: dict[Any, Any] = {}  # subsamples and Hessians, for later steps and fits on these rows
        # Keep the links of a few points if the rows are few, and of the last if that is little beside X.
        few = counts is not None or design.n * family.n_scores <= block_scores(self.be)
        slim = design.p > 16 * (family.n_scores + 3) and design.n * family.n_scores <= 4 * self.be.limits.block
        self._links = Recent(self.be.shortcut(lambda: 3 if few else slim * (1 + design.sparse), 0))
        #: The sums at the last point, from which the next fit on a path carries on.
        self.evaluated = Recent(self.be.shortcut(lambda: 1, 0))

    @property
    def work(self) -> int:
        """The cost of a pass, in entries of X that could be read in that time."""
        return 500 + (self.design.size + 10 * self.design.n) * (1 + self.family.n_scores // 8)

    def unblocked(self) -> "Dataset":
        """Have a compiled program take all rows at once, as reverse-mode derivatives need."""
        self.windowed = False
        return self

    def _subset(self, design: Design, rows: Rows) -> "Dataset":
        offset, counts = (None if part is None else rows(part) for part in (self.offset, self.counts))
        part = Dataset(design, self.family.subset(design.be, rows), offset, counts)
        part._links.slots = self._links.slots
        return part

    def view(self, rows: slice) -> "Dataset":
        return self._subset(self.design.view(rows), lambda array: array[..., rows])

    def take(self, rows: Array) -> "Dataset":
        return self._subset(self.design.take(rows), lambda array: self.be.xp.take(array, rows, axis=-1))

    def narrowed(self, rows: Array | None = None) -> "Dataset":
        """A float32 copy of some rows, or of all, in the form that is quickest to work on."""
        xp, design = self.be.xp, self.design.narrowed(rows)
        return self._subset(
            design, lambda array: design.be.cast_all(array if rows is None else xp.take(array, rows, axis=-1))
        )

    def standing_for(self, counts: Array | float) -> "Dataset":
        """The same rows as a subsample, in which each stands for ``counts`` times as many as before."""
        be, weights = self.be, self.family.weights
        counts = be.zeros((self.design.n,)) + counts if isinstance(counts, float) else be.cast(counts)
        family = replace(self.family, weights=counts if weights is None else weights * counts)
        return Dataset(self.design, family, self.offset, counts if self.counts is None else counts * self.counts)

    @cached_property
    def totals(self) -> Array:
        """The weight of each class."""
        return self.sweep(lambda block: block.family.totals(), add, 4 * block_scores(self.be))

    def blocks(self, rows: int = 0) -> list["Dataset"]:
        """Views of about ``rows`` rows each, or of the usual size."""
        rows = rows or self.block_rows
        if rows >= self.design.n:
            return [self]
        if rows not in self._blocks:
            if len(bounds := self.be.block_bounds(self.design.n, rows)) == 1:
                return [self]
            self._blocks[rows] = [self.view(slice(*pair)) for pair in bounds]
        return self._blocks[rows]

    def in_windows(self, width: int) -> bool:
        """Whether a compiled program takes a few rows at a time, as each needs temporaries of this ``width``."""
        if not self.windowed:
            return False
        temporaries = self.design.n * (width + 6 * self.family.n_scores - 1)  # The proof holds about six tables.
        # A plain pass pays more for being cut up than a Gram matrix does.
        return temporaries > max((2 if width else 8) * self.be.limits.window, self.design.size // 4)

    def _sweep_windows[T](self, work: Callable[["Dataset"], T], merge: Callable[[T, T], T], width: int) -> T:
        be, parts = self.be, self.be.parts(self.design.n)
        most = max(be.limits.window // (self.design.p + width + 3 * self.family.n_scores), min(width, 2048), SLICE)
        n = self.design.n // parts
        most = min(most, n)
        rows = next((rows for rows in range(most, most // 2, -1) if n % rows == 0), most)

        def each(index: Scalar) -> T:
            start = be.minimum(index * rows, n - rows)
            block = self._subset(self.design.window(start, rows), lambda array: be.window(array, -1, start, rows))
            if n % rows:  # The last window overlaps the one before, and those rows must not count twice.
                new = be.xp.tile(be.cast(be.arange(rows) >= index * rows - start), (parts,))
                block.family.weights = likelihood.weighted(new, block.family.weights)
            return work(block.unblocked())

        return be.fold_range(each, -(-n // rows), merge)

    def sweep[T](self, work: Callable[["Dataset"], T], merge: Callable[[T, T], T], rows: int = 0, width: int = 0) -> T:
        """Merge ``work(block)`` over the `blocks` or windows. ``width`` is that of any wide table that it makes."""
        if self.windowed and self.in_windows(width):
            return self._sweep_windows(work, merge, width)
        if self.design.n <= (rows or self.block_rows):
            return work(self)
        blocks = self.blocks(rows)
        return work(self) if len(blocks) == 1 else self.be.fold(work, blocks, merge)

    def link(self, theta: Array) -> Any:
        return self._links.get(theta, self._link)

    def _link(self, theta: Array) -> Any:
        return self.family.link(self.scores(self.be.cast(theta)))

    def gradient(self, theta: Array) -> Array:
        return self.sweep(lambda block: Batch.gradient(block, theta), add)

    def loss(self, theta: Array) -> Array:
        """The negative log-likelihood."""
        return self.sweep(lambda block: self.be.xp.sum(block.family.losses(block.link(theta))), add)

    def loss_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        """`loss` and `gradient` from one pass."""

        def work(block: Dataset) -> tuple[Array, Array]:
            link = block.link(theta)
            return self.be.xp.sum(block.family.losses(link)), likelihood.gradient(block.design, block.family, link)

        return self.evaluated.get(theta, lambda _: self.sweep(work, add_each))

    def hessian_product(self, theta: Array, direction: Array) -> Array:
        """The Hessian of `loss` times a direction, without the Hessian."""

        def work(block: Dataset) -> Array:
            move = block.family.response(block.link(theta), block.design.matvec(direction))
            return block.design.rmatvec(likelihood.weighted(move, block.family.weights))

        return self.sweep(work, add)

    def moments(self, theta: Array) -> tuple[Array, Array]:
        """Each column's sum and sum of squares, weighted by each score's curvature."""

        def work(block: Dataset) -> tuple[Array, Array]:
            variances = block.family.variances(block.link(theta))
            return block.design.rmatvec(variances), block.design.squared().rmatvec(variances)

        return self.sweep(work, add_each, width=self.design.p)

    def spreads(self) -> Array:
        """Each column's typical distance from its centre, where it is not at the centre."""

        def work(block: Dataset) -> tuple[Array, Array]:
            squares, ones = block.design.squared(), self.be.zeros((1, block.design.n)) + 1.0
            return squares.rmatvec(ones), squares.squared().rmatvec(ones)

        second, fourth = self.sweep(work, add_each, width=self.design.p)
        return self.be.xp.sqrt(fourth / (second + self.be.tiny))[0, :]

    def gram(self, roots: Array, dtype: DType, columns: Array | None = None, owners: Array | None = None) -> Array:
        """``sum(v v')`` over the rows, where v holds the row's `Design.products`."""
        be, design, roots = self.be, self.design, self.be.cast(roots, dtype)
        if dtype == be.xp.float32:  # Products of smaller values are subnormal, which is slow.
            roots = roots * be.cast(abs(roots) > 1e-17, dtype)

        if (direct := design.gram(roots, columns, owners)) is not None:
            return be.cast(direct, dtype)

        def part(bounds: tuple[int, int]) -> Array:
            return be.gram(design.view(slice(*bounds)).products(roots[:, bounds[0] : bounds[1]], columns, owners))

        side = roots.shape[0] * (design.p + 1 if columns is None else columns.shape[0])
        side = side if owners is None else owners.shape[0] + roots.shape[0]
        parts = be.block_bounds(design.n, gram_rows(be, side))
        return be.add_grams(part, parts, side) if len(parts) > 1 else be.gram(design.products(roots, columns, owners))

    def hessian(self, theta: Array, dtype: DType, columns: Array | None = None) -> Array:
        """The Hessian of `loss` in the flattened theta, or in some ``columns``, of which the last is the intercept."""
        side = theta.shape[0] * (theta.shape[1] if columns is None else columns.shape[0])

        def work(block: Dataset) -> Array:
            family, be = block.family, block.be
            roots = family.roots(block.link(theta))
            if self.counts is not None:  # float32 saturates early, and would overstate a far row's curvature.
                roots = roots * be.cast(roots > 2 * family.least_root() * be.xp.sqrt(family.weights))
            return block.gram(roots, dtype, columns)

        return self.family.hessian(self._sum_grams(work, side))

    def hessian_of(self, theta: Array, dtype: DType, unknowns: Array) -> Array:
        """The Hessian of `loss` in some entries of the flattened theta, of which the last are all the intercepts."""
        xp, (k, d) = self.be.xp, theta.shape
        if k == 1:
            return self.hessian(theta, dtype, unknowns)
        owners, count = unknowns // d, unknowns.shape[0] - k
        chosen = unknowns[: count + 1] % d, owners[:count]

        def work(block: Dataset) -> Array:
            family, link = block.family, block.link(theta)
            across, roots = block.gram(family.roots(link), dtype, *chosen), xp.sqrt(family.variances(link))
            own = block.design.own_gram(self.be.cast(roots, dtype), *chosen)
            across *= -1.0
            return xp.where(
                owners[:, None] == owners, block.gram(roots, dtype, *chosen) if own is None else own, across
            )

        return self._sum_grams(work, unknowns.shape[0])

    def _sum_grams(self, work: Callable[["Dataset"], Array], side: int) -> Array:
        if self.in_windows(side):
            return self.sweep(work, add, width=side)
        # Sparse rows cost so little that each block's matrix would cost more than they do.
        rows = max(self.block_rows, side * side // 8 if self.design.sparse else min(gram_rows(self.be, side), 2048))
        if self.design.sparse and not self.design.coded and self.design.size > max(side * side // 4, 10**5):
            rows = min(rows, -(-self.design.n // 2))  # Enough for two threads
        return work(self) if rows >= self.design.n else self.be.add_grams(work, self.blocks(rows), side)
