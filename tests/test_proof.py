"""``gap`` is a true bound, and ``CONVERGED`` keeps every promise at the default ``tol``.

``--draws 20`` runs twenty times as many random tables.
"""

import jax
import numpy as np
import pytest
from helpers import make
from oracle import Oracle, Table
from scipy import sparse
from tables import broken_promises, draw, with_bounds, with_lasso

import logreg_xp as lx
from logreg_xp._backend import numpy_backend
from logreg_xp._core import row_space
from logreg_xp._core.problem import Options, Problem, objective_of
from logreg_xp._solvers import costs, plan
from logreg_xp._solvers.default import plan_of


@pytest.fixture
def seeds(request):
    return lambda count: range(count * request.config.getoption("--draws"))


def fit(table, **more):
    return lx.fit(table.X, table.y, **table.options, **more)


def check(tables, fit=fit, provable=True, least_converged=0.5):
    """No promise is broken, and not because every fit was given up."""
    results = [(table, fit(table)) for table in tables]
    assert {table.name: found for table, result in results if (found := broken_promises(table, result, provable))} == {}
    assert np.mean([bool(result.converged) for _, result in results]) >= least_converged
    return results


@pytest.mark.parametrize(
    ("size", "count"), [("tiny", 150), ("small", 30), ("tall", 8), ("classes", 5), ("wide", 16), ("broad", 4)]
)
def test_random_tables(size, count, seeds):
    results = check(draw(seed, size) for seed in seeds(count))
    solved = [result.status in (0, lx.Status.SEPARATED) for table, result in results if table.X.dtype == np.float64]
    assert np.mean(solved) > 0.99


@pytest.mark.parametrize(("size", "count"), [("tiny", 80), ("small", 6), ("wide", 9)])
def test_random_tables_with_a_lasso_or_bounds(size, count, seeds):
    changes = with_lasso, with_bounds, lambda table, seed: with_bounds(with_lasso(table, seed), seed)
    results = check(changes[seed % 3](draw(seed, size), seed) for seed in seeds(count))
    solved = [result.status in (0, lx.Status.SEPARATED) for table, result in results if table.X.dtype == np.float64]
    assert np.mean(solved) > 0.97


@pytest.mark.parametrize(("size", "count"), [("tiny", 40), ("small", 2), ("wide", 3)])
def test_each_strength_of_a_random_path(size, count, seeds):
    for seed in seeds(count):
        table = with_lasso(draw(seed, size), seed)
        table = with_bounds(table, seed) if seed % 2 else table
        options = {name: value for name, value in table.options.items() if name != "alpha"}
        fits = lx.path(table.X, table.y, table.options["alpha"] * np.geomspace(30, 1, 25), **options)
        assert table.X.dtype == np.float32 or np.isin(fits.status, [0, lx.Status.SEPARATED]).all(), table.name
        for index in np.flatnonzero(fits.converged)[seed % 9 :: 9]:
            one = Table(table.X, table.y, options | {"alpha": fits.alphas[index]}, table.name)
            assert broken_promises(one, fits.at(index)) == [], table.name


def method_for(n, p, k):
    """The choices that follow from a shape alone."""
    be, problem = numpy_backend(np.float64), Problem(np.zeros((n, p)), np.arange(n) % k)
    objective = objective_of(be, problem, Options(k))
    chosen = plan_of(objective)
    models = [(type(model), model.stride > 1) for model in chosen.models]
    return type(objective.dataset.design), row_space.is_wide(problem, Options(k)), models


#: The centred copy; the row space by ratio and by width; a subsample; a diagonal before the Hessian.
SWITCHES = [((26_214, 20, 2), (26_215, 20, 2)), ((100, 130, 2), (100, 131, 2)), ((30, 64, 3), (30, 65, 3))]
SWITCHES += [((7000, 30, 3), (16_000, 30, 3)), ((1024, 100, 2), (1024, 256, 2))]


@pytest.mark.parametrize("shapes", SWITCHES, ids=str)
def test_both_sides_of_each_switch(shapes, seeds):
    assert method_for(*shapes[0]) != method_for(*shapes[1])
    results = check(
        (draw(sum(shape) + 10**6 * seed, "any", shape) for shape in shapes for seed in seeds(2)), fit, True, 0
    )
    assert all(result.status in (0, lx.Status.SEPARATED) for table, result in results if table.X.dtype == np.float64)


@pytest.fixture
def no_exact_hessian(monkeypatch):
    """Lower the limit on the Hessian's side, so that small tables go the way of those with many parameters."""
    for module in (costs, plan):
        monkeypatch.setattr(module, "MAX_SIDE", 100)
    plan.plan_for.cache_clear()
    yield
    plan.plan_for.cache_clear()


def test_rounded_coefficients_count_where_there_is_no_gap(no_exact_hessian):
    result = fit(draw(5217, "classes"))  # Unpenalised float32 columns, whose offsets cost 0.02 standard errors.
    assert result.status == lx.Status.PRECISION and np.isnan(result.gap)


def test_beyond_the_largest_hessian(no_exact_hessian, seeds):
    tables = [draw(seed, "any", (1500, 110, 2) if seed % 2 else (1200, 30, 4)) for seed in seeds(12)]
    check((table for table in tables if "l1_ratio" not in table.options), provable=False)


@pytest.mark.parametrize(("k", "dtype"), [(2, np.float64), (2, np.float32), (3, np.float64)])
def test_columns_that_share_strong_factors_need_no_hessian(no_exact_hessian, k, dtype):
    """A diagonal alone takes 190 to 430 steps here."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(640, 30)) / np.arange(1, 31) @ rng.normal(size=(30, 400)) + 0.03 * rng.normal(size=(640, 400))
    y = (X @ rng.normal(size=(400, k)) / 20 + rng.gumbel(size=(640, k))).argmax(axis=1)
    table = Table((10 * X + 3).astype(dtype), y, {"n_classes": k, "alpha": 1.0})
    result = fit(table)
    assert result.converged and result.n_iter < 120 and broken_promises(table, result) == []


@pytest.mark.parametrize("double", [True, False], ids=["x64", "x32"])
@pytest.mark.parametrize(("shape", "count"), [((120, 8, 3), 25), ((30_000, 12, 2), 5), ((40, 120, 2), 10)], ids=str)
def test_random_tables_under_jit(shape, count, double, seeds):
    @jax.jit
    def train(X, y, options):
        return lx.fit(X, y, n_classes=shape[2], **options)

    def dense(table):
        """Only options that compile nothing new."""
        X = (table.X.toarray() if sparse.issparse(table.X) else table.X).astype(np.float64 if double else np.float32)
        kept = {"alpha": table.options["alpha"], "sample_weight": table.options.get("sample_weight", np.ones(len(X)))}
        kept |= {"l1_ratio": table.options.get("l1_ratio", 0.0)} if shape[0] == 120 else {}
        return Table(X, table.y, kept | {"n_classes": shape[2]}, table.name)

    def fit(table):
        with jax.enable_x64(double):
            options = {name: value for name, value in table.options.items() if name != "n_classes"}
            return jax.tree.map(np.asarray, train(table.X, table.y, options))

    check((dense(draw(seed, "any", shape)) for seed in seeds(count)), fit, least_converged=0.5 if double else 0.2)


def events(levels, n=3000, k=2):
    """Start and end times beside a one-hot column. Only their difference matters."""
    rng = np.random.default_rng(levels)
    level, start, length = np.arange(n) % levels, 1.7e9 + rng.uniform(0, 3e7, n), rng.exponential(300, n)
    scores = np.outer(length / 200 - 1.5, np.linspace(0, 1, k)) + rng.normal(0, 0.5, (levels, k))[level]
    hot = sparse.csr_array((np.ones(n), (np.arange(n), level)))
    X = sparse.hstack([hot, np.c_[start, start + length].round()]).tocsr()
    return X, (scores + rng.gumbel(size=(n, k))).argmax(axis=1)


@pytest.mark.parametrize(("k", "l1_ratio", "dense"), [(2, 0.0, False), (3, 0.0, True), (2, 1.0, False)])
def test_start_and_end_times_are_solved(backend, k, l1_ratio, dense):
    X, y = events(200, k=k)
    table = Table(X.toarray() if dense else X, y, {"n_classes": k, "l1_ratio": l1_ratio, "alpha": 1.0})
    result = fit(table, backend=backend)
    assert result.converged and result.n_iter < 60 and broken_promises(table, result) == []


def test_too_many_unpenalised_parameters_have_no_gap_but_still_converge(backend):
    X, y = events(5100, n=250_000)
    y[: 2 * 5100] = np.repeat([0, 1], 5100)
    result = lx.fit(X, y, alpha=0.0, backend=backend)
    lengths = sparse.hstack([X[:, :-2], X[:, [-2]].toarray() - 1.7e9, X[:, [-1]] - X[:, [-2]]]).tocsr()
    easy = lx.fit(lengths, y, alpha=1e-4, tol=1e-5)
    assert result.converged and np.isnan(result.gap) and easy.gap < 1e-9
    np.testing.assert_allclose(
        X @ result.coef[0] + result.intercept, lengths @ easy.coef[0] + easy.intercept, atol=0.01
    )


def test_exempt_columns_among_very_many_are_proved(backend):
    X, y = events(6000, n=30_000)
    X = sparse.hstack([np.random.default_rng(0).normal(size=(30_000, 80)), X]).tocsr()
    result = lx.fit(X, y, penalty_factor=np.arange(X.shape[1]) >= 80, backend=backend)
    assert result.converged and result.gap <= 1e-6


def true_gap(table, coef, intercept):
    oracle = Oracle(table)
    theta = oracle.theta(coef, intercept)
    return float(1 - oracle.cost(oracle.minimise(theta)[0]) / oracle.cost(theta))


@pytest.mark.parametrize(
    ("shape", "penalty"),
    [((300, 4, 2), {}), ((300, 4, 3), {"alpha": 0.0}), ((300, 8, 3), {"l1_ratio": 1.0}), ((30, 100, 2), {})],
)
def test_the_gap_of_any_model_is_a_bound_and_is_tight(run_once, shape, penalty):
    (X, y), rng = make(*shape), np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, len(y))
    table = Table(X, y, {"n_classes": shape[2], "sample_weight": weights} | penalty)
    best = fit(table, tol=1e-9)
    for size in (1.0, 1e-4):
        coef = best.coef + size * rng.normal(size=best.coef.shape) / abs(X).max(axis=0)
        true = true_gap(table, coef, best.intercept)
        assert true - 1e-15 <= run_once(lx.gap, coef, best.intercept, X, y, weights, **penalty) <= 2 * true


def test_gap_refuses_what_it_cannot_judge():
    X, y = make()
    assert lx.gap(np.ones((1, 4)), [0.0], X, X[:, 0] > X[:, 0].mean(), alpha=0.0) == 1
    with pytest.raises(ValueError, match="intercept must be zero"):
        lx.gap(np.zeros((1, 4)), [1.0], X, y, fit_intercept=False)
    with pytest.raises(ValueError, match="NaN in column 0"):
        lx.gap(np.zeros((1, 4)), [0.0], X * [np.nan, 1, 1, 1], y)
    with pytest.raises(ValueError, match="the model needs coef of shape"):
        lx.gap(np.zeros((1, 3)), [0.0], X, y)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_unfinished_fits_have_a_gap_under_vmap(l1_ratio):
    X, y = make(k=3)
    table = Table(X, y, {"n_classes": 3, "l1_ratio": l1_ratio})
    results = jax.vmap(lambda steps: fit(table, max_iter=steps))(np.array([0, 2, 50]))
    assert results.status.tolist() == [1, 1, 0] and results.gap[1] < 1
    assert all(
        true_gap(table, *model) - 1e-15 <= gap <= 1 for *model, gap in zip(*results[:2], results.gap, strict=True)
    )


def test_where_the_gap_is_kept_and_where_it_is_nan():
    X, y = make()
    fits = lx.path(X, y, 5, l1_ratio=1.0)
    assert fits.gap.shape == (5,) and (fits.gap <= 1e-6).all() and fits.at(3).gap == fits.gap[3]
    assert lx.LogisticRegression().fit(X, y).gap_ == lx.fit(X, y).gap
    assert lx.LogisticRegressionCV(alphas=3).fit(X, y).gap_ <= 1e-6
    averaged = lx.LogisticRegressionCV(alphas=3, refit=False).fit(X, y)
    table = Table(X, y, {"n_classes": 2, "alpha": averaged.alpha_})
    assert averaged.gap_ == pytest.approx(true_gap(table, averaged.coef_, averaged.intercept_), rel=1e-3)
    assert np.isnan(lx.fit(X, y, solver=lx.GradientAscent(), max_iter=2).gap)
    assert np.isnan(lx.fit(X, y, alpha=0.0, firth=True).gap)
    assert np.isnan(lx.LogisticRegression().partial_fit(X, y).gap_)


@pytest.mark.parametrize("units", [1, 1e3])
def test_wide_data_is_tried_directly_before_the_row_space(units, monkeypatch, no_exact_hessian):
    """Only columns in very different units need the change of basis."""
    changes, by_gram = [], row_space._by_gram
    monkeypatch.setattr(row_space, "ROWS_PER_STEP", 2)
    monkeypatch.setattr(row_space, "DIRECT_STEPS", 1)
    monkeypatch.setattr(row_space, "_by_gram", lambda *arguments: changes.append(1) or by_gram(*arguments))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 411))
    table = Table(
        X * np.geomspace(0.1, 0.1 * units, 411), (X[:, :5].sum(axis=1) > 0) * 1, {"n_classes": 2, "alpha": 1.0}
    )
    result = fit(table)
    assert result.converged and broken_promises(table, result) == []
    assert len(changes) == (units > 1)
