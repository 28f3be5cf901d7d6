"""Data larger than memory: memory maps, and `partial_fit` with the default solver."""

import pickle
import sys

import numpy as np
import pytest
from helpers import log_odds_gap, make, make_counts, objective, python
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import logreg_xp as lx


def streamed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=np.arange(y.max() + 1))
    return model


@pytest.mark.parametrize(("k", "alpha", "l1_ratio"), [(2, 1.0, 0.0), (3, 0.0, 0.0), (2, 30.0, 1.0)])
def test_one_pass_over_raw_batches_is_near_the_full_fit(backend, k, alpha, l1_ratio):
    X, y = make(20_000, 8, k)
    X[:, 0], X[:, 1] = 1.7e9 + 1e7 * X[:, 0], X[:, 1] > np.quantile(X[:, 1], 0.995)
    model = streamed(lx.LogisticRegression(alpha=alpha, l1_ratio=l1_ratio, backend=backend), X, y, 500)
    best = lx.fit(X, y, alpha=alpha, l1_ratio=l1_ratio)
    assert objective(model, X, y, alpha, l1_ratio) < 1.001 * objective(best, X, y, alpha, l1_ratio)


@pytest.mark.parametrize("size", [1, 20])
def test_batches_too_small_to_fit_alone(size):
    X, y = make(3000, 5)
    assert objective(streamed(lx.LogisticRegression(), X, y, size), X, y) < 1.003 * objective(lx.fit(X, y), X, y)


def shortfall(model, X, y, **options):
    """How much accuracy and mean log-loss the model gives away to a fit on all rows."""
    whole = lx.LogisticRegression(**options).fit(X, y)
    losses = [log_loss(y, each.predict_proba(X).astype(float).round(15)) for each in (model, whole)]
    return whole.score(X, y) - model.score(X, y), losses[0] - losses[1]


@pytest.mark.filterwarnings("ignore:The y_pr")  # float32 probabilities do not sum to 1 in float64.
@pytest.mark.parametrize("seed", range(40))
def test_any_size_order_units_and_classes(seed):
    rng = np.random.default_rng(seed)
    k, p, size = rng.choice([2, 3, 5, 12]), rng.choice([2, 6, 20]), rng.choice([1, 7, 50, 400])
    y = rng.permutation(np.r_[np.arange(k), rng.choice(k, min(60 * k + 100 * size, 4000), p=rng.dirichlet([5] * k))])
    noise = rng.standard_t(rng.choice([4, 50]), (len(y), p)) @ (np.eye(p) + rng.normal(size=(p, p)) / p)
    X = noise + rng.choice([1, 4]) * rng.normal(size=(k, p))[y] / p**0.5
    X = ((X + rng.uniform(-30, 30, p)) * 10 ** rng.uniform(-1, 5, p)).astype(rng.choice([np.float32, np.float64]))
    sorted_by = [None, None, y, X[:, 0], y * (rng.random(len(y)) < 0.98)][seed % 5]
    order = np.arange(len(y)) if sorted_by is None else np.argsort(sorted_by, kind="stable")
    options = {"l1_ratio": rng.choice([0.0, 0.0, 1.0])}
    accuracy, loss = shortfall(streamed(lx.LogisticRegression(**options), X[order], y[order], size), X, y, **options)
    limits = (0.03, 0.1) if sorted_by is None else (0.08, 0.35)
    assert accuracy < limits[0] and loss < limits[1]


def test_digits_in_small_batches(backend):
    X, y = (part[np.random.default_rng(0).permutation(1797)[:1792]] for part in load_digits(return_X_y=True))
    accuracy, loss = shortfall(streamed(lx.LogisticRegression(backend=backend), X, y, 32), X, y)
    assert accuracy < 0.01 and loss < 0.06


def test_a_long_run_of_one_class_is_remembered(run_once):
    X, y = make(60_000, 3, 3, raw=False)
    order, model = np.argsort(y), lx.LogisticRegression()
    for rows in np.split(order, 12):
        model.partial_fit(run_once.convert(X[rows]), y[rows], classes=[0, 1, 2])
    assert max(shortfall(model, X, y)) < 0.03


@pytest.mark.parametrize("by_class", [False, True])
def test_hashed_text_without_a_penalty_stays_finite_and_accurate(by_class):
    X, y = make_counts(1500, 3000, density=0.01)
    X = X @ sparse.eye_array(60_000, format="csr")[::20]
    order = np.argsort(y * by_class, kind="stable")
    model = streamed(lx.LogisticRegression(alpha=0.0), X[order], y[order], 100)
    assert abs(model.coef_).max() < 200 and model.score(X, y) > (0.96 if by_class else 0.97)


def test_weights_offsets_and_a_sparse_batch_after_dense_ones():
    (X, y), rng = make(6000, 4), np.random.default_rng(1)
    weights, offset, model = (
        1e-6 * rng.uniform(0.5, 2, 6000),
        30 + rng.normal(size=6000),
        lx.LogisticRegression(alpha=0),
    )
    for rows in np.split(np.argsort(y), 20):
        batch = sparse.csr_array(X[rows]) if hasattr(model, "coef_") else X[rows]
        model.partial_fit(batch, y[rows], [0, 1], weights[rows], offset[rows])
    best = lx.fit(X, y, alpha=0.0, sample_weight=weights, offset=offset)
    values = [
        lx.log_likelihood(*fit, X, y, weights, offset=offset) for fit in ((model.coef_, model.intercept_), best[:2])
    ]
    assert values[0] / values[1] < 1.05


def test_max_iter_limits_the_steps_of_each_batch():
    X, y = make(600, 4, 3)
    assert streamed(lx.LogisticRegression(max_iter=1), X, y, 200).n_iter_[0] == 3
    assert streamed(lx.LogisticRegression(), X, y, 200).n_iter_[0] > 6


def test_a_stream_keeps_no_rows():
    X, y = make(4000, 4, 3)
    sizes = [len(pickle.dumps(streamed(lx.LogisticRegression(), X[:n], y[:n], 20))) for n in (40, 4000)]
    assert sizes[0] == sizes[1]


def test_single_rows_after_fit_do_not_undo_it():
    X, y = make(3000, 4, raw=False)
    y, model = (X[:, 0] > 0).astype(int), lx.LogisticRegression()
    model.fit(X, y).partial_fit(X[[X[:, 0].argmax()]], [0])
    assert streamed(model, X[:50], y[:50], 1).score(X, y) > 0.98


def test_many_sparse_columns():
    X, y = make_counts(20_000, 2500, density=0.004)
    assert objective(streamed(lx.LogisticRegression(), X, y, 2000), X, y) < 1.1 * objective(lx.fit(X, y), X, y)


def test_partial_fit_after_fit_keeps_what_was_learnt():
    X, y = make(5000, 4, 3)
    model = streamed(lx.LogisticRegression().fit(X[:4000], y[:4000]), X[4000:], y[4000:], 100)
    assert objective(model, X, y) < 1.0005 * objective(lx.fit(X, y), X, y)


def test_a_bad_batch_changes_nothing():
    X, y = make()
    model = lx.LogisticRegression().partial_fit(X, y)
    before = dict(vars(model))
    for batch, message in [((X * np.nan, y), "NaN"), ((X, y + 1), "label 2"), ((X[:, :2], y), "2 features")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*batch)
    assert all(vars(model)[name] is value for name, value in before.items())
    assert log_odds_gap(model, lx.fit(X, y), X) < 0.01


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux leaves mapped files out of RLIMIT_DATA")
def test_a_memory_map_larger_than_the_memory_allowed(tmp_path):
    X, y = make(20_000, 100, raw=False)
    X = np.round(20 * X).astype(np.int16)
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.int16, (60, *X.shape))
    mapped[:] = X
    mapped.flush()
    np.save(tmp_path / "y.npy", np.tile(y, 60))
    python(
        """
import resource, sys, numpy as np, logreg_xp as lx
X, y = np.load(sys.argv[1] + "/X.npy", mmap_mode="r").reshape(-1, 100), np.load(sys.argv[1] + "/y.npy")
lx.fit(X[:30_000], y[:30_000])  # BLAS and the threads reserve their buffers
used = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmData")) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 2,) * 2)
lx.fit(X, y, alpha=60.0).save(sys.argv[1] + "/result")
""",
        tmp_path,
        OPENBLAS_NUM_THREADS="2",
    )
    assert log_odds_gap(lx.load(tmp_path / "result"), lx.fit(X, y), X) < 1e-3


@pytest.mark.parametrize(("width", "class_count"), [(3000, 2), (3000, 3), (400, 3)])
@pytest.mark.parametrize("zero_fraction", [0.0, 0.002])
def test_wide_sparse_stream_with_uncentered_columns(width, class_count, zero_fraction):
    rng, (numbers, y) = np.random.default_rng(0), make(4000, 5, class_count, raw=False)
    numbers = (numbers + np.array([100, 2020, 30, 1e5, 100])) * (rng.random((4000, 5)) >= zero_fraction * np.eye(5)[2])
    X = sparse.hstack([sparse.csr_array(numbers), sparse.random_array((4000, width), density=0.002, rng=rng)], "csr")
    model, expected = lx.LogisticRegression(), lx.LogisticRegression().fit(X[:3000], y[:3000])
    for rows in np.split(np.arange(3000), 30):
        model.partial_fit(X[rows], y[rows], classes=np.arange(class_count))
    assert model.score(X[3000:], y[3000:]) == pytest.approx(expected.score(X[3000:], y[3000:]), abs=0.03)
