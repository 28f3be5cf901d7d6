"""Solving a stretch of a path: several strengths at once, on one working set and with one Hessian.

Each strength is a *lane*: a row of the arrays here, whose columns are the working set's unknowns.
One product with X then serves all lanes, and one NumPy call does the work of ten.
"""

from functools import cached_property
from typing import Any, NamedTuple

from ..._backend import Array
from ..._model import likelihood
from ..._model.dataset import Dataset, add_each, block_scores
from ..._model.design import Design
from ..._model.factor import rounding_level
from ..._model.kinks import Kinks
from ..._model.objective import Objective
from ..curvature.pivoting import Quadratic, minimise_quadratic
from ..curvature.working_set import FAR_FALL, flatten, live

#: Relative to the Hessian's diagonal. Less would leave too few digits in its inverse where columns are repeated.
JITTER = 1e-12
#: Steps on one Hessian. A lane that needs more is better served by a new one.
STEPS = 6
#: The most entries of X to copy for a working set, unless they are under a quarter of it.
COPIED = 2**22
#: A step that earns less than this share of what it promised narrows its trust region, to this radius at most.
POOR, RADIUS = 0.25, 2.0


class Lanes(NamedTuple):
    number: Array  # of each lane in its stretch
    alpha: Array  # (lanes, 1)
    theta: Array
    stiffness: Array  # (lanes, 1): the curvature along the last step, over the Hessian's
    radius: Array  # (lanes, 1): the most that a step may change the log-odds through any one coefficient
    cost: Array  # (lanes, 1)
    gradient: Array
    move: Array  # the next step
    used: Array  # the gradient that the Hessian expects that step to use up
    gain: Array  # (lanes, 1): the fall in the cost that its slope promises
    n_iter: Array

    def where(self, xp: Any, mask: Array) -> "Lanes":
        (index,) = xp.nonzero(mask)
        return self if index.shape == mask.shape else self.take(xp, index)

    def take(self, xp: Any, index: Array) -> "Lanes":
        return Lanes(*(xp.take(field, index, axis=0) for field in self))

    @classmethod
    def joined(cls, xp: Any, parts: list["Lanes"]) -> "Lanes":
        lanes = parts[0] if len(parts) == 1 else cls(*map(xp.concat, zip(*parts, strict=True)))
        return lanes if len(parts) == 1 else lanes.take(xp, xp.argsort(lanes.number))


class Stretch:
    """``whole`` has the penalty of strength 1. The Hessian is taken at ``anchor``, and swept on the last ``swept``.

    A ``rough`` one is summed in float32, which will not do for a proof.
    """

    def __init__(self, whole: Objective, unknowns: Array, anchor: Array, alpha: float, swept: int, rough: bool) -> None:
        be, xp, (k, d) = whole.be, whole.be.xp, whole.shape
        self.whole, self.be, self.k, self.unknowns = whole, be, k, unknowns
        self.rows, self.places = whole.dataset, unknowns  # the columns to work on, and the unknowns among theirs
        columns, design = xp.sort(xp.unique_values(unknowns % d)), whole.dataset.design
        entries = design.n * columns.shape[0]
        if 4 * columns.shape[0] < 3 * d and (design.sparse or entries <= max(COPIED, design.size // 4)):
            self.rows = Dataset(design.restricted(columns), self.rows.family, self.rows.offset)
            self.places = unknowns // d * columns.shape[0] + xp.searchsorted(columns, unknowns % d)
        self.ridge = flatten(whole, whole.ridge, unknowns)
        self.kinks = whole.kinks.map(lambda table: flatten(whole, table, unknowns))
        self.anchor = self.tables(anchor[None, :])
        hessian = self.rows.hessian_of(self.anchor, xp.float32 if rough else be.dtype, self.places)
        jitter, hessian = 8 * rounding_level(be, hessian) + JITTER, be.cast(hessian)
        self.diagonal = xp.linalg.diagonal(hessian) * 1.0
        self.quadratic = Quadratic.of(be, hessian, alpha * self.ridge, live(whole, unknowns), jitter).sweep(be, swept)

    def tables(self, values: Array) -> Array:
        """The lanes' thetas, stacked so that their scores are those of one model on as many copies of the rows."""
        xp, k, d = self.be.xp, self.k, self.rows.design.p + 1
        tables = xp.reshape(self.be.scatter(values, self.places, k * d), (-1, k, d))
        return xp.reshape(xp.permute_dims(tables, (1, 0, 2)), (-1, d))

    def flat(self, tables: Array) -> Array:
        """A row for each lane, from such a stack."""
        xp, d = self.be.xp, tables.shape[1]
        return xp.reshape(xp.permute_dims(xp.reshape(tables, (self.k, -1, d)), (1, 0, 2)), (-1, self.k * d))

    def link(self, block: Dataset, tables: Array) -> tuple[Any, Any]:
        """The family of a copy of these rows for each lane, and its link."""
        xp, count = self.be.xp, tables.shape[0] // self.k

        def repeated(array: Array) -> Array:
            return array if count == 1 else xp.concat([array] * count, axis=-1)

        family, scores = block.family.subset(self.be, repeated), xp.reshape(block.design.matvec(tables), (self.k, -1))
        return family, family.link(scores if block.offset is None else scores + repeated(block.offset))

    def block_rows(self, count: int, design: Design) -> int:
        """Rows whose scores in ``count`` lanes stay in cache, yet outweigh their gradient on this design."""
        rows = max(block_scores(self.be) // (2 * count * self.k), 6 * design.p * design.n // (design.size + 1), 256)
        return 1 << rows.bit_length() - 1  # Blocks of each size are kept, so let there be few sizes.

    def kinks_at(self, alpha: Array) -> Kinks:
        return self.kinks._replace(lasso=alpha * self.kinks.lasso)

    def _evaluate(self, alpha: Array, theta: Array) -> tuple[Array, Array]:
        xp, tables, count = self.be.xp, self.tables(theta), theta.shape[0]

        def work(block: Dataset) -> tuple[Array, Array]:
            family, link = self.link(block, tables)
            losses = xp.sum(xp.reshape(family.losses(link), (count, -1)), axis=1)
            return losses, likelihood.gradient(block.design, family, link)

        loss, gradient = self.rows.sweep(work, add_each, self.block_rows(count, self.rows.design))
        push = self.ridge * theta
        penalty = xp.sum(push * theta / 2 + self.kinks.lasso * abs(theta), axis=1)
        return loss[:, None] + alpha * penalty[:, None], xp.take(
            self.flat(gradient), self.places, axis=1
        ) - alpha * push

    @cached_property
    def spreads(self) -> Array:
        return self.be.xp.take(self.rows.spreads(), self.places % (self.rows.design.p + 1)) + self.be.tiny**0.25

    def _proposed(self, lanes: Lanes) -> Lanes:
        be, xp, stiffness = self.be, self.be.xp, lanes.stiffness
        kinks, gradient = self.kinks_at(lanes.alpha / stiffness), lanes.gradient / stiffness
        if xp.any(lanes.radius < xp.inf):  # To the pivoting, a trust region is only a narrower pair of bounds.
            room = lanes.radius / self.spreads
            kinks = kinks._replace(bounds=(kinks.inside(lanes.theta - room), kinks.inside(lanes.theta + room)))
        move, used = minimise_quadratic(
            be, self.quadratic, kinks, lanes.theta, gradient, 100 * JITTER, FAR_FALL * lanes.cost
        )
        gain = stiffness * xp.sum(gradient * move - kinks.rise(lanes.theta, move), axis=1)[:, None]
        return lanes._replace(move=move, used=used * stiffness, gain=gain)

    def start(self, alpha: Array, theta: Array, n_iter: Array, radius: float) -> Lanes:
        (cost, gradient), ones = self._evaluate(alpha, theta), alpha * 0.0 + 1.0
        number = self.be.arange(alpha.shape[0])
        return self._proposed(
            Lanes(number, alpha, theta, ones, ones * radius, cost, gradient, theta, theta, cost, n_iter)
        )

    def _stepped(self, old: Lanes) -> Lanes:
        """Take each step unless it raises the cost, and learn from it how stiff the Hessian is and how far it holds."""
        be, xp = self.be, self.be.xp
        theta = self.kinks.moved(old.theta, old.move, be.eps)
        cost, gradient = self._evaluate(old.alpha, theta)
        expected = xp.vecdot(old.move, old.used)[:, None]
        ratio = xp.vecdot(old.move, old.gradient - gradient)[:, None] / (expected + be.tiny)
        stiffness = old.stiffness * xp.clip(ratio, 0.3, 2.0)
        new = old._replace(theta=theta, stiffness=stiffness, cost=cost, gradient=gradient, n_iter=old.n_iter + 1)
        # Two large costs cannot resolve a small fall, but the curvature can.
        earned = xp.where(old.gain > 1e-9 * cost, (old.cost - cost) / (old.gain - expected / 2 + be.tiny), 2 - ratio)
        if not xp.all((earned > POOR) & (old.radius == xp.inf)):
            longest = xp.max(abs(old.move) * self.spreads, axis=1)[:, None]
            poor = xp.clip(longest * xp.where(earned > 0, 0.5, 0.25), 0.0, RADIUS)
            grown = xp.where((earned > 0.75) & self.is_boxed(old)[:, None], 2 * old.radius, old.radius)
            kept = {
                name: xp.where(earned > 0, getattr(new, name), getattr(old, name))
                for name in ("theta", "stiffness", "cost", "gradient")
            }
            new = new._replace(radius=xp.where(earned > POOR, grown, poor), **kept)
        return self._proposed(new)

    def is_boxed(self, lanes: Lanes) -> Array:
        """Which steps are as long as their trust region allows, and so may be far too short."""
        xp, radius = self.be.xp, lanes.radius[:, 0]
        return radius < 0 if xp.all(radius == xp.inf) else xp.max(abs(lanes.move) * self.spreads, axis=1) > 0.9 * radius

    def finished(self, lanes: Lanes, short: Array) -> Lanes:
        """Take the steps that are so ``short`` that they need no look at where they lead."""
        taken = self.be.cast(short)
        theta = self.kinks.moved(lanes.theta, lanes.move * taken[:, None], self.be.eps)
        return lanes._replace(theta=theta, n_iter=lanes.n_iter + taken)

    def settle(self, lanes: Lanes, size: Array) -> Lanes:
        """Step until each lane's next step is below its ``size``, as in `Step`, or the Hessian has had its share."""
        xp, parked = self.be.xp, []
        for _ in range(STEPS):
            going = lanes.gain[:, 0] > xp.take(size, lanes.number) ** 2 * lanes.cost[:, 0]
            if not xp.any(going):
                break
            parked += [] if xp.all(going) else [lanes.where(xp, ~going)]
            lanes = self._stepped(lanes.where(xp, going))
        return Lanes.joined(xp, [*parked, lanes])
