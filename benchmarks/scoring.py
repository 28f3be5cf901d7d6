"""The one objective by which every library's answer is judged. It shares no code with any of them."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from .workloads import Workload

#: How close to the optimum an answer must be, relatively, to count.
ACCURACY = 1e-6


def objective(work: Workload, coef: Any, intercept: Any) -> float:
    coef, intercept = np.atleast_2d(np.asarray(coef, float)), np.ravel(np.asarray(intercept, float))
    X = work.X if sparse.issparse(work.X) else np.asarray(work.X)
    step = 100_000
    scores = np.concatenate([X[i : i + step] @ coef.T for i in range(0, X.shape[0], step)]) + intercept
    if len(coef) == 1:
        losses = np.logaddexp(0, scores[:, 0] * (1 - 2 * work.y))
    else:
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), work.y]
    penalty = work.l1_ratio * abs(coef).sum() + (1 - work.l1_ratio) / 2 * (coef**2).sum()
    return float((losses if work.weights is None else losses * work.weights).sum() + work.alpha * penalty)
