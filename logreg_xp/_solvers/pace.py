"""When to try the proof, when to build the curvature model again, and when to give it up for the next.

These rules decide only how long a fit takes. None of them can end one as converged.
"""

from typing import NamedTuple

from .._backend import Backend, Scalar, no
from .curvature import Curvature
from .verdict import Goal, Step, Verdict

#: Progress is poor if the steps shrink by less than this factor each.
POOR = 0.4
#: Within this factor of the next verdict a model is a few steps from the end.
NEARLY = 30.0
#: A model that has nearly finished may take this many times its budget.
OVERRUN = 3
#: After steps of this total size, some row's curvature has usually fallen to a third.
FAR_BACK = 0.3
#: A model that costs no more than this many steps is cheap enough to build at the first sign of need.
CHEAP = 4


class Progress(NamedTuple):
    """How the model in use has fared."""

    ready: Scalar = float("inf")  # the size of step at which to try the proof again
    steps: Scalar = 0.0  # one that had to be shortened counts as several, and one that cut the cost as fewer
    idle: Scalar = 0  # steps since the cost or the gain last fell beyond doubt
    least_cost: Scalar = float("inf")
    least_gain: Scalar = float("inf")
    age: Scalar = 0  # steps since the model was last built
    drift: Scalar = 0.0  # the sum of their sizes


class Pace(NamedTuple):
    """The settings of the `Curvature` in use, which under jit are traced, and the rules that read them."""

    complete: Scalar
    spread: Scalar
    patience: Scalar
    drift: Scalar
    budget: Scalar

    @classmethod
    def of(cls, kind: Curvature) -> "Pace":
        return cls(kind.complete, kind.spread, kind.patience, kind.drift, kind.budget)

    def ready(self, be: Backend, goal: Goal, progress: Progress) -> Scalar:
        """The size of step at which the proof is worth trying."""
        return be.minimum(be.maximum(goal.tol / self.spread, 10 * be.eps), progress.ready) if goal.eps else goal.tol

    def is_stuck(self, progress: Progress, step: Step) -> Scalar:
        """Whether the model has been built three times to no effect, or gives a step that is not a number."""
        return (progress.idle > 3 * self.patience + 1) | no(step.size < float("inf"))

    def after(self, be: Backend, old: Progress, step: Step, verdict: Verdict, length: Scalar, cost: Scalar) -> Progress:
        """The progress once this ``length`` of the step has led to this ``cost``."""
        gained = (cost < old.least_cost - 16 * be.eps * abs(cost)) | (2 * step.gain < old.least_gain)
        # A costly model would have to be built anew each time the cost halves, so such progress extends the budget.
        fall = be.select(old.least_cost < float("inf"), 1 - cost / (abs(old.least_cost) + be.tiny), 0.0)
        earned = 1.5 * be.maximum(fall, 0.0) * be.maximum(self.budget - 2 * CHEAP, 0)
        return Progress(
            be.select(verdict.given, step.size / (1.2 * be.minimum(verdict.excess, NEARLY)), old.ready),
            old.steps + 1 / be.minimum(length + 1 / NEARLY, 1.0) - earned,
            be.select(length > 0, be.select(gained, 0, old.idle + 1), old.idle + self.patience + 1),
            be.minimum(cost, old.least_cost),
            be.select(gained, step.gain, old.least_gain),
            old.age + 1,
            old.drift + step.size,
        )

    def _allowance(self, be: Backend, goal: Goal, progress: Progress, step: Step) -> Scalar:
        """The factor on the steps that a model may take. It is larger if few are left."""
        return be.select(step.size < NEARLY * self.ready(be, goal, progress), OVERRUN, 1)

    def is_stale(
        self, be: Backend, goal: Goal, progress: Progress, step: Step, verdict: Verdict, cut: Scalar
    ) -> Scalar:
        """Whether the model has earned its cost, has been left behind, and makes poor progress.

        ``cut`` says that the last step had to be shortened.
        """
        # A complete model also ages when a few rows move far, which the drift does not show.
        behind = (progress.drift > self.drift) | (self.complete & (verdict.given | (progress.age > 1)))
        poor = step.size >= progress.drift * POOR ** be.number(progress.age - 1)
        patience = self.patience * be.select(self.complete, 1, self._allowance(be, goal, progress, step))
        # Once the long steps are over, a model from before them is out of date, and a verdict may refuse it.
        far = progress.drift > be.maximum(FAR_BACK, 5 * step.size)
        misled = (far | cut) & self.complete & (progress.age >= self.patience - CHEAP)
        return misled | ((progress.age >= patience) & (far | (behind & poor)))

    def is_spent(self, be: Backend, goal: Goal, progress: Progress, step: Step) -> Scalar:
        """Whether the model's steps have cost as much as the next model would."""
        return progress.steps >= self.budget * self._allowance(be, goal, progress, step)
