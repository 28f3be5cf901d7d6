"""Random tables of the kinds that tempt a solver to stop early, and a check of every promise on one."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from oracle import Oracle, Table
from scipy import sparse

import logreg_xp as lx

#: Rows, columns and classes on both sides of each switch of method.
SHAPES = {
    "tiny": ((25, 400), (2, 14), (2, 2, 3, 5)),
    "small": ((400, 5000), (5, 60), (2, 2, 3, 4)),
    "tall": ((9000, 90_000), (4, 30), (2, 2, 2, 3)),
    "classes": ((600, 5000), (15, 60), (6, 10, 14)),
    "wide": ((20, 150), (50, 500), (2, 2, 3)),
    "broad": ((500, 3000), (150, 900), (2, 2, 2, 3)),
}


def _between(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _columns(rng, kind, n, room):
    """At most ``room`` columns of one kind, and the signals that the labels may depend on."""
    count = int(rng.integers(1, room + 1))
    Z = rng.normal(size=(n, count))
    if kind == "one-hot" and room > 1:
        chances = rng.dirichlet(np.full(max(count, 2), rng.choice([1.0, 20.0])))
        hot = np.eye(len(chances))[rng.choice(len(chances), n, p=chances)]
        return hot, hot
    if kind == "rare dummies":
        flags = 1.0 * (rng.random((n, count)) < _between(rng, 4 / n, 0.2))
        return flags + rng.choice([0, 0, 0, 30]), flags
    if kind == "heavy tails":
        X = np.exp(Z * rng.uniform(1, 2.5))
        return X, X / 5
    if kind == "times" and room > 1:
        start, length = 1.7e9 + rng.uniform(0, _between(rng, 1e5, 3e7), n), rng.exponential(300, n)
        return np.c_[start, start + length].round(), length[:, None] / 200
    if kind == "total" and room > 2:
        parts = np.exp(Z[:, :2] + 5) if count > 1 else np.exp(rng.normal(5, 1, (n, 2)))
        fee = rng.normal(size=(n, 1)) * rng.choice([0, 1])
        return np.c_[parts, parts.sum(axis=1, keepdims=True) + fee * _between(rng, 1e-2, 10)], np.c_[parts / 300, fee]
    if kind == "readings":
        return rng.normal(0, _between(rng, 3, 1e4), (n, 1)) + Z[:, :12], Z[:, :12] - Z[:, :1]
    if kind == "offsets":
        return (Z[:, :5] + _between(rng, 10, 1e6)) * _between(rng, 1e-3, 1e3), Z[:, :5]
    if kind == "units":
        return (Z + rng.uniform(0, 5, count)) * 10 ** rng.uniform(-3, 5, count), Z
    return Z, Z


KINDS = ["plain", "plain", "one-hot", "rare dummies", "heavy tails", "times", "total", "readings", "offsets", "units"]


def draw(seed, size=None, shape=None):
    """A table of some ``size`` or of an exact ``shape``, and the options to fit it with."""
    rng = np.random.default_rng(seed)
    size = size or rng.choice(list(SHAPES), p=[0.35, 0.25, 0.1, 0.1, 0.1, 0.1])
    rows, columns, classes = SHAPES.get(size, [None] * 3)
    n, p, k = shape or (int(_between(rng, *rows)), int(_between(rng, *columns)), int(rng.choice(classes)))
    kinds, parts, signals = rng.choice(KINDS, rng.integers(1, 5)), [], []
    while room := p - sum(part.shape[1] for part in parts):
        part, signal = _columns(rng, kinds[len(parts)] if len(parts) < len(kinds) else rng.choice(KINDS[:4]), n, room)
        parts.append(part)
        signals.append(signal @ rng.normal(size=(signal.shape[1], k)) / signal.shape[1] ** 0.3)
    scores = sum(signals) * _between(rng, 0.2, 3) / len(signals) ** 0.5
    y = (scores - np.median(scores, axis=0) + rng.normal(0, 1, k) + rng.gumbel(size=(n, k))).argmax(axis=1)
    y[: 2 * k] = np.arange(2 * k) % k
    X = np.hstack(parts)[:, rng.permutation(p)].astype(rng.choice([np.float64, np.float64, np.float32]))
    if rng.random() < 0.1:
        X, y = X[np.argsort(y, kind="stable")], np.sort(y)

    options = {"n_classes": k, "alpha": float(rng.choice([0, 1e-5, 1e-2, 1, 1, 1, 100]))}
    if options["alpha"] and rng.random() < 0.3:
        options |= {"l1_ratio": float(rng.choice([0.5, 1, 1])), "alpha": max(options["alpha"], 0.1)}
    extras = {
        "sample_weight": lambda: rng.lognormal(size=n).round(1) * rng.choice([0.25, 1, 64]) + (np.arange(n) < 2 * k),
        "offset": lambda: rng.normal(size=n if k == 2 else (n, k)),
        "penalty_factor": lambda: np.where(np.arange(p) < 2, 0, rng.uniform(0.5, 2, p)),
        "fit_intercept": lambda: False,
    }
    for name, make in extras.items():
        if rng.random() < 0.12:
            value = make()
            options[name] = value.astype(X.dtype).astype(float) if np.ndim(value) else value
    shown = {name: value if np.ndim(value) == 0 else "..." for name, value in options.items()}
    name = f"seed {seed}, {size} {n}x{p} {X.dtype} {'+'.join(kinds)} {shown}"
    return Table(sparse.csr_array(X) if rng.random() < 0.25 else X, y, options, name)


def with_bounds(table, seed):
    """The same table with some coefficients of one sign, some capped, and some kept away from zero."""
    rng, X = np.random.default_rng(seed), table.X.toarray() if sparse.issparse(table.X) else table.X
    unit = 0.3 / (X.std(axis=0, dtype=float) + 0.1) / X.shape[1] ** 0.5
    kinds = np.array([(-np.inf, np.inf), (0, np.inf), (-np.inf, 0), (-1, 1), (0, 2), (0.25, np.inf)])
    chosen = kinds[rng.choice(6, X.shape[1], p=rng.dirichlet([2, 1, 1, 1, 0.5, 0.2]))]
    bounds = tuple((side * unit).astype(X.dtype).astype(float) for side in chosen.T)
    return replace(table, options=table.options | {"bounds": bounds}, name=f"{table.name} with bounds")


def with_lasso(table, seed):
    rng = np.random.default_rng(seed)
    penalty = {"l1_ratio": float(rng.choice([0.5, 1, 1])), "alpha": float(_between(rng, 0.05, 30))}
    return replace(table, options=table.options | penalty, name=f"{table.name} changed to {penalty}")


def _runs_away(oracle, table, result):
    """Whether the direction raises some margins, and lowers none by more than a small part of that.

    It comes without intercepts, so take the best for each pair of classes.
    """
    rows = oracle.weights > 0
    scores, y = (oracle.Z[:, :-1] @ np.asarray(result.runaway, float).T @ oracle.basis)[rows], table.y[rows]
    if not table.options.get("fit_intercept", True):
        margins = scores[np.arange(len(y)), y, None] - scores
        return margins.min() >= -0.01 * margins.max() < 0
    leads = [scores[:, a] - scores[:, b] for a, b in combinations(range(scores.shape[1]), 2)]
    pairs = zip(leads, combinations(range(scores.shape[1]), 2), strict=True)
    overlap = max(lead[y == b].max() - lead[y == a].min() for lead, (a, b) in pairs)
    return overlap < 0.01 * np.ptp(leads, axis=1).max()


def broken_promises(table, result, provable=True):
    """What is untrue of a result, in words."""
    oracle, status, gap = Oracle(table), lx.Status(int(result.status)), float(result.gap)
    if not (0 <= gap <= 1 or (np.isnan(gap) and not provable)):
        return [f"gap is {gap}"]
    if status == lx.Status.SEPARATED and not _runs_away(oracle, table, result):
        return ["the runaway direction lowers some margins"]
    coef, runaway = np.asarray(result.coef), np.asarray(result.runaway)
    if (coef < oracle.lower[:-1]).any() or (coef > oracle.upper[:-1]).any():
        return ["a coefficient is out of bounds"]
    if np.isfinite(np.where(runaway < 0, oracle.lower[:-1], oracle.upper[:-1])[runaway != 0]).any():
        return ["a bound blocks the runaway direction"]
    if not gap < 1 and status != lx.Status.CONVERGED:
        return []
    theta = oracle.theta(result.coef, result.intercept)
    best, sure = oracle.minimise(theta)
    true_gap = float(1 - oracle.cost(best) / oracle.cost(theta))
    found = {f"gap {gap:.2g} is below the true {true_gap:.2g}": gap < true_gap - 1e-14}
    if status == lx.Status.CONVERGED:
        distance, errors = oracle.distance(theta, best), oracle.standard_errors(theta, best)
        found |= {
            f"gap is {gap:.2g}": gap > 1e-6,
            f"log-odds are off by {distance:.2g}": distance > 0.01 and (sure or true_gap > 0),
            f"coefficients are off by {errors:.2g} standard errors": errors > 0.01 and not table.options["alpha"],
        }
    return [words for words, broken in found.items() if broken]
