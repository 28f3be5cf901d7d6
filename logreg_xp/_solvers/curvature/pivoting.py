"""Minimising a quadratic that has kinks, by block pivoting.

Once it is known which coefficients sit at a kink, and on which side of zero the others are, the
minimum is the solution of a linear system. So guess that, solve, pin whatever has passed a kink, free
whatever is pulled off one, and solve again. Each row of the arrays here is a problem of its own, and
all rows share one Hessian.
"""

from typing import NamedTuple

from ..._backend import Array, Backend, Scalar, no
from ..._model.kinks import Kinks

#: The first rounds both fix unknowns at their kinks and release others. Later ones release only if none needs fixing.
RASH = 3
#: Until this round, every unknown that passes a kink is fixed there. That can cycle, so later rounds stop at the first.
BOLD = 16
#: The limit on rounds. A step that is cut short still descends, and the next one carries on.
MOST = 60


class Quadratic(NamedTuple):
    """A Hessian H, in units that make its diagonal about 1.

    ``move @ table`` is ``H move``, the gradient that a move uses up. If the table is swept, those two change
    places for the last unknowns, and only unknowns that join or leave these need a linear solve.
    """

    table: Array
    scale: Array  # a power of two for each unknown, so that a change of units is exact
    live: Array  # 0 for each unknown that is to stay where it is; else 1
    swept: Array | None = None

    @classmethod
    def of(cls, be: Backend, hessian: Array, ridge: Array, live: Array, jitter: float) -> "Quadratic":
        """The ``hessian`` is overwritten. It may be singular, so it gets a ``jitter`` relative to its diagonal."""
        xp, diagonal = be.xp, be.xp.linalg.diagonal(hessian) + ridge
        live = live * be.cast(diagonal > 0, live.dtype)
        scale = 2.0 ** xp.round(-0.5 * xp.log2(diagonal * live + (1 - live)))
        hessian *= scale * live
        hessian *= (scale * live)[:, None]
        return cls(
            be.add_diagonal(hessian, (ridge + jitter * diagonal) * live * scale * scale + (1 - live)), scale, live
        )

    def sweep(self, be: Backend, count: int) -> "Quadratic":
        """Sweep the last ``count`` unknowns, which overwrites the table. It pays if it is used many times."""
        table, cut = self.table, self.table.shape[0] - count
        lower = be.cholesky(table[cut:, cut:], be.zeros((count,)))
        if cut:
            half = be.solve_lower(lower, table[cut:, :cut])
            table[:cut, :cut] -= be.gram(half.T)
            table[cut:, :cut] = be.solve_lower(lower, half, transposed=True)
        table[cut:, cut:] = be.cho_inverse(lower)
        table[:cut, cut:] = -table[cut:, :cut].T
        return self._replace(swept=be.arange(table.shape[0]) >= cut)


class _Guess(NamedTuple):
    free: Array
    side: Array  # the sign that a free unknown must keep, or 0 if it has no kink at zero
    pin: Array  # where one that is not free sits


class _Search(NamedTuple):
    guess: _Guess
    inputs: Array  # those of the table that need no solve,
    outputs: Array  # and its product with them
    move: Array  # the best so far that keeps to its guess
    left: Array  # the gradient after that move
    rounds: Scalar = 0
    done: Scalar = False


class _Pivoting:
    def __init__(self, be: Backend, quadratic: Quadratic, kinks: Kinks, start: Array, gradient: Array) -> None:
        self.be, self.quadratic, self.kinks, self.start, self.gradient = be, quadratic, kinks, start, gradient
        self.kinked = be.cast(kinks.lasso > 0, start.dtype)

    def guess_at(self, theta: Array) -> _Guess:
        return _Guess(~self.kinks.holds(theta), self.be.xp.sign(theta) * self.kinked, theta)

    def solve(self, search: _Search) -> _Search:
        """The search with the move that its guess calls for, whether or not that keeps to the guess."""
        be, xp, (free, side, pin), (table, _, _, swept) = self.be, self.be.xp, search.guess, self.quadratic
        known = xp.where(free, self.gradient - self.kinks.lasso * side, pin - self.start)
        changed = free if swept is None else free ^ swept
        inputs = xp.where(changed, 0.0, known)
        outputs = search.outputs + be.sparse_product(inputs - search.inputs, table)
        solved = be.solve_within(table, changed, known - outputs, swept is None)
        found = xp.where(changed, solved, outputs + be.sparse_product(solved, table))
        move, left = xp.where(free, found, known), self.gradient - xp.where(free, known, found)
        return _Search(search.guess, inputs, outputs, move, left, search.rounds + 1, True)

    def fall(self, search: _Search) -> Array:
        gains = (self.gradient + search.left) * search.move / 2 - self.kinks.rise(self.start, search.move)
        return self.be.xp.sum(gains, axis=1)[:, None]

    def improve(self, old: _Search, slack: Array, enough: Scalar) -> _Search:
        be, xp, kinks, (free, side, pin) = self.be, self.be.xp, self.kinks, old.guess
        new = self.solve(old)
        target = self.start + new.move
        stop, pull = kinks.inside(xp.where(side * target < 0, 0.0, target)), kinks.steepest(pin, new.left)
        leaving, entering = free & (stop != target), ~free & (abs(pull) > slack)
        if be.shortcut(lambda: not xp.any(leaving | entering)):
            return new
        valid, careful = ~xp.any(leaving, axis=1)[:, None], old.rounds >= BOLD
        fall, best = self.fall(new), self.fall(old)
        share = be.cast(valid & ((fall > best) | careful | ~xp.any(entering, axis=1)[:, None]), target.dtype)

        def to_first_kink(_: object) -> tuple[Array, Array]:
            here = self.start + old.move
            reach = xp.where(leaving, (stop - here) / xp.where(leaving, target - here, 1.0), 1.0)
            first = xp.min(reach, axis=1)[:, None]
            return xp.clip(first, 0.0, 1.0), leaving & (reach <= first)

        share, leaving = be.when(careful, to_first_kink, (share, leaving))
        entering = entering & (valid | (old.rounds < RASH)) & ~(valid & (fall > enough))
        pin = xp.where(leaving, stop, pin)
        side = xp.where(entering, xp.sign(xp.where(pin == 0, pull, pin)) * self.kinked, side)
        move, left = (
            xp.where(share == 1, b, a + share * (b - a)) for a, b in ((old.move, new.move), (old.left, new.left))
        )
        move = xp.where(leaving & careful, pin - self.start, move)
        guess, unsettled = _Guess((free & ~leaving) | entering, side, pin), xp.any(leaving | entering, axis=1)[:, None]

        def from_best(guess: _Guess) -> _Guess:
            best = self.guess_at(kinks.moved(self.start, move, be.eps))
            return _Guess(*(xp.where(unsettled, *pair) for pair in zip(best, guess, strict=True)))

        guess = be.when(new.rounds == BOLD, from_best, guess)
        return new._replace(guess=guess, move=move, left=left, done=no(be.flag(xp.any(unsettled))))


def minimise_quadratic(
    be: Backend, quadratic: Quadratic, kinks: Kinks, start: Array, gradient: Array, noise: float, enough: Scalar
) -> tuple[Array, Array]:
    """The moves m that minimise ``m·Hm / 2 - gradient·m`` plus the kinks at ``start + m``, and each ``Hm``.

    A pull of less than ``noise`` times the gradient frees nothing. Nor does any pull, once the value has
    fallen by ``enough``.
    """
    xp, (_, scale, live, _) = be.xp, quadratic
    gradient, bounds = gradient * (scale * live), kinks.bounds
    kinks = Kinks(xp, kinks.lasso * (scale * live), bounds and (bounds[0] / scale, bounds[1] / scale))
    pivoting, zeros, slack = (
        _Pivoting(be, quadratic, kinks, start / scale, gradient),
        gradient * 0.0,
        noise * abs(gradient),
    )
    search = be.loop(
        lambda search: no(search.done) & (search.rounds < MOST),
        lambda search: pivoting.improve(search, slack, enough),
        _Search(pivoting.guess_at(pivoting.start), zeros, zeros, zeros, gradient),
    )
    return search.move * scale, (gradient - search.left) / scale
