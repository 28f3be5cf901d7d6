"""Intervals of 95% cover the truth about 95% of the time."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

import logreg_xp as lx

TRUTH = np.array([-0.5, 1.0, -0.7])
#: The binomial standard error of a coverage is then under 0.008.
RUNS = 800


def draw(rng, n):
    X = np.c_[rng.normal(size=n), rng.random(n) < 0.4]
    return X, TRUTH[0] + X @ TRUTH[1:]


def summary_of(X, y, sample_weight=None, firth=False, **options):
    return (
        lx.LogisticRegression(alpha=0.0, firth=firth).fit(X, y, sample_weight).summary(X, y, sample_weight, **options)
    )


def plain(rng, n=300, **options):
    X, scores = draw(rng, n)
    return summary_of(X, rng.random(n) < expit(scores), **options), TRUTH


def sampled(rng, weights="sampling"):
    """Events are sampled five times as often as the rest."""
    X, scores = draw(rng, 1200)
    y = rng.random(1200) < expit(scores)
    kept = rng.random(1200) < np.where(y, 1, 0.2)
    return summary_of(X[kept], y[kept], np.where(y, 1, 5)[kept], weights=weights), TRUTH


def clustered(rng, robust=True):
    """Rows of a group share most of their noise and of their first column."""
    groups, (X, _) = np.arange(800) % 40, draw(rng, 800)
    X[:, 0] = 0.6 * X[:, 0] + 0.8 * rng.normal(size=40)[groups]
    noise = logit(norm.cdf(0.8 * rng.normal(size=800) + 0.6 * rng.normal(size=40)[groups]))
    y = TRUTH[0] + X @ TRUTH[1:] + noise > 0
    return summary_of(X, y, **{"cov": "cluster", "groups": groups} if robust else {}), TRUTH


def effects(rng):
    X, scores = draw(rng, 300)
    without = scores - TRUTH[2] * X[:, 1]
    truth = TRUTH[1] * np.mean(expit(scores) * expit(-scores)), np.mean(expit(without + TRUTH[2]) - expit(without))
    return summary_of(X, rng.random(300) < expit(scores)).marginal_effects(X), np.array(truth)


def coverage(simulate):
    runs = (simulate(np.random.default_rng(seed)) for seed in range(RUNS))
    return np.mean([(found.ci_lower < truth) & (truth < found.ci_upper) for found, truth in runs], axis=0)


CASES = {
    "Wald": plain,
    "profile": lambda rng: plain(rng, 150, ci="profile"),
    "Firth": lambda rng: plain(rng, 30, firth=True),
    "sampling weights": sampled,
    "clusters": clustered,
    "marginal effects": effects,
}


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover(name):
    np.testing.assert_allclose(coverage(CASES[name]), 0.95, atol=0.03)


@pytest.mark.parametrize("simulate", [lambda rng: sampled(rng, "frequency"), lambda rng: clustered(rng, False)])
def test_the_wrong_kind_of_errors_does_not(simulate):
    assert coverage(simulate).min() < 0.85
