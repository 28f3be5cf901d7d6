"""From a checked problem to a result. This is the function that JAX compiles."""

from functools import partial

from .._backend import Array, Backend, Scalar
from .._model.design import centre_of
from .._model.objective import Objective
from .._result import FitResult, History, Status
from .._solvers.ascent import Schedule, ascend
from .._solvers.default import solve
from .._solvers.outcome import SETTLED, Outcome, Recorder
from .._solvers.proof import gap_beside
from .._solvers.verdict import Goal
from .implicit import Optimum
from .problem import SMALL, Options, Problem, at_start, objective_of, widened
from .row_space import fit_wide, is_wide
from .used_columns import fit_used_columns, is_thin

#: A lasso with more columns walks down its path, which takes float64 but reads only some of them.
TALL_LASSO = 200


def _fit_without_columns(be: Backend, problem: Problem, options: Options) -> FitResult:
    """The solvers need a column, so give them one of zeros."""
    start = problem.start and (be.zeros((problem.start[1].shape[0], 1)), problem.start[1])
    X = be.zeros((problem.X.shape[0], 1))
    padded = problem._replace(X=X, penalty_factor=None, bounds=None, start=start, centre=None, memo=None)
    result = fit_problem(be, padded, options)
    return result._replace(coef=result.coef[:, :0], runaway=result.runaway[:, :0], column=-1)


def fit_problem(be: Backend, problem: Problem, options: Options) -> FitResult:
    if problem.X.shape[1] == 0:
        return _fit_without_columns(be, problem, options)
    if be.shortcut(lambda: is_thin(problem, options)):
        result = fit_used_columns(be, problem, options, _fit_any_shape)
    else:
        result = _fit_any_shape(be, be.constant(problem), options)
    settled = result.status == SETTLED
    solution, optimal = (result.coef, result.intercept), result.converged | settled
    coef, intercept = be.differentiable(solution, (problem, optimal), partial(Optimum, be, options))
    history = result.history and be.mark_not_differentiable(result.history, problem)
    status = be.select(settled, Status.SEPARATED, result.status)
    return result._replace(coef=coef, intercept=intercept, status=status, history=history)


def gap_of_start(be: Backend, problem: Problem, options: Options) -> tuple[Scalar, Scalar]:
    """The gap of the problem's start. Any dual point will do, so take that of a fit which carries on from there."""
    problem = be.constant(problem)
    best = fit_problem(be, problem, options)

    def cost(model: tuple[Array, Array] | None) -> Scalar:
        objective, theta = at_start(be, problem._replace(start=model), options)
        return objective.evaluate(theta).cost

    gap = gap_beside(be, cost(problem.start), cost((best.coef, best.intercept)), best.gap)
    if problem.bounds is not None and problem.start is not None:  # Outside its bounds a model's cost is infinite.
        coef, (lower, upper) = problem.start[0], problem.bounds
        slack = 2.0**-23 * abs(coef)  # A float32 model has its bounds rounded.
        gap = be.select(be.flag(be.xp.all((lower <= coef + slack) & (coef - slack <= upper))), gap, 1.0)
    return gap, best.status


def _is_finite(be: Backend, model: tuple[Array, Array]) -> Scalar:
    return be.xp.all(be.xp.isfinite(model[0])) & be.xp.all(be.xp.isfinite(model[1]))


def _fit_any_shape(be: Backend, problem: Problem, options: Options) -> FitResult:
    if problem.centre is None:
        problem = problem._replace(
            centre=problem.recall(be, "centre", lambda: centre_of(be, problem.X, problem.weights))
        )
    start = problem.start
    if options.unchecked and start is not None and options.ascent is None:
        # The optimum does not depend on the start, so an earlier fit's NaN need not spread.
        problem = problem._replace(start=be.select(_is_finite(be, start), start, tuple(map(be.xp.zeros_like, start))))
    wide = is_wide(problem, options)
    result = fit_wide(be, problem, options, _fit) if wide else _fit(be, problem, options)
    if wide and be.widened() is not be and result.status == Status.PRECISION:
        result = _fit(be, problem, options)  # The basis is in float32, but X's own columns need not be.
    status = result.status
    if options.unchecked:
        status = be.select(_valid(be, problem, options), status, Status.INVALID_INPUT)
    invalid = status == Status.INVALID_INPUT
    nan = be.select(invalid, float("nan"), 0.0)
    coef, intercept = result.coef + nan, result.intercept + nan
    if options.unchecked and start is not None and problem.weights is not None:  # An empty batch changes nothing.
        coef, intercept = be.select(be.xp.all(problem.weights == 0), start, (coef, intercept))
    return result._replace(
        coef=coef,
        intercept=intercept,
        status=status,
        column=be.select(status == Status.PRECISION, result.column, -1),
        gap=be.select(invalid & (result.gap < 1), 1.0, result.gap),
    )


def _fit(be: Backend, problem: Problem, options: Options) -> FitResult:
    """Fit in X's precision, or in a wider one where that is free or turns out to be needed."""
    (n, p), wide, goal = problem.X.shape, be.widened(), Goal(problem.tol, problem.max_iter, be.eps)
    if wide is be or options.ascent is not None:
        return _result(be, *_solve(be, problem, options, goal))
    if n * p > SMALL and not (options.lasso and p > TALL_LASSO):
        objective, outcome = _solve(be, problem, options, goal._replace(patient=False))
        # The default limit on steps is reached only where rounding stands in the way.
        if outcome.status != Status.PRECISION and (outcome.status != Status.MAX_ITER or problem.max_iter >= 0):
            return _result(be, objective, outcome)
    return _result(be, *_solve(wide, widened(wide, problem), options, goal))


def _solve(be: Backend, problem: Problem, options: Options, goal: Goal) -> tuple[Objective, Outcome]:
    objective, recorder = objective_of(be, problem, options), Recorder(options.history, problem.progress)
    theta = None if problem.start is None else objective.dataset.design.from_model(*problem.start)
    if options.ascent is None:
        # Along a path the point evaluated last is as good a start, and its sums over the rows are known.
        if theta is not None:
            theta = objective.kinks.inside(objective.without_shift(theta))
        elif objective.dataset.evaluated.held:
            theta = objective.dataset.evaluated.held[0][0]
        return objective, solve(objective, theta, goal, options.exempt, recorder)
    schedule = Schedule(problem.learning_rate, problem.seed, problem.tol, problem.max_iter)
    theta = objective.kinks.inside(be.zeros(objective.shape) if theta is None else theta)
    return objective, ascend(objective, theta, schedule, options.ascent, recorder)


def _result(out: Backend, objective: Objective, outcome: Outcome) -> FitResult:
    be, theta, dataset = objective.be, objective.without_shift(outcome.theta), objective.dataset
    coef, intercept = dataset.design.to_model(theta)
    if theta.shape[0] > 1:
        intercept = objective.less_mean(intercept[:, None])[:, 0]
    runaway = be.select(outcome.status == Status.SEPARATED, outcome.runaway[:, :-1], coef * 0.0)
    status = outcome.status
    alone = objective.lacks_class is not False and be.flag(be.xp.count_nonzero(dataset.totals) < 2)
    runs_away = be.select((status == Status.CONVERGED) | alone, SETTLED, Status.SEPARATED)
    status = be.select(objective.lacks_class & (status != Status.INVALID_INPUT), runs_away, status)
    history = None if outcome.record is None else History(*(out.cast(outcome.record[:, i]) for i in (0, 1)))
    coef, intercept, runaway = map(out.cast, (coef, intercept, runaway))
    return FitResult(
        coef, intercept, outcome.n_iter, outcome.grad_norm, status, runaway, outcome.column, history, outcome.gap
    )


def valid_labels(be: Backend, problem: Problem, options: Options) -> Scalar:
    """Whether every row that has a weight also has a label of the model."""
    xp, y = be.xp, problem.y
    labels = (y >= 0) & (y <= options.n_classes - 1) & ((y == xp.round(y)) | (options.n_classes == 2 or y.ndim == 2))
    return xp.all(labels if problem.weights is None else labels | (problem.weights == 0))


def _valid(be: Backend, problem: Problem, options: Options) -> Scalar:
    """The checks that could not be made on traced values. Those on X come with the first gradient."""
    xp, valid = be.xp, valid_labels(be, problem, options)
    for value in (
        problem.weights,
        problem.alpha,
        problem.l1_ratio,
        problem.penalty_factor,
        problem.tol,
        problem.learning_rate,
    ):
        if value is not None:
            valid &= xp.all((value >= 0) & (value < xp.inf))
    if problem.weights is not None:
        valid &= xp.any(problem.weights > 0)
    if problem.offset is not None:
        valid &= xp.all(xp.isfinite(problem.offset))
    if problem.bounds is not None:
        lower, upper = problem.bounds
        valid &= xp.all((lower <= upper) & (lower < xp.inf) & (upper > -xp.inf))
    return valid & (problem.l1_ratio <= 1)
