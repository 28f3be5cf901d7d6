"""Finding how much of a step to take."""

from typing import NamedTuple

from .._backend import Array, Scalar, no
from .._model.objective import Objective, Point

#: Each trial at least halves the length, so by then less than float32's epsilon of the step is left.
MAX_TRIALS = 25
#: The constants of Wolfe's conditions: a step must lower the cost by this share of its gain, and flatten the slope.
EARNED, FLATTENED = 1e-4, 0.9


class _Search(NamedTuple):
    best: Point
    good: Scalar  # the longest length that lowered the cost enough, or 0
    bad: Scalar  # the shortest that did not
    length: Scalar  # to try next
    count: Scalar
    done: Scalar


def line_search(objective: Objective, start: Point, step: Array, gain: Scalar, first: Scalar) -> tuple[Point, Scalar]:
    """A point along ``step`` that earns a part of its promised ``gain``, and its length: 0 if there is none.

    ``first`` is the length to try first. A shortened step must also get to where the slope has
    flattened. What spoilt the whole step is often a well-fitted row that the curvature does not show
    until the step has come close to it.
    """
    be = objective.be
    resolution = 0.1 * be.eps**0.5 * abs(start.cost)

    def attempt(search: _Search) -> _Search:
        length, move = search.length, search.length * step
        point = objective.evaluate(objective.moved(start.theta, move))
        promised, closing = length * gain, objective.gain(start.theta, point.gradient, move)
        fall = start.cost - point.cost
        # Two large costs cannot resolve a small fall, but the mean of the two slopes can.
        fall = be.select(abs(fall) <= resolution, (promised + closing) / 2, fall)
        enough = fall > EARNED * promised
        best, good, bad = be.select(enough, (point, length, search.bad), (search.best, search.good, length))
        # Next try a parabola's minimum, or where the two tangents meet. Halving would take too long on a huge step.
        parabola = promised / (2 * abs(promised - fall) + be.tiny)
        tangents = 2 * (fall - closing) / (abs(promised - closing) + be.tiny)
        share = be.minimum(be.minimum(parabola, tangents), 0.5)
        following = be.select(good > 0, (good * bad) ** 0.5, length * be.select(share > 1e-3, share, 1e-3))
        done = (enough & (closing < FLATTENED * promised)) | (good > 0.98 * bad)
        return _Search(best, good, bad, following, search.count + 1, done)

    # A gain too small to resolve may be rounding noise, which no length will help.
    limit = be.select(gain > resolution, MAX_TRIALS, 4)
    search = be.loop(
        lambda search: no(search.done) & (search.count < limit), attempt, _Search(start, 0.0, first, first, 0, False)
    )
    return search.best, search.good
