"""Telling when no finite optimum exists.

That is so exactly when some direction that no penalty or bound resists raises the margin of at least one
row and lowers none. Each test here looks for such a direction among those that the solver has in hand, on all rows.
"""

from .._backend import Array, Scalar
from .._model.dataset import Dataset
from .._model.objective import Objective

#: The most that a runaway direction may lower a margin, as a share of the most that it raises one.
WRONG_WAY = 1e-3
#: Each Newton step adds about 1 to the log-odds of separated rows. A step that adds less than this shows no separation.
RUNNING_AWAY = 0.3


def can_separate(objective: Objective) -> Scalar:
    be = objective.be
    return objective.plain and be.flag(be.xp.max(objective.unpenalised[:-1]) > 0)


def _margin_range(objective: Objective, direction: Array) -> tuple[Scalar, Scalar]:
    """The least and the most that ``direction`` adds to a row's margin."""
    be, xp, present = objective.be, objective.be.xp, objective.dataset.totals > 0

    def work(block: Dataset) -> tuple[Scalar, Scalar]:
        margins, rivals = block.family.margins(block.design.matvec(direction)), block.family.rivals(present)
        if rivals is None:
            return be.scalar(xp.min(margins)), be.scalar(xp.max(margins))
        return be.scalar(xp.min(xp.where(rivals, margins, xp.inf))), be.scalar(
            xp.max(xp.where(rivals, margins, -xp.inf))
        )

    return objective.dataset.sweep(work, lambda a, b: (be.minimum(a[0], b[0]), be.maximum(a[1], b[1])))


def splits_classes(objective: Objective, theta: Array) -> Scalar:
    """Whether the unpenalised part of theta classifies every row correctly."""
    free = objective.unpenalised
    return objective.be.when(
        can_separate(objective), lambda _: _margin_range(objective, objective.endless(theta * free))[0] > 0, False
    )


def find_runaway(objective: Objective, theta: Array, step: Array, flat: Array, loose: Scalar) -> tuple[Scalar, Array]:
    """Whether the classes are separated and, if so, a direction that shows it. The candidates are:

    * ``theta`` itself, which shows complete separation.
    * Newton's ``step``. Under partial separation the other rows settle, while it keeps adding about
      1 to the margins of the separated ones. An outlier does the same for a while, so only rounding
      error may go the wrong way, unless the step is ``loose``.
    * ``flat``, the part of theta without curvature, for when that of the separated rows has sunk
      into rounding error, and the step with it.
    """
    be, xp, centre = objective.be, objective.be.xp, objective.dataset.design.centre
    candidates = objective.endless(xp.stack([theta, step, flat]) * objective.unpenalised)
    offset_error = 0.0 if centre is None else be.eps * be.scalar(xp.max(abs(step[:, :-1]) @ abs(centre)))

    reversible = objective.bounds is None or be.flag(
        xp.all(objective.kinks.endless(-candidates[1, ...]) == -candidates[1, ...])
    )

    def examine(index: Scalar) -> tuple[tuple[Scalar, Array], Scalar]:
        least, most = _margin_range(objective, candidates[index, ...])
        # Where there is no curvature the step is rounding noise, so it may point the wrong way.
        sign = be.select((index == 1) & (-least > most) & reversible, -1.0, 1.0)
        least, most = be.select(sign < 0, (-most, -least), (least, most))
        rounding = be.minimum(be.eps**0.8 * most + 4 * offset_error, WRONG_WAY * most)
        slack = be.choose(index, [0.0, be.select(loose, WRONG_WAY * most, rounding), WRONG_WAY * most])
        found = (least > -slack) & ((most > RUNNING_AWAY) | (index == 0))
        return (found, sign * candidates[index, ...]), found

    return be.first_success(examine, 3)
