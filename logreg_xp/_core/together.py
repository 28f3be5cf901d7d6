"""Many small binary fits that differ only in their weights, as one problem with a row of theta for each.

The solver then makes one NumPy call where separate fits would make dozens.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._backend import Array, Backend, Scalar
from .._model.dataset import Dataset, block_scores
from .._model.objective import Objective
from .._result import Status
from .._solvers.curvature import Independent
from .._solvers.default import base_rates
from .._solvers.loop import minimise
from .._solvers.outcome import Outcome, Recorder
from .._solvers.plan import Plan
from .._solvers.verdict import GAP, Goal, gap_allowed
from .problem import Options, Problem, at_start, objective_of

#: The most entries of the table that holds each row's products of two columns.
MOST_PAIRS = 2**22
#: Newton's method needs about three steps from a nearby optimum. A batch that needs more holds a hard fit.
STEPS = 8


def can_fit_together(problem: Problem, options: Options) -> bool:
    (n, p), smooth = problem.X.shape, problem.bounds is None and not (options.lasso or options.firth or options.ascent)
    return smooth and options.n_classes == 2 and problem.max_iter < 0 and 0 < 10 * p <= n <= MOST_PAIRS / (p + 1) ** 2


class _Together:
    """A fit for each row of ``weights``, on the rows of ``whole``."""

    def __init__(self, whole: Dataset, plan: Plan, weights: Array, tol: Scalar) -> None:
        self.dataset, self.plan = Dataset(whole.design, replace(whole.family, weights=weights), whole.offset), plan
        self.dataset.block_rows = whole.design.n
        # The sum's gap bounds each fit's, so it must be small beside the least of their costs.
        self.goal = Goal(tol, STEPS, whole.be.eps, GAP / (2 * weights.shape[0]), separation=False)

    def fit(self, ridge: Array, theta: Array) -> tuple[Outcome, Array, Array]:
        """The outcome from this start, each fit's own gap, and which fits are proved."""
        batch, be, xp = Objective(self.dataset, ridge), self.dataset.be, self.dataset.be.xp
        outcome = minimise(batch, batch.evaluate(theta), self.plan, self.goal, Recorder())
        losses = self.dataset.family.losses(self.dataset.link(outcome.theta))
        costs = xp.sum(losses, axis=1) + xp.sum(ridge * outcome.theta**2, axis=1) / 2
        gaps = outcome.gap * xp.sum(costs) / costs
        return outcome, gaps, (gaps <= gap_allowed(be, self.goal.tol)) & (outcome.status == Status.CONVERGED)


def fit_together(be: Backend, arrays: tuple[Problem, Array], options: Options) -> tuple[Array, Array, Array]:
    """Fit with each row of the weights, from the problem's start: coefficients, intercepts, and which are proved."""
    problem, weights = arrays
    whole, start = at_start(be, problem, options)
    xp, design = be.xp, whole.dataset.design
    plan = Plan((Independent.of(design),))

    def fit(bounds: tuple[int, int]) -> list[tuple[Array, Array]]:
        batch = _Together(whole.dataset, plan, weights[bounds[0] : bounds[1], :], problem.tol)
        outcome, _, proved = batch.fit(whole.ridge, start + be.zeros((bounds[1] - bounds[0], 1)))
        return [(outcome.theta, proved)]

    parts = be.fold(fit, be.block_bounds(weights.shape[0], max(block_scores(be) // design.n, 1)), list.__add__)
    return *design.to_model(xp.concat([part[0] for part in parts])), xp.concat([part[1] for part in parts])


def paths_together(
    be: Backend, problem: Problem, options: Options, weights: Array, alphas: Sequence[float]
) -> Iterator[tuple[Array, Array, int, Array]]:
    """For each of these falling strengths, while all fits are proved: coefficients, intercepts, steps and gaps."""
    whole, xp = objective_of(be, problem._replace(alpha=1.0), options), be.xp
    design, flip = whole.dataset.design, whole.dataset.family.flip
    batch = _Together(whole.dataset, Plan((Independent.of(design),)), weights, problem.tol)
    # Separation is not looked for, so every fit needs both classes and a penalty that counts.
    if not all(xp.all(xp.any(weights * side > 0, axis=1)) for side in (flip, -flip)):
        return
    theta, weakest = base_rates(whole) + be.zeros((weights.shape[0], 1)), float(xp.min(whole.ridge[:-1]))
    for alpha in whole.drop_negligible(alphas, weakest):
        outcome, gaps, proved = batch.fit(alpha * whole.ridge, theta)
        if not xp.all(proved):
            return
        yield *design.to_model(outcome.theta), outcome.n_iter, gaps
        theta = outcome.point.theta  # Its sums over the rows are known.
