"""Lasso paths of 100 strengths, and their cross-validation, against glmnet."""

import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale

import logreg_xp as lx

from . import glmnet
from .features import Row
from .scoring import ACCURACY, objective
from .timing import in_turns, peak_bytes
from .workloads import Maker, Workload, chained, counts, from_file

#: The seconds that glmnet may take for one path.
PATIENCE = 60.0
GENERATED: dict[str, Maker] = {
    "tall": partial(chained, n=60_000, p=80, used=20),
    "medium": partial(chained, n=4000, p=250, used=40),
    "wide": partial(chained, n=250, p=12_000, used=25, strength=4.0),
    "classes": partial(chained, n=2500, p=70, k=6, used=20),
    "text": partial(counts, n=8000, p=15_000, words=25),
}
#: The files that are raced too, where the folder of ``--data`` has them.
FILES = "khan", "spambase", "sms_spam", "imdb"


def _prepared(work: Workload) -> Workload:
    return replace(work, X=TfidfTransformer().fit_transform(work.X) if sparse.issparse(work.X) else scale(work.X))


def _strengths(work: Workload) -> np.ndarray:
    Y = np.eye(work.n_classes)[work.y]
    top = abs(work.X.T @ (Y - Y.mean(axis=0))).max()
    return np.geomspace(top, top * (1e-3 if len(work.y) > work.X.shape[1] else 1e-2), 100)


def _memory(work: Workload, alphas: np.ndarray) -> str:
    found: list[lx.PathResult] = []
    peak = peak_bytes(lambda: found.append(lx.path(work.X, work.y, alphas, l1_ratio=1.0)))
    size = work.X.data.nbytes + work.X.indices.nbytes if sparse.issparse(work.X) else work.X.nbytes
    return f"{(peak - found[0].coef.nbytes) / 1e6:,.0f} MB beyond the result, for an X of {size / 1e6:,.0f} MB"


def _race(name: str, work: Workload) -> list[Row]:
    alphas, folds = _strengths(work), np.arange(len(work.y)) % 5 + 1
    path = partial(lx.path, work.X, work.y, alphas, l1_ratio=1.0)
    search = lx.LogisticRegressionCV(alphas=alphas, l1_ratios=[1.0], cv=PredefinedSplit(folds))

    def objectives(answers: object) -> np.ndarray:
        pairs = zip(alphas, answers, strict=True)
        return np.array([objective(replace(work, alpha=alpha, l1_ratio=1.0), *answer) for alpha, answer in pairs])

    fits, tight = path(), path(tol=1e-5)
    best = objectives(zip(tight.coef, tight.intercept, strict=True))
    assert fits.converged.all() and max(objectives(zip(fits.coef, fits.intercept, strict=True)) / best) <= 1 + ACCURACY
    times = in_turns({"path": path, "cv": partial(search.fit, work.X, work.y)}, turns=3)
    rows = {task: {"what": f"{name}, {work.shape}", "task": task, "ours": times[task]} for task in times}
    rows["path"]["more"] = [_memory(work, alphas)]
    if not glmnet.is_installed():
        return [row | {"note": f"glmnet {glmnet.ABSENT}"} for row in rows.values()]
    with tempfile.TemporaryDirectory() as folder:
        peer = glmnet.Glmnet(folder, work, alphas, folds)
        try:
            close = (max(objectives(peer.answers(each, PATIENCE)) / best) <= 1 + ACCURACY for each in glmnet.THRESHOLDS)
            threshold = next(each for each, good in zip(glmnet.THRESHOLDS, close, strict=True) if good)
        except (StopIteration, subprocess.TimeoutExpired):
            return [row | {"note": "glmnet did not reach the optimum"} for row in rows.values()]
        names = {"path": f"glmnet at {threshold:g}", "cv": "cv.glmnet"}
        return [row | {"peer": names[task], "peer_time": peer.seconds(task, threshold)} for task, row in rows.items()]


def paths(rng: np.random.Generator, folder: Path | None = None) -> list[Row]:
    works = {name: make(rng) for name, make in GENERATED.items()}
    files = [folder / f"{name}.npz" for name in FILES] if folder else []
    works |= {path.stem: from_file(path, rng) for path in files if path.exists()}
    return [row for name, work in works.items() for row in _race(name, _prepared(work))]


def hashed_path(rng: np.random.Generator) -> list[Row]:
    work = _prepared(counts(rng, 20_000, 1_000_000, 40))
    alphas = _strengths(work)
    time = in_turns({"ours": partial(lx.path, work.X, work.y, alphas, l1_ratio=1.0)}, turns=1)["ours"]
    return [{"what": f"A lasso path of 100 strengths, {work.shape}", "ours": time, "note": _memory(work, alphas)}]
