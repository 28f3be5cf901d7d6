"""Threads follow the user's BLAS limit, give the same bits, and leave the settings as they were."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import make, python
from threadpoolctl import threadpool_info, threadpool_limits

import logreg_xp as lx
from logreg_xp._backend import threads
from logreg_xp._model.design import Dense

X, y = make(80_000, 20)


def limits():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("limit", [1, 2])
def test_threads_follow_the_blas_limit(limit, monkeypatch):
    seen, pull = set(), Dense.rmatvec
    monkeypatch.setattr(Dense, "rmatvec", lambda *arguments: seen.add(threading.get_ident()) or pull(*arguments))
    with threadpool_limits(limit):
        lx.fit(X, y)
    assert len(seen) == limit


def test_concurrent_fits_give_the_same_bits_and_restore_the_limit():
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        alone, together = lx.fit(X, y), list(pool.map(lambda _: lx.fit(X, y), range(8)))
        assert set(limits()) == {2}
    assert all((result.coef == alone.coef).all() for result in together)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_fit_restores_the_limit(error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(Dense, "rmatvec", fail)
    with threadpool_limits(2):
        with pytest.raises(error):
            lx.fit(X, y)
        assert set(limits()) == {2} and not any(thread.name.startswith("logreg_xp") for thread in threading.enumerate())


def test_a_fit_that_outlasts_an_earlier_one_restores_the_limit():
    """The thread that started first is still alive, and other threads can set limits afterwards."""
    started, ended, inside = threading.Event(), threading.Event(), []

    def later():
        with threads.team():
            started.set()
            ended.wait()
            inside.extend(limits())

    def limit_elsewhere():
        with threadpool_limits(1):
            return limits()

    before = limits()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limits).result()
        with threads.team():
            other = pool.submit(later)
            started.wait()
        ended.set()
        other.result()
        assert set(inside) == {1} and limits() == before
        lx.fit(X, y)
        assert set(pool.submit(limit_elsewhere).result()) == {1} and limits() == before


def test_every_worker_sets_its_own_limit(monkeypatch):
    """An OpenMP or MKL BLAS has a limit for each thread."""
    limited, working, limit = set(), set(), threads._limit_blas
    monkeypatch.setattr(threads, "_limit_blas", lambda: limited.add(threading.get_ident()) or limit())
    with threadpool_limits(2), threads.team():
        threads.fold(lambda _: working.add(threading.get_ident()), range(4), lambda a, b: None)
    assert len(working) == 2 and working <= limited


def test_thread_that_outlives_the_main_script_can_fit():
    printed = python("""
import threading, numpy as np, logreg_xp as lx
X = np.random.default_rng(0).normal(size=(60_000, 10))
def fit_later():
    threading.main_thread().join()
    for backend in "numpy", "jax":
        print(lx.LogisticRegression(backend=backend).fit(X, X[:, 0] + X[::-1, 1] > 0).status_)
threading.Thread(target=fit_later).start()
""")
    assert printed.split() == ["CONVERGED", "CONVERGED"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork.")
def test_child_that_is_forked_during_a_prediction_can_predict_with_the_usual_limit():
    printed = python("""
import os, signal, threading, numpy as np, logreg_xp as lx
from threadpoolctl import threadpool_info
X = np.random.default_rng(0).normal(size=(20_000, 20))
model, stop = lx.LogisticRegression().fit(X, X[:, :3].argmax(axis=1)), threading.Event()
get_limits = lambda: [pool["num_threads"] for pool in threadpool_info()]
expected, limits = model.predict(X), get_limits()
threading.Thread(target=lambda: [model.predict(X).size for _ in iter(stop.is_set, True)]).start()
for _ in range(30):
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(int((model.predict(X) != expected).any() or get_limits() != limits))
    print(os.waitpid(child, 0)[1])
stop.set()
""")
    assert printed.split() == ["0"] * 30
