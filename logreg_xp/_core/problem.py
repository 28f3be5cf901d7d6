"""A checked request for a fit, and its translation into an objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._backend import Array, Backend, Scalar
from .._model.dataset import Dataset
from .._model.design import Dense, Design, centre_of, design_of
from .._model.firth import FirthObjective
from .._model.likelihood import family_of
from .._model.objective import Objective
from .._model.stream import Prior, StreamObjective
from .._result import FitResult
from .._solvers.ascent import Batching

#: Up to this many entries X is copied, centred and widened: it saves calls and costs no digits.
SMALL = 2**19


class Problem(NamedTuple):
    """The values of a fit. Under JAX they are traced, so new ones do not compile again."""

    X: Any
    y: Array
    weights: Array | None = None
    offset: Array | None = None
    alpha: Scalar = 0.0
    l1_ratio: Scalar = 0.0
    penalty_factor: Array | None = None
    bounds: tuple[Array, Array] | None = None  # each (1, p) or (K, p)
    start: tuple[Array, Array] | None = None
    centre: Array | None = None
    prior: Prior | None = None
    tol: Scalar = 0.0
    max_iter: Scalar = -1  # negative for the plan's own
    learning_rate: Scalar | None = None
    seed: Scalar = 0
    progress: Scalar | None = None  # the number of a progress bar
    memo: dict[Any, Any] | None = None  # shared by eager fits that differ in their penalty alone

    def recall[T](self, be: Backend, what: Any, make: Callable[[], T]) -> T:
        """``make()``, once for all the fits that share a memo."""
        if self.memo is None:
            return make()
        key = what, be, id(self.X)
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]


@dataclass(frozen=True)
class Options:
    """The choices that shape the program."""

    n_classes: int
    fit_intercept: bool = True
    lasso: bool = False
    firth: bool = False
    ascent: Batching | None = None
    history: int = 0  # iterations to record
    exempt: int = 0  # columns whose penalty factor is known to be 0
    unchecked: bool = False  # some values were traced, and could not be checked beforehand


Fit = Callable[[Backend, Problem, Options], FitResult]


def _dataset_of(be: Backend, problem: Problem, options: Options) -> Dataset:
    design: Design = design_of(be, problem.X, options.fit_intercept)
    if isinstance(design, Dense):
        if options.fit_intercept and options.ascent is None:
            design.centre = centre_of(be, problem.X, problem.weights) if problem.centre is None else problem.centre
        if design.size <= SMALL and design.p <= design.n:
            design = (
                design.gathered(be.arange(design.n)) if options.ascent and options.ascent.size else design.explicit()
            )
    return Dataset(design, family_of(be, problem.y, problem.weights, options.n_classes), problem.offset)


def objective_of(be: Backend, problem: Problem, options: Options) -> Objective:
    dataset = problem.recall(be, "dataset", lambda: _dataset_of(be, problem, options))
    design = dataset.design
    if problem.penalty_factor is None:
        factor = be.cast(be.arange(design.p + 1) < design.p)
    else:
        factor = be.xp.concat([problem.penalty_factor, be.zeros((1,))])
    if options.firth:
        return FirthObjective(dataset, factor * 0.0)
    ridge, lasso = problem.alpha * factor, None
    if options.lasso:
        ridge, lasso = ridge * (1 - problem.l1_ratio), ridge * problem.l1_ratio
    bounds = None
    if problem.bounds is not None:  # The intercept has none.
        ends = zip(problem.bounds, (-be.xp.inf, be.xp.inf), strict=True)
        lower, upper = (be.xp.concat([side, be.zeros((side.shape[0], 1)) + end], axis=1) for side, end in ends)
        bounds, lasso = (lower, upper), ridge * 0.0 if lasso is None else lasso
    if problem.prior is None:
        return Objective(dataset, ridge, lasso, bounds)
    return StreamObjective(dataset, ridge, lasso, bounds, problem.prior)


def at_start(be: Backend, problem: Problem, options: Options) -> tuple[Objective, Array]:
    """The objective, and the problem's start as its theta."""
    assert problem.start is not None
    objective = objective_of(be, problem, options)
    return objective, objective.dataset.design.from_model(*problem.start)


def widened(wide: Backend, problem: Problem) -> Problem:
    """A float32 problem in ``wide``'s precision. X stays as it is, to be cast block by block."""
    return wide.cast_all(problem._replace(X=None))._replace(X=problem.X)
