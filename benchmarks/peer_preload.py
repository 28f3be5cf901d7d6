"""The fork server of the calibration imports this module, so that no trial pays for an import or a compilation.

No peer that starts OpenMP threads may run here, because a forked child would wait for those threads for ever.
"""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse

from .peers import fit_skglm
from .workloads import Workload, independent

for module in "cyanure.estimators", "daal4py.sklearn.linear_model", "glum", "liblinear.liblinearutil", "snapml":
    if find_spec(module.partition(".")[0]):
        import_module(module)

example = independent(np.random.default_rng(0), 50, 3)
for X in example.X, sparse.csr_matrix(example.X):
    if find_spec("skglm"):
        fit_skglm(Workload(X, example.y, l1_ratio=1.0), 1e-4)
if find_spec("liblinear"):
    import_module("liblinear.liblinearutil").problem(example.y, sparse.csr_matrix(example.X))
