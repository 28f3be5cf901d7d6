"""One lasso fit with many columns: by first-order steps where those are quick, and otherwise by walking its path."""

from dataclasses import replace

from .._backend import Array
from .._model.objective import Objective, Point
from .._result import Status
from .costs import MAX_SIDE
from .curvature import Orthant, WorkingSet
from .curvature.working_set import demand, unflatten
from .loop import minimise
from .outcome import Outcome, Recorder
from .path import Walk
from .plan import Plan
from .separation import can_separate
from .verdict import Goal

#: The path solver takes fewer steps than this at one strength, so a ``max_iter`` this high cannot bind.
WALK_STEPS = 100
#: Newton's steps are quicker than a walk if the coefficients that are pulled in, times the classes, are this few.
FEW = 200
#: Once the loss is below this share of the cost, most rows have no curvature, and first-order steps crawl.
FITTED = 0.3
#: The bytes that the four matrices of a working set may take, unless X has more.
SPARE = 80e6


def can_walk(objective: Objective, goal: Goal) -> bool:
    """A walk needs float64 and an L1 term. It takes many small steps, so a low ``max_iter`` rules it out."""
    be = objective.be
    if objective.lasso is None or not objective.plain or be.eps > 1e-10 or 0 <= goal.max_iter < WALK_STEPS:
        return False
    return bool(be.xp.any(objective.lasso > 0)) and not objective.lacks_class


def path_capacity(objective: Objective) -> int:
    """The most coefficients for a path to walk with. Where first-order steps can take over, it spares memory."""
    design = objective.dataset.design
    spares = design.sparse and objective.shape[0] == 1
    return min(int((max(SPARE, 12 * design.size) / 32) ** 0.5), MAX_SIDE) if spares else MAX_SIDE


def _by_working_set(objective: Objective, start: Point, plan: Plan, goal: Goal, recorder: Recorder) -> Outcome:
    k, d = objective.shape
    exact = WorkingSet(capacity=min(k * (d - 1), MAX_SIDE), drift=0.0, budget=200)
    last = [model for model in plan.models[-1:] if isinstance(model, Orthant)]
    return minimise(objective, start, replace(plan, models=(exact, *last), coarse=False), goal, recorder)


def _walked(objective: Objective, theta: Array, plan: Plan, goal: Goal, recorder: Recorder) -> Outcome:
    """The path leads to the answer through models that are never much larger than it is."""
    walk = Walk(objective, theta, [1.0], goal, MAX_SIDE)
    if (found := next(iter(walk), None)) and not can_separate(objective):
        theta = objective.without_shift(unflatten(objective, found.theta[0, :], found.unknowns))
        norm = objective.gradient_norm(theta, objective.evaluate(theta).gradient)
        return Outcome(theta, int(found.n_iter[0]), norm, Status.CONVERGED, theta, None, float(found.gap[0]))
    # The main loop can deal with what a walk cannot: separation, a flat direction, rounding, or sheer size.
    return _by_working_set(objective, objective.evaluate(objective.without_shift(walk.theta)), plan, goal, recorder)


def solve_lasso(objective: Objective, theta: Array, plan: Plan, goal: Goal, recorder: Recorder) -> Outcome:
    be, start = objective.be, objective.evaluate(theta)
    wanted = int(be.xp.count_nonzero(demand(objective, theta, start.gradient) > 1))
    if wanted * objective.shape[0] <= min(FEW, objective.dataset.design.n / 8):
        return _by_working_set(objective, start, plan, goal, recorder)
    if isinstance(first := plan.models[0], WorkingSet) and first.capacity is None:  # All columns are affordable.
        return minimise(objective, start, plan, goal, recorder)
    if isinstance(first, Orthant) and objective.shape[0] == 1:
        few = goal._replace(max_iter=first.budget)
        tried = minimise(objective, start, replace(plan, models=(first,)), few, recorder)
        if tried.status in (Status.CONVERGED, Status.SEPARATED, Status.INVALID_INPUT):
            return tried
        if tried.point.loss > FITTED * tried.point.cost:
            rest = goal._replace(max_iter=goal.max_iter - tried.n_iter)
            outcome = minimise(objective, tried.point, replace(plan, models=plan.models[1:]), rest, recorder)
            return outcome._replace(n_iter=tried.n_iter + outcome.n_iter)
    return _walked(objective, theta, plan, goal, recorder)
