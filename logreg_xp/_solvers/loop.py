"""The default solver: L-BFGS, preconditioned by a model of the curvature, until the optimum is proved.

Each turn of the loop refreshes the model if it is stale, proposes a step, tries the proof if that
step is short, and otherwise takes it. With the exact Hessian at every turn this is Newton's method.
A plan has a few models, cheapest first, and each gives way to the next when it gets nowhere.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from .._backend import Array, Scalar, no
from .._model.objective import Objective, Point
from .._result import Status
from . import lbfgs
from .curvature import Curvature, Hessian, Orthant, Preconditioner
from .line_search import line_search
from .outcome import RUNNING, Outcome, Recorder
from .pace import Pace, Progress
from .plan import Plan
from .proof import Proof, prove
from .rounding import Rounding, summation_error
from .separation import find_runaway
from .verdict import Goal, Judge, Step, Verdict

#: The size of step down to which float32 will do: its gradient still has about three digits.
COARSE = 1e-4
#: Most fits end within this many steps, so separation is looked for only after them, or at the end.
USUAL_STEPS = 7


class State(NamedTuple):
    point: Point
    models: tuple[Any, ...]  # one for each slot; only that of ``choice`` means anything
    memory: lbfgs.Memory | None
    progress: Progress
    runaway: Array
    record: Array | None
    status: Scalar
    n_iter: Scalar = 0
    choice: Scalar = 0
    stale: Scalar = True
    gap: Scalar = 1.0
    last_step: Array = 0.0  # from the point to the answer


class _Solver:
    def __init__(self, objective: Objective, plan: Plan, goal: Goal, recorder: Recorder, start: Point) -> None:
        self.objective, self.be, self.goal, self.recorder = objective, objective.be, goal, recorder
        self.kinds, self.last = plan.models, len(plan.models) - 1
        self.paces = [Pace.of(kind) for kind in self.kinds]
        self.judge = Judge(objective, goal, float("inf") if self.kinds[-1].complete else self.kinds[-1].width + 1)
        # Fill these caches now. Under jit, a value that is first computed inside a loop cannot be used outside it.
        for stride in self.be.shortcut(list[int], [kind.stride for kind in self.kinds]):
            objective.thinned(stride)
        _ = objective.dataset.totals
        # Hessians share one slot of the state. A compiled plan has two at most, which become one program.
        self.slots = list(accumulate((not (type(a) is type(b) is Hessian) for a, b in pairwise(self.kinds)), initial=0))
        prepared = [self.be.with_blank(partial(self.build, slot), start, 0) for slot in range(self.slots[-1] + 1)]
        self.builders, self.blanks = zip(*prepared, strict=True)

    def kind(self, slot: int, choice: Scalar) -> Curvature:
        """The kind of model in use, given its slot."""
        if isinstance(choice, int) or self.slots.count(slot) == 1:
            return self.kinds[choice if isinstance(choice, int) else self.slots.index(slot)]
        return replace(self.kinds[0], sampled=choice == 0)

    def build(self, slot: int, point: Point, choice: Scalar) -> Any:
        return self.kind(slot, choice).build(self.objective, point)

    def ask[T](self, state: State, question: Callable[[Curvature, Any], T]) -> T:
        """``question(kind, model)`` for the model in use."""
        if not self.last:
            return question(self.kinds[0], state.models[0])
        slot, count = self.be.choose(state.choice, self.slots), len(self.builders)
        return self.be.switch(slot, lambda i: question(self.kind(i, state.choice), state.models[i]), count)

    def first_sound(self, slot: int, point: Point, old: tuple[Any, Scalar]) -> tuple[Any, Scalar]:
        """A new model for this slot, and the choice that goes with it. If none is sound, that is the next slot's."""

        def attempt(tried: tuple[Any, Scalar]) -> tuple[Any, Scalar]:
            model = self.builders[slot](point, tried[1])
            return model, tried[1] + (self.last > 0 and no(model.sound) & (tried[1] < self.last))

        if self.slots.count(slot) == 1:
            return attempt(old)
        end = self.slots.index(slot) + self.slots.count(slot)
        return self.be.loop(lambda s: (s[1] != s[2]) & (s[1] < end), lambda s: (*attempt(s[:2]), s[1]), (*old, -1))[:2]

    def refresh(self, state: State) -> State:
        """Build the model if it is stale, and then the next ones for as long as it is not sound."""
        if state.stale is False:
            return state
        be, choice, models = self.be, state.choice, list(state.models)
        for slot in range(len(models)):
            due = state.stale & (be.choose(choice, self.slots) == slot)
            models[slot], choice = be.when(due, partial(self.first_sound, slot, state.point), (models[slot], choice))
        state = self.turn_to(state, choice)._replace(models=tuple(models))
        progress = be.select(state.stale, state.progress._replace(age=0, drift=0.0), state.progress)
        # Past steps can only spoil a fresh model that measures every direction.
        memory = state.memory and lbfgs.forget(be, state.memory, state.stale & be.choose(choice, self.paces).complete)
        return state._replace(progress=progress, memory=memory)

    def turn_to(self, state: State, choice: Scalar) -> State:
        if not self.last:
            return state
        progress = self.be.select(choice != state.choice, Progress(), state.progress)
        return state._replace(choice=choice, progress=progress, stale=state.stale | (choice != state.choice))

    def verdict(self, state: State, step: Step, stuck: Scalar) -> tuple[Step, Verdict]:
        objective, point, judge, last = self.objective, state.point, self.judge, self.kinds[-1]
        if not self.goal.eps:
            return step, Verdict(True, step.size / self.goal.tol, gap_after=0.0)

        seen = summation_error(objective, point) if judge.proves else 0.0

        def by_proof(kind: Curvature, model: Any) -> Proof:
            rounding = Rounding(objective, point, model.diagonal, self.goal.eps, seen)
            head = kind.head(objective, model, point, step.move)
            rough = not all(each.complete for each in self.kinds)
            return prove(objective, point, head, rounding)._replace(head_step=head.step if rough else None)

        proof = self.ask(state, by_proof) if judge.proves else judge.estimate(step, objective.convex)
        if judge.beyond is not False and isinstance(last, Preconditioner):
            by_newton = partial(judge.by_newton, point, partial(last.solve, objective, state.models[-1]))
            step, proof = self.be.when(judge.beyond & (state.choice == self.last), by_newton, (step, proof))
        verdict = judge.verdict(point, step, proof, stuck)
        for index, kind in enumerate(self.kinds):
            if isinstance(kind, Orthant) and judge.proves:
                newton = partial(kind.newton_step, objective, state.models[self.slots[index]], point)
                due = (state.choice == index) & (verdict.excess <= 1)
                verdict = self.be.when(due, lambda old, newton=newton: judge.confirmed(point, newton(), old), verdict)  # type: ignore[misc]
        return step, verdict

    def with_separation(self, state: State, step: Step, sound: Scalar) -> State:
        """Look for a runaway as a fit ends or drags on. Only the last model can find every kind."""
        be, objective, point, status = self.be, self.objective, state.point, state.status
        on_last, passed = state.choice == self.last, status == Status.CONVERGED
        # If the proof passed without relying on a negligible penalty, an optimum exists.
        exists = passed & sound & (be.inner(objective.strength, objective.unpenalised) == 0)
        suspect = (
            self.judge.may_separate & no(exists) & ((status != RUNNING) | (state.stale & (state.n_iter >= USUAL_STEPS)))
        )

        def from_head(_: object) -> tuple[Array, Array]:
            head = self.kinds[-1].head(objective, state.models[-1], point, step.move)
            return be.select(self.judge.beyond, step.move, head.step), head.flat_part(point.theta)

        def look(_: object) -> tuple[Scalar, Array]:
            move, flat = be.when(not self.last or on_last, from_head, (step.move, point.theta * 0.0))
            # Conjugate gradients, and a fit that is stuck, leave more than rounding in the step.
            loose = (status == Status.PRECISION) | (self.judge.beyond & on_last & (step.size < 10 * be.eps**0.5))
            return find_runaway(objective, point.theta, move, flat, loose)

        separated, runaway = be.when(suspect, look, (False, state.runaway))
        going = be.select(state.n_iter < self.goal.max_iter, RUNNING, Status.MAX_ITER)
        status = be.select(suspect & passed & no(on_last | sound), going, status)
        return state._replace(status=be.select(separated, Status.SEPARATED, status), runaway=runaway)

    def turn(self, state: State) -> State:
        be, objective = self.be, self.objective
        state = self.refresh(state)
        point, pace = state.point, be.choose(state.choice, self.paces)
        move = self.ask(state, lambda kind, model: kind.step(objective, model, point, state.memory))
        step = Step.of(objective, point, move)

        stuck = pace.is_stuck(state.progress, step) | (
            not (self.goal.patient or state.models[self.slots[state.choice]].sound)
        )
        spent = state.n_iter >= self.goal.max_iter
        judged = (step.size <= pace.ready(be, self.goal, state.progress)) | stuck | spent
        step, verdict = be.when(judged, lambda _: self.verdict(state, step, stuck), (step, Verdict()))
        hopeless = (state.choice == self.last) & (stuck | verdict.drowned | verdict.refuted)
        status = be.select(hopeless, Status.PRECISION, be.select(spent, Status.MAX_ITER, RUNNING))
        again = verdict.outdated & no(state.stale)
        status = be.select(verdict.excess <= 1, Status.CONVERGED, be.select(again, RUNNING, status))
        state = state._replace(status=status)
        if self.judge.may_separate is not False:
            state = self.with_separation(state, step, verdict.sound)

        moves = (state.status == RUNNING) & no(again)
        state = self.counted(state, step, verdict, moves, (state.status == Status.CONVERGED) & no(spent))
        state = be.when(moves, lambda state: self.advance(state, pace, step, verdict, stuck), state)
        return state._replace(stale=state.stale | again)

    def counted(self, state: State, step: Step, verdict: Verdict, moves: Scalar, ends: Scalar) -> State:
        """Record the step. The last is too short to need a search, and is taken if the proof still holds after it."""
        be, point, record = self.be, state.point, state.record
        counts, taken = moves | ends, ends & (verdict.gap_after < 1)
        if self.recorder.active:
            record = be.when(counts, lambda old: self.recorder.note(self.objective, old, state.n_iter, point), record)
        last = state.last_step if taken is False else be.select(taken, step.move, state.last_step)
        gap = be.select(taken, verdict.gap_after, verdict.gap)
        return state._replace(last_step=last, gap=gap, record=record, n_iter=state.n_iter + counts)

    def advance(self, state: State, pace: Pace, step: Step, verdict: Verdict, stuck: Scalar) -> State:
        """Take the step, learn from it, and decide what becomes of the model."""
        be, objective, start = self.be, self.objective, state.point
        # Curvature falls as the fit improves, so a long Newton step is too short. Try a longer one first.
        newton = objective.lasso is None and pace.complete & state.stale
        first = be.select(newton, 1 + be.minimum(step.size, 1.0) ** 1.5, 1.0)
        first = objective.safe_length(start.theta, step.move, first)
        point, length = line_search(objective, start, step.move, step.gain, first)
        memory = state.memory and lbfgs.learn(objective, state.memory, start, point)

        progress = pace.after(be, state.progress, step, verdict, length, point.cost)
        stale = pace.is_stale(be, self.goal, progress, step, verdict, length < first) | (length == 0)
        unprovable = verdict.given & (verdict.gap > 0.5) & (state.progress.ready < float("inf"))
        unconfirmed = (verdict.excess <= 1) | verdict.refuted
        failed = stuck | verdict.drowned | unprovable | unconfirmed | pace.is_spent(be, self.goal, progress, step)
        state = state._replace(point=point, memory=memory, progress=progress, stale=stale)
        return self.turn_to(state, state.choice + (failed & (state.choice < self.last)))


def _coarse_steps(solver: _Solver, plan: Plan, state: State) -> State:
    """Take the long steps on a float32 copy of the rows. The short ones, and the proof, need X itself."""
    be, narrow = solver.be, solver.objective.narrowed()
    rough = _Solver(narrow, plan, Goal(COARSE, solver.goal.max_iter), solver.recorder, state.point)
    last = narrow.be.cast_all(state)
    while last.status == RUNNING and not (plan.models[last.choice].complete or last.progress.idle > 1):
        last = rough.turn(last)
    point = solver.objective.evaluate(
        solver.objective.without_shift(solver.objective.kinks.inside(be.cast(last.point.theta + last.last_step)))
    )
    if not point.cost < state.point.cost:  # float32 cannot hold these columns.
        return state
    progress = Progress(steps=last.progress.steps, age=last.progress.age, drift=last.progress.drift)
    return be.cast_all(last)._replace(point=point, status=RUNNING, progress=progress)


def minimise(objective: Objective, start: Point, plan: Plan, goal: Goal, recorder: Recorder) -> Outcome:
    be, (k, d) = objective.be, objective.shape
    solver = _Solver(objective, plan, goal, recorder, start)
    status = be.select(be.flag(be.xp.all(be.xp.isfinite(start.gradient))), RUNNING, Status.INVALID_INPUT)
    memory = lbfgs.empty(be, plan.memory, k * d) if plan.memory else None
    state = State(start, solver.blanks, memory, Progress(), start.theta, recorder.blank(objective), status)
    if plan.coarse and solver.judge.proves and status == RUNNING and not solver.judge.may_separate:
        state = _coarse_steps(solver, plan, state)
    work = 4 * objective.dataset.work + (k * d) ** 2  # A turn makes a few passes, and may build a model.
    state = be.loop(
        lambda state: state.status == RUNNING, solver.turn, state._replace(last_step=start.theta * 0.0), work
    )

    gap = be.select((state.status == Status.SEPARATED) | objective.lacks_class, 1.0, state.gap)
    gap = be.select(solver.judge.proves and no(solver.judge.beyond), gap, float("nan"))

    def blame(_: Scalar) -> Scalar:
        diagonal = solver.ask(state, lambda _, model: model.diagonal)
        return Rounding(objective, state.point, diagonal, goal.eps).hardest_column()

    column = be.when(goal.eps > 0 and state.status == Status.PRECISION, blame, -1)
    norm = objective.gradient_norm(state.point.theta, state.point.gradient)
    theta = objective.moved(state.point.theta, state.last_step)
    return Outcome(theta, state.n_iter, norm, state.status, state.runaway, state.record, gap, column, state.point)
