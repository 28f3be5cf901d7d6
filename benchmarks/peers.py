"""The peers' solvers, each as ``fit(workload, tol) -> (coef, intercept)``.

scikit-learn runs beside this library. Every other peer is imported inside its function, which runs in the peers'
environment.
"""

import logging
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_X_y
from sklearn.utils.multiclass import check_classification_targets
from threadpoolctl import ThreadpoolController

from .peer_environment import RemoteCall, get_peer_versions
from .workloads import Workload

MAX_ITER = 100_000
THREAD_COUNT = 2


class Peer(NamedTuple):
    fit: Callable[..., Any]
    package: str | None = None
    """The package that `fit` needs in the peers' environment, or None if it runs in this process."""

    @property
    def is_installed(self) -> bool:
        return self.package is None or self.package in get_peer_versions()

    def bind_arguments(self, *arguments: Any) -> Callable[[], Any]:
        """A call of `fit` that runs, and is timed, in the peer's environment."""
        return (partial if self.package is None else RemoteCall)(self.fit, *arguments)


def _fit_estimator(model: Any, work: Workload) -> tuple[Any, Any]:
    with warnings.catch_warnings(action="ignore"):
        model.fit(work.X, work.y, **({} if work.weights is None else {"sample_weight": work.weights}))
    return model.coef_, model.intercept_


def fit_sklearn(work: Workload, tol: float, **options: Any) -> tuple[Any, Any]:
    model = LogisticRegression(alpha=work.alpha, l1_ratio=work.l1_ratio, tol=tol, max_iter=MAX_ITER, **options)
    return _fit_estimator(model, work)


@cache
def _find_blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def fit_intel(work: Workload, tol: float) -> tuple[Any, Any]:
    """scikit-learn-intelex's method, oneDAL's loss under SciPy's L-BFGS: its estimator fails on scikit-learn 1.10."""
    from daal4py.sklearn.linear_model import logistic_loss as daal

    X, y = check_X_y(work.X, work.y, order="C")  # The checks that the estimator would make.
    check_classification_targets(y)
    k = len(np.unique(y))
    setup = daal._daal4py_logistic_loss_extra_args if k == 2 else daal._daal4py_cross_entropy_loss_extra_args
    start = np.zeros((1 if k == 2 else k) * (X.shape[1] + 1))
    arguments = setup(k, start, X, work.y.astype(X.dtype), 0.0, work.alpha / (2 * len(X)), True)
    limits = {"maxiter": MAX_ITER, "maxfun": MAX_ITER, "maxcor": 50, "maxls": 50}
    options = limits | {"gtol": tol * len(X), "ftol": 64 * 2.0**-52}
    with _find_blas().limit(limits=1):  # The BLAS threads of L-BFGS would compete with oneDAL's own for the cores.
        found = minimize(daal._daal4py_loss_and_grad, start, arguments, "L-BFGS-B", jac=True, options=options)
    table = found.x.reshape(-1, X.shape[1] + 1)
    return table[:, 1:], table[:, 0]


def fit_glum(work: Workload, tol: float | None, **options: Any) -> tuple[Any, Any]:
    from glum import GeneralizedLinearRegressor

    total = len(work.y) if work.weights is None else work.weights.sum()
    options |= {"alpha": work.alpha / total, "l1_ratio": work.l1_ratio, "gradient_tol": tol, "max_iter": 1000}
    return _fit_estimator(GeneralizedLinearRegressor(family="binomial", **options), work)


def fit_glum_table(table: Any, y: Any, tol: float) -> tuple[Any, Any]:
    """glum on a DataFrame, whose text columns it takes only as categories."""
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    return fit_glum(Workload(table, y), tol)


def fit_skglm(work: Workload, tol: float) -> tuple[Any, Any]:
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(work.alpha / len(work.y), l1_ratio=work.l1_ratio, tol=tol, max_iter=1000)
    return _fit_estimator(model, work)


def fit_snapml(work: Workload, tol: float, scaling: float) -> tuple[Any, Any]:
    """The dual solver; the primal one returns no intercept."""
    import snapml

    options = {"fit_intercept": True, "intercept_scaling": scaling, "max_iter": MAX_ITER, "n_jobs": THREAD_COUNT}
    model = snapml.LogisticRegression(regularizer=work.alpha, dual=True, tol=tol, **options)
    coef, intercept = _fit_estimator(model, work)
    return coef, intercept * scaling


def fit_liblinear_multicore(work: Workload, tol: float) -> tuple[Any, Any]:
    """Solver 0 is Newton-CG for a ridge, and 6 is newGLMNET for a lasso. ``-B 1 -R`` adds an unpenalized intercept."""
    from liblinear.liblinearutil import train

    options = f"-s {6 if work.l1_ratio else 0} -c {1 / work.alpha!r} -e {tol!r} -B 1 -R -m {THREAD_COUNT} -q"
    model = train(work.y, sparse.csr_matrix(work.X), options)  # It reads a dense array one entry at a time.
    sign = 1.0 if model.get_labels()[0] == 1 else -1.0  # The weights score the first label.
    weights = sign * np.ctypeslib.as_array(model.w, (work.X.shape[1] + 1,))
    return weights[:-1], weights[-1]


def fit_cyanure(work: Workload, tol: float, solver: str) -> tuple[Any, Any]:
    from cyanure.estimators import Classifier

    logging.disable(logging.INFO)  # It logs a line for each multiclass fit.
    penalty = {"penalty": "l1" if work.l1_ratio else "l2", "lambda_1": work.alpha / len(work.y)}
    options = {"solver": solver, "tol": tol, "max_iter": 5000, "n_threads": THREAD_COUNT, "verbose": False}
    coef, intercept = _fit_estimator(Classifier(loss="logistic", **penalty, **options), work)
    return coef.T, intercept


def list_peers(work: Workload) -> dict[str, Peer]:
    """The installed solvers that can fit this workload. Those that penalize the intercept get it scaled up."""
    binary, side = work.n_classes == 2, work.X.shape[1] * (work.n_classes if work.n_classes > 2 else 1)
    unweighted, peers = work.weights is None, {}
    if not work.l1_ratio and not sparse.issparse(work.X) and unweighted:
        peers["Intel oneDAL"] = Peer(fit_intel, "scikit-learn-intelex")
    if binary and work.alpha and unweighted:
        peers["LIBLINEAR multicore"] = Peer(fit_liblinear_multicore, "liblinear-multicore")
    solvers = ["newton-cd"] + ["newton-cd-gram"] * (side <= 5000)
    if not work.l1_ratio:
        solvers = ["newton-cholesky"] * (side <= 5000) + ["lbfgs", "newton-cg", *solvers]
    peers |= {f"scikit-learn {name}": Peer(partial(fit_sklearn, solver=name)) for name in solvers}
    if binary and work.alpha:
        for scaling in (10, 100, 1000):
            peers[f"liblinear ×{scaling}"] = Peer(partial(fit_sklearn, solver="liblinear", intercept_scaling=scaling))
        for scaling in () if work.l1_ratio else (1.0, 10.0):
            peers[f"Snap ML ×{scaling:g}"] = Peer(partial(fit_snapml, scaling=scaling), "snapml")
        if unweighted:
            peers["skglm"] = Peer(fit_skglm, "skglm")
    if binary and (side <= 5000 or work.l1_ratio):
        peers["glum"] = Peer(fit_glum, "glum")
    for solver in ("qning-miso", "catalyst-miso", "qning-ista") if work.alpha and unweighted else ():
        peers[f"Cyanure {solver}"] = Peer(partial(fit_cyanure, solver=solver), "cyanure")
    return {name: peer for name, peer in peers.items() if peer.is_installed}
