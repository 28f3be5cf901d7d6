"""A lasso's path from a checked problem, for the libraries that run eagerly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._backend import Array, Backend
from .._solvers.default import base_rates
from .._solvers.lasso import can_walk, path_capacity
from .._solvers.path import Walk
from .._solvers.separation import can_separate
from .._solvers.verdict import Goal
from .problem import Options, Problem, objective_of, widened


class Segment(NamedTuple):
    """Proved fits at some strengths in a row. Only the coefficients of the working set are held."""

    rows: Array
    columns: Array
    coef: Array  # (strengths, working set), for those rows and columns
    intercept: Array
    n_iter: Array
    gap: Array


def segments(be: Backend, problem: Problem, options: Options, alphas: Sequence[float]) -> Iterator[Segment]:
    """The fits at these falling strengths, for as long as they are proved. Any start must be a converged fit."""
    wide, goal = be.widened(), Goal(problem.tol, problem.max_iter, be.eps)
    objective = objective_of(wide, (problem if wide is be else widened(wide, problem))._replace(alpha=1.0), options)
    xp, design, (k, d) = be.xp, objective.dataset.design, objective.shape
    # A walk cannot tell separation. That rules out negligible strengths, and free columns until one fit has converged.
    if not can_walk(objective, goal) or (problem.start is None and can_separate(objective)):
        return
    weakest = float(xp.min(xp.where(objective.unpenalised > 0, xp.inf, objective.strength)))
    if not (alphas := objective.drop_negligible(alphas, weakest)):
        return
    theta = base_rates(objective) if problem.start is None else design.from_model(*wide.cast_all(problem.start))
    theta = objective.kinks.inside(objective.without_shift(theta))
    for unknowns, values, gap, n_iter in Walk(objective, theta, alphas, goal, path_capacity(objective)):
        rows, columns = unknowns[:-k] // d, unknowns[:-k] % d
        coef, intercept = values[:, :-k], values[:, -k:]
        if design.centre is not None:
            shares = wide.cast(rows[:, None] == be.arange(k)) * xp.take(design.centre, columns)[:, None]
            intercept = intercept - coef @ shares
        if k > 1:  # The walk holds one class still wherever no kink resists a shift. Results sum to zero there.
            intercept = intercept - xp.sum(intercept, axis=1)[:, None] / k
            (smooth,) = xp.nonzero(xp.take(objective.smooth, columns))
            coef = coef - xp.take(coef, smooth, axis=1) @ (wide.cast(xp.take(columns, smooth)[:, None] == columns) / k)
        yield Segment(rows, columns, be.cast(coef), be.cast(intercept), n_iter, gap)
