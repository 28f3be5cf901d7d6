"""The walk from stretch to stretch: which strengths come next, where they start, and what may enter."""

from collections.abc import Iterator, Sequence
from math import ceil, inf, log
from typing import NamedTuple

from ..._backend import Array
from ..._model.objective import Objective
from ..curvature.working_set import demand, flatten, most_wanted, unflatten
from ..verdict import Goal
from .check import check
from .screen import screened
from .stretch import Lanes, Stretch

#: The most strengths in a stretch, and the most that its first may be over its last. Wider gaps get waypoints.
LANES, SPAN = 12, 2.2
#: The size of step, as in `Step`, at which a waypoint is close enough.
ROUGH = 0.01
#: A waypoint's Hessian may be taken this far along theta, where well-fitted rows still have some curvature.
TEMPERED = 0.7
#: The expected `demand` from which a coefficient joins the working set, and how many may beyond those in the model.
NEAR, NEWCOMERS = 0.85, 50
#: With this many rows for each coefficient the model is far from fitting them all, and a waypoint may be any way off.
ROWS_TO_LEAP = 6
#: Stretches in a row that prove nothing, after which the walk gives up.
FAILURES = 8


class Solved(NamedTuple):
    """Some strengths in a row, which are proved."""

    unknowns: Array
    theta: Array  # a row for each strength
    gap: Array
    n_iter: Array


class _Mark(NamedTuple):
    """A point that the walk has passed."""

    alpha: float
    theta: Array
    demand: Array


class Walk:
    """From ``theta`` through these falling strengths, for an ``objective`` whose penalty has strength 1."""

    def __init__(self, objective: Objective, theta: Array, alphas: Sequence[float], goal: Goal, capacity: int) -> None:
        """``capacity`` is the most coefficients in a working set."""
        self.whole, self.be, self.alphas, self.goal, self.capacity = objective, objective.be, alphas, goal, capacity
        self.columns, objective = screened(objective, theta, alphas[-1])
        self.objective, theta = objective, objective.restrict(theta, self.columns)
        xp, pull = objective.be.xp, self._pull(objective.dataset.loss_and_gradient(theta)[1])
        # At an optimum, the strength is the hardest pull on any coefficient that is still at zero.
        alpha = float(xp.max(xp.where(theta[:, :-1] != 0, 0.0, pull)))
        self.last = self.before = _Mark(alpha, theta, pull / (alpha + self.be.tiny))
        self.missed = pull < 0  # what was pulled in from outside the last working set
        self.radius = inf  # as in `Lanes`
        self.spread = 20.0  # a step's largest change in log-odds over its size, as last seen
        self.unfinished: tuple[Array, Lanes] | None = None

    def _pull(self, gradient: Array) -> Array:
        """The strength below which this gradient would pull each coefficient away from zero, if any holds it there."""
        pull = demand(self.objective, self.be.zeros(gradient.shape), gradient)
        return self.be.xp.where(pull == inf, 0.0, pull)

    def _ahead(self, alpha: Array) -> Array:
        """How many times the walk's last move lies ahead at each strength."""
        xp, last, before = self.be.xp, self.last.alpha, self.before.alpha
        return xp.clip(xp.log((last + self.be.tiny) / alpha) / (log(before / last) if before > last else inf), 0.0, 2.0)

    def _working_set(self, alpha: Array) -> Array | None:
        """What is in the model or is expected to enter by the last of these strengths, unless that is too much."""
        be, xp, objective, last, ahead = self.be, self.be.xp, self.objective, self.last, self._ahead(alpha)[-1, 0]
        if ahead > 0:
            expected = last.demand + xp.clip(last.demand - self.before.demand, 0.0, 1.0) * ahead
        else:
            expected = last.demand * (last.alpha / alpha[-1, 0])
        used = (last.theta[:, :-1] != 0) | (objective.lasso[:-1] == 0)
        if self.unfinished is not None:
            unknowns, lanes = self.unfinished
            used |= unflatten(objective, xp.max(abs(lanes.theta), axis=0), unknowns)[:, :-1] > 0
        priority = xp.where(used, inf, expected + be.cast(self.missed))
        n_used, n_wanted = (int(xp.count_nonzero(mask)) for mask in (used, priority > NEAR))
        count = max(min(n_wanted, 2 * n_used + NEWCOMERS, self.capacity), 1)
        return most_wanted(objective, priority, count) if n_used < 0.9 * self.capacity else None

    def _starts(self, alpha: Array, unknowns: Array) -> tuple[Array, Array]:
        """Each lane's theta and steps so far. A new lane goes on as the walk last moved, but not past a kink."""
        be, xp, objective = self.be, self.be.xp, self.objective
        here, behind = (flatten(objective, mark.theta, unknowns) for mark in (self.last, self.before))
        kinks = objective.kinks.map(lambda table: flatten(objective, table, unknowns))
        theta, n_iter = here + self._ahead(alpha) * (here - behind), be.zeros(alpha.shape[:1])
        theta = kinks.inside(xp.where((theta * here > 0) | (kinks.lasso == 0), theta, 0.0))
        if self.unfinished is None:
            return theta, n_iter
        old, lanes = self.unfinished
        places = flatten(objective, unflatten(objective, be.cast(be.arange(old.shape[0]) + 1), old), unknowns)
        kept = xp.take(xp.concat([lanes.alpha * 0.0, lanes.theta], axis=1), be.cast(places, old.dtype), axis=1)
        fresh = be.arange(alpha.shape[0] - kept.shape[0]) + kept.shape[0]
        return xp.concat([kept, xp.take(theta, fresh, axis=0)]), xp.concat([lanes.n_iter, xp.take(n_iter, fresh)])

    def _begin(self, alphas: Sequence[float], rough: bool = False) -> tuple[Stretch, Lanes] | None:
        """A stretch whose Hessian is that of its middle, and its lanes at their starts."""
        be, xp, objective, middle = self.be, self.be.xp, self.objective, len(alphas) // 2
        if (unknowns := self._working_set(alpha := be.array(alphas)[:, None])) is None:
            return None
        theta, n_iter = self._starts(alpha, unknowns)
        free = ~objective.kinks.map(lambda table: flatten(objective, table, unknowns)).holds(theta[middle, :])
        order = xp.argsort(be.cast(free), stable=True)  # The unknowns to sweep come last, and end with the intercepts.
        unknowns, theta = xp.take(unknowns, order), xp.take(theta, order, axis=1)
        anchor = theta[middle, :] * (TEMPERED if rough and self.radius < inf else 1.0)
        stretch = Stretch(objective, unknowns, anchor, alphas[middle], int(xp.count_nonzero(free)), rough)
        lanes = stretch.start(alpha, theta, n_iter, self.radius)
        return (stretch, lanes) if xp.all(xp.isfinite(lanes.gain)) else None

    def _reach(self, stretch: Stretch, lanes: Lanes, gradient: Array | None = None) -> None:
        """Note the last lane as the point that the walk has reached."""
        objective, alpha = self.objective, float(lanes.alpha[-1, 0])
        theta = unflatten(objective, lanes.theta[-1, :], stretch.unknowns)
        pull = self._pull(objective.dataset.gradient(theta) if gradient is None else gradient)
        self.before = self.last if alpha < self.last.alpha else self.before
        alpha = min(alpha, self.last.alpha or alpha)
        self.last, self.radius = _Mark(alpha, theta, pull / alpha), max(2 * float(self.be.xp.min(lanes.radius)), 1.0)

    def _solve(self, stretch: Stretch, lanes: Lanes) -> tuple[Solved, bool]:
        """The lanes up to the first that cannot be proved, and whether that one has stalled close to its optimum."""
        be, xp = self.be, self.be.xp
        aim = be.zeros(lanes.number.shape) + self.goal.tol / self.spread
        for _ in range(2):
            lanes = stretch.settle(lanes, aim)
            found, size = check(stretch, lanes, self.goal), xp.sqrt(abs(lanes.gain / lanes.cost))[:, 0]
            settled, passed = size <= aim, (found.excess <= 1) & found.complete
            if xp.any(telling := settled & (size > 0.01 * aim)):
                seen = float(xp.max(xp.where(telling, found.excess / (size + be.tiny), 0.0))) * self.goal.tol
                self.spread = min(max(1.3 * seen, self.spread / 2, 3.0), 1e3)
            if xp.all(passed | ~found.complete | ~settled):
                break
            aim = xp.where(passed | ~settled, inf, size / (2 * found.excess + be.tiny))
        lanes, count = stretch.finished(lanes, passed), int(xp.argmin(xp.concat([be.cast(passed), be.zeros((1,))])))
        self._reach(stretch, lanes, found.gradient)
        self.missed = found.missed[:, :-1] | (self.missed & (count == 0))
        self.unfinished = None if xp.all(passed) else (stretch.unknowns, lanes.where(xp, lanes.number >= count))
        stalled = count == 0 and bool(found.complete[0] & (size[0] < self.goal.tol / 1e3))
        return Solved(stretch.unknowns, lanes.theta[:count, :], found.gap[:count], lanes.n_iter[:count]), stalled

    def _waypoint(self, alpha: float) -> float:
        """The next strength on the way to this one. With plenty of rows, only the room for newcomers limits it."""
        xp, last, far = self.be.xp, self.last, self.last.alpha / alpha
        near, room = (
            last.alpha / far ** (1 / ceil(log(far) / log(SPAN))),
            2 * int(xp.count_nonzero(last.theta)) + NEWCOMERS,
        )
        pulls = xp.reshape(xp.where(last.theta[:, :-1] != 0, inf, last.demand), (-1,))
        if ROWS_TO_LEAP * min(room, pulls.shape[0]) > self.objective.dataset.design.n:
            return near
        share = 0.0 if room >= pulls.shape[0] else float(xp.min(xp.take(pulls, self.be.largest(pulls, room))))
        return max(min(near, share * last.alpha), alpha)

    def _approach(self, alpha: float) -> bool:
        """Go by waypoints until this strength is within reach. They need no proof, so their Hessians may be rough."""
        while self.last.alpha / alpha > SPAN:
            if leaps := (waypoint := self._waypoint(alpha)) < 0.99 * self.last.alpha / SPAN:
                self.before = self.last  # The last move says little of one so long.
            if (begun := self._begin([waypoint], rough=True)) is None:
                return False
            self._reach(begun[0], begun[0].settle(begun[1], self.be.zeros((1,)) + ROUGH))
            self.before = self.last if leaps else self.before
        return True

    @property
    def theta(self) -> Array:
        """The point that the walk has reached."""
        return self.whole.spread(self.last.theta, self.columns)

    def _in_whole(self, unknowns: Array) -> Array:
        d = self.objective.shape[1]
        return unknowns if self.columns is None else unknowns // d * self.whole.shape[1] + self.columns[unknowns % d]

    def __iter__(self) -> Iterator[Solved]:
        """The optima, for as long as they can be proved."""
        alphas, done, failures = self.alphas, 0, 0
        while done < len(alphas) and failures < FAILURES and self.last.alpha < inf and self._approach(alphas[done]):
            least = min(alphas[done], self.last.alpha) / SPAN
            if self.unfinished is not None:
                least = min(alphas[done] / SPAN, float(self.unfinished[1].alpha[-1, 0]))
            if (begun := self._begin([alpha for alpha in alphas[done : done + LANES] if alpha >= least])) is None:
                return
            solved, stalled = self._solve(*begun)
            if count := solved.gap.shape[0]:
                yield solved._replace(unknowns=self._in_whole(solved.unknowns))
            done, failures = done + count, FAILURES if stalled else 0 if count else failures + 1
