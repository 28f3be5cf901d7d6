"""Whether a fit may end: its gap must be proved small, and its next step must hardly move any row."""

from typing import NamedTuple

from .._backend import Array, Backend, Scalar, no
from .._model.dataset import Dataset
from .._model.likelihood import weighted
from .._model.objective import Objective, Point
from .conjugate import Linear, newton_step
from .proof import Proof
from .separation import RUNNING_AWAY, can_separate

#: The most that a converged fit may be off: in its cost, relatively; and in log-odds and standard errors.
GAP, PROMISED = 1e-6, 0.01
#: The default ``tol``. The next step is only most of the way that is left, so it gets a fifth of the promise.
TOL = PROMISED / 5
#: Beyond these log-odds a change is measured relative to them.
FAR = 20.0


class Goal(NamedTuple):
    tol: Scalar
    max_iter: Scalar
    eps: float = 0.0
    """The precision of the coefficients that are handed back. 0 asks for no proof, as for a first guess."""
    gap: float = GAP
    separation: bool = True
    """Whether to look for separation."""
    patient: bool = True
    """Whether to go on with a model that is not sound. If not, the caller has a wider precision to try."""


class Step(NamedTuple):
    move: Array
    gain: Scalar  # the fall in the cost that its slope promises
    size: Scalar  # the square root of the relative gain: about its typical change in log-odds

    @classmethod
    def of(cls, objective: Objective, point: Point, move: Array) -> "Step":
        gain = objective.gain(point.theta, point.gradient, move)
        return cls(move, gain, (abs(gain) / (abs(point.cost) + objective.be.tiny)) ** 0.5)


class Verdict(NamedTuple):
    """The default is that of a point that was not judged."""

    given: Scalar = False
    excess: Scalar = float("inf")  # how many times too far from the optimum the point seems; it passes at 1
    gap: Scalar = 1.0
    gap_after: Scalar = 1.0  # the gap once the step is taken
    drowned: Scalar = False  # rounding error alone is larger than a promise allows
    sound: Scalar = False
    outdated: Scalar = False  # the model must be built again before it can give a verdict
    refuted: Scalar = False  # the model's own steps have missed a direction in which rows have far to go


def gap_allowed(be: Backend, tol: Scalar, gap: Scalar = GAP) -> Scalar:
    looser = be.maximum(tol / TOL, 1.0)
    return gap * looser * looser


def largest_change(objective: Objective, theta: Array, move: Array, enough: Scalar) -> tuple[Scalar, ...]:
    """The most that a move changes any row's log-odds, the same relative beyond `FAR`, and the sum of squares.

    A change below ``enough`` stands for the relative one too, which saves a product.
    """
    be, xp, totals = objective.be, objective.be.xp, objective.dataset.totals
    if objective.dataset.family.softmax:  # A class without weight is no rival: let it move with the commonest.
        move = xp.take(move, xp.where(totals > 0, be.arange(theta.shape[0]), xp.argmax(totals)), axis=0)

    def work(block: Dataset) -> tuple[Scalar, ...]:
        family = block.family
        changes = family.log_odds(block.design.matvec(move))
        changes = changes if family.weights is None else xp.where(family.weights > 0, changes, 0.0)
        by_row = xp.max(changes, axis=0) if family.softmax else changes
        whole = be.scalar(xp.max(by_row))

        def relative(_: Scalar) -> Scalar:
            return FAR * be.scalar(xp.max(changes / xp.clip(family.log_odds(block.scores(theta)), FAR, xp.inf)))

        return whole, be.when(whole > enough, relative, whole), be.inner(weighted(by_row, family.weights), by_row)

    return objective.dataset.sweep(work, lambda a, b: (be.maximum(a[0], b[0]), be.maximum(a[1], b[1]), a[2] + b[2]))


class Judge:
    """Holds a point to every promise."""

    def __init__(self, objective: Objective, goal: Goal, capacity: float) -> None:
        """``capacity`` is the most unpenalised columns that a proof can solve for."""
        be = self.be = objective.be
        self.objective, self.tol, self.loose = objective, goal.tol, be.maximum(goal.tol, TOL)
        self.proves = goal.eps > 0 and objective.plain
        self.may_separate = self.proves and goal.separation and can_separate(objective)
        #: Whether Newton's step must stand in for a proof: the cost is not convex, or too much is unpenalised.
        self.beyond = not objective.convex or (
            self.proves and capacity < objective.shape[1] and be.scalar(be.xp.sum(objective.unpenalised)) > capacity
        )
        self.mean_weight = be.scalar(be.xp.sum(objective.dataset.totals)) / objective.dataset.design.n + be.tiny
        # A class without weight leaves no optimum to prove, but the others are still fitted.
        self.allowed = be.select(objective.lacks_class, 1.0, gap_allowed(be, goal.tol, goal.gap))

    def estimate(self, step: Step, trusted: bool = True) -> Proof:
        """What stands in for a proof where there can be none: the fall that a ``trusted`` step promises."""
        gap = step.size * step.size if trusted else 1.0
        return Proof(gap, abs(step.gain) / 2, 0.0, 0.0, 0.0, step.move * 0.0, 0.0, False)

    def by_newton(self, point: Point, precondition: Linear, found: tuple[Step, Proof]) -> tuple[Step, Proof]:
        """Newton's step and its estimate in place of the model's step and its proof, if it can be solved for."""
        move, solved = newton_step(self.objective, point, precondition)
        step, error = Step.of(self.objective, point, move), found[1].score_error
        # Rounding the coefficients still counts. No row's curvature exceeds its loss.
        share, guess = error * error / 2, self.estimate(step)
        guess = guess._replace(gap=guess.gap + share, noise=point.loss * share, score_error=error)
        guess = guess._replace(head_step=None if found[1].head_step is None else move)
        return self.be.select(solved, (step, guess), found)

    def _measure(self, point: Point, step: Step, proof: Proof, tol: Scalar) -> tuple[Scalar, Scalar]:
        """How many times too far the step moves some row, and the gap after it."""
        be, objective = self.be, self.objective
        # A rough model's step may fall short, so stretch it to the distance that the proof leaves open.
        # The ridge's part of that distance is tripled, because no row's curvature was measured for it.
        stretch = (2 * (proof.quadratic + 8 * proof.tail) / (abs(step.gain) + 2 * proof.noise + be.tiny)) ** 0.5
        limit = tol / be.maximum(stretch * (TOL / PROMISED), 1.0) + be.tiny
        whole, change, squares = largest_change(objective, point.theta, step.move + proof.noise_step, limit)
        # A row's curvature is at most 1, and at most its loss, which bounds what the step can add to the cost.
        rise = be.select(whole < 0.1, be.minimum(squares, 1.2 * point.loss * whole * whole), squares)
        rise += be.inner(objective.ridge * step.move, step.move) + 2 * be.maximum(-step.gain, 0.0)
        excess = be.maximum(change / limit, be.select(self.may_separate, whole / RUNNING_AWAY, 0.0))
        if proof.head_step is not None:
            allowed = self.loose * (PROMISED / TOL)
            excess = be.maximum(excess, largest_change(objective, point.theta, proof.head_step, allowed)[1] / allowed)
        return excess, proof.gap + rise / (2 * abs(point.cost) + be.tiny)

    def confirmed(self, point: Point, move: Array, verdict: Verdict) -> Verdict:
        """A verdict that has passed, unless this step of Newton's would move some row by more than is promised."""
        allowed = self.loose * (PROMISED / TOL)
        excess = largest_change(self.objective, point.theta, move, allowed)[1] / allowed
        refuted = no(excess <= 1)
        return verdict._replace(excess=self.be.select(refuted, 2.0, verdict.excess), refuted=refuted)

    def verdict(self, point: Point, step: Step, proof: Proof, stuck: Scalar) -> Verdict:
        be, allowed, promised = self.be, self.allowed, self.loose * (PROMISED / TOL)
        # Once the gradient is mostly rounding error, a tol below the default cannot be met, so the default applies.
        at_floor = stuck | (step.gain <= 2 * proof.noise)
        tol = be.select(at_floor, self.loose, self.tol)
        # A cost that is g above its minimum leaves each coefficient within sqrt(2 g) standard errors.
        errors = be.select(self.may_separate, (2 * proof.quadratic) ** 0.5 + (2 * proof.noise) ** 0.5, 0.0)
        # The step may miss a direction that only one row determines. The ridge's part of the gap bounds its error.
        errors = be.maximum(errors, (2 * be.maximum(proof.tail - step.gain, 0.0) / self.mean_weight) ** 0.5)
        excess = be.maximum((proof.gap / allowed) ** 0.5, be.maximum(errors, proof.score_error) / promised)
        excess = be.maximum(excess, be.select(proof.linear < 1, proof.linear / allowed, 0.0))
        excess = be.select(proof.outdated, float("inf"), excess)
        excess, after = be.when(excess <= 1, lambda _: self._measure(point, step, proof, tol), (excess, 1.0))
        drowned = at_floor & (proof.noise > allowed * abs(point.cost))
        after = be.select(after <= allowed, after, 1.0)
        return Verdict(True, excess, proof.gap, after, drowned, proof.sound, proof.outdated)
