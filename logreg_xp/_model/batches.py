"""Visiting the rows in small batches, in an order that every backend computes alike."""

from collections.abc import Callable
from functools import partial

from .._backend import Array, Backend, Scalar
from .dataset import Batch, Dataset

Learner = Callable[[Array, Batch], Array]

#: Entries of X that are gathered at once. One gather for many batches costs far less than one for each.
GATHERED = 2**16
#: A ring of no more rows than this would soon come back to its first order.
FEW_ROWS = 500
#: Odd multipliers, which permute the int32 values.
ODD = (0x7FEB352D, 0x46CA68B5, 0x2C1B3C6D)
INVERSES = tuple((pow(odd, -1, 2**32) + 2**31) % 2**32 - 2**31 for odd in ODD)


def _fold(values: Array) -> Array:
    """Mix the high bits of int32 values into the low ones. Doing it again undoes it."""
    return values ^ ((values >> 16) & 0xFFFF)


class Shuffler:
    """Orders n rows by a hash of their numbers, as the Array API has no random numbers.

    Few rows are sorted for each epoch. Many are sorted once, into a ring, and each place in the order gets a
    random seat on that ring. The ring then turns by one seat for each epoch, which gives every row new neighbours.
    """

    def __init__(self, be: Backend, n: int, seed: Scalar) -> None:
        self.be, self.n, rows = be, n, be.cast(be.arange(n), be.xp.int32)
        self.salt = _fold(_fold((rows[:1] + seed) * ODD[0] + 1) * ODD[1]) | 1
        self.hashes = _fold(rows * ODD[0]) * ODD[1]
        if n > FEW_ROWS:  # Sorting the hashes and undoing them is much quicker than an ``argsort``.
            ranked = be.xp.sort((self.hashes ^ self.salt) * ODD[2], stable=False)
            self.ring = _fold(((ranked * INVERSES[2]) ^ self.salt) * INVERSES[1]) * INVERSES[0]

    def order(self, epoch: Scalar) -> Array:
        xp = self.be.xp
        if self.n <= FEW_ROWS:
            return xp.argsort((self.hashes ^ (self.salt * (epoch + 1))) * ODD[2], stable=False)
        seats = self.ring - epoch % self.n
        return xp.take(self.ring, xp.where(seats < 0, seats + self.n, seats))


def _through_gathered(dataset: Dataset, rows: Array, size: int, learn: Learner, theta: Array) -> Array:
    """Copy some dense rows together, and learn from each batch of them in turn."""
    be, take, (count, rest) = dataset.be, dataset.be.xp.take, divmod(rows.shape[0], size)
    design, family = dataset.design.gathered(rows), dataset.family.subset(be, lambda array: take(array, rows, axis=-1))
    offset = None if dataset.offset is None else take(dataset.offset, rows, axis=-1)

    def step(length: int, index: Scalar, theta: Array) -> Array:
        of_X, of_others = be.slicers(index * size, length)
        batch = Batch(
            design.holding(of_X(design.X)), family.subset(be, of_others), None if offset is None else of_others(offset)
        )
        return learn(theta, batch)

    theta = be.repeat(count, partial(step, size), theta) if count else theta
    return step(rest, count, theta) if rest else theta


def through_batches(dataset: Dataset, order: Array, size: int, learn: Learner, theta: Array) -> Array:
    """Apply ``theta = learn(theta, batch)`` to the rows in this ``order``. The last batch may be short."""
    be, design = dataset.be, dataset.design
    group = size * (1 if design.sparse else max(GATHERED // (size * (design.p + 1)), 1))

    def through(rows: Array, theta: Array) -> Array:
        if design.sparse or (group == size and rows.shape[0] > dataset.block_rows):
            return learn(theta, dataset.take(rows))
        return _through_gathered(dataset, rows, size, learn, theta)

    if whole := design.n - design.n % group:
        groups = be.xp.reshape(order[:whole], (-1, group))
        # Under jit, a batch of sparse rows reads all the entries.
        work = 1000 * group // size + design.p + dataset.work * (design.n if design.sparse else group) // design.n
        theta = be.repeat(whole // group, lambda index, theta: through(groups[index, :], theta), theta, work)
    return through(order[whole:], theta) if whole < design.n else theta
