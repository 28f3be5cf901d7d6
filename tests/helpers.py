"""Data and reference answers for the tests. Nothing here uses the library."""

import os
import subprocess
import sys

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression


def make(n=300, p=4, k=2, seed=0, raw=True):
    """Overlapping classes on columns that, if ``raw``, have mixed units and offsets."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = (X @ rng.normal(size=(p, k)) / p**0.5 * 1.5 + rng.gumbel(size=(n, k))).argmax(axis=1)
    return ((X + rng.uniform(-3, 3, p)) * np.geomspace(0.1, 100, p) if raw else X), y


def uci_iris():
    X, y = load_iris(return_X_y=True)
    X[[34, 37]] = 4.9, 3.1, 1.5, 0.1
    return X, (y == 0).astype(int)


def reference(X, y, alpha=1.0, weights=None, **options):
    """scikit-learn's answer at a tight tolerance."""
    model = LogisticRegression(alpha=alpha, **{"solver": "newton-cholesky", "tol": 1e-12, "max_iter": 500} | options)
    return model.fit(X.astype(float), y, sample_weight=weights)


def parts(model):
    coef, intercept = (model.coef_, model.intercept_) if hasattr(model, "coef_") else (model.coef, model.intercept)
    return np.asarray(coef, float), np.asarray(intercept, float)


def scores(model, X):
    coef, intercept = parts(model)
    table = X.astype(float) @ coef.T + intercept
    return np.c_[np.zeros(len(table)), table] if len(coef) == 1 else table


def log_odds_gap(model, other, X):
    """The largest difference in any row's log-odds, relative to them beyond 20."""
    ours, theirs = scores(model, X), scores(other, X)
    return (np.ptp(ours - theirs, axis=1) / np.maximum(1, np.ptp(theirs, axis=1) / 20)).max()


def objective(model, X, y, alpha=1.0, l1_ratio=0.0):
    coef, chance = parts(model)[0], softmax(scores(model, X), axis=1)[np.arange(len(y)), y]
    return -np.log(chance).sum() + alpha * (l1_ratio * abs(coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum())


def optimality_error(model, X, y, alpha, l1_ratio, factor=1.0):
    """How far the conditions for an elastic-net optimum are from holding, in units of alpha."""
    coef, table = parts(model)[0], scores(model, X)
    residual = (np.eye(table.shape[1])[y] - softmax(table, axis=1))[:, -len(coef) :]
    pull = (X.T @ residual).T / alpha - factor * (1 - l1_ratio) * coef
    error = np.where(coef == 0, abs(pull) - factor * l1_ratio, abs(pull - factor * l1_ratio * np.sign(coef)))
    return max(error.max(), abs(residual.sum(axis=0)).max() / alpha)


def is_separated(X, y):
    """By linear programming: can the margins' sum be raised without lowering any?"""
    Z, k = np.c_[(X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1), np.ones(len(X))], y.max() + 1
    margins = np.concatenate(
        [
            ((np.eye(k)[y] - np.eye(k)[rival])[:, :, None] * Z[:, None]).reshape(len(Z), -1)[y != rival]
            for rival in range(k)
        ]
    )
    return -linprog(-margins.sum(axis=0), A_ub=-margins, b_ub=np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-5


def make_counts(n=300, p=60, k=2, density=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = (
        sparse.random_array((n, p), density=density, rng=rng, data_sampler=lambda size: rng.integers(1, 4, size))
        .tocsr()
        .astype(float)
    )
    return X, (X @ rng.normal(size=(p, k)) / (p * density) ** 0.5 + rng.gumbel(size=(n, k))).argmax(axis=1)


def python(code, *arguments, **environment):
    """Run code in a fresh process, with warnings as errors, and return what it prints."""
    command = [sys.executable, "-W", "error::UserWarning", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
