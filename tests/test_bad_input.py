"""Bad input gets an error that names the cause, and loses nothing."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import make
from scipy import sparse

import logreg_xp as lx

X, y = make()
frame = pd.DataFrame(X, columns=list("abcd"))


def spoiled(array, value):
    array = np.array(array, float)
    array[(7, 2)[: array.ndim]] = value
    return array


DATA = [
    ({"X": spoiled(X, np.nan)}, "NaN in column 2"),
    ({"X": spoiled(X, np.nan), "sample_weight": spoiled(np.ones(300), 0)}, "NaN in column 2"),
    ({"X": sparse.csr_array(spoiled(X, -np.inf))}, "infinity in column 2"),
    ({"X": spoiled(np.tile(X, 200), np.inf)}, "infinity in column 2"),
    ({"X": np.ma.masked_invalid(spoiled(X, np.nan))}, "NaN in column 2"),
    ({"X": frame.assign(c=spoiled(X[:, 2], np.inf))}, "infinity in column 'c'"),
    ({"X": frame.assign(c=pd.array([None, *y[1:]], "boolean"))}, "column 'c'.*NaN|NaN.*column 'c'"),
    ({"X": frame.assign(town="Oslo").to_numpy()}, "column 4 is not numeric"),
    ({"X": frame.assign(day=pd.Timestamp("2020-01-01"))}, "column 'day' holds dates"),
    ({"X": X[:, 0]}, "Expected 2D"),
    ({"X": X * 1j}, "Complex"),
    ({"y": y[1:]}, "299 entries.*300 rows"),
    ({"y": 0 * y}, "only one class"),
    ({"y": spoiled(y, np.nan)}, "y contains NaN"),
    ({"y": X[:, 1]}, "continuous"),
    ({"y": np.arange(300)}, "looks like an ID"),
    ({"sample_weight": spoiled(y, -1)}, "sample_weight contains negative"),
    ({"sample_weight": spoiled(y, np.nan)}, "sample_weight contains NaN"),
    ({"sample_weight": 0 * y}, "zero for every row"),
    ({"sample_weight": y[1:]}, "sample_weight has 299"),
    ({"offset": y[1:]}, "offset should have shape"),
]
OPTIONS = [
    ({"backend": "torch"}, "Unknown backend 'torch'"),
    ({"alpha": -1}, "alpha must be"),
    ({"alpha": "1"}, "alpha must be"),
    ({"l1_ratio": 2}, "l1_ratio must be"),
    ({"tol": np.nan}, "tol must be"),
    ({"max_iter": 1.5}, "max_iter must be"),
    ({"fit_intercept": "no"}, "fit_intercept must be"),
    ({"solver": "adam"}, "solver"),
    ({"penalty_factor": [1, 1]}, "penalty_factor has 2 entries.*4 columns"),
    ({"firth": True}, "alpha=0"),
]


@pytest.mark.parametrize(("change", "message"), DATA + OPTIONS)
def test_function_and_estimator_refuse(change, message):
    with pytest.raises(ValueError, match=message):
        lx.fit(**{"X": X, "y": y} | change)
    model = lx.LogisticRegression().fit(frame[["a", "b"]], np.array(["no", "yes"])[y])
    options = {name: value for name, value in change.items() if name in model.get_params()}
    before = dict(vars(model.set_params(**options)))
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | {name: value for name, value in change.items() if name not in options})
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"C": 0}, y, "C must be"),
        ({"C": 2.0, "alpha": 3.0}, y, "not both"),
        ({"class_weight": {"1": 2}}, y, "class_weight names '1'"),
        ({"class_weight": {0: -2}}, y, "class_weight contains negative"),
        ({}, ["a", "b", None] * 100, "missing"),
        ({}, ["a", "b", np.nan] * 100, "missing"),
        ({}, ["a", "b", 1] * 100, "mixes text"),
        ({}, [f"id{i}" for i in range(300)], "looks like an ID"),
    ],
)
def test_estimator_refuses(options, labels, message):
    with pytest.raises(ValueError, match=message):
        lx.LogisticRegression(**options).fit(X, labels)


@pytest.mark.parametrize("labels", [2 * y - 1, 2 * y, y + 1])
def test_function_refuses_labels_that_are_not_0_to_k(labels):
    with pytest.raises(ValueError, match=r"labels 0\.\.K-1"):
        lx.fit(X, labels)


def test_visible_values_raise_on_jax_and_in_predictions():
    with pytest.raises(ValueError, match="NaN in column 2"):
        lx.fit(jax.numpy.asarray(spoiled(X, np.nan)), y)
    with pytest.raises(ValueError, match="infinity in column 'c'"):
        lx.LogisticRegression(alpha=1e9, l1_ratio=1.0).fit(frame, y).predict(frame.assign(c=np.inf))
    with pytest.raises(ValueError, match="NaN in column 2"):
        lx.gradient(np.zeros((1, 4)), np.zeros(1), spoiled(X, np.nan), y)
    with pytest.raises(ValueError, match="start contains NaN"):
        lx.fit(X, y, start=(np.full((1, 4), np.nan), np.zeros(1)))


def test_traced_values_give_a_status():
    train = jax.jit(lambda X, y, weights, alpha: lx.fit(X, y, sample_weight=weights, alpha=alpha, n_classes=3))
    good = [X, np.arange(300.0) % 3, np.ones(300), np.array(1.0)]
    assert train(*good).converged
    for index, bad in [(0, np.nan), (1, 3), (1, -1), (1, 0.5), (2, -1), (2, np.inf), (3, -1e-3)]:
        result = train(*good[:index], spoiled(good[index], bad), *good[index + 1 :])
        assert result.status == lx.Status.INVALID_INPUT and np.isnan(result.coef).all()
    with pytest.raises(ValueError, match="Pass n_classes"):
        jax.jit(lx.fit)(X, y)
