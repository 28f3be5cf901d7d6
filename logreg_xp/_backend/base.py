"""How a library runs the solvers: its settings, loops and branches. These defaults suit any eager library."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

from .arrays import Array, DType, Scalar
from .linalg import LinearAlgebra

#: Blocks of rows are multiples of this, so that a backend can cut them evenly.
SLICE = 64


def no(flag: Scalar) -> Scalar:
    """Negate a flag. ``not`` fails on a tracer, and ``~True`` is -2."""
    return flag ^ True


class Recent:
    """The values that were made for the last few arrays. An array is known by its identity."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.held: list[tuple[Array, Any]] = []

    def get[T](self, key: Array, make: Callable[[Array], T]) -> T:
        for known, value in self.held:
            if known is key:
                return value
        value = make(key)
        self.held = [(key, value), *self.held][: self.slots]
        return value


class Limits(NamedTuple):
    """What a solver's plan must allow for. A cost is the nanoseconds that two CPU cores need for as much work."""

    block: int = 2**19
    """Entries of X in a block. On a CPU it stays in cache between its products, yet outweighs Python's overhead."""
    overhead: float = 1e5
    """The cost of a step, or of building a model, however small the data."""
    window: int = 0
    """Entries that a compiled program works on at once, where all rows would need too large a temporary."""
    program_cost: float = 0.0
    """The cost that another curvature model must save in each fit, to repay compiling it."""


CPU = Limits()
#: A GPU's blocks only bound the temporaries. It does the work some 300 times faster, but each call starts later.
EAGER_GPU = Limits(block=2**27, overhead=3e8)


class Backend(LinearAlgebra):
    """An array library, a working precision and a device."""

    #: Whether shapes must be known before values are. Only this package asks; others use `shortcut` and `limits`.
    compiles = False

    def __init__(self, xp: Any, dtype: DType, device: Any, wide: DType) -> None:
        super().__init__(xp, dtype, device, wide)
        self._siblings = {dtype: self}

    @property
    def limits(self) -> Limits:
        return CPU

    def _in(self, dtype: DType) -> "Backend":
        if dtype not in self._siblings:
            self._siblings[dtype] = type(self)(self.xp, dtype, self.device, self.wide)
        return self._siblings[dtype]

    def widened(self) -> "Backend":
        """The backend on which to solve a problem so small that precision is free."""
        return self._in(self.wide)

    def narrowed(self) -> "Backend":
        """The same in float32, for work whose errors are corrected later."""
        return self._in(self.xp.float32)

    def session(self, size: float) -> AbstractContextManager[Any]:
        """The settings under which work on ``size`` matrix entries runs."""
        return nullcontext()

    def run[T](self, function: Callable[..., T], arrays: Any, options: Any) -> T:
        """Call ``function(backend, arrays, options)``, compiled where the library compiles."""
        return function(self, arrays, options)

    def run_long[T](self, function: Callable[..., T], arrays: Any, options: Any) -> T:
        """`run`, for work that Ctrl-C must be able to stop."""
        return function(self, arrays, options)

    def differentiable[T](self, solution: T, inputs: Any, system: Callable[[Any, T], Any]) -> T:
        """``solution``, with the derivatives that follow from ``system(inputs, solution)`` where there are any."""
        return solution

    def mark_not_differentiable[T](self, values: T, inputs: Any) -> T:
        """``values``, whose derivatives in ``inputs`` are NaN where they would otherwise be a false zero."""
        return values

    def shortcut[T](self, make: Callable[[], T], otherwise: Any = None) -> T:
        """Run an optimisation that looks at values or caches them. JAX cannot do that, and returns ``otherwise``."""
        return make()

    def keep[T](self, arrays: T) -> T:
        """Put host arrays on the device."""
        return arrays

    def number(self, value: Any) -> Scalar:
        """A user's number, as this backend passes it to a solver."""
        return value

    def constant(self, array: Array) -> Array:
        """``array``, hidden from automatic differentiation."""
        return array

    def pooled(self, rows: Array, X: Array) -> Array:
        """A mask of rows. Under vmap, fits on the same X get the union of theirs, so that they share one centre."""
        return rows

    # Scalars and control flow

    integer: Callable[[Any], Scalar] = int
    flag: Callable[[Any], Scalar] = bool
    maximum: Callable[[Scalar, Scalar], Scalar] = max
    minimum: Callable[[Scalar, Scalar], Scalar] = min

    def select(self, flag: Scalar, if_true: Any, if_false: Any) -> Any:
        return if_true if flag else if_false

    def choose(self, index: Scalar, values: Sequence[Any]) -> Any:
        return values[index]

    def switch[T](self, index: Scalar, branch: Callable[[int], T], count: int) -> T:
        """``branch(index)``, for an index below ``count``."""
        return branch(index)

    def loop[T](self, going: Callable[[T], Scalar], body: Callable[[T], T], state: T, work: int = 0) -> T:
        """A while loop. ``work`` is about how many entries of X each turn reads, so that Ctrl-C is checked in time."""
        while going(state):
            state = body(state)
        return state

    def repeat[T](self, count: int, body: Callable[[Scalar, T], T], state: T, work: int = 0) -> T:
        """``state = body(index, state)`` for each index below ``count``."""
        for index in range(count):
            state = body(index, state)
        return state

    def when[T](self, flag: Scalar, body: Callable[[T], T], state: T) -> T:
        """``body(state)`` if the flag is set, and otherwise ``state``. Unlike `select`, it skips the unneeded work."""
        return body(state) if flag else state

    def first_success[T](self, attempt: Callable[[Scalar], tuple[T, Scalar]], count: int) -> T:
        """The result of the first of ``attempt(0)``, ``attempt(1)``... that reports success, or else the last's."""
        attempt, blank = self.with_blank(attempt, 0)
        state = self.loop(
            lambda s: no(s[1]) & (s[2] < count), lambda s: (*attempt(s[2]), s[2] + 1), (blank and blank[0], False, 0)
        )
        return state[0]

    def with_blank[T](self, function: Callable[..., T], *arguments: Any) -> tuple[Callable[..., T], Any]:
        """The function, and something in the form of its result for a loop to start from."""
        return function, None

    def size(self, needed: Scalar, capacity: int) -> int:
        """A length for an array: what is needed, or the capacity where shapes are fixed."""
        return min(int(needed), capacity)

    def notify(self, callback: Callable[..., None], *values: Scalar) -> None:
        callback(*values)

    def block_bounds(self, n: int, rows: int) -> list[tuple[int, int]]:
        """Cut n rows into equal blocks of about ``rows``: an even number, to share among threads."""
        if n <= rows:
            return [(0, n)]
        size = -(-n // (2 * -(-n // (2 * rows))))
        if size > 4 * SLICE:
            size += -size % SLICE
        return [(start, min(start + size, n)) for start in range(0, n, size)]

    def parts(self, n: int) -> int:
        """Into how many equal parts n rows may be split among devices."""
        return 1

    def window(self, array: Array, axis: int, start: Scalar, count: int) -> Array:
        """``count`` rows of each of the `parts`."""
        raise NotImplementedError("Only a compiled program has windows.")

    def fold[T](self, work: Callable[[Any], T], blocks: Sequence[Any], merge: Callable[[T, T], T]) -> T:
        """Merge ``work(block)`` over the blocks."""
        return reduce(merge, map(work, blocks))

    def fold_range[T](self, work: Callable[[Scalar], T], count: Scalar, merge: Callable[[T, T], T]) -> T:
        """Merge ``work(index)`` over the indices below ``count``, in a loop that is compiled once."""
        work, blank = self.with_blank(work, 0)

        def step(state: tuple[Scalar, T]) -> tuple[Scalar, T]:
            new = work(state[0])
            return state[0] + 1, self.select(state[0] == 0, new, merge(state[1], new))

        return self.loop(lambda state: state[0] < count, step, (0, blank))[1]

    def add_grams(self, work: Callable[[Any], Array], blocks: Sequence[Any], side: int) -> Array:
        """The sum of the new Gram matrices ``work(block)``, each of about this side."""
        return self.fold(work, blocks, iadd)
