"""Letting Ctrl-C stop a compiled program.

A thread that runs such a program cannot handle a signal. So another thread runs it while the caller
waits, and its long loops ask now and then whether the caller is still waiting.
"""

from collections.abc import Callable
from concurrent.futures import wait
from contextvars import ContextVar
from itertools import count
from typing import Any

import jax
import numpy as np
from jax import lax

from .arrays import Scalar
from .workers import WorkerPool

#: Entries of X to read between two checks for Ctrl-C. That is some 50 ms, or a thousand times the cost of a check.
STRETCH = 5 * 10**7

#: While a program is traced, the number that identifies its call in those checks. It is None if there are no checks.
ticket: ContextVar[Scalar | None] = ContextVar("ticket", default=None)
_awaited: set[int] = set()
_numbers = count()


def while_awaited[T](work: Callable[[np.int32], T]) -> T:
    """``work(ticket)``, in another thread. An exception in this one ends its loops."""
    number = next(_numbers) % 2**31
    with WorkerPool(1) as pool:
        try:
            _awaited.add(number)
            future = pool.submit(work, np.int32(number))
            while not wait([future], 0.1).done:  # On Windows only a wait with a limit lets a signal in.
                pass
            return future.result()
        finally:
            _awaited.discard(number)


def _is_awaited(number: Any, _: Any) -> np.bool_:
    return np.bool_(int(number) in _awaited)


def stoppable_loop[T](going: Callable[[T], Scalar], body: Callable[[T], T], state: T, work: int) -> T:
    """``lax.while_loop``, which ends early once nobody waits for it. A trip reads ``work`` entries."""

    def ask(stretches: Scalar) -> Scalar:  # With an argument that changes, the call cannot be moved out of the loop.
        return jax.pure_callback(_is_awaited, jax.ShapeDtypeStruct((), bool), ticket.get(), stretches)

    def stretch(outer: tuple[T, Scalar, Scalar]) -> tuple[T, Scalar, Scalar]:
        state, _ = lax.while_loop(
            lambda inner: going(inner[0]) & (inner[1] > 0),
            lambda inner: (body(inner[0]), inner[1] - 1),
            (outer[0], np.int32(STRETCH // work + 1)),
        )
        return state, lax.cond(going(state), ask, lambda _: np.False_, outer[2]), outer[2] + 1

    return lax.while_loop(lambda outer: outer[1], stretch, (state, np.True_, np.int32(0)))[0]
