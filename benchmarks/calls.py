"""Each public call that has a counterpart in another library, on a small table and on a large one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from sklearn.metrics import log_loss

import logreg_xp as lx

from .features import Row, versus
from .peers import Peer, fit_glum
from .workloads import Workload, chained

#: What is timed, our call, the peer's name and its call.
Race = tuple[str, Callable[[], Any], str, Callable[[], Any]]


def _agree(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=2e-3, atol=2e-3)


def _predictions(X: Any, y: Any) -> list[Race]:
    model = lx.LogisticRegression().fit(X, y)
    theirs, races = model.to_sklearn(), []
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function", "score"):
        calls = [partial(getattr(each, name), *((X, y) if name == "score" else (X,))) for each in (model, theirs)]
        _agree(calls[0](), calls[1]())
        races.append((f"`{name}`", calls[0], "scikit-learn", calls[1]))
    likelihood = partial(lx.log_likelihood, model.coef_, model.intercept_, X, y)
    _agree(-likelihood(), log_loss(y, theirs.predict_proba(X), normalize=False))
    return [*races, ("`log_likelihood`", likelihood, "scikit-learn", lambda: log_loss(y, theirs.predict_proba(X)))]


def _inference(X: Any, y: Any) -> list[Race]:
    design, groups = sm.add_constant(X), np.arange(len(y)) % 50
    logit, glm = sm.Logit(y, design, check_rank=False), sm.GLM(y, design, sm.families.Binomial()).fit()
    found, model = logit.fit(disp=0), lx.LogisticRegression(alpha=0.0, tol=1e-8).fit(X, y)
    summary, rows = model.summary(X, y), np.eye(design.shape[1])[1:3]

    def errors(**options: Any) -> Any:
        return lx.LogisticRegression(alpha=0.0).fit(X, y).summary(X, y, **options).se

    def their_errors(**options: Any) -> Any:
        return sm.Logit(y, design, check_rank=False).fit(disp=0, tol=1e-4, **options).bse

    def influence() -> Any:
        each = glm.get_influence()
        return each.hat_matrix_diag, glm.resid_pearson, glm.resid_deviance, each.cooks_distance[0]

    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": groups, "use_correction": False}}
    pairs: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "`fit` and `summary`": (errors, their_errors),
        "The same with cluster errors": (
            lambda: errors(cov="cluster", groups=groups) * (49 / 50) ** 0.5,
            partial(their_errors, **clustered),
        ),
        "`test`": (lambda: summary.test(["x0", "x1"]).statistic, lambda: found.wald_test(rows, scalar=True).statistic),
        "`contrast`": (lambda: summary.contrast({"x0": 1, "x1": -1}).se, lambda: found.t_test(rows[0] - rows[1]).sd),
        "`marginal_effects`": (lambda: summary.marginal_effects(X).se, lambda: found.get_margeff().margeff_se),
        "`Summary.predict`": (
            lambda: summary.predict(X).ci_lower[:, 1],
            lambda: glm.get_prediction(design).conf_int()[:, 0],
        ),
        "`influence`": (lambda: summary.influence(X, y).cooks_distance, lambda: influence()[-1]),
        "`gradient`": (
            lambda: lx.gradient(model.coef_ / 2, model.intercept_ / 2, X, y)[0],
            lambda: logit.score(found.params / 2)[1:],
        ),
    }
    for ours, theirs in pairs.values():
        _agree(ours(), theirs())
    return [(what, ours, "statsmodels", theirs) for what, (ours, theirs) in pairs.items()]


def _other_fits(work: Workload, rng: np.random.Generator) -> list[Race]:
    X, y, (n, p) = work.X, work.y, work.X.shape
    trials = rng.integers(1, 20, n)
    hits, design = rng.binomial(trials, 0.3 + 0.4 * y), sm.add_constant(X)
    races: list[Race] = [
        (
            "`fit` with `trials`",
            lambda: lx.LogisticRegression(alpha=0.0).fit(X, hits, trials=trials).coef_,
            "statsmodels",
            lambda: sm.GLM(np.c_[hits, trials - hits], design, sm.families.Binomial()).fit(tol=1e-4).params[1:],
        ),
    ]
    _agree(races[0][1](), races[0][3]())
    if (glum := Peer(partial(fit_glum, lower_bounds=np.zeros(p)), "glum")).is_installed:
        ours, theirs = partial(lx.LogisticRegression(bounds=(0, None)).fit, X, y), glum.bind_arguments(work, None)
        _agree(ours().coef_, theirs()[0])
        races.append(("`fit` with `bounds`", ours, "glum", theirs))
    return races


def calls(rng: np.random.Generator) -> list[Row]:
    return [
        versus(f"{what}, {work.shape}", ours, {peer: theirs})
        for work in (chained(rng, 500, 6), chained(rng, 200_000, 40))
        for what, ours, peer, theirs in [
            *_predictions(work.X, work.y),
            *_inference(work.X, work.y),
            *_other_fits(work, rng),
        ]
    ]
