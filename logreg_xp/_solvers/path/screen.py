"""Leaving out the sparse columns that cannot enter a path.

No residual ``y - q`` is larger than 1, so the pull on a coefficient is at most its column's weighted sum
of absolute values. If the penalty is at least that, the coefficient stays at zero and adds nothing to any gap.
"""

from ..._backend import Array, Csr
from ..._model.dataset import Dataset
from ..._model.objective import Objective


def screened(objective: Objective, theta: Array, alpha: float) -> tuple[Array | None, Objective]:
    """The columns that are in ``theta`` or may enter at this strength, and their objective. None stands for all."""
    be, rows = objective.be, objective.dataset
    if not isinstance(rows.design.X, Csr):
        return None, objective
    weights = be.zeros((rows.design.n,)) + (1.0 if rows.family.weights is None else rows.family.weights)
    weak = abs(rows.design.X.matrix).T @ weights < alpha * objective.lasso[:-1]
    (columns,) = be.xp.nonzero(be.xp.concat([~weak | theta[:, :-1].any(axis=0), [True]]))
    if not 1 < len(columns) < 0.8 * objective.shape[1]:
        return None, objective
    kinks, narrow = objective.kinks.map(lambda table: table[..., columns]), rows.design.restricted(columns)
    return columns, Objective(Dataset(narrow, rows.family, rows.offset), objective.ridge[columns], *kinks[1:])
