"""How time and memory grow, and what starting up costs."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import jax
import numpy as np
from sklearn.model_selection import GridSearchCV

import logreg_xp as lx

from .features import Row
from .timing import in_turns, peak_bytes
from .workloads import Workload, chained, factors, independent, mixed_units


def _memory(work: Workload, peak: int) -> str:
    return f"{peak / 1e6:,.0f} MB extra, {peak / work.X.nbytes:.2f} of X"


def _cost(work: Workload) -> Row:
    fit = partial(lx.LogisticRegression().fit, work.X, work.y)
    note = _memory(work, peak_bytes(fit))
    return {"what": work.shape, "ours": in_turns({"ours": fit}, turns=3)["ours"], "note": note}


def _cost_once(work: Workload, kind: str) -> Row:
    """The time and memory of a slow fit, from a single call."""
    start, peak = perf_counter(), peak_bytes(partial(lx.LogisticRegression().fit, work.X, work.y))
    return {"what": f"{work.shape}, {kind}, timed once", "ours": perf_counter() - start, "note": _memory(work, peak)}


def growth(rng: np.random.Generator) -> list[Row]:
    return [
        _cost(independent(rng, n, p)) for n, p in ((100_000, 50), (10**6, 50), (10**7, 50), (10**6, 10), (10**7, 10))
    ]


def cliffs(rng: np.random.Generator) -> list[Row]:
    """Runs of shapes that cross the points where the method changes."""
    shapes = [(1000, p, 2) for p in (1250, 1350)] + [(n, 6000, 2) for n in (1900, 2100)]
    shapes += [(6000, p, 2) for p in (1000, 2000, 4900, 5100)]
    shapes += [(30_000, 50, k) for k in (10, 90, 110, 300, 1000)]
    shared = (_cost(factors(rng, 6000, p)) for p in (4900, 5100))
    return [
        *(_cost(chained(rng, *shape)) for shape in shapes),
        *(row | {"what": f"{row['what']}, 100 shared factors"} for row in shared),
        *(_cost_once(mixed_units(rng, n, 7000), "mixed units") for n in (4900, 5100)),
    ]


def _fresh(setup: str, timed: str) -> float:
    """The median time of a statement in three new processes."""
    code = f"import time\n{setup}\nstart = time.perf_counter()\n{timed}\nprint(time.perf_counter() - start)"
    return float(np.median([float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]))


def startup(rng: np.random.Generator) -> list[Row]:
    setup = (
        "import jax, numpy as np, logreg_xp as lx; jax.devices(); "
        "X = np.random.default_rng(0).normal(size=(1000, 10)); y = X[::-1, 0] > 0"
    )
    first = "lx.fit(X, y, backend='jax')"
    return [
        {"what": "`import logreg_xp`, NumPy's import included", "ours": _fresh("", "import logreg_xp")},
        {"what": "First JAX fit in a process, 1,000 × 10", "ours": _fresh(setup, first)},
        {
            "what": "The next, with another `alpha` and `tol`",
            "ours": _fresh(f"{setup}; {first}", "lx.fit(X, y, alpha=3, tol=1e-5, backend='jax')"),
        },
    ]


def temporaries(rng: np.random.Generator) -> list[Row]:
    """What XLA reserves beside X. That needs no data, so the time is that of compiling."""
    rows = []
    for n, p, k, dtype in (
        (2 * 10**6, 100, 2, "float32"),
        (2 * 10**6, 100, 10, "float32"),
        (3 * 10**6 + 1, 70, 5, "float64"),
    ):
        shapes, start = (jax.ShapeDtypeStruct((n, p), dtype), jax.ShapeDtypeStruct((n,), "int32")), perf_counter()
        memory = jax.jit(partial(lx.fit, n_classes=k)).lower(*shapes).compile().memory_analysis()
        note = f"temporaries of {memory.temp_size_in_bytes / (n * p * np.dtype(dtype).itemsize):.2f} of X"
        rows.append(
            {"what": f"Compiling {n:,} × {p}, {k} classes, {dtype}", "ours": perf_counter() - start, "note": note}
        )
    return rows


def grid_search(rng: np.random.Generator) -> list[Row]:
    work, grid = chained(rng, 200_000, 50), {"alpha": np.logspace(-2, 3, 6)}
    searches = {
        f"`GridSearchCV(n_jobs={jobs})`, 30 fits of {work.shape}": GridSearchCV(
            lx.LogisticRegression(), grid, n_jobs=jobs
        )
        for jobs in (1, 2)
    }
    times = in_turns({name: partial(search.fit, work.X, work.y) for name, search in searches.items()}, turns=3)
    return [{"what": name, "ours": time} for name, time in times.items()]


_CAPPED_FIT = """
import resource, sys, time, numpy as np, logreg_xp as lx
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
X, y = (np.load(f"{sys.argv[1]}/{name}.npy", mmap_mode="r") for name in "Xy")
start = time.perf_counter()
assert lx.fit(X, y).converged
print(time.perf_counter() - start)
"""


def memory_map(rng: np.random.Generator) -> list[Row]:
    """Linux counts all of a process's own memory against RLIMIT_DATA, but not the files that it maps."""
    n, p, cap, coef = 4_000_000, 200, 2**30, rng.normal(size=200) / 8
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder, "X.npy"), "w+", float, (n, p))
        for block in np.split(X, 100):
            block[:] = rng.random(block.shape) - 0.5
        X.flush()
        np.save(Path(folder, "y.npy"), X @ coef + rng.logistic(size=n) > 0)
        time = float(subprocess.check_output([sys.executable, "-c", _CAPPED_FIT, folder, str(cap)]))
    note = f"{n * p * 8 / 1e9:.1f} GB file in the page cache, process capped at {cap / 1e9:.1f} GB"
    return [{"what": f"Memory map, {n:,} × {p}", "ours": time, "note": note}]
