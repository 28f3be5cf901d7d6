"""The scores of a float64 model where only float32 arithmetic is available, as in a user's ``jit`` without x64.

Beside a column such as a yyyymmdd date, ``w·x`` and the intercept are millions and cancel to a few units, which
float32 would round away. As in Ozaki's error-free splitting of a matrix product,
each x is split into ``count * unit + remainder``, where the unit is a power of two that is worth about 1,000 in the
score. The products of the integer counts with coarsely rounded pieces of ``unit * w`` are exact, and so are their sums,
for ``sum(|w * x|)`` up to 2.7e8.
"""

from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend

#: From an intercept of this size on, float32 rounds a score by more than 1e-4.
LARGE_INTERCEPT = 2.0**10


class SplitModel(NamedTuple):
    units: Array  # (p,)
    pieces: Array  # (3, K, p + 1), which sum to the coefficients times the units, and then the intercept


def split_model(coef: Array, intercept: Array) -> SplitModel:
    """Split a float64 model into float32 pieces: multiples of 64, multiples of 1/2, and the rest."""
    units = 2.0 ** np.clip(11 - np.frexp(abs(coef).max(axis=0))[1], -100, 100)
    scaled = np.column_stack([coef * units, intercept])
    coarse = 64 * np.round(scaled / 64)
    middle = np.round(2 * (scaled - coarse)) / 2
    return SplitModel(units.astype(np.float32), np.array([coarse, middle, scaled - coarse - middle], np.float32))


def compute_split_scores(be: Backend, X: Array, coef: Array, model: SplitModel) -> Array:
    """The (K, n) scores of dense rows of floats or integers. ``coef`` is the model's, rounded to float32."""
    rounded = be.cast(X)
    counts = be.xp.round(rounded / model.units[None, :])
    remainders = rounded - counts * model.units[None, :]
    if be.xp.isdtype(X.dtype, "integral"):  # float32 rounds an integer above 2**24.
        remainders = remainders + be.cast(be.cast(X - be.cast(rounded, X.dtype), be.xp.int32))
    coarse, middle, fine = (be.matvec(model.pieces[i, :, :-1], counts) + model.pieces[i, :, -1:] for i in range(3))
    return coarse + middle + (fine + be.matvec(coef, remainders))
