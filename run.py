"""Set up a virtual environment beside this file, and run a task in it. Needs only Python 3.15 or later.

python run.py demo        fit real data on each backend, beside scikit-learn
python run.py test        run the tests; further arguments go to pytest
python run.py lint        ruff, mypy and import-linter
python run.py benchmark   race the peers; further arguments go to the benchmark
python run.py gpu-test, python run.py gpu-benchmark   the same on a GPU; add --small to try them on a CPU
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
PYTHON = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin") / "python"
PYTEST = ["pytest", "--numprocesses=2", "--dist=worksteal"]

#: Each task's extras, and the environment's programs that it runs.
TASKS = {
    "demo": ([], [["python", "-m", "logreg_xp"]]),
    "test": (["test"], [PYTEST]),
    "lint": (["lint"], [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
    "benchmark": (["benchmarks"], [["python", "-m", "benchmarks"]]),
    "gpu-test": (["test", "gpu"], [[*PYTEST, "--gpu"]]),
    "gpu-benchmark": (["test", "gpu"], [["python", "-m", "benchmarks.gpu"]]),
}


def main(task: str = "", *arguments: str) -> int:
    if task not in TASKS or sys.version_info < (3, 15):
        sys.exit(__doc__)
    extras, commands = TASKS[task]
    if "--small" in arguments:
        extras = [extra for extra in extras if extra != "gpu"]
        if task == "gpu-test":
            commands, arguments = [PYTEST], ("tests/test_fit.py", "tests/test_jax.py")
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    install = ["python", "-m", "pip", "install", "--quiet", "--editable", f".[{','.join(extras)}]" if extras else "."]
    # Notebook kernels are started by the name "python".
    path = {"PATH": f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    for command in [install, *([*command, *arguments] for command in commands)]:
        if status := subprocess.call([PYTHON.with_name(command[0]), *command[1:]], cwd=ROOT, env=os.environ | path):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
