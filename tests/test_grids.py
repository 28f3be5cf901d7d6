"""The default strengths of paths and searches follow the data."""

import numpy as np
import pytest
from helpers import make
from sklearn.datasets import load_breast_cancer

import logreg_xp as lx


@pytest.mark.parametrize("shape", [(300, 20, 2), (60, 200, 2), (200, 6, 3)])
@pytest.mark.parametrize(("l1_ratio", "power"), [(0.0, 2), (1.0, 1)])
def test_search_grid_scales_with_the_columns(shape, l1_ratio, power):
    X, y = make(*shape, raw=False)
    expected = lx.LogisticRegressionCV(l1_ratios=[l1_ratio], cv=3).fit(X, y)
    for scale in 1e-5, 1e5:
        search = lx.LogisticRegressionCV(l1_ratios=[l1_ratio], cv=3).fit(X * scale, y)
        np.testing.assert_allclose(search.alphas_, expected.alphas_ * scale**power)
        np.testing.assert_allclose(search.predict_proba(X * scale), expected.predict_proba(X), atol=0.005)


@pytest.mark.parametrize("scale", [1e-5, 1e5])
@pytest.mark.parametrize("l1_ratios", [[0.5], [0.0, 1.0]])
def test_elastic_net_search_finds_the_signal_at_any_scale(scale, l1_ratios):
    X, y = make(600, raw=False)
    search = lx.LogisticRegressionCV(l1_ratios=l1_ratios).fit(X * scale, y)
    np.testing.assert_allclose(search.predict_proba(X * scale), lx.predict_proba(lx.fit(X, y), X), atol=0.08)


def test_default_search_is_as_good_as_a_fine_grid_in_mixed_units():
    X, y = load_breast_cancer(return_X_y=True)
    default, fine = (lx.LogisticRegressionCV(alphas=alphas).fit(X, y) for alphas in (10, np.logspace(4, -6, 41)))
    assert default.scores_.mean(axis=0).max() > fine.scores_.mean(axis=0).max() - 0.005


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("shape", [(90, 5), (24, 30)])
def test_weights_give_the_grid_of_repeated_rows(l1_ratio, shape):
    (X, y), counts = make(*shape, raw=False), np.arange(shape[0]) % 4
    search = lx.LogisticRegressionCV(alphas=3, l1_ratios=[l1_ratio], cv=2)
    expected = search.fit(X.repeat(counts, axis=0), y.repeat(counts)).alphas_
    np.testing.assert_allclose(search.fit(X, y, counts).alphas_, expected)


def test_number_of_cs_keeps_the_grid_of_sklearn():
    np.testing.assert_allclose(lx.LogisticRegressionCV(Cs=5).fit(*make()).Cs_, np.logspace(-4, 4, 5))


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("scales", [[1, 1e6, 1], [1e-6, *[1] * 19]])
def test_path_ends_near_the_unpenalized_fit_in_mixed_units(l1_ratio, scales):
    X, y = make(1000, len(scales), raw=False)
    X[:, 0] += y
    fits = lx.path(X * scales, y, l1_ratio=l1_ratio)
    assert fits.converged.all() and (l1_ratio == 0 or not fits.coef[0].any())
    np.testing.assert_allclose(fits.coef[-1] * scales, lx.fit(X, y, alpha=0.0).coef, atol=0.02)


def test_wide_lasso_path_reaches_the_signal_beside_a_large_column():
    X, y = make(100, 300, raw=False)
    X[:, 0] += 4 * y
    X[:, 1] *= 1e6
    assert lx.path(X, y, 30, l1_ratio=1.0).coef[-1, 0, 0] > 0


def test_constant_columns_do_not_stretch_a_path():
    X, y = make()
    for l1_ratio in 0.0, 1.0:
        alphas = lx.path(np.c_[X, np.full(300, 0.1)], y, 3, l1_ratio=l1_ratio).alphas
        np.testing.assert_allclose(alphas, lx.path(X, y, 3, l1_ratio=l1_ratio).alphas)


def test_fit_from_a_path_keeps_its_diagnostics():
    X, y = make(raw=False)
    separable = np.c_[X, y]
    fits, expected = lx.path(separable, y, [1.0, 0.0]), lx.fit(separable, y, alpha=0.0)
    assert fits.at(-1).status is lx.Status.SEPARATED and not fits.at(0).runaway.any()
    assert abs(fits.at(-1).runaway).argmax() == abs(expected.runaway).argmax() == 4
    timestamps = (X + np.array([0, 0, 1e6, 0])).astype(np.float32)
    fit = lx.path(timestamps, y, [1.0]).at(0)
    assert (fit.status, fit.column) == (lx.Status.PRECISION, 2)
