"""Holding a process-wide setting while any fit runs."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


class Hold:
    """A context that overlapping fits share: the first to start enters it, and the last to end leaves it."""

    def __init__(self, make: Callable[[], AbstractContextManager[Any]]) -> None:
        self.make, self.stack, self.lock = make, ExitStack(), threading.Lock()
        self.holders: set[object] = set()
        self.value: Any = None
        if hasattr(os, "register_at_fork"):  # Windows cannot fork.
            os.register_at_fork(
                before=self.lock.acquire, after_in_parent=self.lock.release, after_in_child=self._reset_in_child
            )

    def _reset_in_child(self) -> None:
        """Leave the context, since the threads that hold it do not exist in a forked child."""
        self.holders.clear()
        self.lock.release()
        self.stack.close()

    @contextmanager
    def held(self) -> Iterator[Any]:
        holder = object()
        try:
            with self.lock:
                if not self.holders:
                    self.value = self.stack.enter_context(self.make())
                self.holders.add(holder)
            yield self.value
        finally:
            with self.lock:
                self.holders.discard(holder)
                if not self.holders:
                    self.stack.close()
