"""Sparse data with mostly empty columns, such as hashed features: fit the others, and leave those at zero."""

from .._backend import Backend, Csr
from .._result import FitResult
from .problem import Fit, Options, Problem

#: With fewer entries than this for each column, a step spends longer on the coefficients than on X.
ENTRIES_PER_COLUMN = 8


def is_thin(problem: Problem, options: Options) -> bool:
    X = problem.X
    plain = options.ascent is None and (problem.prior is None or problem.prior.is_diagonal)
    return plain and isinstance(X, Csr) and 0 < X.size < ENTRIES_PER_COLUMN * X.shape[1]


def fit_used_columns(be: Backend, problem: Problem, options: Options, fit: Fit) -> FitResult:
    factor, start, prior, width = problem.penalty_factor, problem.start, problem.prior, problem.X.shape[1]
    bounds = problem.bounds
    spared = prior is not None and prior.means[:, :-1].any(axis=0)
    used, X = problem.recall(be, "used columns", lambda: problem.X.without_empty_columns(spared))
    narrow = problem._replace(
        X=X,
        penalty_factor=None if factor is None else factor[used],
        bounds=bounds and (bounds[0][:, used], bounds[1][:, used]),
        start=start and (start[0][:, used], start[1]),
        prior=prior and prior.restricted(be.xp.concat([used, [width]])),
    )
    result = fit(be, narrow, options)
    coef, runaway = (be.scatter(part, used, width) for part in (result.coef, result.runaway))
    if prior is not None:  # Only the earlier rows can have moved the other columns, and they hold them there.
        coef += prior.theta[:, :-1] - be.scatter(prior.theta[:, used], used, width)
    coef = coef if bounds is None else coef.clip(*bounds)
    return result._replace(coef=coef, runaway=runaway, column=-1 if result.column < 0 else int(used[result.column]))
