"""A checked problem on its backend: running it, and handing the result back in X's kind of array."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import (
    Backend,
    entries,
    is_traced,
    like,
    stays,
)
from .._core.fit import fit_problem
from .._core.problem import Options, Problem
from .._result import FitResult, History, Status, register_with_jax
from .._schema import Schema
from .inputs import (
    refuse_non_finite,
)

#: With so few entries the default solver ends before anyone could press Ctrl-C.
QUICK = 50_000


@dataclass(frozen=True)
class Request:
    """Checked arguments, ready to be run once or, with changes, many times."""

    be: Backend
    problem: Problem
    options: Options
    X: Any  # as the user gave it, less any frame
    schema: Schema | None

    def resident(self) -> "Request":
        """The same with its arrays on the device, where many calls would each move them again."""
        with self.be.session(0):
            return replace(self, problem=self.problem._replace(X=self.be.keep(self.problem.X)))

    def with_l1_ratio(self, ratio: float) -> "Request":
        problem = self.problem._replace(l1_ratio=self.be.number(ratio))
        return replace(self, problem=problem, options=replace(self.options, lasso=ratio > 0))

    @property
    def n_scores(self) -> int:
        """The rows of ``coef``."""
        return 1 if self.options.n_classes == 2 else self.options.n_classes

    @property
    def result_dtype(self) -> Any:
        return np.float32 if self.be.eps > 1e-10 else np.float64

    @property
    def _size(self) -> int:
        return entries(self.problem.X) * (self.options.n_classes - 1)

    def session(self) -> AbstractContextManager[Any]:
        """The backend's settings for this much work. Holding it over many calls saves entering it for each."""
        return self.be.session(self._size)

    def call(self, function: Any, solves: bool = False, **changes: Any) -> Any:
        """``function(backend, problem, options)`` with some fields of the problem changed.

        One that ``solves`` may take long, so Ctrl-C must be able to stop it.
        """
        problem = self.problem._replace(**changes) if changes else self.problem
        long = solves and (self.options.ascent is not None or self._size > QUICK)
        with self.session():
            return (self.be.run_long if long else self.be.run)(function, problem, self.options)

    def refuse_invalid(self, status: Any) -> None:
        if status == Status.INVALID_INPUT:
            refuse_non_finite(self.X, self.schema)
            raise ValueError(
                f"X or the weights hold values too large for float{64 if self.be.eps < 1e-10 else 32}: rescale them."
            )

    def run(self, **changes: Any) -> FitResult:
        """The result, in the backend's arrays. Raises if X, though visible, turns out not to be finite."""
        result: FitResult = self.call(fit_problem, solves=True, **changes)
        if is_traced(result.status):
            register_with_jax()
            return result
        self.refuse_invalid(result.status)
        if result.history is not None:
            with self.be.session(0):
                result = result._replace(history=History(*(part[: int(result.n_iter)] for part in result.history)))
        return result

    def deliver(self, result: FitResult, X: Any) -> FitResult:
        """``result`` in the kind of array that X is."""
        if stays(self.be, result.status, X):
            return result
        coef, intercept, runaway = (like(X, part) for part in (result.coef, result.intercept, result.runaway))
        history = result.history and History(*(like(X, part) for part in result.history))
        return FitResult(
            coef,
            intercept,
            int(result.n_iter),
            float(result.grad_norm),
            Status(int(result.status)),
            runaway,
            int(result.column),
            history,
            float(result.gap),
        )
