"""What a fit returns."""

import os
import sys
from enum import IntEnum
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ._backend import Array, is_traced, to_numpy
from ._schema import Category, Schema


class Status(IntEnum):
    """How a fit ended. Under JAX it is an integer array that compares equal to these."""

    CONVERGED = 0
    """The optimum was reached: for the default solver, provably so."""
    MAX_ITER = 1
    """``max_iter`` was reached first."""
    SEPARATED = 2
    """Some classes can be told apart perfectly, so no finite optimum exists."""
    DIVERGED = 3
    """The learning rate of gradient ascent is too large."""
    PRECISION = 4
    """The dtype cannot hold or prove the answer; ``FitResult.column`` is the column at fault."""
    INVALID_INPUT = 5
    """A traced input holds a bad value. The coefficients are NaN, or the start if no row has weight."""
    AVERAGED = 6
    """The coefficients are the mean of several converged fits, as ``refit=False`` gives, and so are no optimum."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Status.{self.name}"

    def __format__(self, spec: str) -> str:
        return format(int(self) if spec.endswith("d") else self.name, spec)


def brief(array: Any, statuses: bool = False) -> str:
    """A few numbers in full, and of more, or of traced ones, the shape. Of ``statuses``, each one's count."""
    if is_traced(array) or (prod(np.shape(array)) > 12 and not statuses):
        return f"<array of shape {tuple(array.shape)}>"
    values = to_numpy(array)
    if not statuses:
        return " ".join(np.array2string(values, separator=", ", formatter={"float_kind": "{:.4g}".format}).split())
    counts = (f"{count} {Status(code)}" for code, count in enumerate(np.bincount(values.ravel())) if count)
    return f"<{', '.join(counts)}>" if values.ndim else str(Status(int(values)))


def as_tree(schema: Schema | None) -> dict[Schema, None] | None:
    """A schema in a form that has no leaves, so that JAX carries it along without tracing it."""
    return None if schema is None else {schema: None}


class History(NamedTuple):
    """The state before each iteration. Inside a JAX transform, entries past ``n_iter`` are NaN."""

    log_likelihood: Array
    grad_norm: Array


_SHOWN = "status", "n_iter", "gap", "coef", "intercept"


class FitResult(NamedTuple):
    """A fitted model, and a JAX pytree. Read its fields by name, as more may be added.

    Attributes
    ----------
    coef : array of shape (1, p) for two classes, else (K, p)
    intercept : array of shape (1,) or (K,)
    n_iter : int
        Steps taken on all rows; for gradient ascent, epochs.
    grad_norm : float
        Length of the gradient of the penalised log-likelihood before the last step.
    status : Status
    runaway : array in the shape of ``coef``
        With ``SEPARATED``, a direction in which the likelihood keeps rising; otherwise zero.
    column : int
        With ``PRECISION``, the column whose share of the scores is hardest to hold; otherwise -1.
    gap : float
        A proved upper bound on (objective - minimum) / objective, from 0 to 1, whatever the status.
        NaN for gradient ascent, Firth's method, and too many unpenalised parameters to solve for exactly.
    history : History or None
        Recorded if ``history=True`` was passed.
    feature_names : list or None
        The columns of a DataFrame X, which `predict_proba` then insists on.
    terms : list or None
        For a DataFrame, the name of each column of ``coef``. A category has one for each level, such as "plan[gold]".
    """

    coef: Array
    intercept: Array
    n_iter: Any
    grad_norm: Any
    status: Any
    runaway: Array
    column: Any
    history: History | None = None
    gap: Any = float("nan")
    table: Any = None  # See `as_tree`.
    offset_marker: tuple[()] | None = None  # () if the fit had an offset. Neither value has a leaf for JAX to trace.

    def __repr__(self) -> str:
        try:
            fields = [f"{name}={brief(getattr(self, name), name == 'status')}" for name in _SHOWN]
        except (AttributeError, TypeError, ValueError):  # A pytree may hold anything in place of its arrays.
            fields = [f"{name}={getattr(self, name)!r}" for name in _SHOWN]
        return f"FitResult({', '.join(fields)})"

    @property
    def schema(self) -> Schema | None:
        return None if self.table is None else next(iter(self.table))

    @property
    def feature_names(self) -> list[Any] | None:
        """The columns of the table that was fitted, if X was one."""
        return None if self.schema is None else list(self.schema.names)

    @property
    def terms(self) -> list[Any] | None:
        """The name of each column of ``coef``, if X was a table."""
        return None if self.schema is None else list(self.schema)

    @property
    def has_offset(self) -> bool:
        """Whether the fit had an offset, which `predict_proba` then needs too."""
        return self.offset_marker is not None

    @property
    def converged(self) -> Any:
        """Whether ``status`` is ``CONVERGED``."""
        return self.status == Status.CONVERGED

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a file that `load` reads."""
        from ._archive import Archive

        archive = Archive(RESULT_TYPES)
        archive.write(path, {"result": archive.describe(self)})


@cache
def register_with_jax() -> None:
    """Let ``jax.export`` serialise a function that returns a result."""
    from jax import export

    for kind in (FitResult, History):
        export.register_namedtuple_serialization(kind, serialized_name=f"logreg_xp.{kind.__name__}")


if (
    "jax" in sys.modules
):  # A process that only loads an exported fit needs this too. Importing JAX for it would be slow for everyone else.
    register_with_jax()

RESULT_TYPES = (FitResult, History, Status, Schema, Category)
