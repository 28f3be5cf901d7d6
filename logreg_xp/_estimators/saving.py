"""Writing an estimator to a file."""

import os
from inspect import signature
from typing import Any

from sklearn import model_selection

from .._api.ascent import GradientAscent
from .._archive import Archive, UnstorableError
from .._result import RESULT_TYPES
from .._warn import warn_caller
from .past import Moments, Past

_SPLITTERS = [
    getattr(model_selection, name) for name in model_selection.__all__ if name.endswith(("Fold", "Split", "Out"))
]
MODEL_TYPES = (*RESULT_TYPES, Past, Moments, GradientAscent, *_SPLITTERS)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    # A user's subclass is stored as the estimator that it extends.
    kind: Any = next(kind for kind in type(model).__mro__ if kind.__module__.startswith(f"{__package__}."))
    archive, parameters = Archive(MODEL_TYPES), {}
    for name in signature(kind).parameters:
        try:
            parameters[name] = archive.describe(getattr(model, name))
        except UnstorableError as error:
            warn_caller(f"{error} The loaded model predicts the same, but has the default {name}.")
    fitted = {
        name: value
        for name, value in vars(model).items()
        if name.endswith("_") or name in ("_training", "_past", "_schema", "_paths", "_path_columns")
    }
    archive.write(path, {"model": kind.__name__, "parameters": parameters, "fitted": archive.describe(fitted)})
