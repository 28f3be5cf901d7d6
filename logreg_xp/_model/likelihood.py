"""The logistic and softmax models: the gradient, and each row's loss and curvature as functions of its scores.

Scores have shape (1, n) for two classes and (K, n) for more. A ``link`` holds what a family has
worked out from them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import exp
from typing import Any

from .._backend import Array, Backend
from .design import Design

type Rows = Callable[[Array], Array]

#: The largest share of a probability that `divergence` lets a move take away.
MOST_FALL = 0.9


def gradient(design: Design, family: "Family", link: Any) -> Array:
    """The gradient of the log-likelihood, ``sum x (y - σ(w·x))``. Every solver and `check_gradient` call this."""
    residual = family.residual(link)
    if residual.shape[1] != design.n:  # A path holds the rows of several fits end to end.
        residual = design.be.xp.reshape(residual, (-1, design.n))
    return design.rmatvec(residual)


def _valid_share(xp: Any, fall: Array, chi_square: Array) -> tuple[Array, Array]:
    """How much of a move keeps the probabilities valid, and a bound on the KL divergence that this much makes.

    Each probability p becomes p (1 + u), where ``fall`` is the largest -u and ``chi_square`` the sum of p u².
    The bound follows from (1 + u) log(1 + u) - u <= u² (1 + max(-u, 0)) / 2.
    """
    share = MOST_FALL / xp.clip(fall, MOST_FALL, xp.inf)
    return share, share * chi_square * share * (0.5 + 0.5 * share * fall)


def _subset(rows: Rows, array: Array | None) -> Array | None:
    return None if array is None else rows(array)


def weighted(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights


@dataclass(slots=True)
class _Odds:
    against: Array  # log-odds against each row's label
    odds: Array  # within the saturation limits
    miss: Array  # the probability of the other label


@dataclass(slots=True)
class Binary:
    """Two classes. Everything is computed from the odds against a row's label.

    ``y - σ(z)`` is then ``±σ(∓z)``, which keeps its relative precision however well a row is fitted.
    """

    be: Backend
    flip: Array  # in the shape of the scores: -1 where the label, or the nearer label of a proportion, is 1; else +1
    slack: Array | None  # a proportion's distance from that label
    weights: Array | None

    softmax = False

    @property
    def n_scores(self) -> int:
        """One, unless the weights are a table: then each of its rows makes a model of its own."""
        return 1 if self.weights is None or self.weights.ndim == 1 else int(self.weights.shape[0])

    @classmethod
    def of(cls, be: Backend, y: Array, weights: Array | None) -> "Binary":
        y = y[None, :]
        if y.dtype != be.dtype:
            flip = be.cast(y != 0)
            flip *= -2.0
            flip += 1.0
            return cls(be, flip, None, weights)
        label = be.cast(y > 0.5)
        return cls(be, 1 - 2 * label, (y - label) * (1 - 2 * label), weights)

    def subset(self, be: Backend, rows: Rows) -> "Binary":
        slack, weights = self.slack, self.weights
        return Binary(
            be, rows(self.flip), None if slack is None else rows(slack), None if weights is None else rows(weights)
        )

    def by_class(self, values: Array) -> Array:
        """For each row, the value of its class."""
        return self.be.xp.where(self.flip[0, :] < 0, values[1], values[0])

    def totals(self) -> Array:
        """The weight of each class."""
        be, xp = self.be, self.be.xp
        if self.slack is None and self.weights is None:
            count = be.scalar(xp.count_nonzero(self.flip < 0))
            return be.array([self.flip.shape[1] - count, count])
        ones = be.cast(self.flip < 0) + (0.0 if self.slack is None else self.flip * self.slack)
        weights = self.weights if self.n_scores == 1 else xp.sum(self.weights, axis=0)
        return be.array([be.scalar(xp.sum(weighted(share, weights))) for share in (1 - ones, ones)])

    def link(self, scores: Array) -> _Odds:
        against = scores * self.flip
        odds = self.be.bounded_exp(against)
        return _Odds(against, odds, odds / (odds + self.be.one))

    def residual(self, link: _Odds) -> Array:
        """``y - σ(w·x)``, times the row's weight."""
        miss = link.miss if self.slack is None else link.miss - self.slack
        residual = -self.flip * miss
        return residual if self.weights is None else residual * self.weights

    def losses(self, link: _Odds) -> Array:
        """Each row's negative log-likelihood, times its weight."""
        losses = self.be.xp.maximum(self.be.xp.log1p(link.odds), link.against)  # Past saturation it is a straight line.
        return weighted(losses if self.slack is None else losses - self.slack * link.against, self.weights)

    def variances(self, link: _Odds) -> Array:
        """The second derivative of each row's loss in each of its scores: ``σ(1 - σ)``."""
        return weighted(link.miss / (link.odds + self.be.one), self.weights)

    def response(self, link: _Odds, change: Array) -> Array:
        """How far a small change in the scores moves each row's probability."""
        return link.miss / (link.odds + self.be.one) * change

    def divergence(self, link: _Odds, move: Array) -> tuple[Array, Array]:
        """`_valid_share` of a move in each row's probability."""
        towards_miss = self.flip * move
        hit_fall, miss_rise = towards_miss * (link.odds + self.be.one), towards_miss / link.miss
        return _valid_share(self.be.xp, self.be.xp.maximum(hit_fall, -miss_rise), hit_fall * miss_rise)

    def pearson(self, link: _Odds) -> Array:
        """Each row's squared residual over its variance, times its weight."""
        miss = link.miss if self.slack is None else link.miss - self.slack
        return weighted(miss / link.miss * miss * (link.odds + self.be.one), self.weights)

    def roots(self, link: _Odds) -> Array:
        """Row factors r such that `hessian` follows from the Gram matrix of ``r ⊗ x``."""
        return self.be.xp.sqrt(self.variances(link))

    def least_root(self) -> float:
        """The root of a saturated row of weight 1."""
        return exp(-self.be.saturation / 2)

    def hessian(self, gram: Array) -> Array:
        return gram

    def margins(self, scores: Array) -> Array:
        """Log-odds of each row's label against each rival. A proportion has both labels."""
        return -self.flip * scores if self.slack is None else self.be.xp.concat([scores, -scores])

    def log_odds(self, scores: Array) -> Array:
        """The size of each row's log-odds of its label against each rival."""
        return self.be.xp.abs(scores)

    def rivals(self, present: Array) -> Array | None:
        """Which `margins` count, if not all."""
        counted = None if self.weights is None else self.weights > 0
        if self.slack is None:
            return counted
        both = self.be.xp.concat([self.flip < 0, self.flip > 0]) | (self.slack > 0)
        return both if counted is None else both & counted


@dataclass(slots=True)
class _Softmax:
    own_score: Array  # of each row's label, less the row's highest
    own: Array  # its exponential
    others: Array  # the exponentials of all scores, with a zero for the label's
    rest: Array  # their sum
    total: Array
    marks: Array
    relief: Array | None  # what soft labels take off each row's loss
    probabilities: Array | None = None  # once they have been asked for


@dataclass(slots=True)
class Multinomial:
    """Three classes or more. ``1 - p`` is always a sum over the other classes, never a difference."""

    be: Backend
    labels: Array
    n_scores: int
    weights: Array | None
    slack: Array | None = None  # soft labels, less a 1 at the likeliest, which ``labels`` holds

    softmax = True

    @classmethod
    def of(cls, be: Backend, y: Array, weights: Array | None, n_classes: int) -> "Multinomial":
        if y.ndim == 1:
            return cls(be, be.cast(y, be.xp.int32) if y.dtype == be.dtype else y, n_classes, weights)
        labels = be.xp.argmax(y, axis=0)
        others = y * be.cast(be.arange(n_classes)[:, None] != labels)
        return cls(
            be, labels, n_classes, weights, be.place(others, be.marks(labels, n_classes), -be.xp.sum(others, axis=0))
        )

    def subset(self, be: Backend, rows: Rows) -> "Multinomial":
        return Multinomial(be, rows(self.labels), self.n_scores, _subset(rows, self.weights), _subset(rows, self.slack))

    def by_class(self, values: Array) -> Array:
        return self.be.xp.take(values, self.labels)

    def totals(self) -> Array:
        totals = self.be.class_totals(self.labels, self.weights, self.n_scores)
        return totals if self.slack is None else totals + self.be.xp.sum(weighted(self.slack, self.weights), axis=1)

    def link(self, scores: Array) -> _Softmax:
        """It may overwrite ``scores``."""
        be, xp = self.be, self.be.xp
        marks = be.marks(self.labels, self.n_scores)
        scores -= be.constant(xp.max(scores, axis=0))
        own_score = be.pick(scores, marks)
        relief = None if self.slack is None else xp.sum(self.slack * scores, axis=0)
        others = be.place(be.bounded_exp(scores), marks, 0.0)
        own, rest = xp.exp(own_score), xp.sum(others, axis=0)
        return _Softmax(own_score, own, others, rest, own + rest, marks, relief)

    def residual(self, link: _Softmax) -> Array:
        """``one_hot(y) - softmax(W x)``, times the row's weight."""
        share = weighted(1.0 / link.total, self.weights)
        residual = self.be.place(link.others * -share, link.marks, link.rest * share)
        return residual if self.slack is None else residual + weighted(self.slack, self.weights)

    def losses(self, link: _Softmax) -> Array:
        losses = self.be.xp.log1p(link.rest + (link.own - 1.0)) - link.own_score
        return weighted(losses if link.relief is None else losses - link.relief, self.weights)

    def _probabilities(self, link: _Softmax) -> Array:
        if link.probabilities is None:
            share = 1.0 / link.total
            link.probabilities = self.be.place(link.others * share, link.marks, (link.own + self.be.tiny**0.25) * share)
        return link.probabilities

    def variances(self, link: _Softmax) -> Array:
        chance = self._probabilities(link)
        rest = self.be.place(1.0 - chance, link.marks, link.rest / link.total)
        return weighted(chance * self.be.xp.abs(rest), self.weights)

    def response(self, link: _Softmax, change: Array) -> Array:
        chance = self._probabilities(link)
        change = change - self.be.pick(change, link.marks)  # A well-fitted row's mean change is then no difference.
        return chance * (change - self.be.xp.sum(chance * change, axis=0))

    def divergence(self, link: _Softmax, move: Array) -> tuple[Array, Array]:
        xp, rise = self.be.xp, move / self._probabilities(link)
        return _valid_share(xp, -xp.min(rise, axis=0), xp.sum(rise * move, axis=0))

    def pearson(self, link: _Softmax) -> Array:
        if self.slack is None:
            return weighted(link.rest, self.weights) / (link.own + self.be.tiny)
        squares = replace(self, weights=None).residual(link) ** 2
        return weighted(self.be.xp.sum(squares / self._probabilities(link), axis=0), self.weights)

    def roots(self, link: _Softmax) -> Array:
        return weighted(self._probabilities(link), None if self.weights is None else self.be.xp.sqrt(self.weights))

    def least_root(self) -> float:
        return exp(-self.be.saturation)

    def hessian(self, gram: Array) -> Array:
        """Off the diagonal a block is ``-sum(p_k p_l x x')``, and each row of blocks sums to zero."""
        be, xp, k = self.be, self.be.xp, self.n_scores
        d, same = gram.shape[0] // k, be.eye(k, gram.dtype)[:, None, :, None]
        across = xp.reshape(gram, (k, d, k, d)) * (same - 1.0)
        across -= same * ((be.zeros((1, k), gram.dtype) + 1.0) @ across)  # XLA is slow to sum over a middle axis.
        return xp.reshape(across, gram.shape)

    def margins(self, scores: Array) -> Array:
        """A soft label's are those of its lowest-scoring class."""
        xp, own = self.be.xp, self.be.pick(scores, self.be.marks(self.labels, self.n_scores))
        return (own if self.slack is None else xp.min(xp.where(self.slack > 0, scores, own), axis=0)) - scores

    def log_odds(self, scores: Array) -> Array:
        return self.be.xp.abs(self.be.pick(scores, self.be.marks(self.labels, self.n_scores)) - scores)

    def rivals(self, present: Array) -> Array | None:
        others = self.be.cast(self.be.arange(self.n_scores), self.labels.dtype)[:, None] != self.labels
        rivals = (others if self.slack is None else others | (self.slack < 0)) & present[:, None]
        return rivals if self.weights is None else rivals & (self.weights > 0)


type Family = Any  # Binary or Multinomial; each takes only its own link


def family_of(be: Backend, y: Array, weights: Array | None, n_classes: int) -> Family:
    """Float targets of two classes are proportions, and a (K, n) table holds soft labels. All others are labels."""
    return Binary.of(be, y, weights) if n_classes == 2 else Multinomial.of(be, y, weights, n_classes)


def members(family: Family, n_classes: int) -> Array:
    """The (classes, n) table that has each row's weight at its label."""
    classes = family.be.arange(n_classes)
    return weighted(family.be.cast(classes[:, None] == family.by_class(classes)), family.weights)


def probabilities(xp: Any, scores: Array) -> Array:
    """The (n, K) probabilities, each with full relative precision."""
    if scores.shape[0] == 1:
        # The cap keeps the exponential, and so the derivative, finite.
        limit = 87.0 if scores.dtype == xp.float32 else 708.0
        odds = xp.exp(xp.minimum(scores[0, :], limit))
        first = 1.0 / (1.0 + odds)
        return xp.stack([first, odds * first], axis=1)
    odds = xp.exp(scores - xp.max(scores, axis=0))
    odds /= xp.sum(odds, axis=0)
    return odds.T


def log_probabilities(xp: Any, scores: Array) -> Array:
    """The (n, K) log-probabilities, finite and precise far from the boundary."""
    if scores.shape[0] == 1:
        both = xp.stack([scores[0, :], -scores[0, :]], axis=1)
        return -xp.logaddexp(xp.zeros_like(both), both)
    scores = scores - xp.max(scores, axis=0)
    top = xp.astype(scores == 0, scores.dtype)
    return (scores - xp.log1p(xp.sum(xp.exp(scores) - top, axis=0) + (xp.sum(top, axis=0) - 1.0))).T
