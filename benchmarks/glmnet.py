"""R's glmnet as a peer. It is timed inside R, so that starting R and passing the data do not count."""

import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .workloads import Workload

#: From looser than its default of 1e-7, in decades.
THRESHOLDS = [10.0**-exponent for exponent in range(5, 17)]
ABSENT = "not raced: install R and its package glmnet, as with `micromamba install -c conda-forge r-glmnet`"


@cache
def is_installed() -> bool:
    command = ["Rscript", "-e", "stopifnot(packageVersion('glmnet') >= '5.0')"]
    return shutil.which("Rscript") is not None and subprocess.run(command, capture_output=True).returncode == 0


class Glmnet:
    """One problem, written into a ``folder``. ``folds`` numbers each row's fold from 1."""

    def __init__(self, folder: str, work: Workload, alphas: np.ndarray, folds: np.ndarray) -> None:
        self.folder, self.count, self.k = Path(folder), len(alphas), 1 if work.n_classes == 2 else work.n_classes
        self.p, arrays = work.X.shape[1], {"shape": work.X.shape, "y": work.y, "alphas": alphas, "folds": folds}
        if sparse.issparse(work.X):
            arrays |= {name: getattr(work.X.tocsc(), name) for name in ("data", "indices", "indptr")}
        else:
            arrays["data"] = work.X.T
        for name, values in arrays.items():
            np.asarray(values, float).tofile(self.folder / name)

    def seconds(self, task: str, threshold: float, limit: float | None = None) -> float:
        """The time of a "path" or a "cv". A "fit" is a path that is run once, and leaves its answer."""
        command = ["Rscript", Path(__file__).with_suffix(".R"), self.folder, task, str(threshold)]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=limit).stdout)

    def answers(self, threshold: float, limit: float) -> list[tuple[Any, Any]]:
        """Each strength's coefficients and intercepts."""
        self.seconds("fit", threshold, limit)
        rows, columns, values = np.fromfile(self.folder / "answer").reshape(-1, 3).T
        found = sparse.csr_array(
            (values, (columns.astype(int) - 1, rows.astype(int) - 1)), (self.count, self.k * (self.p + 1))
        )
        tables = (found[[index]].toarray().reshape(self.k, -1) for index in range(self.count))
        return [(table[:, 1:], table[:, 0]) for table in tables]
