"""The default strengths of a path and of a cross-validation, derived from the data.

Both ends follow from each column's gradient g and curvature c at the model without penalized columns, per unit of its
penalty factor. Multiplying X by s therefore multiplies a lasso's grid by s and a ridge's by s², and leaves the fits'
predictions as they were.
"""

from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, to_numpy
from .._core.problem import Options, Problem, at_start, objective_of
from .._solvers.curvature.diagonal import centred_curvature
from .._solvers.default import base_rates
from .request import Request


class ColumnStatistics(NamedTuple):
    """The arrays have an entry for each penalized coefficient whose column varies."""

    gradient: Array  # |g| / factor: the lasso strength at which the coefficient leaves zero
    curvature: Array  # c / factor: the ridge strength that halves the coefficient
    z: Array  # the score statistic |g| / sqrt(c)
    noise: Array  # sqrt(c) / factor: the ``gradient`` of a column without any effect
    row_count: float  # with a row of weight w counted w times, unless the weights are less than 1 on average
    score_count: int
    is_tall: bool  # whether the rows outnumber the columns

    def find_significant(self) -> Array:
        """A mask of the coefficients whose z is beyond chance and within a factor of 4 of the largest."""
        threshold = max(np.sqrt(2 * np.log(2 * len(self.z))), self.z.max() / 4)
        return self.z >= min(threshold, self.z.max())


def compute_null_model(be: Backend, problem: Problem, options: Options) -> tuple[Array, Array]:
    objective = objective_of(be, problem, options)
    return objective.dataset.design.to_model(base_rates(objective))


def _compute_derivatives(be: Backend, problem: Problem, options: Options) -> tuple[Array, Array]:
    """Each coefficient's gradient and curvature at the start. A constant column's curvature is exactly zero."""
    objective, theta = at_start(be, problem._replace(alpha=0.0), options)
    gradient = objective.evaluate(theta).gradient
    feasible = objective.kinks.unblocked(theta, gradient)  # A column that presses on a bound does not enter.
    gradient = be.select(be.flag(be.xp.any(feasible[:, :-1] != 0)), feasible, gradient)
    _, curvature, squares = centred_curvature(objective, theta)
    return gradient[:, :-1], be.xp.where(curvature > be.eps**0.7 * squares, curvature, 0.0)[:, :-1]


def measure_columns(request: Request) -> ColumnStatistics | None:
    """The statistics behind the grids, or None if no column both varies and is penalized."""
    problem, (n, p) = request.problem, request.problem.X.shape
    factor = np.ones(p) if problem.penalty_factor is None else to_numpy(problem.penalty_factor).astype(float)
    start = request.call(compute_null_model)
    if (problem.offset is not None or not factor.all()) and request.options.ascent is None:
        start = request.run(alpha=request.be.number(request.be.eps**-3), start=start)[:2]
    gradient, curvature = (to_numpy(part).astype(float) for part in request.call(_compute_derivatives, start=start))
    if not np.isfinite(gradient).all():
        request.run()  # Raises, and names the column.
    if not (used := (factor > 0) & (curvature > 0)).any():
        return None
    weights = np.ones(n) if problem.weights is None else to_numpy(problem.weights).astype(float)
    row_count = max(weights.sum(), np.count_nonzero(weights))
    gradient, curvature, factor = abs(gradient[used]), curvature[used], np.broadcast_to(factor, used.shape)[used]
    noise = np.sqrt(curvature * weights.sum() / row_count)
    statistics = gradient / factor, curvature / factor, gradient / noise, noise / factor
    return ColumnStatistics(*statistics, row_count, len(used), row_count > used.any(axis=0).sum())


def _compute_ridge_end(columns: ColumnStatistics) -> float:
    """A ridge that shrinks no column by more than a thousandth. In wide data only significant columns count."""
    return 1e-3 * columns.curvature[slice(None) if columns.is_tall else columns.find_significant()].min()


def _compute_lasso_range(columns: ColumnStatistics, l1_ratio: float) -> tuple[float, float]:
    """glmnet's range, extended until small columns have entered."""
    top = 1.001 * (columns.gradient.max() or columns.noise.max())  # Rounding must not let the first column in.
    if columns.is_tall:
        end = min(1e-4 * top, 0.02 * columns.noise.min())
    else:
        end = min(1e-2 * top, 0.1 * columns.gradient[columns.find_significant()].min() or top)
    if l1_ratio < 1:
        end = min(end, _compute_ridge_end(columns) / (1 - l1_ratio) * l1_ratio)
    return top / l1_ratio, end / l1_ratio


def derive_path_grid(columns: ColumnStatistics, l1_ratio: float, count: int) -> Array:
    """From where the penalty leaves nothing of any coefficient to where it hardly matters."""
    if l1_ratio > 0:
        return np.geomspace(*_compute_lasso_range(columns, l1_ratio), count)
    end = min(_compute_ridge_end(columns), 1e-3 * np.quantile(columns.curvature, 0.1))
    return np.geomspace(100 * columns.curvature.sum() / columns.score_count, end, count)


def derive_search_grid(columns: ColumnStatistics, l1_ratios: Array, count: int) -> Array:
    """One grid that spans the useful strengths of every L1 ratio.

    A ridge's starts where it outweighs most columns. It ends where, read as a normal prior, it allows log-odds of about
    ±60, which nearly separable data needs.
    """
    trace = columns.curvature.sum() / columns.score_count
    top = max(len(columns.curvature) / columns.score_count, 10) * np.median(columns.curvature)
    ridge = max(top, trace / 1e3), min(_compute_ridge_end(columns), 1e-3 * trace / columns.row_count)
    ranges = [_compute_lasso_range(columns, ratio) if ratio > 0 else ridge for ratio in l1_ratios]
    return np.geomspace(np.max(ranges), np.min(ranges), count)
