"""Reading an estimator or a result from a file."""

import os
from typing import Any

import numpy as np

from .._archive import Archive, read
from .cv import LogisticRegressionCV
from .logistic import LogisticRegression
from .saving import MODEL_TYPES

_MODELS = {kind.__name__: kind for kind in (LogisticRegression, LogisticRegressionCV)}


def _migrate(model: Any) -> None:
    """Bring the fitted attributes of a file of version 3 or earlier up to date."""
    fitted = vars(model)
    fitted.setdefault("gap_", float("nan"))  # Version 1 had none.
    fitted.setdefault("solver_", model.solver)
    if (past := fitted.get("_past")) is not None and past.curvature.shape == past.gradient.shape != (1, 1):
        sums = np.zeros_like(past.curvature)  # A diagonal curvature took the columns to be centred.
        sums[:, -1] = past.curvature[:, -1]
        fitted["_past"] = past._replace(sums=sums)
    if "coefs_paths_" in fitted:
        fitted["_paths"] = fitted.pop("coefs_paths_")
    elif "_training" in fitted:  # A class without weight had zero coefficients, and an intercept of exactly -1000.
        intercept = model.intercept_ if len(model.intercept_) > 1 else model.intercept_ * [-1, 1]
        fitted["_training"]["absent_classes"] = np.flatnonzero(intercept == -1000).tolist()


def _build(archive: Archive, header: dict[str, Any]) -> Any:
    if "result" in header:
        return archive.restore(header["result"])
    model = _MODELS[header["model"]](**{name: archive.restore(node) for name, node in header["parameters"].items()})
    model.__dict__.update(archive.restore(header["fitted"]))
    if header["version"] <= 3:
        _migrate(model)
    return model


def load(path: str | os.PathLike[str]) -> Any:
    """Read the estimator or `FitResult` that ``save`` wrote. Its arrays are NumPy's, wherever it was trained."""
    return read(path, MODEL_TYPES, _build)
