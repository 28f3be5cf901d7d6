"""Features beyond a single fit, each against the way it is done elsewhere."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold

import logreg_xp as lx

from .calibrate import TOLERANCES
from .scoring import ACCURACY, objective
from .timing import in_turns, seconds
from .workloads import Workload, chained, independent

Row = dict[str, Any]
Fit = Callable[[str, float], Any]


def versus(what: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], **more: Any) -> Row:
    times = in_turns({"ours": ours, **peers})
    peer = min(peers, key=times.__getitem__)
    return {"what": what, "ours": times["ours"], "peer": peer, "peer_time": times[peer], **more}


def best_sklearn(fit: Fit, gap: Callable[[Any], float]) -> tuple[str, float]:
    """The solver that is fastest at its loosest tolerance whose answer has a small enough ``gap``."""
    found: dict[tuple[str, float], float] = {}
    for solver in ("newton-cholesky", "lbfgs", "newton-cg"):
        for tol in TOLERANCES:
            answers: list[Any] = []
            with warnings.catch_warnings(action="ignore"):
                time = seconds(lambda solver=solver, tol=tol, answers=answers: answers.append(fit(solver, tol)))
            if gap(answers[0]) <= ACCURACY:
                found[solver, tol] = time
            if (solver, tol) in found or time > 1.3 * min(found.values(), default=np.inf):
                break
    return min(found, key=found.__getitem__)


def worst_gap(works: list[Workload]) -> Callable[[Any], float]:
    """A measure of answers to these problems: the most that an objective exceeds its optimum, relatively."""
    fits = [lx.fit(work.X, work.y, sample_weight=work.weights, alpha=work.alpha, tol=1e-8) for work in works]
    optima = np.array([objective(work, fit.coef, fit.intercept) for work, fit in zip(works, fits, strict=True)])
    return lambda answers: max(
        np.array([objective(work, *answer) for work, answer in zip(works, answers, strict=False)]) / optima - 1
    )


def _cross_validation(work: Workload) -> Row:
    folds, alphas = list(StratifiedKFold().split(work.X, work.y)), np.logspace(4, -4, 10)
    gaps = worst_gap(
        [Workload(X, y, alpha) for X, y in ((work.X[train], work.y[train]) for train, _ in folds) for alpha in alphas]
    )

    def gap(model: Any) -> float:
        return gaps([(table[:, :-1], table[:, -1]) for table in np.concatenate(model.coefs_paths_[:, 0])])

    def theirs(solver: str, tol: float) -> Any:
        return linear_model.LogisticRegressionCV(scoring="neg_log_loss", solver=solver, tol=tol, max_iter=10_000).fit(
            work.X, work.y
        )

    ours = partial(lx.LogisticRegressionCV(Cs=10).fit, work.X, work.y)
    assert gap(ours()) <= ACCURACY
    solver, tol = best_sklearn(theirs, gap)
    return versus(
        f"5 folds × 10 strengths, {work.shape}", ours, {f"scikit-learn {solver}": partial(theirs, solver, tol)}
    )


def cv(rng: np.random.Generator) -> list[Row]:
    return [
        _cross_validation(work)
        for work in (chained(rng, 2000, 20), chained(rng, 100_000, 50), chained(rng, 10_000, 30, k=5))
    ]


def _many_tables(works: list[Workload]) -> Row:
    def loop(solver: str, tol: float, count: int = 100) -> Any:
        models = (linear_model.LogisticRegression(solver=solver, tol=tol).fit(work.X, work.y) for work in works[:count])
        return [(model.coef_, model.intercept_) for model in models]

    gap, batched = worst_gap(works[:100]), jax.jit(jax.vmap(partial(lx.fit, n_classes=works[0].n_classes)))
    arguments = jax.device_put((np.stack([work.X for work in works]), np.stack([work.y for work in works])))
    (solver, tol), results = best_sklearn(loop, gap), batched(*arguments)
    assert gap(zip(results.coef, results.intercept, strict=True)) <= ACCURACY
    return versus(
        f"`vmap` over 1,000 tables of {works[0].shape}",
        lambda: jax.block_until_ready(batched(*arguments)),
        {f"scikit-learn {solver} in a loop": partial(loop, solver, tol, 1000)},
    )


def resampling(rng: np.random.Generator) -> list[Row]:
    work = independent(rng, 1000, 10)
    rows = np.random.default_rng(0).integers(1000, size=(1000, 1000))  # What lx.bootstrap draws with seed 0.
    weights = np.array([np.bincount(drawn, minlength=1000) for drawn in rows], float)
    gap = worst_gap([replace(work, weights=w) for w in weights[:100]])

    def loop(solver: str, tol: float, count: int = 100) -> Any:
        models = (
            linear_model.LogisticRegression(solver=solver, tol=tol).fit(work.X, work.y, w) for w in weights[:count]
        )
        return [(model.coef_, model.intercept_) for model in models]

    solver, tol = best_sklearn(loop, gap)
    peer = {f"scikit-learn {solver} in a loop": partial(loop, solver, tol, 1000)}
    batched = jax.jit(jax.vmap(lambda X, y, w: lx.fit(X, y, sample_weight=w, n_classes=2), (None, None, 0)))
    arguments = jax.device_put((work.X, work.y, weights))
    compile_time, results = seconds(lambda: batched.lower(*arguments).compile()), batched(*arguments)
    assert gap(zip(results.coef, results.intercept, strict=True)) <= ACCURACY
    assert gap((table[:, 1:], table[:, 0]) for table in lx.bootstrap(work.X, work.y).samples) <= ACCURACY
    return [
        versus(
            f"`vmap` over 1,000 weighted fits of {work.shape} (compiles in {compile_time:.1f} s)",
            lambda: jax.block_until_ready(batched(*arguments)),
            peer,
        ),
        versus(f"1,000 bootstraps of {work.shape}", partial(lx.bootstrap, work.X, work.y), peer),
        *(_many_tables([independent(rng, *shape) for _ in range(1000)]) for shape in ((300, 12), (150, 6, 3))),
    ]


def predict(rng: np.random.Generator) -> list[Row]:
    rows = []
    for k in (2, 10):
        work = independent(rng, 1_000_000, 50, k)
        model = lx.LogisticRegression().fit(work.X[:20_000], work.y[:20_000])
        for name, X in (("one row", work.X[:1]), ("1,000,000 rows", work.X)):
            peer = {"scikit-learn": partial(model.to_sklearn().predict_proba, X)}
            rows.append(
                versus(f"`predict_proba`, {name} of 50 columns, {k} classes", partial(model.predict_proba, X), peer)
            )
    return rows


def profile(rng: np.random.Generator) -> list[Row]:
    work = chained(rng, 200_000, 40)
    X, y = work.X, work.y
    what = f"A summary with profile intervals and p-values for all terms, {work.shape}"
    refits = {"40 of our own fits": lambda: [lx.LogisticRegression(alpha=0.0).fit(X, y) for _ in range(40)]}
    return [versus(what, partial(lx.LogisticRegression(alpha=0.0).fit(X, y).summary, X, y, ci="profile"), refits)]
