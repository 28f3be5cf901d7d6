"""The fits of a cross-validation. A fold is a set of weights, not a copy."""

from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit, check_cv

from .._api.path import Walker, start_together
from .._api.request import Request
from .._backend import Array, move, move_matrix, to_numpy
from .._progress import progress_bar
from .._result import Status
from .._warn import warn_caller
from .absent_classes import find_present_classes, run_on_weighted_classes
from .scoring import Folds
from .training_data import TrainingData

#: The most weights, over all the folds that are fitted together.
FOLD_WEIGHTS = 2**18


class Split(NamedTuple):
    """Indices of rows. A training row may be repeated."""

    train: Array
    test: Array


class SearchResult(NamedTuple):
    """The first three axes of each array are the folds, the L1 ratios and the strengths."""

    tables: Array  # the coefficients, with the intercepts last
    scores: Array  # NaN for a fold whose training rows or held-out rows have no weight
    n_iter: Array
    status: Array


def split_rows(cv: Any, data: TrainingData, splitter_params: dict[str, Any]) -> list[Split]:
    """The folds of ``cv``. With ``trials`` they split the rows of X, so that a row's outcomes stay together."""
    matrix, labels, outcomes = data.matrix, data.codes, data.outcomes
    if outcomes is not None:
        successes, trials = (np.bincount(outcomes.rows, outcomes.counts * kept, outcomes.n) for kept in (labels, 1))
        proportions = successes / np.maximum(trials, 1)
        matrix, labels = np.empty((outcomes.n, 0)), (proportions > 0.5).astype(int)
        if cv is None or isinstance(cv, Integral):  # Stratify: assign the rows in turn, sorted by proportion.
            cv = PredefinedSplit(proportions.argsort(kind="stable").argsort() % check_cv(cv).get_n_splits())
    rows = np.arange(len(labels))
    pairs = check_cv(cv, labels, classifier=True).split(matrix, labels, **splitter_params)
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if outcomes is None:
        return splits
    expanded = np.arange(len(outcomes.rows))
    return [
        Split(*(expanded.repeat(np.bincount(part, minlength=outcomes.n)[outcomes.rows]) for part in split))
        for split in splits
    ]


def drop_empty_columns(request: Request) -> tuple[Array | None, Request]:
    """The columns of a sparse X whose coefficients can be other than zero, and their request. None stands for all."""
    if not issparse(request.X):
        return None, request
    be, problem, X = request.be, request.problem, request.X.tocsr()
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    bounds = problem.bounds and tuple(map(to_numpy, problem.bounds))
    if bounds:
        is_used |= ((bounds[0] > 0) | (bounds[1] < 0)).any(axis=0)
    if not 0 < 2 * is_used.sum() < len(is_used):
        return None, request
    columns, factor = np.flatnonzero(is_used), problem.penalty_factor
    X, factor = X[:, columns], None if factor is None else to_numpy(factor)[columns]
    with be.session(0):
        problem = problem._replace(
            X=move_matrix(be, X, centred=request.options.fit_intercept and request.options.ascent is None),
            penalty_factor=None if factor is None else move(be, factor),
            bounds=bounds and (move(be, bounds[0][:, columns]), move(be, bounds[1][:, columns])),
        )
    options = replace(request.options, exempt=0 if factor is None else int(np.sum(factor == 0)))
    return columns, Request(be, problem, options, X, None).resident()


def compute_fold_weights(weights: Array, split: Split) -> Array:
    return weights * np.bincount(split.train, minlength=len(weights))


def search_settings(
    requests: list[Request], alphas: Array, splits: list[Split], weights: Array, folds: Folds, verbose: bool
) -> SearchResult:
    """Fit and score a path for each split and each request. The requests differ in their L1 ratio."""
    first, shape = requests[0], (len(splits), len(requests), len(alphas))
    tables = np.zeros((*shape, first.n_scores, first.X.shape[1] + 1), first.result_dtype)
    result = SearchResult(tables, np.full(shape, np.nan), np.zeros(shape, np.int32), np.zeros(shape, int))
    usable = [i for i, split in enumerate(splits) if weights[split.train].any() and weights[split.test].any()]
    if not usable:
        raise ValueError("No fold of cv has weight in both its training rows and its held-out rows.")

    def make_walker(i: int, j: int) -> Walker:
        fold_weights = compute_fold_weights(weights, splits[i])
        run = partial(run_on_weighted_classes, requests[j], folds.codes, fold_weights)
        parts = tables[i, j, ..., :-1], tables[i, j, ..., -1]
        walker = Walker(requests[j], alphas, run, parts, weights=move(first.be, fold_weights))
        walker.has_every_class = find_present_classes(folds.codes, fold_weights, first.options.n_classes).all()
        return walker

    # Each walker holds a weight for every row, so only a few exist at once.
    groups = np.array_split(usable, min(1 + len(usable) * len(weights) // FOLD_WEIGHTS, len(usable)))
    guides = dict[int, Any]()  # For each L1 ratio, the first path that has every class
    with progress_bar(verbose, len(usable) * len(requests) * len(alphas), "fit") as bar:
        for j, group in product(range(len(requests)), groups):
            start_together(walkers := [make_walker(i, j) for i in group], bar)
            for i in group:
                walker = walkers.pop(0)
                path = walker.walk(guides.get(j), bar)
                if walker.has_every_class:
                    guides.setdefault(j, path)
                result.scores[i, j] = folds.score(path, splits[i].test)
                result.n_iter[i, j], result.status[i, j] = path.n_iter, path.status
    if failed := [Status(code).name for code in result.status.flat if code]:
        warn_caller(
            f"{len(failed)} of {result.status.size} fits did not converge ({', '.join(sorted(set(failed)))}): "
            "try stronger penalties, or raise max_iter.",
            ConvergenceWarning,
        )
    if np.isnan(result.scores).all():
        raise ValueError("Every score is NaN, so no penalty can be chosen: check the scorer and the folds.")
    return result
