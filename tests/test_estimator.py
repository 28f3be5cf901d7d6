"""The estimator as a drop-in for scikit-learn's."""

import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import log_odds_gap, make, reference
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import logreg_xp as lx
from logreg_xp._backend import to_numpy


@parametrize_with_checks(
    [
        lx.LogisticRegression(),
        lx.LogisticRegression(l1_ratio=0.5, tol=1e-10),
        lx.LogisticRegressionCV(alphas=[10.0, 1.0], cv=3),
    ]
)
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_sklearn_checks(estimator, check):
    check(estimator)


def test_feature_name_checks():
    check_dataframe_column_names_consistency("LogisticRegression", lx.LogisticRegression())


@pytest.mark.parametrize("k", [2, 3])
def test_every_prediction_matches_sklearn(backend, k):
    X, y = make(k=k)
    labels, weights = np.array(["b", "c", "a"])[y], np.linspace(0.1, 2, 300)
    model = lx.LogisticRegression(C=0.5, class_weight={"b": 3.0}, tol=1e-9, backend=backend).fit(X, labels, weights)
    expected = reference(X, labels, 2.0, weights, class_weight={"b": 3.0})
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-7)
    assert model.predict(X).tolist() == expected.predict(X).tolist()
    assert model.score(X, labels, weights) == expected.score(X, labels, weights)
    exported = model.to_sklearn()
    np.testing.assert_allclose(exported.predict_proba(X), model.predict_proba(X))
    assert exported.alpha == 2.0


def test_predictions_stay_in_the_kind_of_array_given(run):
    X, y = make(k=3)
    model = lx.LogisticRegression().fit(run.convert(X), run.convert(5 * y))
    assert type(pickle.loads(pickle.dumps(model)).coef_) is np.ndarray
    for method in (model.predict_proba, model.predict_log_proba, model.decision_function, model.predict):
        np.testing.assert_allclose(run(method, X), method(X), atol=1e-12)
    assert model.score(run.convert(X), run.convert(5 * y)) == model.score(X, 5 * y)


def test_predictions_over_many_blocks():
    X, y = make(200_000, 8, 3)
    model = lx.LogisticRegression().fit(X, y)
    expected = log_softmax(X @ model.coef_.T + model.intercept_, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), np.exp(expected))
    assert (model.predict(X) == expected.argmax(axis=1)).all()


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1, 1],
        [3.0, 900.0],
        [2**40 + 1, 2**41 + 1],
        ["1", "2"],
        np.array([5, 7], object),
        np.array([1, 255], np.uint8),
        np.array(["2020", "2021"], "M8[D]"),
    ],
)
def test_any_labels(backend, labels):
    X, y = make()
    model, plain = (
        lx.LogisticRegression(backend=backend).fit(X, np.asarray(labels)[y]),
        lx.LogisticRegression().fit(X, y),
    )
    assert (to_numpy(model.predict(jnp.asarray(X))) == np.asarray(labels)[plain.predict(X)]).all()


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.masked_array,
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: str, 3: np.float32}),
        lambda X: (pl := pytest.importorskip("polars")).DataFrame(X).cast({"column_0": bool, "column_1": pl.Int8}),
    ],
)
def test_ordinary_input_equals_a_clean_array(convert):
    X, y = make(raw=False)
    X = np.c_[X[:, 0] > 0, np.round(5 * X[:, 1:])]
    model, clean = lx.LogisticRegression().fit(convert(X), y.tolist()), lx.LogisticRegression().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(convert(X)), clean.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_names(library):
    (X, y), library = make(), pytest.importorskip(library)
    frame = library.DataFrame(dict(zip("abcd", X.T, strict=True)))
    model = lx.LogisticRegression().fit(frame, library.Series(np.array(["no", "yes"])[y]))
    assert model.feature_names_in_.tolist() == list("abcd") and model.classes_.tolist() == ["no", "yes"]
    with pytest.raises(ValueError, match=r"(same|another) order"):
        model.predict(frame[list("badc")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_balanced_weights_and_a_class_without_weight(backend):
    X, y = make(k=3)
    model = lx.LogisticRegression(class_weight="balanced", tol=1e-8, backend=backend).fit(X, y, sample_weight=y != 1)
    expected = reference(X[y != 1], y[y != 1], class_weight="balanced").predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), np.insert(expected, 1, 0, axis=1), atol=1e-6)


def test_pipeline_and_grid_search():
    X, y = make()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), lx.LogisticRegression()),
        {"logisticregression__C": [1e-6, 1.0]},
        scoring="neg_log_loss",
    )
    assert search.fit(X, y).best_params_ == {"logisticregression__C": 1.0}


def test_warm_start_and_max_iter():
    X, y = make(k=3)
    model = lx.LogisticRegression(warm_start=True, max_iter=2, solver="lbfgs")
    with pytest.warns(ConvergenceWarning, match="2 iterations.*Raise max_iter"):
        model.fit(X, y)
    assert model.set_params(max_iter=None).fit(X, y).fit(X, y).n_iter_ == [1]
    assert log_odds_gap(model.fit(X[:, :2], y > 0), reference(X[:, :2], y > 0), X[:, :2]) < 1e-4


def test_precision_warning_names_the_column():
    X, y = make(raw=False)
    frame = pd.DataFrame({"a": X[:, 0], "stamp": 3e6 + X.sum(axis=1) + y}).astype(np.float32)
    with pytest.warns(ConvergenceWarning, match="float32 cannot hold.*column 'stamp'"):
        lx.LogisticRegression().fit(frame, y)


@pytest.mark.parametrize("solver", ["auto", lx.GradientAscent()])
def test_verbose_shows_progress(backend, solver, capsys):
    model = lx.LogisticRegression(verbose=1, solver=solver, backend=backend).fit(*make(raw=False))
    shown = capsys.readouterr().err
    assert f"{model.n_iter_[0]}step" in shown and "log-likelihood" in shown


def test_sparsify_and_densify():
    X, y = make(p=10)
    model = lx.LogisticRegression(alpha=30.0, l1_ratio=1.0).fit(X, y)
    coef, before = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < 10 and (model.predict_proba(X) == before).all()
    assert (model.densify().coef_ == coef).all()


def test_an_offset_cannot_be_forgotten():
    X, y = make()
    model = lx.LogisticRegression().fit(X, y, offset=X[:, 0])
    np.testing.assert_allclose(model.decision_function(X, X[:, 0]), X @ model.coef_[0] + model.intercept_ + X[:, 0])
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)
