"""What the plots share: colours, axes, safe text, and one view of any fitted model."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from .._api.alignment import refuse_misaligned, refuse_other_columns
from .._api.inputs import check_width, column_names, refuse_non_finite
from .._api.labels import encode_among
from .._api.predict import predict
from .._api.tables import as_matrix
from .._backend import Array, is_sparse, to_numpy
from .._model.likelihood import probabilities
from .._result import FitResult
from .._schema import Schema

#: Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes repeat the message.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def style(options: tuple[Any, ...], index: int) -> Any:
    return options[index % len(options)]


def need(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f'This plot needs {package}: pip install {package}, or install "logreg_xp[plot]".') from error


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.4), **options: Any) -> Any:
    return need("matplotlib.pyplot").subplots(figsize=size, layout="constrained", **options)[1] if ax is None else ax


def plain(text: Any) -> str:
    """Text that matplotlib will not read as a formula."""
    return str(text).replace("$", r"\$")


def legend(ax: Any, handles: list[Any], labels: list[Any], **options: Any) -> None:
    """Explicit labels, since matplotlib hides an artist whose own label starts with an underscore."""
    ax.legend(handles, [plain(label) for label in labels], **options)


@dataclass(frozen=True)
class View:
    """A model and the rows to draw it with, in NumPy or SciPy."""

    coef: Array
    intercept: Array
    classes: list[Any]
    names: list[str]
    X: Array
    codes: Array | None
    numeric: dict[int, int]  # the term of each column that holds numbers

    def probabilities(self, X: Array) -> Array:
        return predict(self.coef, self.intercept, X, None, probabilities)

    def groups(self) -> list[tuple[int, Array]]:
        """Each class that has rows, with a mask of them."""
        return [] if self.codes is None else [(int(code), self.codes == code) for code in np.unique(self.codes)]


def unwrapped(model: Any, with_rows: bool = True) -> Any:
    """The model that a search chose or, where no rows have to go through it, the last step of a Pipeline."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "steps"):
        if with_rows and len(model.steps) > 1:
            raise TypeError(
                "A plot shows the model in its own columns: pass pipeline[-1] and pipeline[:-1].transform(X). "
                "A search has its Pipeline in best_estimator_."
            )
        return unwrapped(model[-1], with_rows)
    if not (isinstance(model, FitResult) or hasattr(model, "_dense_coef")):
        raise TypeError(
            f"A plot needs a FitResult, one of this library's estimators, or a fitted search over one, "
            f"not a {type(model).__name__}."
        )
    return model


def view(model: Any, X: Any, y: Any, feature_names: Any = None, class_names: Any = None) -> View:
    model = unwrapped(model)
    refuse_misaligned(X=X, y=y)
    if isinstance(model, FitResult):
        refuse_other_columns(column_names(X), model.feature_names)
        coef, intercept = to_numpy(model.coef), to_numpy(model.intercept)
        classes, schema = np.arange(max(len(coef), 2)), model.schema
    else:
        coef, intercept, classes = model._dense_coef(), model.intercept_, model.classes_
        schema = model._schema
        if column_names(X) is not None and (hasattr(model, "feature_names_in_") or model._training.get("columns")):
            model._check_names(X)
    if model.has_offset if isinstance(model, FitResult) else model._training["offset"]:
        raise ValueError("The model has an offset, so its probabilities are not a function of X alone.")
    matrix = as_matrix(X, schema)
    matrix = (matrix.tocsr() if is_sparse(matrix) else to_numpy(matrix)).astype(float)
    check_width(matrix, coef.shape[1], "the model")
    schema = schema or Schema(tuple(f"x{j}" for j in range(coef.shape[1])))
    names: Any = column_names(X) or getattr(model, "feature_names_in_", list(schema.names))
    names, labels = (
        list(names if feature_names is None else feature_names),
        list(classes.tolist() if class_names is None else class_names),
    )
    if (len(names), len(labels)) != (len(schema.names), len(classes)):
        raise ValueError(
            f"The model has {len(schema.names)} columns and {len(classes)} classes, "
            f"but {len(names)} and {len(labels)} names were given."
        )
    refuse_non_finite(matrix, Schema(tuple(names), schema.categories))
    codes = None if y is None else encode_among(y, matrix.shape[0], classes)
    return View(
        coef, intercept, labels, list(map(str, names)), matrix, codes, {j: schema.starts[j] for j in schema.numeric}
    )
