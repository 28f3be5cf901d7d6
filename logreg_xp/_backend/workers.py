"""A thread pool that also works after the main script has ended, and in a forked child.

``ThreadPoolExecutor`` refuses work in the first case, and waits for ever for its lost threads in the second.
"""

# SciPy, scikit-learn and JAX are imported on first use. They need these modules, which cannot be imported for the
# first time once the main script has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, Self

type _Task = tuple[Future[Any], Callable[[], Any]]


def _run_task(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


class WorkerPool:
    """Up to ``thread_count`` threads, which start on demand and are joined when the context ends."""

    def __init__(self, thread_count: int, initializer: Callable[[], Any] = lambda: None) -> None:
        self._thread_count, self._initializer, self._process_id = thread_count, initializer, os.getpid()
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._threads: list[Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            if thread.is_alive():
                thread.join()

    def _serve_tasks(self) -> None:
        self._initializer()
        for task in iter(self._tasks.get, None):
            _run_task(*task)
            del task  # An idle thread must not keep the last result alive.

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Schedule ``function(*arguments)``. A forked child has none of the threads, so there it runs at once."""
        task: _Task = Future(), partial(function, *arguments)
        if os.getpid() != self._process_id:
            _run_task(*task)
            return task[0]
        if len(self._threads) < self._thread_count:
            self._threads.append(Thread(target=self._serve_tasks, name="logreg_xp"))
            self._threads[-1].start()
        self._tasks.put(task)
        return task[0]
