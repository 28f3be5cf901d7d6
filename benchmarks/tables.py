"""Tables with categories, from the frame to the fitted model, against glum and scikit-learn's encoder."""

import warnings
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import logreg_xp as lx

from .calibrate import TOLERANCES
from .features import Row, versus
from .peers import Peer, fit_glum_table
from .scoring import ACCURACY, objective
from .timing import peak_bytes, seconds
from .workloads import Rng, Workload

#: A peer's solver is given up once a fit takes this many seconds, or twice as long as another's.
PATIENCE = 15.0


def table(rng: Rng, n: int, levels: list[int], scales: Any, skew: float) -> tuple[pd.DataFrame, Any]:
    """Numbers of these ``scales``, and then categories whose levels' shares fall with their rank to this power."""
    numbers = rng.normal(size=(n, len(scales)))
    frame, scores = pd.DataFrame((numbers + 2) * scales).add_prefix("x"), numbers @ rng.normal(size=len(scales)) / 3
    for count in levels:
        shares = np.arange(1.0, count + 1) ** -skew
        codes = rng.permutation(np.r_[np.arange(count), rng.choice(count, n - count, p=shares / shares.sum())])
        frame[f"c{frame.shape[1]}"] = pd.Categorical.from_codes(codes, [f"level {code:06}" for code in range(count)])
        scores += rng.normal(size=count)[codes] / 2
    return frame, (scores - scores.mean() + rng.logistic(size=n) > 1).astype(int)


def _encoder(frame: pd.DataFrame) -> Any:
    numbers = list(frame.select_dtypes("number"))
    steps = ("passthrough", numbers), (OneHotEncoder(), [name for name in frame if name not in numbers])
    return make_column_transformer(*steps)


def _sklearn(solver: str, frame: pd.DataFrame, y: Any, tol: float) -> tuple[Any, Any]:
    model = LogisticRegression(solver=solver, tol=tol, max_iter=2000)
    with warnings.catch_warnings(action="ignore"):
        make_pipeline(_encoder(frame), model).fit(frame, y)
    return model.coef_, model.intercept_


def _race(what: str, frame: pd.DataFrame, y: Any) -> Row:
    work, ours = Workload(_encoder(frame).fit_transform(frame), y), partial(lx.LogisticRegression().fit, frame, y)
    target = objective(work, *lx.fit(frame, y, tol=1e-8)[:2]) * (1 + ACCURACY)
    model = ours()
    assert objective(work, model.coef_, model.intercept_) <= target
    peers = {"glum": Peer(fit_glum_table, "glum")}
    peers |= {
        f"scikit-learn {name}": Peer(partial(_sklearn, name)) for name in ("newton-cholesky", "newton-cg", "lbfgs")
    }
    calls, limit = {}, PATIENCE
    for name, peer in peers.items():
        for tol in TOLERANCES if peer.is_installed else ():
            call, start = peer.bind_arguments(frame, y, tol), perf_counter()
            answer = call()
            if (time := perf_counter() - start) > limit:
                break
            if objective(work, *answer) <= target:
                calls[name], limit = call, min(limit, 2 * time)
                break
    return versus(what, ours, calls)


def _as_text(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def categories(rng: Rng) -> list[Row]:
    large = table(rng, 500_000, [4, 12, 50, 200, 1000], np.ones(6), 0.7)
    census = table(rng, 30_000, [9, 16, 7, 15, 6, 5, 2, 42], np.array([13, 1e5, 2.5, 7e3, 400, 12]), 1.5)
    works = {"500,000 rows, 6 numbers, 5 categories of 4 to 1,000 levels": large, "Census-like, 30,000 rows": census}
    rows = []
    for what, (frame, y) in works.items():
        rows += [_race(what, frame, y), _race("The same as text", _as_text(frame), y)]
    for kind, frame in ("categories", large[0]), ("text", _as_text(large[0])):
        model = lx.LogisticRegression().fit(frame, large[1])
        peer = make_pipeline(_encoder(frame), LogisticRegression(solver="newton-cholesky")).fit(frame, large[1])
        for count, X in ("one row", frame[:1]), ("500,000 rows", frame):
            calls = (partial(each.predict_proba, X) for each in (model, peer))
            rows.append(versus(f"`predict_proba`, {count}, {kind}", next(calls), {"scikit-learn": next(calls)}))
    return rows


def levels(rng: Rng) -> list[Row]:
    rows = []
    for n, count in (50_000, 2000), (500_000, 20_000), (5_000_000, 200_000):
        frame, y = table(rng, n, [4, 12, 50, 200, count], np.ones(6), 0.7)
        fit = partial(lx.LogisticRegression().fit, frame, y)
        note = f"{peak_bytes(fit) / 1e6:,.0f} MB extra, {fit().n_iter_[0]} steps"
        rows.append({"what": f"{n:,} rows, a category of {count:,} levels among 5", "ours": seconds(fit), "note": note})
    return rows
