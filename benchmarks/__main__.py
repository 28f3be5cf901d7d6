"""Race the peers and time each feature. Run it on an otherwise idle machine."""

import argparse
import json
import os
import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np

from . import ascent, calls, features, limits, paths, report, streams, tables
from .catalogue import catalogue
from .peer_environment import describe_peers
from .race import race

RESULTS = Path(__file__).with_name("results.json")
PARTS = {
    "features": [
        features.cv,
        features.resampling,
        features.profile,
        features.predict,
        tables.categories,
    ],
    "ascent": [ascent.ascent],
    "calls": [calls.calls],
    "paths": [paths.paths],
    "streams": [streams.streaming],
    "limits": [
        limits.startup,
        limits.temporaries,
        limits.grid_search,
        limits.memory_map,
        limits.growth,
        tables.levels,
        paths.hashed_path,
        limits.cliffs,
    ],
}
LIBRARIES = ("numpy", "scipy", "jax", "scikit-learn", "statsmodels")


def machine(seed: int) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}, "
        f"{versions}. Seed {seed}.\n\n{describe_peers()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help="groups, as in docs/benchmarks.md, or their rows; all if none",
    )
    parser.add_argument("--data", type=Path, help="a folder of .npz files to race as well")
    parser.add_argument("--seed", type=int, default=0, help="draws other instances of the generated workloads")
    parser.add_argument("--publish", action="store_true", help="store the results and write them into docs/")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    workloads, suites = (
        catalogue(arguments.data),
        {suite.__name__: (part, suite) for part in PARTS for suite in PARTS[part]},
    )
    groups = {name: group for name, (group, _) in (workloads | suites).items()}
    if unknown := set(arguments.names) - set(groups) - set(groups.values()):
        parser.error(f"unknown name {unknown.pop()!r}; choose from {', '.join(groups)}")

    results = json.loads(RESULTS.read_text()) if arguments.names else {"races": {}, "parts": {}}
    results["machine"], raced = machine(arguments.seed), {}
    print(results["machine"], flush=True)
    for name, group in groups.items():
        if arguments.names and not {name, group} & set(arguments.names):
            continue
        rng = np.random.default_rng(arguments.seed)
        if name in workloads:
            raced[name] = results["races"][name] = race(
                workloads[name][1](rng), with_jax=group not in ("corners", "l1"), brief=group == "l1"
            ) | {"group": group}
            lines = [report.race_line(name, raced[name])]
        else:
            suite = partial(paths.paths, folder=arguments.data) if name == "paths" else suites[name][1]
            results["parts"].setdefault(group, {})[name] = suite(rng)
            lines = list(map(report.feature_line, results["parts"][group][name]))
        print("\n".join(" | ".join(line) for line in lines), flush=True)
        if arguments.publish:
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    if raced:
        print(report.means(raced))
    print(describe_peers())
    if arguments.publish:
        report.publish(results)


if __name__ == "__main__":
    main()
