"""Saved models come back whole, and a bad file or a failed save loses nothing."""

from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import make, make_counts
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold

import logreg_xp as lx
from logreg_xp import _archive

X, y = make(k=3)
frame, labels = pd.DataFrame(X, columns=["a", "b", "größe", "d"]), pd.Series(np.array(["x", "y", "z"])[y], dtype=object)


@pytest.mark.parametrize(
    "model",
    [
        lx.LogisticRegression(C=np.inf, history=True, backend="jax"),
        lx.LogisticRegression(l1_ratio=1.0, class_weight={"x": 2.0}, penalty_factor=np.arange(1.0, 5)),
        lx.LogisticRegression(solver=lx.GradientAscent(1e-7, 50), tol=1e9),
        lx.LogisticRegressionCV(
            alphas=[1.0, 9.0], scoring="accuracy", cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=2)
        ),
    ],
)
def test_round_trip(model, tmp_path):
    model = clone(model).fit(frame, labels)
    model.save(tmp_path / "model")
    loaded = lx.load(tmp_path / "model")
    assert type(loaded) is type(model) and repr(loaded) == repr(model) and vars(loaded).keys() == vars(model).keys()
    np.testing.assert_equal({**vars(loaded), "cv": None}, {**vars(model), "cv": None})
    assert loaded.predict(frame).dtype == object and loaded.status_ is model.status_


def test_sparse_coefficients_results_and_streams(tmp_path):
    path = tmp_path / "model.npz"
    model = lx.LogisticRegression().partial_fit(X[:150], y[:150]).sparsify()
    model.save(path)
    assert (lx.load(path).partial_fit(X[150:], y[150:]).coef_ == model.partial_fit(X[150:], y[150:]).coef_).all()
    result = lx.fit(X, y, history=True)
    result.save(path)
    np.testing.assert_equal(lx.load(path), result)


def test_a_parameter_that_needs_pickle_is_reported(tmp_path):
    model = lx.LogisticRegressionCV(alphas=2, scoring=lambda model, X, y: model.score(X, y)).fit(X, y)
    with pytest.warns(UserWarning, match="default scoring"):
        model.save(tmp_path / "model")
    assert (lx.load(tmp_path / "model").coef_ == model.coef_).all()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", lx.LogisticRegression().fit(X, y)
    model.save(path)
    before = path.read_bytes()

    def fail(file, *arrays, **options):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_truncated_damaged_and_newer_files(tmp_path, monkeypatch):
    path, model = tmp_path / "model", lx.LogisticRegression().fit(X, y)
    model.save(path)
    whole = path.read_bytes()
    for content in [whole[:size] for size in range(0, len(whole), 97)] + [whole[:70] + b"\xff" * 8 + whole[78:]]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            lx.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(_archive, "VERSION", _archive.VERSION + 1)
        model.save(path)
    with pytest.raises(ValueError, match=r"newer.*upgrade"):
        lx.load(path)


@pytest.mark.parametrize("version", range(1, _archive.VERSION + 1))
def test_files_of_every_format_version_open(version):
    folder = Path(__file__).with_name("formats") / f"v{version}"
    model, search, stream, result = (
        lx.load(folder / f"{name}.npz") for name in ("model", "search", "stream", "result")
    )
    expected = lx.LogisticRegression(alpha=0.0, tol=1e-9).fit(frame, labels)
    np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(frame), atol=1e-6)
    np.testing.assert_allclose(model.summary(frame, labels).se, expected.summary(frame, labels).se, rtol=1e-5)
    np.testing.assert_allclose(result.coef, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(
        stream.partial_fit(X[200:], y[200:]).predict_proba(X), lx.predict_proba(lx.fit(X, y), X), atol=0.02
    )
    assert (search.cv.n_splits, search.class_weight, search.scores_.shape) == (3, {"x": 2.0}, (3, 1, 2))
    gaps = np.array([model.gap_, search.gap_, result.gap])
    assert np.isnan(stream.gap_) and (np.isnan(gaps) if version == 1 else gaps <= 1e-6).all()
    assert search.coefs_paths_.shape == (3, 1, 2, 3, 5) and model.solver_ == "auto"
    assert search.predict(frame)[0] in set(labels) and len(result.history.grad_norm) == result.n_iter


def test_no_flipped_bit_loads_other_numbers(tmp_path):
    path, result = tmp_path / "result", lx.fit(*make(30, 3000, 3))
    result.save(path)
    content = path.read_bytes()
    start, directory = content.find(b"arr_0.npy"), content.find(b"PK\x01\x02")
    for bit in [*range(8 * start, 8 * start + 1200), *range(8 * directory, 8 * directory + 440)]:
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        with suppress(ValueError):
            assert np.array_equal(lx.load(path).coef, result.coef)
    path.write_bytes(content[: directory + 10] + bytes([93]) + content[directory + 11 :])  # Zstandard
    with pytest.raises(ValueError, match="damaged"):
        lx.load(path)


def test_series_parameters_keep_their_index(tmp_path):
    table, factors = pd.DataFrame(X, columns=[2, 0, 3, 1]), pd.Series([1.0, 50.0, 300.0, 0.0])
    search = lx.LogisticRegressionCV(alphas=pd.Series([1.0, 9.0], [5, 7]), penalty_factor=factors).fit(table, y)
    search.save(tmp_path / "search")
    loaded = lx.load(tmp_path / "search")
    assert loaded.penalty_factor.equals(factors) and (loaded.fit(table, y).coef_ == search.coef_).all()


def test_any_mapping_is_a_parameter(tmp_path):
    """``frozendict`` is such a mapping, and no ``dict``."""
    options = {"class_weight": {"x": 2.0}, "bounds": {"a": (0, None)}, "penalty_factor": {"b": 9.0}}
    model = lx.LogisticRegression(**{name: MappingProxyType(value) for name, value in options.items()})
    model.fit(frame, labels).save(tmp_path / "model")
    assert options.items() <= lx.load(tmp_path / "model").get_params().items()
    assert (model.coef_ == lx.LogisticRegression(**options).fit(frame, labels).coef_).all()


def test_result_remembers_its_offset(tmp_path):
    offset = X[:, 0]
    lx.fit(X, y > 0, offset=offset).save(tmp_path / "result")
    jitted = jax.jit(lambda offset: lx.fit(X, y > 0, offset=offset))(offset)
    for result in lx.load(tmp_path / "result"), jitted, lx.path(X, y > 0, [1.0], offset=offset).at(0):
        assert lx.predict_proba(result, X, offset=offset)[:, 1].mean() == pytest.approx(np.mean(y > 0), abs=1e-4)
        for call in lx.predict_proba, lx.plot.sigmoid:
            with pytest.raises(ValueError, match="offset"):
                call(result, X)


def test_version_3_models_can_learn_on():
    directory = Path(__file__).with_name("formats") / "v3"
    absent = lx.load(directory / "absent_class.npz")
    assert not absent.predict_proba(X)[:, 1].any()
    assert absent.partial_fit(X, y).predict_proba(X)[:, 1].mean() > np.mean(y == 1) / 3
    rows, classes = make_counts(600, 2100, density=0.02)
    stream = lx.load(directory / "wide_stream.npz").partial_fit(rows[300:], classes[300:])
    assert np.mean(stream.predict(rows) == lx.LogisticRegression().fit(rows, classes).predict(rows)) > 0.95
