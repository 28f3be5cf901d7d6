"""Gradient ascent: ``w += learning_rate * sum x (y - σ(w·x))``, on all rows or batch by batch."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from .._backend import Array, Scalar, no
from .._model.batches import Shuffler, through_batches
from .._model.dataset import Batch, Dataset
from .._model.kinks import shrink
from .._model.objective import Objective, Point
from .._result import Status
from .outcome import Outcome, Recorder
from .separation import splits_classes

TOL = 1e-4
MAX_ITER = 1000


@dataclass(frozen=True)
class Batching:
    size: int | None
    average: bool
    shuffle: bool


class Schedule(NamedTuple):
    """The settings that may be traced."""

    learning_rate: Scalar | None
    seed: Scalar
    tol: Scalar
    max_iter: Scalar


class _Terms(NamedTuple):
    """The rate for a batch of some size, and its share of the penalty. NumPy is quickest with them in theta's shape."""

    rate: Array
    ridge: Array
    lasso: Array | None


#: theta, the epochs so far, the length of the last full gradient, and the history.
_State = tuple[Array, Scalar, Scalar, Array | None]


class _Ascent:
    def __init__(self, objective: Objective, schedule: Schedule, batching: Batching) -> None:
        self.objective, self.be, self.schedule, self.batching = objective, objective.be, schedule, batching
        self.n = objective.dataset.design.n
        self.size = min(batching.size or self.n, self.n)
        self.shuffler = Shuffler(self.be, self.n, schedule.seed) if batching.shuffle and self.size < self.n else None
        # An average divides by the weight that a batch of its size has on average.
        weight = self.be.scalar(self.be.xp.sum(objective.dataset.totals))
        self.scale = 1 / (weight + self.be.tiny) if batching.average else 1.0
        self.rate = self.safe_rate() if schedule.learning_rate is None else schedule.learning_rate
        self.terms = {rows: self._terms(rows / self.n) for rows in (self.n, self.size, self.n % self.size) if rows}

    def _terms(self, share: float) -> _Terms:
        blank, lasso = self.be.zeros(self.objective.shape), self.objective.lasso
        rate = self.rate * self.scale / share if self.batching.average else self.rate
        return _Terms(
            blank + rate, blank + self.objective.ridge * share, None if lasso is None else rate * share * lasso
        )

    def update(self, theta: Array, gradient: Array, terms: _Terms) -> Array:
        theta = theta + terms.rate * gradient
        return theta if terms.lasso is None else self.objective.kinks.inside(shrink(self.be.xp, theta, terms.lasso))

    def learn(self, theta: Array, batch: Batch) -> Array:
        terms = self.terms[batch.design.n]
        return self.update(theta, batch.gradient(theta) - terms.ridge * theta, terms)

    def full_gradient(self, recorder: Recorder, state: _State) -> tuple[Array, Scalar, Array | None]:
        """The gradient on all rows, its length as ``tol`` measures it, and the history with this point."""
        (theta, n_iter, _, record), objective = state, self.objective
        if recorder.active:
            point = objective.evaluate(theta)
            gradient, record = point.gradient, recorder.note(objective, record, n_iter, point, self.scale)
        else:
            gradient = objective.dataset.gradient(theta) - self.terms[self.n].ridge * theta
        return gradient, objective.gradient_norm(theta, gradient) * self.scale, record

    def epoch(self, recorder: Recorder, state: _State) -> _State:
        be, (theta, n_iter, norm, record) = self.be, state
        if self.size == self.n:
            gradient, norm, record = self.full_gradient(recorder, state)
            return self.update(theta, gradient, self.terms[self.n]), n_iter + 1, norm, record
        # With ``tol=0`` batches run for all their epochs, and only the last gradient is reported.
        needed = recorder.active or (self.schedule.tol > 0) | (n_iter + 1 == self.schedule.max_iter)
        norm, record = be.when(needed, lambda _: self.full_gradient(recorder, state)[1:], (norm, record))
        order = self.shuffler.order(n_iter) if self.shuffler else be.arange(self.n)
        return through_batches(self.objective.dataset, order, self.size, self.learn, theta), n_iter + 1, norm, record

    def safe_rate(self) -> Scalar:
        """One over a bound on any batch's curvature, at which no step can raise that batch's cost."""
        be, xp, objective = self.be, self.be.xp, self.objective
        ones = be.zeros((1, objective.shape[1])) + 1.0

        def lengths(block: Dataset) -> tuple[Scalar, Scalar]:
            squares, weights = block.design.squared().matvec(ones), block.family.weights
            squares = squares if weights is None else squares * weights
            return be.scalar(xp.sum(squares)), be.scalar(xp.max(squares))

        total, longest = objective.dataset.sweep(
            lengths, lambda a, b: (a[0] + b[0], be.maximum(a[1], b[1])), width=objective.shape[1]
        )
        variance = 0.25 if objective.shape[0] == 1 else 0.5
        bound = variance * (total if self.size == self.n else longest * self.n) + be.scalar(xp.max(objective.ridge))
        return 1 / (bound * (self.scale if self.batching.average else self.size / self.n) + be.tiny)

    def diverged(self, start: Point, end: Point) -> Scalar:
        """The gradient is bounded, so too large a rate mostly makes the cost swing instead of overflow."""
        slack = 1 + self.be.eps**0.5
        if self.size < self.n:  # Batches are noisy at any rate, so only a clear loss counts.
            return no(end.cost <= 2 * start.cost)
        following = self.objective.evaluate(self.update(end.theta, end.gradient, self.terms[self.n]))
        last = self.objective.evaluate(self.update(following.theta, following.gradient, self.terms[self.n]))
        return no(
            (end.cost <= start.cost * slack)
            & (following.cost <= end.cost * slack)
            & (last.cost <= following.cost * slack)
        )


def ascend(objective: Objective, theta: Array, schedule: Schedule, batching: Batching, recorder: Recorder) -> Outcome:
    """Run epochs up to the first whose full gradient, taken before it, has a norm of at most ``tol``."""
    be, xp, ascent = objective.be, objective.be.xp, _Ascent(objective, schedule, batching)
    tol, max_iter = schedule.tol, schedule.max_iter
    start = objective.evaluate(theta)
    valid = be.flag(xp.all(xp.isfinite(start.gradient)))

    theta, n_iter, norm, record = be.loop(
        lambda state: (state[2] > tol) & (state[1] < max_iter),
        partial(ascent.epoch, recorder),
        (theta, 0, be.select(valid, float("inf"), float("nan")), recorder.blank(objective)),
        objective.dataset.work + 1000 * (ascent.n // ascent.size),
    )

    unfinished = be.select(ascent.diverged(start, objective.evaluate(theta)), Status.DIVERGED, Status.MAX_ITER)
    status = be.select(norm <= tol, Status.CONVERGED, unfinished)
    status = be.select(splits_classes(objective, theta), Status.SEPARATED, status)
    return Outcome(theta, n_iter, norm, be.select(valid, status, Status.INVALID_INPUT), theta, record)
