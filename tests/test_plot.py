"""The plots draw the model's own numbers, under the user's own names."""

import sys

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import make
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay

import logreg_xp as lx

NAMES = [r"cost $\x$", "_<b>%{x}</b>"]


@pytest.fixture(autouse=True)
def _render_and_close(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # Raises if a name was taken for a formula.
    plt.close("all")


def fitted(k=2, **options):
    X, y = make(100, 2, k)
    X, y = pd.DataFrame(X, columns=NAMES), np.array(["$a_$", "_b", "c"])[y]
    return lx.LogisticRegression(**options).fit(X, y), X, y


def legend_of(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def test_sigmoid():
    z, height = lx.plot.sigmoid().lines[-1].get_data()
    np.testing.assert_allclose(height, 1 / (1 + np.exp(-z)))
    model, X, y = fitted()
    ax = lx.plot.sigmoid(model, X, y)
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], model.decision_function(X)[y == "_b"])


@pytest.mark.parametrize("k", [2, 3])
def test_the_boundary_is_where_the_likeliest_classes_tie(k):
    model, X, y = fitted(k)
    _, given = plt.subplots()
    assert lx.plot.decision_boundary(model, X, y, ax=given) is given and legend_of(given) == model.classes_.tolist()
    line = pd.DataFrame(given.collections[0].get_paths()[0].vertices, columns=NAMES)
    assert np.diff(np.sort(model.predict_proba(line), axis=1))[:, -1].max() < 0.01


def test_a_jax_result_with_other_columns_at_their_means():
    X, y = make()
    result = lx.fit(jnp.asarray(X), y)
    ax = lx.plot.decision_boundary(
        result, jnp.asarray(X), y, features=("d", 1), feature_names=list("abcd"), class_names=["no", "yes"]
    )
    rows = np.tile(X.mean(axis=0), (len(line := ax.collections[0].get_paths()[0].vertices), 1))
    rows[:, [3, 1]] = line
    np.testing.assert_allclose(lx.predict_proba(result, rows), 0.5, atol=1e-3)
    assert (ax.get_xlabel(), ax.get_ylabel(), legend_of(ax)) == ("d", "b", ["no", "yes"])


def test_surfaces():
    model, X, y = fitted(3)
    ax = lx.plot.probability_surface(model, X, y)
    assert ax.get_zlabel() == "probability of c" and legend_of(ax) == model.classes_.tolist()
    ax.figure.canvas.draw()
    for saved in ax.figure.bbox, ax.figure.get_tightbbox().transformed(ax.figure.dpi_scale_trans):  # as in a notebook
        for label in ax.zaxis.label, ax.get_legend():
            assert all(saved.padded(1).contains(*corner) for corner in label.get_window_extent().corners())
    figure = lx.plot.probability_surface(model, X, y, class_index=1, interactive=True)
    surface = figure.data[0]
    corner = pd.DataFrame([[surface.x[-1], surface.y[0]]], columns=NAMES)
    assert surface.z[0, -1] == pytest.approx(model.predict_proba(corner)[0, 1], rel=1e-6)
    assert [trace.z[0] for trace in figure.data[1:]] == [0, 1, 0]
    assert (
        "<b>" not in figure.layout.scene.yaxis.title.text + surface.hovertemplate
        and surface.hovertemplate.count("%{") == 3
    )


def test_convergence():
    model, X, y = fitted(history=True)
    result = lx.fit(X, y == "_b", solver=lx.GradientAscent(), history=True)
    left, right = lx.plot.convergence({"_newton": model, "ascent": result})
    assert legend_of(left) == ["_newton", "ascent"] and (right.lines[1].get_ydata() == result.history.grad_norm).all()
    with pytest.raises(ValueError, match="history=True"):
        lx.plot.convergence(fitted()[0])


def test_path_and_odds_ratios():
    model, X, y = fitted(3, alpha=0.0)
    fits = lx.path(X, y == "c", 6, l1_ratio=1.0)
    ax = lx.plot.path(fits)
    assert legend_of(ax) == NAMES and (ax.lines[1].get_ydata() == fits.coef[::-1, 0, 0]).all()
    summary = model.summary(X, y)
    ax = lx.plot.odds_ratios(summary)
    np.testing.assert_allclose(ax.containers[1][0].get_xdata().astype(float), summary.coef[1, 1:])
    np.testing.assert_allclose([float(label.get_text()) for label in ax.get_xticklabels()], np.exp(ax.get_xticks()))


def test_sklearn_displays_take_the_estimator():
    model, X, y = fitted()
    y = y == "_b"
    assert RocCurveDisplay.from_estimator(model.fit(X, y), X, y).roc_auc > 0.6
    assert ConfusionMatrixDisplay.from_estimator(model, X, y).confusion_matrix.trace() == round(100 * model.score(X, y))


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.graph_objects", None)
    with pytest.raises(ImportError, match="pip install plotly"):
        lx.plot.probability_surface(*fitted(), interactive=True)
