"""Choosing the curvature models for a shape.

Two rules set most numbers here. A model is kept for about as many steps as it cost to build. A cheap
model is dropped once its steps have cost as much as the next would. A poor choice therefore
costs a small factor in time, and nothing in accuracy.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from .costs import MAX_SIDE, Shape
from .curvature import Curvature, Diagonal, Hessian, Kronecker, Orthant, PerClass, Preconditioner, WorkingSet
from .pace import CHEAP, OVERRUN

#: Below this cost a model is built once, in the widest precision, as a float32 attempt would save nothing.
TRIVIAL = 1e5
#: From this cost of a whole Hessian on, a lasso walks down its path.
WALKED = 2e6
#: Steps on one diagonal, which costs about one and a half.
DIAGONAL_LIFE = 10
#: The most entries of a dense X that is copied to float32, which makes 16 MB.
COPIED = 2**22
#: The most stiff columns in a head, and the most unknowns that they may bring.
HEAD_COLUMNS, HEAD_SIDE = 64, 256
#: The most factors beside a diagonal.
FACTORS = 256


@dataclass(frozen=True)
class Plan:
    models: tuple[Curvature, ...]
    memory: int = 0
    """Steps that L-BFGS remembers."""
    warm_up: int = 1
    """Solve on one row in this many first."""
    coarse: bool = False
    """Take the rough models' long steps on a float32 copy of X."""
    walk: bool = False
    """Reach a single lasso fit by walking down its path."""

    @cached_property
    def max_iter(self) -> int:
        *rough, last = self.models
        final = 10_000 if isinstance(last, Orthant) else 500 * max(last.patience - CHEAP, 1)
        return sum(OVERRUN * model.budget for model in rough) + final


def _in_float32(shape: Shape, cost: float) -> bool:
    """Whether a float32 model of all rows is worth trying before a float64 one."""
    return shape.wide and cost > TRIVIAL and not shape.compiled


def _hessians(shape: Shape) -> list[Curvature]:
    """A subsample's Hessian in float32, then all rows' in float32, then in the widest precision."""
    side, stride, cost = shape.side, shape.best_stride(), shape.gram(shape.side)
    # On small data plain Newton steps have the least overhead. On larger data, keep a Hessian and let L-BFGS update it.
    small = shape.step < 10 * shape.limits.overhead and cost < 9 * shape.limits.overhead
    exact = Hessian(patience=shape.steps_worth(cost / 1.5, 1 if small else 4, 12))
    models: list[Curvature] = [exact]
    if _in_float32(shape, cost):  # Ten Hessians are ample unless float32 is too coarse.
        models.insert(0, replace(exact, single=True, budget=10 * exact.patience + 20))
    if stride > exact.stride:
        # A new sampled Hessian often saves a pass over X, unless theta has moved by less than the sampling error.
        patience, noise = shape.steps_worth(4 * shape.gram(side, stride), 1, 12), (side * stride / shape.n) ** 0.5
        budget = shape.steps_worth(2 * cost, 8)
        models.insert(0, Hessian(stride=stride, single=True, patience=patience, drift=2 * noise, budget=budget))
    return models


def _head_width(shape: Shape, columns: int = HEAD_COLUMNS, side: int = HEAD_SIDE) -> int:
    """Room for the columns that are exempt from the penalty and some stiff ones, or as much as fits."""
    stiff = min(columns, side // shape.k)
    widths = (min(width, shape.p) for width in (shape.exempt + stiff, shape.exempt, stiff, stiff // 8) if width)
    return next((width for width in widths if shape.fits(shape.k * (width + 1))), 0)


def _rank(shape: Shape) -> int:
    """The factors that a diagonal allows for. They are dense, so they would cost more than a sparse X itself."""
    return 0 if shape.sparse else min(FACTORS, shape.n // 16, shape.p // 8)


def _rough(shape: Shape) -> list[tuple[Preconditioner, float]]:
    """The models that leave out some curvature, cheapest first, each with its cost."""
    d, k, width, compiled = shape.p + 1, shape.k, _head_width(shape), shape.compiled
    stride = shape.widest_stride(d)
    cost = shape.gram(d, stride) + d**3 / 20 + shape.limits.overhead
    diagonal = Diagonal(patience=DIAGONAL_LIFE, width=width), 1.5 * shape.step
    if k == 1 or not shape.fits(d) or (compiled and cost > 40 * shape.step):
        headed = replace(diagonal[0], stiff=0.0), 25 * shape.step + shape.gram(k * width)
        if compiled or shape.sparse:
            return [headed] if compiled else [diagonal, headed]
        cost = shape.entries * _rank(shape) / 10
        factored = replace(diagonal[0], rank=_rank(shape), patience=shape.steps_worth(cost, DIAGONAL_LIFE))
        return [diagonal, (factored, cost)] if factored.rank else [diagonal, headed]
    # A rough model gains less from being fresh than a Hessian does, so it is kept longer.
    single, patience = _in_float32(shape, cost), shape.steps_worth(3 * (cost + 2 * shape.limits.overhead), 4, 40)
    kronecker = Kronecker(stride=stride, single=single or stride > 1, patience=patience, width=width), cost
    if cost > 12 * shape.step and not compiled:  # The diagonal may well finish in the time of one build.
        return [diagonal, kronecker]
    # A class has most of its curvature on its own rows and on as many that resemble them.
    share = 1.0 if compiled or k < 5 else 2 / k
    stride = shape.widest_stride(d * k // 2)
    cost = k * (shape.gram(d, stride / share) + shape.limits.overhead / 2 + d * (8 * d + shape.n / stride / 2))
    patience = shape.steps_worth(cost, 6, 20)
    per_class = PerClass(stride=stride, single=single or stride > 1, share=share, patience=patience, width=width), cost
    if compiled:  # Each model adds to the time that compiling takes, so there is only one.
        return [per_class if cost < 10 * shape.step and shape.fits(k * d // stride) else kronecker]
    return [kronecker, per_class] if k * d * d <= MAX_SIDE**2 and not shape.coded else [kronecker]


def _smooth(shape: Shape) -> list[Curvature]:
    exact = _hessians(shape) if shape.fits(shape.side) else []
    exact_cost = shape.gram(shape.side, exact[0].stride) if exact else float("inf")
    # Rough models need this many more steps even on easy data.
    if (
        exact_cost
        < (6 if shape.k > 1 else 12 if shape.compiled or shape.sparse else 4) * shape.step + shape.limits.program_cost
    ):
        return exact
    first, *later = _rough(shape)
    rough = [first, *((model, cost) for model, cost in later if shape.k > 1 or 2 * cost < exact_cost)]
    if not exact:  # The last resort must miss no row and no digit, and find Newton's step without a Hessian.
        wide = _head_width(shape, 8 * HEAD_COLUMNS, 8 * HEAD_SIDE)
        rough.append((Diagonal(drift=0.0, width=wide, stiff=0.0, iterate=True, rank=_rank(shape)), 200 * shape.step))
    # A fit takes two Hessians. A diagonal that suits the data ends soon, but the models for many classes need longer.
    next_costs = [cost for _, cost in rough[1:]] + [(4 if shape.k > 1 else 1.5) * exact_cost]
    budgets = (shape.steps_worth(cost, 4 if shape.k > 1 else 6) for cost in next_costs)
    models: list[Curvature] = [replace(model, budget=budget) for (model, _), budget in zip(rough, budgets, strict=True)]
    return models + exact[-1:] if shape.compiled else models + exact


def _capacity(shape: Shape) -> int:
    """The coefficients of a working set: as many as cost some passes, or 20 ms.

    A compiled step pays for them all, so there take no more than a lasso can use: one for each row and rival class.
    """
    capacity, limit = 8, (3 if shape.sparse else 15) * shape.step + 2e7
    most = min(shape.k * shape.p, 1.1 * shape.n * max(shape.k - 1, 1)) if shape.compiled else shape.k * shape.p
    while capacity < most and shape.fits(side := 2 * capacity) and shape.gram(side) < limit:
        capacity *= 2
    return capacity


def _lasso(shape: Shape) -> list[Curvature]:
    side, stride, limits = shape.side, shape.best_stride(), shape.limits
    # All columns at once, if that costs a few passes, or less than compiling the other models.
    if shape.fits(side) and shape.gram(side, stride) < 4 * shape.step + 10 * limits.overhead + 20 * limits.program_cost:
        exact = WorkingSet(patience=shape.steps_worth(shape.gram(side), 1, 3))
        return [WorkingSet(stride=stride, single=True, patience=4, budget=12), exact] if stride > 1 else [exact]
    capacity, whole = _capacity(shape), WorkingSet(capacity=shape.k * shape.p, drift=0.0)
    if 1.5 * capacity >= shape.k * shape.p and shape.fits(side):
        return [whole]
    # A full working set takes about five Hessians.
    budget = shape.steps_worth(2 * 5 * shape.gram(min(side, MAX_SIDE)), 30)
    orthant = Orthant(patience=DIAGONAL_LIFE, budget=budget, width=_head_width(shape))
    models = [WorkingSet(capacity=capacity, budget=200, drift=0.0), orthant]
    if shape.sparse and not shape.compiled:  # Sparse columns overlap so little that two diagonals often do it all.
        models.insert(0, replace(orthant, budget=2 * DIAGONAL_LIFE))
    if shape.fits(side) or shape.compiled:
        return [*models, whole] if shape.fits(side) else models
    # Not every coefficient fits in a working set, but those in the model may.
    return [*models, WorkingSet(capacity=min(MAX_SIDE, shape.k * shape.p), budget=200, drift=0.0), orthant]


def _warm_up(shape: Shape, first: Curvature) -> int:
    # A subsample with hardly more rows than unknowns is overfitted, and a worse start than none.
    worth_it = first.stride >= 3 and shape.n > 1.5 * first.stride * shape.side
    if shape.compiled:  # There the warm-up builds a Hessian at each step.
        worth_it &= first.complete and shape.gram(shape.side, first.stride) < 2 * shape.step
    return first.stride if worth_it else 1


@lru_cache(maxsize=256)
def plan_for(shape: Shape) -> Plan:
    models = _lasso(shape) if shape.lasso else _smooth(shape)
    remembers = any(model.patience > 1 and not isinstance(model, WorkingSet) for model in models)
    # With many unknowns, reading the memory can cost as much as the pass.
    memory = 0 if not remembers else 5 if 100 * shape.side > shape.step else 10
    copies = (
        _in_float32(shape, 2 * (shape.step - shape.limits.overhead))
        and not shape.single
        and (shape.sparse or shape.entries <= COPIED)
    )
    # A walk has more steps than Newton's method on all columns, so it needs Hessians that cost something.
    walk = shape.lasso and not shape.compiled and models[0].stride == 1 and shape.gram(shape.side) > WALKED
    return Plan(tuple(models), memory, _warm_up(shape, models[0]), copies and not models[0].complete, walk)
