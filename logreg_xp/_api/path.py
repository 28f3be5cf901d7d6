"""Regularisation paths: fits from the strongest penalty to the weakest, each starting from the last."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, any_traced, like, move, to_numpy
from .._core.path import segments
from .._core.together import can_fit_together, paths_together
from .._progress import tick
from .._result import FitResult, Status, as_tree, brief
from .alignment import refuse_misaligned
from .grid import compute_null_model, derive_path_grid, measure_columns
from .inputs import as_count, as_non_negative, column_names
from .labels import encode_non_numeric
from .prepare import prepare
from .request import Request

#: The path solver is tried again after each strength that it leaves to the general one, until it has failed this often.
CHANCES = 3


class PathResult(NamedTuple):
    """One fit per strength, along the first axis of each field. Read the fields by name."""

    alphas: Array
    coef: Array
    intercept: Array
    n_iter: Array
    status: Array
    feature_names: list[Any] | None
    gap: Array
    column: Array
    runaways: dict[int, Array]  # by index, for the fits that are separated
    table: Any = None  # as in `FitResult`
    offset_marker: tuple[()] | None = None  # as in `FitResult`
    classes: Array | None = None  # the sorted labels, if y held text or other labels that are not numbers

    def __repr__(self) -> str:
        span = f"{len(self.alphas)} from {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}"
        return f"PathResult(alphas=<{span}>, status={brief(self.status, True)}, coef={brief(self.coef)})"

    @property
    def terms(self) -> list[Any] | None:
        """The name of each column of ``coef``, if X was a table."""
        return self.at(0).terms

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED

    def at(self, index: int) -> FitResult:
        """One of the fits, for `predict_proba` or a plot."""
        coef, index = self.coef[index, ...], index % len(self.alphas)
        return FitResult(
            coef,
            self.intercept[index, ...],
            int(self.n_iter[index]),
            np.nan,
            Status(self.status[index]),
            like(coef, self.runaways[index]) if index in self.runaways else coef * 0.0,
            int(self.column[index]),
            gap=float(self.gap[index]),
            table=self.table,
            offset_marker=self.offset_marker,
        )


def as_strengths(alphas: Any, what: str = "alphas") -> Array:
    if np.ndim(alphas) != 1 or not len(alphas):
        raise ValueError(f"{what} must be a whole number or a list of numbers, not {alphas!r}.")
    return to_numpy(as_non_negative(alphas, what, len(alphas), what)).astype(float)


class Walker:
    """Fills ``coef`` and ``intercept``, which start as zeros, with a fit for each strength, in NumPy arrays.

    ``run`` makes one fit. ``changes`` are to the request's problem.
    """

    def __init__(
        self, request: Request, alphas: Array, run: Callable[..., FitResult], tables: Array, **changes: Any
    ) -> None:
        self.bar: int | None = None
        self.has_every_class = True  # Otherwise only ``run`` can make a fit.
        self.evaluated = False  # whether the memo's last point is the last fit
        self.request, self.run, self.changes, count = request, run, changes, len(alphas)
        self.order = np.argsort(-alphas, kind="stable").tolist()  # of the strengths that are left
        self.before: int | None = None  # the last fit, unless it ran away
        coef, intercept = tables
        n_iter, status = np.zeros((2, count), int)
        self.fits = PathResult(alphas, coef, intercept, n_iter, status, None, np.zeros(count), np.full(count, -1), {})

    def _moved(self, start: Any) -> Any:
        return start and tuple(move(self.request.be, to_numpy(part)) for part in start)

    def _in_stretches(self, order: list[int], before: int | None) -> int:
        """Walk a lasso through as many of these strengths as it can prove, and say how many."""
        request, fits, done = self.request, self.fits, 0
        known = before is not None and fits.converged[before]
        start = self._moved((fits.coef[before], fits.intercept[before])) if known else None
        problem = request.problem._replace(start=start, **self.changes)
        for found in segments(request.be, problem, request.options, fits.alphas[order].tolist()):
            rows, columns, coef, *rest = map(to_numpy, found)
            places, done = np.array(order[done : done + len(coef)]), done + len(coef)
            fits.coef[places[:, None], rows, columns] = coef
            fits.intercept[places], fits.n_iter[places], fits.gap[places] = rest
            for _ in places:
                tick(self.bar)
        return done

    def _start(self, index: int, before: int | None, guide: PathResult | None) -> Any:
        """Where a fit starts. None reuses the last evaluated point, which JAX avoids as it would compile again."""
        known = [index] if before is None else [index, before]
        if guide is not None and guide.n_iter[index] > 2 and guide.converged[known].all():  # Repeat the guide's change.
            pairs = (guide.coef, self.fits.coef), (guide.intercept, self.fits.intercept)
            return [theirs[index] + (0 if before is None else ours[before] - theirs[before]) for theirs, ours in pairs]
        if before is None:
            return self.request.call(compute_null_model, **self.changes) if self.changes["memo"] is None else None
        carries_on = self.changes["memo"] is not None and self.evaluated
        return None if carries_on else (self.fits.coef[before], self.fits.intercept[before])

    def _singly(self, index: int, before: int | None, guide: PathResult | None) -> None:
        request, fits, start = self.request, self.fits, self._moved(self._start(index, before, guide))
        fit = self.run(alpha=request.be.number(float(fits.alphas[index])), start=start, **self.changes)
        fit, self.evaluated = request.deliver(fit, None), True
        for name in ("coef", "intercept", "n_iter", "status", "gap", "column"):
            getattr(fits, name)[index] = getattr(fit, name)
        if fit.status == Status.SEPARATED:
            fits.runaways[index] = fit.runaway
        tick(self.bar)

    def walk(self, guide: PathResult | None = None, bar: int | None = None) -> PathResult:
        """From the strongest penalty to the weakest. ``guide`` holds the same fits on similar rows, if known."""
        request, order, before = self.request, self.order, self.before
        self.bar, walks = bar, request.options.lasso and not request.options.ascent and self.has_every_class
        chances = request.be.shortcut(lambda: CHANCES * walks, 0)
        with request.session():
            while order:
                if before is None or "memo" not in self.changes:  # At first, and after a fit that ran away.
                    self.changes["memo"] = request.be.shortcut(dict)
                if chances and (done := self._in_stretches(order, before)):
                    before, order, self.evaluated = order[done - 1], order[done:], False
                elif chances:
                    chances -= 1
                if order:
                    self._singly(index := order.pop(0), before, guide)
                    before = index if self.fits.status[index] <= Status.MAX_ITER else None
        return self.fits


def start_together(walkers: list[Walker], bar: int | None) -> None:
    """Take small paths that differ only in their weights through as many strengths as can be proved together."""
    request, alphas = walkers[0].request, walkers[0].fits.alphas[walkers[0].order].tolist()
    if not request.be.shortcut(lambda: can_fit_together(request.problem, request.options)):
        return
    with request.session():
        weights = request.be.xp.stack([walker.changes["weights"] for walker in walkers])
        for coef, intercept, n_iter, gaps in paths_together(
            request.be, request.problem, request.options, weights, alphas
        ):
            for walker, *found in zip(walkers, *map(to_numpy, (coef, intercept, gaps)), strict=True):
                fits, walker.before = walker.fits, (index := walker.order.pop(0))
                fits.coef[index], fits.intercept[index], fits.gap[index], fits.n_iter[index] = *found, n_iter
                tick(bar)


def path(X: Any, y: Any, alphas: Any = 50, **options: Any) -> PathResult:
    """Fit at many strengths of the penalty, each warm-started from the next stronger.

    Parameters
    ----------
    X, y
        As in `fit`. y may also hold labels such as text, which the result lists in ``classes``.
    alphas : int or array
        The strengths, or how many to derive from the data, evenly spaced on a log scale.
    **options
        Other arguments of `fit`, such as ``l1_ratio=1.0`` for a lasso path.

    Examples
    --------
    >>> import logreg_xp as lx
    >>> fits = lx.path([[0, 1], [1, 0], [2, 1], [3, 1], [4, 0]], [0, 1, 0, 1, 1], alphas=5, l1_ratio=1.0)
    >>> (fits.coef != 0).sum(axis=(1, 2)).tolist()
    [0, 2, 2, 2, 2]
    """
    if clash := {"alpha", "start", "history", "firth"} & set(options):
        raise TypeError(f"path takes no argument {clash.pop()!r}.")
    if any_traced((X, y, alphas, *options.values())):
        raise ValueError("path cannot run inside jax.jit, vmap or grad: use jax.lax.scan over lx.fit with start=.")
    derived = isinstance(alphas, Integral)
    alphas = as_count(alphas, "alphas", 1) if derived else as_strengths(alphas)
    refuse_misaligned(X=X, y=y, sample_weight=options.get("sample_weight"), offset=options.get("offset"))
    classes, y = (None, y) if options.get("trials") is not None else encode_non_numeric(y, options.get("sample_weight"))
    request = prepare(X, y, alpha=float(np.any(alphas)), **options).resident()
    if derived:
        if (columns := measure_columns(request)) is None:
            raise ValueError("No column both varies and is penalised, so there is no path.")
        alphas = derive_path_grid(columns, float(request.problem.l1_ratio), alphas)
    k, dtype = request.n_scores, request.result_dtype
    tables = np.zeros((len(alphas), k, request.X.shape[1]), dtype), np.zeros((len(alphas), k), dtype)
    fits = Walker(request, alphas, request.run, tables).walk()
    fits = fits._replace(coef=like(X, fits.coef), intercept=like(X, fits.intercept))
    marker = None if request.problem.offset is None else ()
    return fits._replace(
        feature_names=column_names(X), table=as_tree(request.schema), offset_marker=marker, classes=classes
    )
