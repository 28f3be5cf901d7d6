"""Running functions of this package in the virtual environment that holds the peers of peer-requirements.txt.

One server process runs there. It reads pickled calls from its standard input, and times them itself, so that
neither starting it nor passing the data counts against a peer.
"""

import os
import pickle
import platform
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import distributions
from itertools import count
from pathlib import Path
from typing import Any

from .timing import SelfTimedCall, seconds

ROOT = Path(__file__).parents[1]
PEER_PYTHON = ROOT / ".venv-peers" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PEER_PACKAGES = ("cyanure", "glum", "liblinear-multicore", "scikit-learn-intelex", "skglm", "snapml")

_stored_calls: dict[int, Callable[[], Any]] = {}  # In the server
_released_ids: list[int] = []  # In the client: the stored calls that the next request deletes
_call_ids = count()


@cache
def _start_server() -> subprocess.Popen[bytes]:
    command = [PEER_PYTHON, "-c", f"from {__name__} import serve_requests; serve_requests()"]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def serve_requests() -> None:
    """Answer the requests of `call_remotely` until the standard input is closed."""
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a peer prints must not corrupt a response.
    while sys.stdin.buffer.peek():
        released_ids, call = pickle.load(sys.stdin.buffer)
        for call_id in released_ids:
            del _stored_calls[call_id]
        pickle.dump(call(), responses, protocol=5)
        responses.flush()


def call_remotely(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return ``function(*arguments)``, computed in the peers' environment."""
    server, released_ids = _start_server(), [_released_ids.pop() for _ in range(len(_released_ids))]
    pickle.dump((released_ids, partial(function, *arguments)), server.stdin, protocol=5)
    server.stdin.flush()
    return pickle.load(server.stdout)


def _store_call(call_id: int, call: Callable[[], Any]) -> None:
    _stored_calls[call_id] = call


def _run_stored_call(call_id: int) -> Any:
    return _stored_calls[call_id]()


def _time_stored_call(call_id: int, at_least: float) -> float:
    return seconds(_stored_calls[call_id], at_least)


class RemoteCall(SelfTimedCall):
    """``partial(function, *arguments)`` in the peers' environment. The arguments are sent once."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.call_id = next(_call_ids)
        call_remotely(_store_call, self.call_id, partial(function, *arguments))

    def __call__(self) -> Any:
        return call_remotely(_run_stored_call, self.call_id)

    def measure_seconds(self, at_least: float) -> float:
        return call_remotely(_time_stored_call, self.call_id, at_least)

    def __del__(self) -> None:
        _released_ids.append(self.call_id)


def _read_versions() -> dict[str, str]:
    installed = {package.name.replace("_", "-"): package.version for package in distributions()}
    names = ("numpy", *PEER_PACKAGES)
    return {"Python": platform.python_version()} | {name: installed[name] for name in names if name in installed}


@cache
def get_peer_versions() -> dict[str, str]:
    """The versions of Python, NumPy and the installed `PEER_PACKAGES` there. It is empty without that environment."""
    return call_remotely(_read_versions) if PEER_PYTHON.exists() else {}


def describe_peers() -> str:
    """Say which peers are in the environment, and which are absent."""
    versions = get_peer_versions()
    installed = ", ".join(f"{name} {version}" for name, version in versions.items()) or "not installed"
    absent = ", ".join(name for name in PEER_PACKAGES if name not in versions)
    return f"The peers' environment: {installed}. " + (
        f"ABSENT, and so not raced: {absent}. See docs/benchmarks.md." if absent else "No peer was absent."
    )
