"""The exact Hessian of some columns and the intercept, factorised."""

from functools import partial
from typing import NamedTuple

from ..._backend import Array, DType, Scalar
from ..._model.factor import Factor, factorise
from ..._model.objective import Objective


class Block(NamedTuple):
    columns: Array | None  # None for all
    moving: Array | None  # 1 for each unknown that a solve may move; None for all
    factor: Factor

    def flatten(self, objective: Objective, table: Array) -> Array:
        """The block's unknowns in a table like theta, as a vector."""
        return objective.be.xp.reshape(objective.restrict(table, self.columns), (-1,))

    def unflatten(self, objective: Objective, values: Array) -> Array:
        return objective.spread(objective.be.xp.reshape(values, (objective.shape[0], -1)), self.columns)

    def solve(self, objective: Objective, gradient: Array) -> Array:
        """Newton's step for this gradient, with the other unknowns held still."""
        return objective.without_shift(self.unflatten(objective, self.solve_flat(objective, gradient)))

    def solve_flat(self, objective: Objective, gradient: Array) -> Array:
        be, lower, rhs = objective.be, self.factor.lower(objective.be), self.flatten(objective, gradient)
        return be.cast(be.cho_solve(lower, be.cast(rhs if self.moving is None else rhs * self.moving, lower.dtype)))

    def solve_own(self, objective: Objective, gradient: Array) -> Array:
        """That step's entries in the block's own columns."""
        return objective.be.xp.reshape(self.solve_flat(objective, gradient), (objective.shape[0], -1))

    def flat_part(self, objective: Objective, theta: Array) -> Array:
        """The part of theta that only rounding or a negligible ridge holds in place."""
        be, xp, held = objective.be, objective.be.xp, objective.ridge * objective.unpenalised * theta
        if theta.shape[0] > 1:
            theta = theta - xp.sum(theta * reference_class(objective), axis=0)
        return self.solve(objective, self.unflatten(objective, be.cast(self.factor.jitter)) * theta + held)


def reference_class(objective: Objective) -> Array:
    """1 for the commonest class. Holding it still removes the softmax's free shift, and conditions the rest best."""
    be = objective.be
    return be.cast(be.arange(objective.shape[0]) == be.xp.argmax(objective.dataset.totals))[:, None]


class _Penalty(NamedTuple):
    """What turns the loss's Hessian in some columns into that of the objective, in the unknowns that may move."""

    moving: Array | None
    coupling: Array | None  # what the ridge takes off between any two classes
    added: Array  # to the diagonal


def _penalty(
    objective: Objective, dtype: DType, columns: Array | None, moving: Array | None, damping: Array
) -> _Penalty:
    be, xp, k, ridge = objective.be, objective.be.xp, objective.shape[0], objective.restrict(objective.ridge, columns)
    width, added, coupling = ridge.shape[0], ridge + damping, None
    if k > 1:
        moving, added = (be.zeros((k, width)) + part for part in (1.0 if moving is None else moving, added))
        smooth = 1.0 if objective.lasso is None else objective.restrict(objective.smooth, columns)
        shifts = xp.min(moving, axis=0) * be.cast(smooth + be.cast(xp.max(added, axis=0) == 0) > 0)
        moving = moving * (1 - reference_class(objective) * shifts)
        # Among classes that sum to zero, the ridge couples them by I - 1/K.
        coupling = (be.eye(width, dtype) * be.cast(ridge * smooth / k, dtype))[:, None, :]
    if not objective.dataset.design.intercept:
        moving = be.cast(be.arange(width) < width - 1) * (1.0 if moving is None else moving)
    if moving is not None:
        added, moving = added + (1 - moving), xp.reshape(moving, (-1,))
    return _Penalty(moving, coupling, be.cast(xp.reshape(added, (-1,)), dtype))


def block_of(
    objective: Objective,
    hessian: Array,
    columns: Array | None,
    moving: Array | None = None,
    damping: Array = 0.0,
    single: Scalar = False,
) -> Block:
    """Factorise the loss's ``hessian`` in these columns, which is overwritten, with the ridge added."""
    be, xp, k, dtype = objective.be, objective.be.xp, objective.shape[0], hessian.dtype
    make = partial(_penalty, objective, columns=columns, moving=moving, damping=damping)
    moving, coupling, added = (
        objective.penalties.get(dtype, make) if columns is None and moving is None else make(dtype)
    )
    if coupling is not None:
        hessian = xp.reshape(hessian, (k, coupling.shape[0], k, -1))
        hessian -= coupling
        hessian = xp.reshape(hessian, (added.shape[0], -1))
    if moving is not None:
        keep = be.cast(moving, dtype)
        hessian *= keep
        hessian *= keep[:, None]
    return Block(columns, moving, factorise(be, be.add_diagonal(hessian, added), single))
