"""Starting the default solver: a plan, and a first guess from the base rates or a subsample."""

from dataclasses import replace

from .._backend import Array, Scalar
from .._model.firth import FirthObjective
from .._model.objective import Objective, Point
from .._model.stream import StreamObjective
from .costs import Shape
from .curvature import Diagonal, Hessian, Orthant, WorkingSet
from .lasso import can_walk, solve_lasso
from .loop import minimise
from .outcome import Outcome, Recorder
from .plan import DIAGONAL_LIFE, Plan, plan_for
from .verdict import Goal

#: A warm-up that takes more steps than this is most likely running away on a separable sample.
WARM_UP_STEPS = 20


def plan_of(objective: Objective, exempt: int = 0) -> Plan:
    be, design = objective.be, objective.dataset.design
    if isinstance(
        objective, FirthObjective
    ):  # The Hessian leaves out the determinant's curvature, which L-BFGS then learns.
        return Plan((Hessian(patience=8),), memory=8)
    if isinstance(objective, StreamObjective):  # The past's curvature outweighs the batch's, so the model must hold it.
        if not objective.whole:
            return Plan(((Diagonal if objective.lasso is None else Orthant)(patience=DIAGONAL_LIFE),), memory=5)
        return Plan((Hessian(patience=4),), memory=8) if objective.lasso is None else Plan((WorkingSet(),))
    single, lasso, wide = be.dtype == be.xp.float32, objective.lasso is not None, be.wide != be.xp.float32
    sizes = design.n, design.p, objective.shape[0], design.size
    shape = Shape(*sizes, design.sparse, single, lasso, exempt, wide and not design.coded, be.limits, design.coded)
    return plan_for(shape)


def base_rates(objective: Objective) -> Array:
    """The best model without any column. A class without weight is given a little, to keep it finite."""
    be, xp, dataset, (k, d) = objective.be, objective.be.xp, objective.dataset, objective.shape
    if not dataset.design.intercept:
        return objective.kinks.inside(be.zeros((k, d)))
    totals = dataset.totals
    logs = xp.log(xp.where(totals > 0, totals, xp.sum(totals) * (0.5 / dataset.design.n) + be.tiny))
    intercept = logs[1:] - logs[:1] if k == 1 else logs - xp.sum(logs) / k
    if dataset.offset is not None:
        intercept = intercept - xp.sum(dataset.offset, axis=1) / dataset.design.n
    return objective.kinks.inside(xp.concat([be.zeros((k, d - 1)), intercept[:, None]], axis=1))


def _guess(objective: Objective, start: Point, plan: Plan, tol: float) -> Array:
    return minimise(objective, start, plan, Goal(tol, WARM_UP_STEPS), Recorder()).theta


def _warm_up(objective: Objective, plan: Plan) -> Point:
    """The optimum of a subsample, found only as precisely as its own noise warrants."""
    be, few = objective.be, objective.thinned(plan.warm_up, objective.be.shortcut(lambda: None, True))
    simplest = Plan((replace(plan.models[0], stride=1, single=False, patience=1, drift=0.0),))
    rates = base_rates(objective)
    null = few.evaluate(few.be.cast(rates))
    noise = (objective.shape[0] * objective.shape[1] * plan.warm_up / objective.dataset.design.n) ** 0.5
    guess = be.cast(_guess(few, null, be.shortcut(lambda: plan_of(few), simplest), noise / 4))
    guess = objective.kinks.inside(objective.without_shift(guess))

    def attempt(number: Scalar) -> tuple[Point, Scalar]:
        point = objective.evaluate(be.select(number == 0, guess, rates))
        return point, point.cost < 1.05 * null.cost  # The margin is for the subsample's error in the null cost.

    # A subsample can be separable when the whole is not, and mislead: then start from the base rates after all.
    return be.first_success(attempt, 2)


def solve(objective: Objective, theta: Array | None, goal: Goal, exempt: int, recorder: Recorder) -> Outcome:
    be, plan = objective.be, plan_of(objective, exempt)
    walks = plan.walk and not recorder.capacity and can_walk(objective, goal)
    goal = goal._replace(max_iter=be.select(goal.max_iter < 0, plan.max_iter, goal.max_iter))
    if walks:
        return solve_lasso(objective, base_rates(objective) if theta is None else theta, plan, goal, recorder)
    if theta is not None:
        return minimise(objective, objective.evaluate(theta), replace(plan, coarse=False), goal, recorder)
    start = _warm_up(objective, plan) if plan.warm_up > 1 else objective.evaluate(base_rates(objective))
    return minimise(objective, start, plan, goal, recorder)
