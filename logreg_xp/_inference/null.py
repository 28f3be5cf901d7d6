"""The null model that a fit is tested against: its constant alone, if it has one."""

from typing import Any

import numpy as np
from scipy import special

from .._api.evaluate import log_likelihood
from .._api.fit import fit
from .._api.predict import predict
from .._api.request import Request
from .._backend import Array, Backend, move, to_numpy
from .._core.problem import Options, Problem, objective_of
from .._model.dataset import Dataset, add_each
from .._model.likelihood import weighted
from .covariance import Moments, moments


def _products(be: Backend, problem: Problem, options: Options) -> tuple[Array, Array]:
    """The weighted sums of the columns, and of their products."""

    def work(block: Dataset) -> tuple[Array, Array]:
        weights = weighted(be.zeros((1, block.design.n)) + 1.0, block.family.weights)
        return block.design.rmatvec(weights)[0, :-1], block.gram(be.xp.sqrt(weights), be.dtype)[:-1, :-1]

    return objective_of(be, problem, options).dataset.sweep(work, add_each)


def constant_of(request: Request, weights: Array | None, columns: Array) -> Array | None:
    """The coefficients and intercept that give every row a score of 1, if there are any.

    Without an intercept, the user's own column of ones gives them, and so does a full set of dummies.
    """
    p = request.X.shape[1]
    if request.options.fit_intercept:
        return np.arange(p + 1.0) == p
    sums, products = map(to_numpy, request.call(_products))
    sums, products, coef = sums[columns], products[np.ix_(columns, columns)], np.zeros(p)
    scale = np.sqrt(products.diagonal())
    parts = np.linalg.solve(products / scale / scale[:, None], sums / scale)
    coef[columns] = np.where(abs(parts) < 1e-6 * abs(parts).max(), 0, parts / scale)
    errors = abs(to_numpy(predict(coef[None], -np.ones(1), request.X, None, _first_score)))
    return np.r_[coef, 0] if errors[slice(None) if weights is None else weights > 0].max() < 1e-6 else None


def _first_score(xp: Any, scores: Array) -> Array:
    return scores[0, :]


def null_log_likelihood(codes: Array, totals: Array, weights: Array | None, offset: Any, intercept: bool) -> float:
    """Of the model without any column."""
    if intercept and offset is None:
        return float(special.xlogy(totals, totals / totals.sum()).sum())
    nothing, offset = np.zeros((len(codes), 0)), None if offset is None else to_numpy(offset)
    null = fit(
        nothing, codes, sample_weight=weights, fit_intercept=intercept, n_classes=len(totals), tol=1e-8, offset=offset
    )
    if not null.converged:
        raise ValueError(
            f"The null model, which has only the offset and a constant, ended with status {null.status}, so there is "
            "no null deviance. Check offset for extreme values."
        )
    return float(log_likelihood(null.coef, null.intercept, nothing, codes, weights, offset=offset))


def firth_statistic(request: Request, found: Moments, totals: Array, constant: Array, kept: Array) -> float:
    """Twice the rise in the penalised likelihood from the intercept-only model, whose optimum is in closed form."""
    theta = np.diff(np.log(totals + len(kept) / 2)) * constant
    with request.be.session(0):
        start = move(request.be, theta[None, :-1]), move(request.be, theta[-1:])
    null = Moments(*map(to_numpy, request.call(moments, start=start)))
    full, empty = (np.linalg.slogdet(each.information[np.ix_(kept, kept)])[1] - 2 * each.loss for each in (found, null))
    return float(full - empty)
