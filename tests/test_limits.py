"""Input past a stated limit is refused before any work."""

import numpy as np
import pandas as pd
import pytest
from helpers import make
from scipy import sparse

import logreg_xp as lx


def test_too_many_classes_are_refused():
    X, prices = np.zeros((40_000, 1)), np.arange(40_000) % 5001
    for call in (
        lambda: lx.LogisticRegression().fit(X, prices),
        lambda: lx.LogisticRegressionCV().fit(X, prices),
        lambda: lx.LogisticRegression().partial_fit(X, prices),
        lambda: lx.fit(X, prices),
        lambda: lx.fit(X, prices % 2, n_classes=5001),
    ):
        with pytest.raises(ValueError, match="5,001 classes, and the limit is 5,000"):
            call()


def test_too_many_coefficients_are_refused():
    X, y = pd.DataFrame({"shop": pd.Categorical(np.arange(40_400) // 4)}), np.arange(40_400) % 2
    with pytest.raises(ValueError, match="summary takes at most 10,000 coefficients, and this model has 10,101"):
        lx.LogisticRegression(alpha=0.0).fit(X, y).summary(X, y)
    with pytest.raises(ValueError, match="bootstrap without a penalty takes at most 10,000 coefficients"):
        lx.bootstrap(X, y, alpha=0.0)
    with pytest.raises(ValueError, match="firth=True takes at most 5,000 coefficients, and X needs 5,001"):
        lx.fit(sparse.csr_array((4, 5001)), [0, 1, 0, 1], alpha=0.0, firth=True)


def test_too_long_a_history_is_refused():
    X, y = make()
    with pytest.raises(ValueError, match="max_iter must be at most 10,000,000, got 1,000,000,000"):
        lx.fit(X, y, history=True, max_iter=10**9)
    assert lx.fit(X, y, max_iter=10**12).converged
