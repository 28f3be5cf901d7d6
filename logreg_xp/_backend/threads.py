"""Blocks of rows over threads, with BLAS held at one thread meanwhile.

BLAS threads split each product, so X streams from memory once per product. Threads that each own
some blocks do all their work on a block while it is in cache, the element-wise part included.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, reduce
from typing import Any

from .hold import Hold
from .workers import WorkerPool

_team: ContextVar[tuple[WorkerPool, int] | None] = ContextVar("team", default=None)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _limit_blas() -> Any:
    return _blas().limit(limits=1)


def _restore_blas(limit: Any) -> None:
    with limit:  # Leaving the context also lets other threads set a limit again.
        pass


@contextmanager
def _limit_for_process() -> Iterator[int]:
    """Limit a BLAS whose limit is process-wide, and give the number of threads that the user allows.

    Only the thread that set such a limit can lift it. Where fits can overlap, the first may end before the
    last, so a thread is kept for this alone.
    """
    allowed = min((library.get_num_threads() for library in _blas().lib_controllers), default=os.cpu_count() or 1)
    if threading.active_count() == 1:
        yield allowed
        return
    with WorkerPool(1) as keeper:
        limit = keeper.submit(_limit_blas)
        try:
            limit.result()
            yield allowed
        finally:
            keeper.submit(lambda: _restore_blas(limit.result()))


_process = Hold(_limit_for_process)


def _limit_for_thread() -> Any:
    with _process.lock:  # A fork waits for this lock, so no child inherits a held lock of BLAS or threadpoolctl.
        return _limit_blas()


@contextmanager
def team(shared: bool = True) -> Iterator[None]:
    """Hold BLAS at one thread and, if work is to be ``shared``, let `fold` use as many as the user's limit allowed.

    OpenMP and MKL need a limit in each of those threads.
    """
    with _process.held() as size:
        limit = _limit_for_thread()
        try:
            with WorkerPool(size - 1, _limit_for_thread) as pool:
                token = _team.set((pool, size if shared else 1))
                try:
                    yield
                finally:
                    _team.reset(token)
        finally:
            with _process.lock:
                _restore_blas(limit)


def in_team() -> bool:
    return _team.get() is not None


def fold[T](work: Callable[[Any], T], blocks: Sequence[Any], merge: Callable[[T, T], T]) -> T:
    """Merge ``work(block)`` over the blocks, in an order that timing cannot change."""
    pool, size = _team.get() or (None, 1)
    size = min(size, len(blocks))
    if pool is None or size == 1:
        return reduce(merge, map(work, blocks))

    def share(index: int) -> T:
        _team.set((pool, 1))  # The threads are all busy, so a fold within this one goes without.
        return reduce(merge, map(work, blocks[index * len(blocks) // size : (index + 1) * len(blocks) // size]))

    # A copy of the context carries NumPy's error settings into the thread.
    others = [pool.submit(copy_context().run, share, index) for index in range(1, size)]
    return reduce(merge, (other.result() for other in others), copy_context().run(share, 0))
