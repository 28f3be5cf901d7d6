"""Telling, without their rows, whether two models were fitted to the same data and one lies within the other."""

from typing import NamedTuple

import numpy as np

from .._api.request import Request
from .._backend import Array, Backend, move, to_numpy
from .._core.problem import Options, Problem, objective_of
from .._model.dataset import Dataset, add_each
from .._model.likelihood import members
from .fitted import Fitted


class Fingerprint(NamedTuple):
    """Weighted sums over the rows. A checksum multiplies the weight of row i by the i-th number of a fixed sequence."""

    totals: Array  # the weight of each class
    offsets: Array  # each class's sum of the offsets
    means: Array  # (terms, classes): each term's mean in each class
    slack: Array  # for each term, what rounding can do to those
    total_checksums: Array  # like ``totals``, but they depend on the order of the rows
    mean_checksums: Array  # the same for ``means``
    names: list[str | None]  # of the terms; None for a column without a name
    is_indicator: Array  # for each term, whether it holds only 0 and 1


def _sums(be: Backend, problem: Problem, options: Options) -> tuple[Array, Array]:
    def work(block: Dataset) -> tuple[Array, Array]:
        table = members(block.family, options.n_classes)
        return block.design.rmatvec(table), be.zeros((1, 1)) if block.offset is None else block.offset @ table.T

    return objective_of(be, problem, options).dataset.sweep(work, add_each)


def _compute_means(request: Request, fitted: Fitted, codes: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each class's weight, its sums of the offsets, and the (terms, classes) means."""
    totals = np.bincount(codes, weights, len(fitted.classes))
    with request.be.session(0):
        changes = {"weights": move(request.be, weights), "centre": move(request.be, fitted.centre)}
    sums, offsets = map(to_numpy, request.call(_sums, **changes))
    return totals, offsets, (sums[:, fitted.columns] / totals[:, None] + fitted.origin).T


def fingerprint(
    request: Request, fitted: Fitted, codes: Array, weights: Array | None, information: Array, names: list[str | None]
) -> Fingerprint:
    """``information`` is the diagonal for the first class's terms, whose ratios give their scales."""
    weights = np.ones(len(codes)) if weights is None else weights
    multipliers = np.random.default_rng(0).random(len(codes))
    totals, offsets, means = _compute_means(request, fitted, codes, weights)
    total_checksums, _, mean_checksums = _compute_means(request, fitted, codes, weights * multipliers)
    slack = 1e-7 * np.sqrt(information / totals.sum()) + 1e-13 * abs(means).max(axis=1)
    return Fingerprint(totals, offsets, means, slack, total_checksums, mean_checksums, names, fitted.is_indicator)


def _are_close(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-9 * abs(a).max())


def refuse_other_data(ours: Fingerprint, theirs: Fingerprint) -> None:
    for what, a, b in (
        ("rows, labels and weights", ours.totals, theirs.totals),
        ("offsets", ours.offsets, theirs.offsets),
    ):
        if not _are_close(a, b):
            raise ValueError(f"The two models were fitted to other data: they need the same {what}.")


def stray_terms(larger: Fingerprint, smaller: Fingerprint) -> list[int]:
    """The smaller model's terms that equal none of the larger's.

    Two columns of small integers often have the same class means by chance, so the checksums or the names must agree
    too. Checksums say nothing if the rows were reordered, and then only an indicator needs its name, if it has one.
    """
    is_reordered, stray = not _are_close(larger.total_checksums, smaller.total_checksums), []
    names, is_named = np.array(larger.names, object), np.array([name is not None for name in larger.names])
    for term, name in enumerate(smaller.names):
        slack = larger.slack + smaller.slack[term]
        has_same_means = abs(larger.means - smaller.means[term]).max(axis=1) <= slack
        is_confirmed = abs(larger.mean_checksums - smaller.mean_checksums[term]).max(axis=1) <= slack
        is_confirmed |= is_named & (names == name)
        if is_reordered:
            is_confirmed |= ~is_named | (name is None) | ~smaller.is_indicator[term]
        if not (has_same_means & is_confirmed).any():
            stray.append(term)
    return stray
