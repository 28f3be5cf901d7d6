"""Code that was written for scikit-learn runs as it is, and a wrong kind of argument is told what to pass."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from helpers import log_odds_gap, make
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logreg_xp as lx

X, y = make(k=3)
IDLE = {"multi_class": "multinomial", "dual": False, "intercept_scaling": 3, "n_jobs": -1}


@pytest.mark.parametrize(
    ("penalty", "l1_ratio", "meant"),
    [
        ("l2", None, {"alpha": 10.0}),
        ("l1", 0.0, {"alpha": 10.0, "l1_ratio": 1.0}),
        ("elasticnet", 0.3, {"alpha": 10.0, "l1_ratio": 0.3}),
        ("deprecated", 0.3, {"alpha": 10.0, "l1_ratio": 0.3}),
        (None, None, {"alpha": 0.0}),
        ("none", 0.0, {"alpha": 0.0}),
    ],
)
def test_each_penalty_in_both_estimators(penalty, l1_ratio, meant):
    expected = lx.fit(X, y, **meant).coef
    single = lx.LogisticRegression(penalty, C=0.1, l1_ratio=l1_ratio, **IDLE)
    search = lx.LogisticRegressionCV(penalty=penalty, Cs=[0.1], l1_ratios=[l1_ratio] if l1_ratio else None, **IDLE)
    for model in single, search:
        np.testing.assert_allclose(clone(model).fit(X, y).coef_, expected, rtol=2e-3, atol=1e-5)


def test_penalty_overrules_the_ratio_aloud():
    with pytest.warns(UserWarning, match="overrules"):
        model = lx.LogisticRegression(penalty="l2", l1_ratio=0.5).fit(X, y)
    assert (model.coef_ == lx.fit(X, y).coef).all()


@pytest.mark.parametrize("kind", [lx.LogisticRegression, lx.LogisticRegressionCV])
def test_refusals(kind):
    for options, message in [
        ({"multi_class": "ovr"}, "OneVsRestClassifier"),
        ({"multi_class": "all"}, "multi_class must be"),
        ({"penalty": "ridge"}, "penalty must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            kind(**options).fit(X, y)
    wrapped = OneVsRestClassifier(kind(multi_class="ovr")).fit(X, y)
    assert (wrapped.estimators_[2].coef_ == kind().fit(X, y == 2).coef_).all()


@pytest.mark.parametrize("k", [2, 3])
def test_one_class_with_weight_is_certain(k):
    for kept in range(k):
        model = lx.LogisticRegression().fit(X, y % k, sample_weight=y % k == kept)
        assert (model.predict_proba(X)[:, kept] == 1).all() and model.status_ == lx.Status.CONVERGED


def test_bagging_with_a_rare_class():
    bag = BaggingClassifier(lx.LogisticRegression(), 20, random_state=0).fit(X, np.arange(300) < 1)
    assert any(not model.coef_.any() for model in bag.estimators_) and 0 < bag.predict_proba(X)[:, 1].mean() < 0.02


@pytest.mark.filterwarnings("ignore:Since version 1.10, it is not needed")  # skl2onnx's own imports
@pytest.mark.parametrize("k", [2, 3])
def test_export_to_onnx(k):
    from onnx.reference import ReferenceEvaluator
    from skl2onnx import to_onnx

    model, rows = lx.LogisticRegression(l1_ratio=0.5).fit(X, np.array(list("xyz"))[y % k]), X.astype(np.float32)
    exported = to_onnx(model.to_sklearn(), rows[:1], options={"zipmap": False})
    labels, chances = ReferenceEvaluator(exported).run(None, {"X": rows})
    assert (labels == model.predict(X)).all()
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Since version 1.10, it is not needed")
def test_export_text_categories_to_onnx():
    from onnx.reference import ReferenceEvaluator
    from skl2onnx import to_onnx

    plans = np.array(["basic", "gold", "plus"], object)[(y + np.arange(300) // 200) % 3]
    table = pd.DataFrame({"plan": pd.Series(plans, dtype=object), "x": X[:, 0].astype(np.float32)})
    model = lx.LogisticRegression().fit(table, y)
    exported = to_onnx(model.to_sklearn(), table[:1], options={"zipmap": False})
    probabilities = ReferenceEvaluator(exported).run(None, {name: table[[name]].to_numpy() for name in table})[1]
    np.testing.assert_allclose(probabilities, model.predict_proba(table), atol=1e-5)


def test_statuses_and_results_read_easily():
    wide, labels = make(50, 900, 3)
    result = lx.fit(wide, labels, max_iter=1, history=True)
    assert f"{result.status} {result.status!r} {result.status:d}" == "MAX_ITER Status.MAX_ITER 1"
    assert "status=MAX_ITER" in repr(result) and "shape (3, 900)" in repr(result) and len(repr(result)) < 200
    assert "status=<4 CONVERGED>" in repr(lx.path(wide, labels, 4))
    shown = []
    many = jax.vmap(lambda alpha: shown.append(repr(fit := lx.fit(X, y, alpha=alpha))) or fit)(np.arange(1.0, 4))
    assert "status=<3 CONVERGED>" in repr(many) and len(shown[0]) < 250
    assert "status=()" in repr(jax.tree.map(np.shape, result))


def test_wrappers_work_or_say_what_to_pass():
    search = GridSearchCV(lx.LogisticRegression(history=True), {"alpha": [1.0]}).fit(X, y)
    pipeline = make_pipeline(StandardScaler(), lx.LogisticRegression(history=True)).fit(X, y)
    drawn = [lx.plot.decision_boundary(model, X, y).images[0].get_array() for model in (search, search.best_estimator_)]
    assert (drawn[0] == drawn[1]).all() and len(lx.plot.convergence([search, pipeline])[0].lines) == 2
    plt.close("all")
    for call, message in [
        (lambda: lx.plot.decision_boundary(pipeline, X, y), r"pipeline\[-1\] and pipeline\[:-1\].transform"),
        (lambda: lx.plot.sigmoid(pipeline[-1].to_sklearn(), X), "one of this library's estimators"),
        (lambda: lx.plot.path(search), r"lx\.path"),
        (lambda: lx.predict_proba(pipeline[-1], X), r"model\.predict_proba\(X\)"),
        (lambda: lx.fit(X, y, start=pipeline[-1]), r"model\.coef_"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_default_parameters_of_sklearn_are_accepted(name):
    model = getattr(lx, name)(**getattr(sklearn.linear_model, name)().get_params()).fit(X, y)
    assert model.solver_ == "auto" and log_odds_gap(model, getattr(lx, name)().fit(X, y), X) < 0.01


@pytest.mark.parametrize("model", [lx.LogisticRegression(), lx.LogisticRegressionCV(alphas=[1.0])])
def test_sample_weight_is_routed_without_a_request(model):
    weights = 1.0 + 5 * y
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, {"tol": [None]}, cv=2).fit(X, y, sample_weight=weights)
    assert log_odds_gap(search.best_estimator_, lx.fit(X, y, sample_weight=weights), X) < 0.01


def test_warnings_point_at_the_caller():
    table = pd.DataFrame({"plan": np.where(y > 0, "a", "b")})
    with pytest.warns(UserWarning) as caught:
        lx.predict_proba(lx.fit(table, y), table.replace("a", "c"))
        lx.LogisticRegression(max_iter=1).fit(table, y).score(table.replace("a", "c"), y)
        lx.LogisticRegressionCV(penalty="l2", l1_ratios=[0.5], alphas=[1.0]).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__] * 4
