"""Timing rivals in turns, and measuring memory."""

import tracemalloc
from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import median
from time import perf_counter, sleep
from typing import Any

#: Idle BLAS and OpenMP threads spin for a while after a call, which would slow whoever runs next.
PAUSE = 0.15


class SelfTimedCall(ABC):
    """A call that runs in another process, and so must be timed there."""

    @abstractmethod
    def measure_seconds(self, at_least: float) -> float:
        """The result of `seconds` in that process."""


def seconds(call: Callable[[], Any], at_least: float = 0.0) -> float:
    """The time of one call: the median of as many as fill ``at_least`` seconds."""
    if isinstance(call, SelfTimedCall):
        return call.measure_seconds(at_least)
    times: list[float] = []
    while not times or sum(times) < at_least:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return median(times)


def in_turns(
    calls: dict[str, Callable[[], Any]], turns: int = 5, patience: float = 15.0, pause: float = PAUSE
) -> dict[str, float]:
    """Each call's median time over alternating turns, after a warm-up. Slow races stop at three turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    start = perf_counter()
    for turn in range(turns):
        if turn >= 3 and perf_counter() - start > patience:
            break
        for name, call in calls.items():
            sleep(pause)
            times[name].append(seconds(call, at_least=0.1))
    return {name: median(values) for name, values in times.items()}


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most memory that NumPy and Python hold at once during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
