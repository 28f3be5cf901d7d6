"""``python -m logreg_xp``: real data fitted on each backend, beside scikit-learn."""

from functools import partial
from timeit import timeit

import jax
import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer

import logreg_xp as lx


def main() -> int:
    X, y = load_breast_cancer(return_X_y=True)
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    print(f"Breast cancer data: {X.shape[0]} rows, {X.shape[1]} unscaled columns, alpha=1\n")
    print(
        f"{'backend':9}{'device':26}{'steps':>6}{'warm fit':>11}{'accuracy':>10}   log-odds differ from "
        "scikit-learn's by"
    )
    agrees = True
    for backend, device in (("numpy", "cpu"), ("jax", jax.devices()[0].device_kind)):
        model = lx.LogisticRegression(backend=backend).fit(X, y)
        milliseconds = 100 * timeit(partial(model.fit, X, y), number=10)
        difference = np.abs(model.decision_function(X) - reference.decision_function(X)).max()
        agrees &= bool(difference < 0.01)
        print(
            f"{backend:9}{device:26}{model.n_iter_[0]:6}{milliseconds:8.1f} ms{model.score(X, y):10.4f}   "
            f"{difference:.1e}"
        )
    # Halfway to the optimum, as the gradient at the optimum is too small to be a test.
    check = lx.check_gradient(model.coef_ / 2, model.intercept_ / 2, X, y)
    print(f"\n{check}")
    return 0 if agrees and check.ok else 1


if __name__ == "__main__":
    raise SystemExit(main())
