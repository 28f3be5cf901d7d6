"""Making the problems that are raced: generated ones, sets that ship in packages, and the user's own files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import minmax_scale, scale


@dataclass(frozen=True)
class Workload:
    X: Any
    y: np.ndarray
    alpha: float = 1.0
    l1_ratio: float = 0.0
    weights: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        return int(self.y.max()) + 1

    @property
    def shape(self) -> str:
        n, p = self.X.shape
        return f"{n:,} × {p:,}" + (f", {self.n_classes} classes" if self.n_classes > 2 else "")


Rng = np.random.Generator
Maker = Callable[[Rng], Workload]


def labels(rng: Rng, X: Any, k: int = 2, strength: float = 2.0, used: int | None = None, shift: Any = 0.0) -> Any:
    """Labels from a model on ``used`` columns whose scores have a standard deviation of ``strength``."""
    coef = rng.normal(size=(X.shape[1], 1 if k == 2 else k)).astype(X.dtype)
    coef[rng.permutation(len(coef))[used or len(coef) :]] = 0
    scores = X @ coef
    scores = strength * (scores - scores.mean(axis=0)) / scores.std() + shift
    if k == 2:
        return (scores[:, 0] + rng.logistic(size=len(scores)) > 0).astype(int)
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def correlated(rng: Rng, n: int, p: int, rho: float = 0.8) -> np.ndarray:
    """Each column has correlation ``rho`` with the one before."""
    X = rng.normal(size=(p, n))
    for j in range(1, p):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    return np.ascontiguousarray(X.T)


def independent(rng: Rng, n: int, p: int, k: int = 2, **options: Any) -> Workload:
    X = rng.normal(size=(n, p))
    return Workload(X, labels(rng, X, k, **options))


def chained(rng: Rng, n: int, p: int, k: int = 2, **options: Any) -> Workload:
    X = correlated(rng, n, p)
    return Workload(X, labels(rng, X, k, **options))


def factors(rng: Rng, n: int, p: int, count: int = 100) -> Workload:
    """Columns that are mixtures of a few hidden factors, with a little noise of their own."""
    X = rng.normal(size=(n, count)) / np.sqrt(np.arange(1, count + 1)) @ rng.normal(size=(count, p))
    X += 0.3 * rng.normal(size=(n, p))
    return Workload(X, labels(rng, X))


def _in_units(rng: Rng, X: np.ndarray, largest: float) -> np.ndarray:
    """The columns moved away from zero, and scaled by factors from 0.01 to ``largest``."""
    return (X + rng.uniform(0, 5, X.shape[1])) * np.geomspace(1e-2, largest, X.shape[1])


def mixed_units(rng: Rng, n: int, p: int) -> Workload:
    work = chained(rng, n, p)
    return replace(work, X=_in_units(rng, work.X, 1e3))


def raw(rng: Rng, n: int = 500_000, p: int = 30, dummies: int = 10) -> Workload:
    """Correlated columns in mixed units, rare dummies, 3% positives, sorted by label."""
    Z = np.c_[correlated(rng, n, p), rng.random((n, dummies)) < np.geomspace(2e-4, 0.05, dummies)]
    y = labels(rng, Z, strength=1.5, shift=-4.5)
    Z[:, :p] = _in_units(rng, Z[:, :p], 1e4)
    order = np.argsort(y, kind="stable")
    return Workload(Z[order], y[order])


def embeddings(rng: Rng, k: int, n: int = 50_000, p: int = 384) -> Workload:
    """Unit vectors in float32 around one centre per class, with a decaying spectrum."""
    y = rng.integers(k, size=n)
    spectrum = np.arange(1, p + 1) ** -0.5
    X = (0.2 * rng.normal(size=(k, p))[y] + rng.normal(size=(n, p)) + 0.5) * spectrum
    X = X @ np.linalg.qr(rng.normal(size=(p, p)))[0]
    return Workload((X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y)


def counts(rng: Rng, n: int = 100_000, p: int = 50_000, words: int = 60, k: int = 2) -> Workload:
    """Word counts whose frequencies follow Zipf's law."""
    frequency = 1 / (np.arange(p) + 3)
    rows = np.repeat(np.arange(n, dtype=np.int32), rng.poisson(words, n))
    columns = rng.permutation(p).astype(np.int32)[rng.choice(p, len(rows), p=frequency / frequency.sum())]
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), shape=(n, p))
    return Workload(X, labels(rng, X, k, strength=3.0, used=p // 10))


def lasso(make: Maker, share: float) -> Maker:
    """The same data under a lasso at ``share`` of the strength that zeroes every coefficient."""

    def made(rng: Rng) -> Workload:
        work = make(rng)
        Y = np.eye(work.n_classes)[work.y]
        return replace(work, alpha=share * float(abs(work.X.T @ (Y - Y.mean(axis=0))).max()), l1_ratio=1.0)

    return made


def heavy_tails(rng: Rng) -> Workload:
    X = np.exp(1.5 * correlated(rng, 200_000, 40, 0.5))
    return Workload(X, labels(rng, X, strength=4.0))


def rare_dummies(rng: Rng) -> Workload:
    n = 300_000
    X = np.c_[rng.normal(size=(n, 20)), rng.random((n, 30)) < np.geomspace(3e-5, 3e-3, 30)]
    return Workload(X, labels(rng, X))


def sorted_rows(rng: Rng) -> Workload:
    work = chained(rng, 400_000, 40)
    order = np.lexsort((work.X[:, 0], work.y))
    return Workload(work.X[order], work.y[order])


def varied(make: Maker, **changes: Callable[[Rng, Workload], Any]) -> Maker:
    def made(rng: Rng) -> Workload:
        work = make(rng)
        return replace(work, **{name: change(rng, work) for name, change in changes.items()})

    return made


def bundled(load: Callable[..., Any]) -> Maker:
    return lambda rng: Workload(*load(return_X_y=True))


def survey(name: str, target: str, classes: Callable[[Any], Any] = lambda values: values > 0) -> Maker:
    """A table that ships with statsmodels, with the ``classes`` of one column as the labels."""

    def made(rng: Rng) -> Workload:
        table = import_module(f"statsmodels.datasets.{name}").load_pandas().data
        return Workload(table.drop(columns=target).to_numpy(float), classes(table[target].to_numpy()).astype(int))

    return made


def standardised(rng: Rng, n: int, p: int, k: int = 2) -> Workload:
    """scikit-learn's generator and scaler: the case that suits plain L-BFGS best."""
    X, y = datasets.make_classification(n, p, n_informative=p // 2, n_classes=k, random_state=rng.integers(2**31))
    return Workload(scale(X), y)


def at_each_c(makers: dict[str, Maker], Cs: tuple[float, ...] = (0.01, 1, 100)) -> dict[str, Maker]:
    """The same data under a lasso at each of scikit-learn's ``Cs``."""
    return {
        f"{name}, C={C:g}": lambda rng, make=make, C=C: replace(make(rng), alpha=1 / C, l1_ratio=1.0)
        for name, make in makers.items()
        for C in Cs
    }


def prepared(make: Maker, C: float = 1.0, unit_range: bool = False) -> Maker:
    """The same data as people prepare it: word counts as tf-idf, and other columns standardised or scaled to 0..1."""

    def made(rng: Rng) -> Workload:
        work = make(rng)
        change = TfidfTransformer().fit_transform if sparse.issparse(work.X) else minmax_scale if unit_range else scale
        return replace(work, X=change(work.X), alpha=1 / C)

    return made


def at_c(make: Maker, C: float) -> Maker:
    return lambda rng: replace(make(rng), alpha=1 / C)


def from_file(path: Path, rng: Rng, rows: int | None = None, classes: int | None = None) -> Workload:
    """An .npz with ``y`` and either ``X`` or a CSR matrix's ``data``, ``indices``, ``indptr`` and ``shape``.

    Only the first ``rows`` and ``classes`` are kept. float16 is read as float32, and all else as float64.
    """
    with np.load(path) as file:
        if "X" in file:
            X = file["X"].astype(np.float32 if file["X"].dtype == np.float16 else float)
        else:
            X = sparse.csr_matrix((file["data"].astype(float), file["indices"], file["indptr"]), shape=file["shape"])
        X, y = X[:rows], file["y"][:rows].astype(int)
    return Workload(X, y) if classes is None else Workload(X[y < classes], y[y < classes])
