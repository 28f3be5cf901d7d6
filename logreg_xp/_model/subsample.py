"""Drawing a few rows that stand for all, for a first guess and for the curvature.

An even draw misses the rows that carry a rare class, a rare dummy or a heavy tail. So each row gets
a chance by how much it can matter, and its weight is divided by that chance.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

from .._backend import Array, Backend, DType, Scalar
from .dataset import Dataset, add_each

#: Rows that are looked at to find the columns with heavy tails or rare values.
PILOT = 2048
#: Entries that may be copied however small X is. Of a larger X, an eighth of the bytes may.
FREE_COPY = 2**21
#: How many times larger than an even draw one by importance may be, so that a file larger than memory still fits.
MOST_GROWTH = 8
#: An irrational spacing of the draws cannot fall into step with periodic rows.
SPACING = 2**0.03125


def scramble(be: Backend, values: Array) -> Array:
    """A hash of int32 values that every backend computes alike, as the Array API has no random numbers."""
    for multiplier in (0x7FEB352D, 0x46CA68B5, 0x2C1B3C6D):
        values = (values ^ ((values >> 15) & 0x1FFFF)) * multiplier
    return (values >> 8) & 0x7FFFFF


def _even_rows(be: Backend, n: int, stride: int) -> Array:
    """A row from each stretch of ``stride``, at a place that varies, as the rows may be periodic."""
    index = be.arange(n // stride)
    return index * stride + be.cast(scramble(be, be.cast(index, be.xp.int32)) % stride, index.dtype)


def _by_chance(be: Backend, wanted: Array, phase: float = 0.5) -> tuple[Array, Array]:
    """Rows at even spacing along the running sum of the ``wanted`` chances, and the chances that they had."""
    xp = be.xp
    chances = xp.where(wanted < SPACING, wanted / SPACING, 1.0)
    marks = xp.floor(xp.cumulative_sum(be.cast(chances, be.wide), include_initial=True) + phase)
    (rows,) = xp.nonzero(marks[1:] > marks[:-1])
    return rows, xp.take(chances, rows)


def _probe(dataset: Dataset) -> Array | None:
    """A direction whose squared score is about a row's leverage in the uneven columns, if there are any.

    The unit is the leverage of an ordinary row. A column is uneven if its kurtosis exceeds the number
    of columns, as a draw's error in that column then exceeds its error in all the others.
    """
    be, xp, design = dataset.be, dataset.be.xp, dataset.design
    pilot = design.take(_even_rows(be, design.n, max(design.n // PILOT, 1))).dense(be.dtype)[:-1, :]
    mean = xp.sum(pilot, axis=1) / pilot.shape[1] * float(design.intercept)
    pilot -= mean[:, None]
    pilot *= pilot
    variance = xp.vecdot(pilot, be.zeros(pilot.shape[1:]) + 1 / pilot.shape[1])
    uneven = xp.vecdot(pilot, pilot) / pilot.shape[1] >= (design.p + 10) * variance**2
    if not xp.any(uneven):
        return None
    # Where the pilot saw no spread, any row that differs by more than rounding counts as far out.
    # The cosine keeps two such columns from cancelling.
    least = be.tiny**0.25 + (0.0 if design.centre is None else be.eps**0.6 * xp.abs(design.centre))
    unit = xp.sqrt(variance * design.p) + least * (2 + xp.cos(be.cast(be.arange(design.p))))
    coef = (be.cast(uneven) / unit)[None, :]
    return xp.concat([coef, -(coef @ mean)[:, None]], axis=1)


def _weighed_rows(dataset: Dataset, stride: int) -> tuple[Array, Array] | None:
    """Rows drawn by their weight, class and leverage, and their chances. None if all are alike."""
    be, xp, totals = dataset.be, dataset.be.xp, dataset.totals
    # A rare class is drawn more often, until it makes half of an equal share.
    boost = xp.maximum(xp.sum(totals) / (2 * totals.shape[0] * xp.where(totals > 0, totals, xp.inf)), 1.0)
    probe, rare = _probe(dataset), bool(xp.any(boost > 1))
    if probe is None and not rare and dataset.family.weights is None:
        return None
    rate = dataset.design.n / stride / float(xp.sum(totals))

    def choose(placed: tuple[int, Dataset]) -> tuple[list[Array], list[Array]]:
        start, block = placed
        wanted = block.family.by_class(rate * boost) if rare else be.zeros((block.design.n,)) + rate
        if probe is not None:
            wanted *= 1 + block.design.matvec(probe)[0, :] ** 2
        if block.family.weights is not None:
            wanted *= block.family.weights
        rows, chances = _by_chance(be, wanted, start * SPACING % 1)
        return [rows + start], [chances]

    blocks = dataset.blocks()
    starts = accumulate((block.design.n for block in blocks), initial=0)
    rows, chances = be.fold(choose, list(zip(starts, blocks, strict=False)), add_each)
    return xp.concat(rows), xp.concat(chances)


def _at_most(be: Backend, room: int, rows: Array, chances: Array) -> tuple[Array, Array, bool]:
    """Thin drawn rows again until they fit, and say whether those that were certain could all stay."""
    xp, certain = be.xp, int(be.xp.count_nonzero(chances == 1))
    if rows.shape[0] <= room:
        return rows, chances, True
    spared = certain if 2 * certain <= room else 0
    share = be.zeros(chances.shape) + (room - spared) / (rows.shape[0] - spared)
    kept, again = _by_chance(be, xp.where(chances == 1, SPACING, share) if spared else share)
    return xp.take(rows, kept), xp.take(chances, kept) * again, spared == certain


class Subsample(NamedTuple):
    """About one row in some number, as a float32 ``dataset`` that is weighted to stand for the whole."""

    dataset: Dataset
    thorough: bool
    """Whether every row was looked at, so that a column without an entry here has none anywhere."""

    def misses_a_column(self, diagonal: Array) -> Scalar:
        """Whether a column may have curvature in the other rows, as it has none on this Hessian's ``diagonal``."""
        be = self.dataset.be
        return not self.thorough and be.flag(be.xp.any(diagonal[:, :-1] == 0))


def _choose(whole: Dataset, stride: int) -> Subsample | None:
    """A subsample that is better than an even one, if that would miss rows or take too much memory."""
    be, design = whole.be, whole.design
    room = max(design.n // (8 if be.dtype == be.xp.float32 else 4), FREE_COPY // design.p)
    if whole.counts is not None or design.n // stride > room:  # Already balanced, or too many to copy.
        return Subsample(whole.view(slice(0, design.n, stride)).standing_for(float(stride)), False)
    if (weighed := _weighed_rows(whole, stride)) is None:
        return None
    rows, chances, thorough = _at_most(be, min(room, MOST_GROWTH * design.n // stride), *weighed)
    return Subsample(whole.narrowed(rows).standing_for(1 / chances), thorough)


def subsample(dataset: Dataset, stride: int) -> Subsample:
    if stride not in dataset.kept:
        be, n = dataset.be, dataset.design.n
        dataset.kept[stride] = be.shortcut(lambda: _choose(dataset, stride)) or Subsample(
            dataset.narrowed(_even_rows(be, n, stride)).standing_for(float(stride)), False
        )
    return dataset.kept[stride]


class Either(Dataset):
    """The ``whole`` or, while ``sampled``, a subsample, with sums in the whole's precision.

    A compiled program then has one copy of all that follows from those sums.
    """

    def __init__(self, whole: Dataset, stride: int, sampled: Scalar) -> None:
        super().__init__(whole.design, whole.family, whole.offset)
        self.choices, self.sampled, self.totals = (whole, subsample(whole, stride).dataset), sampled, whole.totals

    def _ask[T](self, question: Callable[[Dataset], T]) -> T:
        def answer(sampled: int) -> Any:
            return self.be.cast_all(question(self.choices[sampled]))

        return answer(1) if self.sampled is True else self.be.switch(self.sampled * 1, answer, 2)

    def sweep[T](self, work: Callable[[Dataset], T], merge: Callable[[T, T], T], rows: int = 0, width: int = 0) -> T:
        return self._ask(lambda part: part.sweep(work, merge, rows, width))

    def hessian(self, theta: Array, dtype: DType, columns: Array | None = None) -> Array:
        return self._ask(lambda part: part.hessian(theta, part.be.dtype, columns))
