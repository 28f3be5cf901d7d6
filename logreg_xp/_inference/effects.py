"""From coefficients to probabilities, with errors by the delta method: effects, predictions and influence."""

from typing import Any

import numpy as np
from scipy import special

from .._backend import Array, is_sparse, to_numpy
from .fitted import BLOCK, Fitted, chances, slopes


def find_indicator_columns(matrix: Any, weights: Array | None) -> Array:
    """For each column, whether its rows with weight hold only 0 and 1."""
    rows = np.arange(matrix.shape[0]) if weights is None else np.flatnonzero(weights)
    if is_sparse(matrix):
        matrix = matrix.tocsr()[rows]
        return np.bincount(matrix.indices, (matrix.data != 0) & (matrix.data != 1), matrix.shape[1]) == 0
    matrix = to_numpy(matrix)
    first = matrix[rows[:100]]
    flags = ((first == 0) | (first == 1)).all(axis=0)
    for block in np.array_split(rows, 1 + len(rows) * matrix.shape[1] // BLOCK) if flags.any() else ():
        values = matrix[block][:, flags]
        flags[flags] = ((values == 0) | (values == 1)).all(axis=0)
    return flags


def _switches(fitted: Fitted, constant: int | None) -> list[tuple[Array, Array]]:
    """For each category and each 0/1 column, its terms and their settings, which are compared with the first."""
    found, indicators = [], set(fitted.columns[fitted.is_indicator].tolist())
    categories = {each.column: each for each in fitted.schema.categories}
    for column, start in enumerate(fitted.schema.starts):
        if column in categories or start in indicators:
            terms = fitted.terms_of(column)
            has_reference = column not in categories or categories[column].reference is not None
            if list(terms) != [constant] and len(terms) + has_reference > 1:
                found.append((terms, np.eye(len(terms) + has_reference, len(terms), -int(has_reference))))
    return found


def marginal_effects(
    fitted: Fitted, matrix: Any, shifts: Array, shares: Array, classes: list[int], constant: int | None
) -> tuple[Array, Array, Array]:
    """The terms that have an effect and, for each of these classes, the mean effects and their standard errors."""
    (r, m), k, others, theta = fitted.theta.shape, len(classes), fitted.others, fitted.theta
    switches, origin = _switches(fitted, constant), fitted.origin
    effects, gradients = np.zeros((k, m)), np.zeros((k, m, r, m))
    mean_slopes, bends, same = np.zeros((k, r)), np.zeros((k, r, r, m)), np.equal.outer(classes, others)
    widest = max([r, *(len(settings) for _, settings in switches)])
    for rows, design in fitted.blocks(matrix, k * r * widest):
        scores, weighted = fitted.scores(design, shifts[rows]), design * shares[rows, None]
        chance = chances(scores)
        first = slopes(chance, classes, others)
        # The derivative of p_k (δ_kl - p_l) in the log-odds of class s.
        second = (same - chance[:, None, others])[..., None] * first[:, :, None, :]
        second -= chance[:, classes, None, None] * slopes(chance, others, others)[:, None]
        mean_slopes += np.tensordot(shares[rows], first, 1)
        bends += np.tensordot(second, weighted, (0, 0))
        for terms, settings in switches:
            moved = np.repeat(scores[:, None], len(settings), axis=1)
            centred = settings - origin[terms]
            moved[..., others] += centred @ theta[:, terms].T - (design[:, terms] @ theta[:, terms].T)[:, None]
            chance = chances(moved)
            first = slopes(chance, classes, others)
            means, pulls = np.tensordot(shares[rows], chance[..., classes], 1), np.tensordot(first, weighted, (0, 0))
            pulls[..., terms] = np.tensordot(shares[rows], first, 1)[..., None] * centred[:, None, None]
            compared = terms[1 - len(settings) :]
            effects[:, compared] += (means[1:] - means[0]).T
            gradients[:, compared] += (pulls[1:] - pulls[0]).swapaxes(0, 1)

    smooth = np.setdiff1d(
        np.arange(m), [constant if constant is not None else -1, *(j for terms, _ in switches for j in terms)]
    )
    effects[:, smooth] = mean_slopes @ theta[:, smooth]
    gradients[:, smooth] = np.einsum("klsm,lj->kjsm", bends, theta[:, smooth])
    gradients[:, smooth, :, smooth] += mean_slopes
    shown = np.sort(np.concatenate([smooth, *(terms[1 - len(settings) :] for terms, settings in switches)]))
    flat = gradients[:, shown].reshape(k, len(shown), r * m)
    return shown, effects[:, shown], np.sqrt(np.vecdot(flat @ fitted.covariance, flat))


def predictions(fitted: Fitted, design: Array, shifts: Array, half_width: float) -> Array:
    """Each class's probability, its standard error, and the ends of an interval for its log-odds: (4, n, classes)."""
    scores, k = fitted.scores(design, shifts), len(fitted.classes)
    rivals = np.where(np.eye(k, dtype=bool), -np.inf, scores[:, None, :])
    against = np.logaddexp.reduce(rivals, axis=2)
    gradients = (np.eye(k) - np.exp(rivals - against[..., None]))[..., fitted.others]
    log_odds = scores - against
    se = np.sqrt(np.vecdot(gradients @ fitted.variances(design, fitted.covariance), gradients))
    chance, ends = special.expit(log_odds), special.expit([log_odds - half_width * se, log_odds + half_width * se])
    return np.stack([chance, chance * special.expit(-log_odds) * se, *ends])


def sum_residual_products(fitted: Fitted, design: Array, shifts: Array, shares: Array, weights: Array) -> Array:
    """The weighted sums of the centered terms: times each class's share, and then times each score's residual."""
    residuals = (shares - chances(fitted.scores(design, shifts)))[:, fitted.others]
    return (np.column_stack([shares, residuals]) * weights[:, None]).T @ design


def influence(fitted: Fitted, design: Array, shifts: Array, shares: Array, weights: Array) -> Array:
    """Leverage, Cook's distance, and the Pearson and deviance residuals of rows with these class ``shares``: (4, n)."""
    chance, others = chances(fitted.scores(design, shifts)), fitted.others
    variances, errors = fitted.variances(design, fitted.inverse), shares - chance
    hat, pull = (
        weights[:, None, None] * slopes(chance, others, others) @ variances,
        weights[:, None] * errors[:, others],
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # A row that alone decides a term has no finite distance.
        # One Newton step without the row moves the coefficients this far, in the information's measure.
        if len(others) == 1:
            step, sign = pull / (1 - hat[:, 0]), np.sign(errors[:, others[0]])
        else:
            step, sign = np.linalg.solve((1 + 1e-15) * np.eye(len(others)) - hat, pull[..., None])[..., 0], 1
        distance = np.einsum("nr,nrs,ns->n", step, variances, step) / fitted.theta.size
        ones = np.ones(chance.shape[1])
        pearson = np.where(errors == 0, 0, errors**2 / chance) @ ones
    deviance = 2 * abs(special.rel_entr(shares, chance) @ ones)
    residuals = (sign * np.sqrt(weights * squares) for squares in (pearson, deviance))
    return np.stack([np.einsum("nrr->n", hat), distance, *residuals])
