"""Wide data under a ridge: the coefficients lie in the span of the rows, so solve there.

With an orthonormal basis of that span, the problem in n coordinates has the same scores and the
same penalty as the one in p.
"""

from collections.abc import Callable
from typing import NamedTuple

from .._backend import Array, Backend, Scalar, is_stored_sparse, no
from .._model.dataset import add_each, gram_rows
from .._model.factor import factorise
from .._model.likelihood import family_of
from .._result import FitResult, Status
from .._solvers.costs import MAX_SIDE
from .._solvers.outcome import SETTLED
from .._solvers.proof import gap_beside
from .._solvers.rounding import FLATTEST
from .._solvers.verdict import TOL, gap_allowed
from .problem import Fit, Options, Problem

#: A fit in the row space costs at least as much as one step on X itself for every so many rows.
ROWS_PER_STEP = 20
#: Most fits on X itself end within this many steps, unless its columns have very different units.
DIRECT_STEPS = 100
#: The row space must have this much fewer unknowns, and X more than this many, to repay the change of basis.
MIN_RATIO, MIN_COLUMNS = 1.3, 64


def is_wide(problem: Problem, options: Options) -> bool:
    n, p = problem.X.shape
    plain = (
        problem.penalty_factor is None
        and problem.prior is None
        and problem.bounds is None
        and not (options.lasso or options.ascent or options.firth)
    )
    return plain and not is_stored_sparse(problem.X) and n <= MAX_SIDE and p > max(MIN_RATIO * n, MIN_COLUMNS)


class _Span(NamedTuple):
    """For some rows, ``inv(lower) @ rows`` is an orthonormal basis, in which X less ``centre`` is ``coordinates``."""

    lower: Array
    coordinates: Array
    centre: Array


def _column_blocks(be: Backend, X: Array) -> list[slice]:
    return [slice(*bounds) for bounds in be.block_bounds(X.shape[1], max(gram_rows(be, X.shape[0]), 1024))]


def _by_gram(be: Backend, X: Array) -> tuple[Array, _Span]:
    """Fast, but it squares the spread of the column scales."""
    gram = be.add_grams(lambda columns: be.gram(X[:, columns]), _column_blocks(be, X), X.shape[0])
    lower = factorise(be, gram).lower(be)
    return X, _Span(lower, lower, be.zeros((X.shape[1],)))


def _by_qr(be: Backend, X: Array, centre: Array) -> tuple[Array, _Span]:
    basis, triangle = be.xp.linalg.qr((X - centre).T)
    return basis.T, _Span(be.eye(X.shape[0]), triangle.T, centre)


def _expand(be: Backend, X: Array, rows: Array, mix: Array) -> tuple[Array, Array]:
    """The coefficients that are this mix of the rows, and the scores that they give on X."""

    def work(columns: slice) -> tuple[list[Array], Array]:
        part = be.rmatvec(mix, rows[:, columns])
        return [part], be.matvec(part, X[:, columns])

    parts, scores = be.fold(work, _column_blocks(be, X), add_each)
    return be.xp.concat(parts, axis=1), scores


def _cost(be: Backend, problem: Problem, options: Options, coef: Array, scores: Array) -> Scalar:
    family = family_of(be, problem.y, problem.weights, options.n_classes)
    losses = family.losses(family.link(scores + (0.0 if problem.offset is None else problem.offset)))
    return be.scalar(be.xp.sum(losses)) + problem.alpha * be.inner(coef, coef) / 2


def _rounding(be: Backend, problem: Problem, span: _Span, shares: Array, cost: Scalar) -> Scalar:
    """The root of what rounding adds to the gap: in the scores, and in the basis, which is off by an epsilon a row."""
    longest = be.scalar(be.xp.max(be.xp.sum(span.coordinates**2, axis=1)))
    residual = be.minimum(cost, 1.0 if problem.weights is None else be.scalar(be.xp.max(problem.weights)))  # at most
    in_basis = (residual * longest / (problem.alpha + FLATTEST * residual * longest + be.tiny)) ** 0.5
    return be.eps * (be.scalar(be.xp.sum(shares)) + in_basis)


def _fit_in_row_space(be: Backend, problem: Problem, options: Options, fit: Fit) -> FitResult:
    """Fit through the Gram matrix of the rows, and again by QR unless X itself confirms the answer."""
    xp, X = be.xp, be.cast(problem.X)

    memo = problem._replace(memo=be.shortcut(dict) if problem.memo is None else problem.memo)

    def find(way: int) -> tuple[Array, _Span]:
        assert problem.centre is not None
        centre = problem.centre * float(options.fit_intercept)
        return memo.recall(be, ("span", way), lambda: _by_qr(be, X, centre) if way else _by_gram(be, X))

    def attempt(number: Scalar) -> tuple[FitResult, Scalar]:
        def from_rows[T](work: Callable[[Array], T]) -> T:
            """A compiled branch would copy rows that it returned, so each use has a branch of its own."""
            return be.switch(number, lambda way: work(find(way)[0] if way else X), 2)

        def expand(coef: Array) -> tuple[Array, Array]:
            mix = be.solve_lower(span.lower, coef.T, transposed=True).T
            return from_rows(lambda rows: _expand(be, X, rows, mix))

        span, start = be.switch(number, lambda way: find(way)[1], 2), problem.start
        if (given := start) is not None:
            inside = be.solve_lower(span.lower, from_rows(lambda rows: rows @ given[0].T)).T
            start = inside, given[1] + given[0] @ span.centre
        small = fit(be, problem._replace(X=span.coordinates, centre=None, start=start), options)
        coef, actual = expand(small.coef)
        intercept = small.intercept - coef @ span.centre
        # If these coefficients give the same scores on X, they satisfy X's own optimality condition.
        actual, scores = actual + intercept[:, None], small.coef @ span.coordinates.T + small.intercept[:, None]
        error = be.scalar(xp.max(xp.abs(actual - scores)))
        # The jitter in the Gram matrix only lowers the dual value, so the bound on the minimum holds for X too.
        costs = _cost(be, problem, options, coef, actual), _cost(be, problem, options, small.coef, scores)
        shares = xp.max(abs(coef), axis=0) * (abs(X[0, :]) + abs(X[-1, :]))
        gap = (gap_beside(be, *costs, small.gap) ** 0.5 + _rounding(be, problem, span, shares, costs[0])) ** 2
        lost = no((error <= be.maximum(problem.tol, TOL)) & (gap <= gap_allowed(be, problem.tol)))
        status = be.select(lost & (small.status == Status.CONVERGED), Status.PRECISION, small.status)
        status = be.select((error > be.maximum(problem.tol, TOL)) & (status == SETTLED), Status.SEPARATED, status)
        runaway = be.when(status == Status.SEPARATED, lambda _: expand(small.runaway)[0], coef * 0.0)
        result = small._replace(coef=coef, intercept=intercept, runaway=runaway, status=status)
        result = result._replace(gap=be.select(gap < 1, gap, 1.0), column=be.integer(xp.argmax(shares)))
        return result, (error <= be.maximum(problem.tol / 10, 1e3 * be.eps)) & (status != Status.PRECISION)

    return be.first_success(attempt, 2)


def fit_wide(be: Backend, problem: Problem, options: Options, fit: Fit) -> FitResult:
    """With many rows, first take as many steps on X itself as the change of basis would cost."""
    steps = problem.X.shape[0] // ROWS_PER_STEP
    if not be.shortcut(lambda: steps >= DIRECT_STEPS and problem.memo is None and problem.max_iter < 0):
        return _fit_in_row_space(be, problem, options, fit)
    tried = fit(be, problem._replace(max_iter=steps), options)
    if (tried.status == Status.CONVERGED and tried.gap < 1) or tried.status in (Status.SEPARATED, Status.INVALID_INPUT):
        return tried
    result = _fit_in_row_space(be, problem._replace(start=(tried.coef, tried.intercept)), options, fit)
    return result._replace(n_iter=tried.n_iter + result.n_iter)
