"""Factorising a Gram matrix that may be singular."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend, Scalar, no


class Factor(NamedTuple):
    columns: Array  # those of the lower factor, end to end: a compiled loop would reorder a matrix at every use
    jitter: Array  # what was added to the diagonal

    def lower(self, be: Backend) -> Array:
        return be.xp.reshape(self.columns, self.jitter.shape * 2).T

    def resolved(self, be: Backend) -> Array:
        """1 for each unknown that is in no direction whose curvature is within ten times the jitter; else 0.

        The pivots cannot tell. Two steps of inverse iteration find such a direction, if there is one.
        """
        lower = self.lower(be)
        signs = be.cast(irregular(be, self.jitter.shape[0]), lower.dtype)[:, None]
        first = be.solve_lower(lower, signs, transposed=True)[:, 0]
        held = self.jitter * first
        second = be.cho_solve(lower, held)
        shares = self.jitter * second * second
        sound = be.inner(held, second) < 0.1 * be.inner(held, first)
        return be.cast(sound | (shares < 1e-4 * be.xp.max(shares)))

    def is_sound(self, be: Backend) -> Scalar:
        return be.flag(be.xp.min(self.resolved(be)) > 0)


def irregular(be: Backend, size: int) -> Array:
    """Numbers without a pattern, of either sign and from 0.5 to 1 in size."""
    return be.array(_irregular(size))


@lru_cache(maxsize=8)
def _irregular(size: int) -> Array:
    waves = np.cos(np.arange(size, dtype=float) ** 2)
    return (np.sign(waves) + waves) / 2


def rounding_level(be: Backend, matrix: Array, single: Scalar = False) -> Scalar:
    """The eigenvalue below which a Gram matrix with unit diagonal, or a gradient divided by it, is noise.

    ``single`` says that it was summed in float32, whatever its dtype is now.
    """
    levels = (max(eps * (2 + matrix.shape[-1] ** 0.5), be.eps / 8) for eps in (2.0**-23, be.wide_eps))
    return be.select(matrix.dtype == be.xp.float32 or single, *levels)


def factorise(be: Backend, matrix: Array, single: Scalar = False) -> Factor:
    """Cholesky's factor of a semi-definite matrix, with as little added to the diagonal as will do.

    The addition is relative, so units do not matter. An unknown without any curvature is given 1.
    """
    xp, diagonal = be.xp, be.xp.linalg.diagonal(matrix)
    empty = xp.astype(diagonal == 0, matrix.dtype)

    def attempt(state: tuple[Array, Array, Scalar]) -> tuple[Array, Array, Scalar]:
        jitter = state[1] * 32
        return be.cholesky(matrix, jitter + empty).T, jitter, state[2] + 1

    def failed(state: tuple[Array, Array, Scalar]) -> Scalar:
        return (state[2] == 0) | (no(be.flag(state[0][-1, -1] > 0)) & (state[2] < 4))

    upper, jitter, _ = be.loop(failed, attempt, (matrix, diagonal * (rounding_level(be, matrix, single) / 32), 0))
    return Factor(xp.reshape(upper, (-1,)), jitter + empty)
