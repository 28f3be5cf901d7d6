"""One pass of `partial_fit` against `SGDClassifier`: the time, and the accuracy on held-out rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import logreg_xp as lx

from .features import Row, versus
from .workloads import Workload, chained, counts, raw


def _race(name: str, work: Workload, size: int, by_class: bool) -> Row:
    X, X_test, y, y_test = train_test_split(work.X, work.y, random_state=0, stratify=work.y)
    order = np.argsort(y * by_class, kind="stable")
    X, y, classes = X[order], y[order], np.unique(y)
    # SGD needs standardised columns. It gets them for nothing, though a real stream would need a pass for that.
    scale = (lambda rows: rows) if sparse.issparse(X) else StandardScaler().fit(X).transform
    scaled = scale(X)

    def one_pass(model: Any, X: Any) -> Any:
        for start in range(0, len(y), size):
            model.partial_fit(X[start : start + size], y[start : start + size], classes=classes)
        return model

    def ours() -> Any:
        return one_pass(lx.LogisticRegression(), X)

    def theirs() -> Any:
        return one_pass(SGDClassifier("log_loss", random_state=0), scaled)

    models = (lx.LogisticRegression().fit(X, y), X_test), (ours(), X_test), (theirs(), scale(X_test))
    accuracies = [f"{model.score(rows, y_test):.3f}" for model, rows in models]
    what = f"{name}, {work.shape}, {'sorted by class' if by_class else 'shuffled'}, batches of {size:,}"
    return versus(what, ours, {"SGDClassifier": theirs}, accuracies=accuracies)


def streaming(rng: np.random.Generator) -> list[Row]:
    works = [
        ("wine", Workload(*load_wine(return_X_y=True)), 1),
        ("digits", Workload(*load_digits(return_X_y=True)), 32),
        ("correlated", chained(rng, 100_000, 30, k=5), 500),
        ("tall raw", raw(rng), 2000),
        ("sparse counts", counts(rng), 1000),
    ]
    return [_race(*work, by_class) for work in works for by_class in (False, True)]
