"""What a step and a Gram matrix cost, from the shape of a problem alone, so that it works under jit.

Costs are nanoseconds on two CPU cores, fitted roughly to timings; only their ratios matter.
"""

from dataclasses import dataclass
from math import ceil, log

from .._backend import Limits
from .verdict import TOL

#: The side of the largest matrix that is factorised: 200 MB in float64.
MAX_SIDE = 5000
#: The least that a subsample must hold: with fewer rows for each unknown its Gram matrix is off by over half.
ROWS_PER_UNKNOWN = 15
#: A subsample smaller than this saves less than its overhead.
LEAST_ROWS = 4000


@dataclass(frozen=True)
class Shape:
    n: int
    p: int
    k: int  # scores per row
    entries: int
    sparse: bool
    single: bool  # X is float32
    lasso: bool
    exempt: int  # columns whose penalty factor is 0
    wide: bool  # a float32 model is cheaper than the float64 one that could follow it
    limits: Limits
    coded: bool = False  # categories are held as codes

    @property
    def side(self) -> int:
        return self.k * (self.p + 1)

    @property
    def compiled(self) -> bool:
        """Whether every model in the plan costs time to compile, and has shapes that cannot follow the values."""
        return self.limits.program_cost > 0

    @property
    def step(self) -> float:
        """A step: two products with X, the link on each score, and L-BFGS on each unknown."""
        per_entry = 1.0 + 0.7 * self.k if self.sparse else (0.7 + 0.05 * self.k) / (1 + self.single)
        return self.limits.overhead + self.entries * per_entry + self.n * (5 + 5 * self.k) + 20 * self.side

    def gram(self, side: int, stride: float = 1) -> float:
        """A float32 Gram matrix from one row in ``stride``: scaling and multiplying rows, factorising, copying."""
        scores = max(side / (self.p + 1), 1)
        counts = scores * (scores + 1) / 2 * (10 + 0.4 * (self.entries / self.n) ** 2)
        return self.n / stride * (counts if self.coded else side * (0.83 + side / 144)) + side**3 / 144 + 10 * side**2

    def fits(self, side: int) -> bool:
        """Whether a Gram matrix of all rows can be built. A sparse X must not grow much by it."""
        room = max(4 * self.entries, 2**25) if self.sparse and self.compiled else float("inf")
        return side <= MAX_SIDE and side * self.n <= room

    def steps_worth(self, cost: float, least: int, most: int = 10_000) -> int:
        return max(least, ceil(min(most, cost / self.step)))

    def widest_stride(self, side: int) -> int:
        """The thinnest subsample that can serve a Gram matrix of this side."""
        if self.sparse and self.compiled:  # Rows that cannot go in blocks cannot be cut out either.
            return 1
        if self.coded:  # A subsample would miss the rare levels.
            return 1
        return max(1, self.n // max(ROWS_PER_UNKNOWN * side, LEAST_ROWS))

    def best_stride(self) -> int:
        """The stride at which building a sampled Hessian and stepping with it cost least together."""

        def total(stride: int) -> float:
            if stride == 1:  # Five steps from the base rates, on three Hessians.
                return 5 * self.step + 3 * self.gram(self.side)
            # On Gaussian rows the subsample's optimum is 12 noises off in log-odds, each step leaves 1.4
            # noises of that, and the verdict allows for 3.5.
            noise = (self.side * stride / self.n) ** 0.5
            passes = max(1 + ceil(log(TOL / (12 * 3.5 * noise**2)) / log(1.4 * noise)), 2)
            warm_up = 4 * self.step / stride + 10 * self.limits.overhead
            return passes * self.step + 2 * self.gram(self.side, stride) + warm_up

        strides = sorted({round(1.15**power) for power in range(7, 70)})  # From 3 to 15,000
        return min([1, *(stride for stride in strides if stride <= self.widest_stride(self.side))], key=total)
