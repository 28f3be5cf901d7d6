"""`fit`, the function behind every other way to fit."""

from typing import Any

from .._result import FitResult, as_tree
from .ascent import GradientAscent
from .prepare import prepare


def fit(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    trials: Any = None,
    offset: Any = None,
    alpha: Any = 1.0,
    l1_ratio: Any = 0.0,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
    firth: bool = False,
    n_classes: int | None = None,
    solver: GradientAscent | None = None,
    tol: Any = None,
    max_iter: Any = None,
    start: Any = None,
    history: bool = False,
    backend: str | None = None,
) -> FitResult:
    """Fit a logistic regression. A pure function, which works under ``jax.jit``, ``vmap`` and ``grad``.

    Minimises ``sum(weight * logloss) + alpha * (l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|_2^2)``,
    with the intercept unpenalised. It never warns: look at the result's ``status``.

    Parameters
    ----------
    X : array, DataFrame or SciPy sparse matrix of shape (n, p)
        A DataFrame may have text and category columns, which get a coefficient for each level.
    y : array of shape (n,) or (n, K)
        Labels 0..K-1 or, for two classes, proportions from 0 to 1. A table holds soft labels or class counts.
    sample_weight : array of shape (n,), optional
        Frequencies: a weight of 2 counts a row twice. A row of weight 0 may have any label.
    trials : array of shape (n,), optional
        With it, ``y`` counts the successes out of this many trials.
    offset : array of shape (n,), or (n, K) for three classes or more, optional
        A known part of each row's score.
    alpha : float
        Strength of the penalty; 0 for none.
    l1_ratio : float
        0 for ridge, 1 for lasso, between for elastic net.
    penalty_factor : array of shape (p,), dict or Series, optional
        Each column's multiple of the penalty; 0 leaves it free. A column that is not named has 1.
    bounds : (lower, upper) or dict, optional
        Limits on the coefficients: each a number, None, or an array of shape (p,) or (K, p). A dict maps the names
        of columns to such pairs. The intercept has none.
    fit_intercept : bool
    firth : bool
        Firth's bias reduction, which is finite under separation. Needs two classes and ``alpha=0``.
    n_classes : int, optional
        K. Needed only when ``y`` is a traced vector.
    solver : GradientAscent, optional
        None for the default solver.
    tol : float, optional
        For the default solver, the largest change in any row's log-odds that the next step would
        make: 0.002 unless given, and never less than rounding allows. ``CONVERGED`` also needs a
        ``gap`` of at most 1e-6, or ``tol**2 / 4`` if that is more.
    max_iter : int, optional
    start : FitResult or (coef, intercept), optional
        Where to start.
    history : bool
        Record the log-likelihood and the gradient norm at each iteration.
    backend : {None, "numpy", "jax"}
        Where the work is done; None for where X lives.

    Returns
    -------
    FitResult
        In the kind of array that X is.

    Examples
    --------
    >>> import logreg_xp as lx
    >>> result = lx.fit([[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1], alpha=0.0)
    >>> result.status.name, result.coef.round(3).tolist()
    ('CONVERGED', [[0.908]])
    """
    request = prepare(**locals())
    result = request.deliver(request.run(), X)
    return result._replace(table=as_tree(request.schema), offset_marker=None if offset is None else ())
