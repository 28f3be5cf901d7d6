"""Finding each peer's loosest tolerance that reaches the optimum, and the peers worth racing.

Trials run in child processes, so that a slow or crashing solver can be stopped. The time limit
starts low and triples until some peer succeeds.
"""

import multiprocessing
import pickle
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter

from .peer_environment import call_remotely
from .peers import Peer, list_peers
from .scoring import ACCURACY, objective
from .workloads import Workload

TOLERANCES = [10 ** (-exponent / 2) for exponent in range(2, 29)]
#: A peer this many times slower than the best so far is dropped.
HOPELESS = 2.0
#: The most peers that are raced on a workload.
CONTENDER_COUNT = 3


def _serve(path: str, peer: Peer, pipe: Connection) -> None:
    work = pickle.loads(Path(path).read_bytes())
    while True:
        tol = pipe.recv()
        pipe.send("started")
        start = perf_counter()
        answer = peer.fit(work, tol)
        pipe.send(perf_counter() - start)
        pipe.send(objective(work, *answer))


def _descend(path: str, peer: Peer, rung: int, target: float, limit: float) -> tuple[int, float | None]:
    """Tighten the tolerance from ``rung`` on. Returns the last rung, and its time if it reached the target."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.peer_preload"])
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(path, peer, theirs))
    child.start()
    theirs.close()

    def trial(rung: int) -> float | None:
        ours.send(TOLERANCES[rung])
        ours.recv()
        if not ours.poll(limit + 0.3):  # The margin covers the first call's imports and thread pools.
            raise TimeoutError
        seconds, value = ours.recv(), ours.recv()
        return seconds if value <= target else None

    try:
        for rung in range(rung, len(TOLERANCES), 2):  # noqa: B020
            if trial(rung) is not None:
                if rung and (seconds := trial(rung - 1)) is not None:
                    return rung - 1, seconds
                return rung, trial(rung)
    except TimeoutError:
        return rung, None
    except (EOFError, ConnectionError):
        pass  # The peer raised or crashed; its traceback is on the terminal.
    finally:
        child.kill()
    return len(TOLERANCES), None


def calibrate(work: Workload, optimum: float, limit: float, longest: float) -> dict[str, float]:
    """The tolerances of the fastest peers, by name; none if no peer reaches the optimum in time."""
    peers = list_peers(work)
    rungs, times = dict.fromkeys(peers, 0), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workload.pickle")
        path.write_bytes(pickle.dumps(work))
        while not times and limit <= longest:
            for name in [name for name, rung in rungs.items() if rung < len(TOLERANCES)]:
                allowed = min([limit, *(HOPELESS * seconds for seconds in times.values())])
                arguments = str(path), peers[name], rungs[name], optimum * (1 + ACCURACY), allowed
                is_remote = peers[name].package is not None
                rungs[name], seconds = call_remotely(_descend, *arguments) if is_remote else _descend(*arguments)
                if seconds is not None:
                    times[name] = seconds
            limit *= 3
    fastest = sorted(times, key=times.__getitem__)[:CONTENDER_COUNT]
    return {name: TOLERANCES[rungs[name]] for name in fastest if times[name] <= HOPELESS * times[fastest[0]]}
