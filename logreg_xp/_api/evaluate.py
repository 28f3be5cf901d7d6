"""Using given coefficients: the log-likelihood, its gradient, a check of that, and the gap."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from .._backend import Array, Backend, find_backend, is_double, is_traced, like, to_numpy
from .._core.fit import gap_of_start, valid_labels
from .._core.problem import Options, Problem, at_start
from .._model.dataset import Dataset
from .._model.design import design_of
from .._model.likelihood import family_of
from .inputs import refuse_non_finite
from .predict import sum_skipped_entries
from .prepare import prepare
from .request import Request

#: The ``tol`` of the fit behind `gap`. Its own gap, about the square of this, is then as small as rounding.
AUDIT_TOL = 1e-8


def _vouched(be: Backend, problem: Problem, options: Options, value: Array) -> Array:
    """The value, or NaN if a label is bad where traced inputs kept it from being refused. Derivatives follow suit."""
    return value * be.xp.where(valid_labels(be, problem, options), 1.0, np.nan) if options.unchecked else value


def _log_likelihood(be: Backend, problem: Problem, options: Options) -> Array:
    assert problem.start is not None
    design, family = design_of(be, problem.X), family_of(be, problem.y, problem.weights, options.n_classes)
    rows, coef = Dataset(design, family, problem.offset).unblocked(), problem.start[0]
    loss = rows.loss(design.from_model(*problem.start))
    skipped = rows.sweep(lambda block: sum_skipped_entries(block.design, coef), add)
    return _vouched(be, problem, options, 0.0 * skipped - loss)


def _gradient(be: Backend, problem: Problem, options: Options) -> Array:
    """On the rows as the solvers hold them: centred, and copied, sparse or in blocks."""
    objective, theta = at_start(be, problem, options)
    slopes = objective.dataset.design.uncentred(objective.dataset.unblocked().gradient(theta))
    return _vouched(be, problem, options, slopes)


def _request(coef: Any, intercept: Any, X: Any, y: Any, sample_weight: Any, offset: Any, **options: Any) -> Request:
    if np.ndim(coef) != 2:
        raise ValueError(f"coef should have shape (1, p) for two classes or (K, p) for more, not {np.shape(coef)}.")
    options |= {"sample_weight": sample_weight, "offset": offset, "n_classes": max(np.shape(coef)[0], 2)}
    options.setdefault("double", is_double(coef))  # float32 would round away what the intercept cancels.
    return prepare(X, y, start=(coef, intercept), start_name="the model", settle=False, **options)


def _evaluate(function: Callable[..., Array], request: Request) -> Array:
    value = request.call(function)
    if not is_traced(value) and not np.isfinite(to_numpy(value)).all():
        refuse_non_finite(request.X, request.schema)
    with request.be.session(0):
        return request.be.cast(value[...], find_backend(None, request.X, (value,)).dtype)


def log_likelihood(
    coef: Any, intercept: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
) -> Array:
    """The unpenalised log-likelihood, summed over the rows.

    ``coef`` has shape (1, p) for two classes and (K, p) for more; ``intercept`` (1,) or (K,).
    Where traced inputs keep a bad label from being refused, the result is NaN, and so is that of `gradient`.
    """
    request = _request(coef, intercept, X, y, sample_weight, offset, centred=False)
    return like(X, _evaluate(_log_likelihood, request))[()]


def gradient(
    coef: Any, intercept: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
) -> tuple[Array, Array]:
    """The hand-derived gradient of `log_likelihood`, ``sum x (y - σ(w·x))``, as ``(d_coef, d_intercept)``.

    The solvers run this same code.
    """
    both = like(X, _evaluate(_gradient, _request(coef, intercept, X, y, sample_weight, offset)))
    return both[:, :-1], both[:, -1]


def gap(
    coef: Any,
    intercept: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    alpha: Any = 1.0,
    l1_ratio: Any = 0.0,
    penalty_factor: Any = None,
    bounds: Any = None,
    fit_intercept: bool = True,
) -> Any:
    """A proved upper bound on ``(objective - minimum) / objective`` for any model, from 0 to 1.

    The arguments are those of `log_likelihood` and `fit`. The bound on the minimum is the one that
    `fit` proves when it carries on from this model, so a call costs about as much as a fit. The
    result is 1 if the classes are separated or the model breaks its ``bounds``, and NaN where a fit's ``gap`` would be.

    Examples
    --------
    >>> import logreg_xp as lx
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1]
    >>> round(lx.gap([[0.0]], [0.0], X, y), 3)
    0.081
    """
    penalty = {"alpha": alpha, "l1_ratio": l1_ratio, "penalty_factor": penalty_factor, "fit_intercept": fit_intercept}
    request = _request(
        coef, intercept, X, y, sample_weight, offset, tol=AUDIT_TOL, double=True, bounds=bounds, **penalty
    )
    if not (fit_intercept or is_traced(intercept)) and to_numpy(intercept).any():
        raise ValueError("With fit_intercept=False the intercept must be zero; pass a fixed one as offset.")
    bound, status = request.call(gap_of_start, solves=True)
    if is_traced(bound):
        return bound
    request.refuse_invalid(status)
    return float(bound)


@dataclass(frozen=True)
class GradientCheck:
    """The outcome of `check_gradient`. In both gradients the intercept is the last column."""

    by_hand: Array
    by_autodiff: Array
    error: float
    """The largest difference, relative to the sum of ``|weight * x|`` over its column."""
    tolerance: float

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance

    def __repr__(self) -> str:
        verdict = "agrees with" if self.ok else "DIFFERS from"
        return (
            f"The hand-derived gradient {verdict} jax.grad: relative error {self.error:.1e}, "
            f"tolerance {self.tolerance:.1e}."
        )


def _autodiff(be: Backend, problem: Problem, options: Options) -> tuple[Array, Array]:
    """JAX's gradient of the log-likelihood, and the size of the terms that each entry sums."""
    import jax

    design = design_of(be, problem.X)
    weights = be.zeros((1, design.n)) + (1.0 if problem.weights is None else problem.weights)
    size = be.xp.sqrt(design.squared().rmatvec(weights) * be.xp.sum(weights))
    slopes = jax.grad(lambda model: _log_likelihood(be, problem._replace(start=model), options))(problem.start)
    return design.from_model(*slopes), size


def check_gradient(
    coef: Any, intercept: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
) -> GradientCheck:
    """Compare `gradient`, computed as a fit of this X would compute it, with ``jax.grad`` of `log_likelihood`."""
    d_coef, d_intercept = map(to_numpy, gradient(coef, intercept, X, y, sample_weight, offset=offset))
    by_hand = np.column_stack([d_coef, d_intercept])
    by_autodiff, size = map(
        to_numpy, _request(coef, intercept, X, y, sample_weight, offset, backend="jax", centred=False).call(_autodiff)
    )
    error = np.max(abs(by_hand - by_autodiff) / np.where(size > 0, size, 1))
    return GradientCheck(by_hand, by_autodiff, float(error), float(np.finfo(by_hand.dtype).eps ** 0.55))
