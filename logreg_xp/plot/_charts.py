"""Line and interval charts: the sigmoid, convergence, a regularisation path, its cross-validation, and odds ratios."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._api.path import PathResult
from .._backend import to_numpy
from .._estimators.choice import RULES, FoldScores
from .._model.likelihood import probabilities
from .._result import FitResult
from ._common import COLOURS, DASHES, MARKERS, axes, legend, need, plain, style, unwrapped, view


def sigmoid(model: Any = None, X: Any = None, y: Any = None, *, class_names: Any = None, ax: Any = None) -> Any:
    """The curve σ(z). Given a two-class model and rows, it shows each row's label at its score. Returns the axes."""
    low, high, rows, label = -8.0, 8.0, [], "σ(z)"
    if model is not None:
        if X is None:
            raise ValueError("Pass X, and y if you have it, to place rows on the model's sigmoid.")
        seen = view(model, X, y, class_names=class_names)
        if len(seen.coef) > 1:
            raise ValueError("The sigmoid describes two classes: for more, use decision_boundary.")
        scores, label = seen.X @ seen.coef[0] + seen.intercept[0], f"probability of {seen.classes[1]}"
        low, high = min(scores.min() - 0.5, -5), max(scores.max() + 0.5, 5)
        rows = [(code, scores[mask], np.full(mask.sum(), code), seen.classes[code]) for code, mask in seen.groups()]
        rows = rows or [(0, scores, seen.probabilities(seen.X)[:, 1], "rows")]
    ax, z = axes(ax, (6.4, 3.6)), np.union1d(np.linspace(low, high, 200), np.linspace(-5, 5, 100))
    ax.axhline(0.5, color="0.8", linewidth=0.8)
    ax.axvline(0, color="0.8", linewidth=0.8)
    ax.plot(z, probabilities(np, z[None])[:, 1], color="black")
    points = [
        ax.scatter(x, height, color=COLOURS[code], marker=MARKERS[code], alpha=0.6) for code, x, height, _ in rows
    ]
    if points:
        legend(ax, points, [row[-1] for row in rows], loc="center left")
    ax.set(xlabel="score z = w·x + b", ylabel=plain(label))
    return ax


def convergence(runs: Any, *, ax: Any = None) -> Any:
    """The log-likelihood and the gradient norm by iteration, for fits made with ``history=True``.

    ``runs`` is one model, a list, or a dict from names to models. ``ax`` is a pair of axes, and the
    pair is returned.
    """
    if not isinstance(runs, Mapping):
        several = isinstance(runs, (list, tuple)) and not isinstance(runs, FitResult)
        runs = {f"run {number}": run for number, run in enumerate(runs if several else [runs], 1)}
    models = [unwrapped(run, with_rows=False) for run in runs.values()]
    histories = [run.history if isinstance(run, FitResult) else getattr(run, "history_", None) for run in models]
    if not histories or any(history is None for history in histories):
        raise ValueError("No history was recorded: fit with history=True.")
    pair = axes(ax, (9, 3.6), ncols=2)
    if np.shape(pair) != (2,):
        raise ValueError("ax must be a pair of axes: one for the log-likelihood and one for the gradient norm.")
    longest = 0
    for index, history in enumerate(histories):
        for panel, values in zip(pair, map(to_numpy, history), strict=True):  # type: ignore[arg-type]
            steps = np.flatnonzero(~np.isnan(values))
            options = {"color": style(COLOURS, index), "linestyle": style(DASHES, index), "markersize": 4}
            panel.plot(steps + 1, values[steps], marker=style(MARKERS, index) if len(steps) < 30 else "", **options)
            longest = max(longest, len(steps))
    for panel, name in zip(pair, ("log-likelihood", "gradient norm"), strict=True):
        panel.set(xlabel="iteration", ylabel=name, xscale="log" if longest > 200 else "linear")
    pair[1].set_yscale("log")
    if len(runs) > 1:
        above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False}  # Inside, it would hide a curve.
        legend(pair[0], pair[0].lines[-len(runs) :], list(runs), **above)
    return pair


def path(fits: PathResult, *, class_index: int = -1, feature_names: Any = None, most: int = 8, ax: Any = None) -> Any:
    """Each coefficient against the penalty, with the ``most`` largest named. Returns the axes.

    With three classes or more, ``class_index`` chooses whose coefficients are drawn.
    """
    if not isinstance(fits, PathResult):
        raise TypeError(f"path draws the result of lx.path(X, y), not a {type(fits).__name__}.")
    order = np.argsort(fits.alphas)
    order = order[fits.alphas[order] > 0]  # A log scale has no place for zero.
    alphas, coef = fits.alphas[order], to_numpy(fits.coef)[order, class_index]
    names = (fits.terms or [f"x{j}" for j in range(coef.shape[1])]) if feature_names is None else list(feature_names)
    ranked = np.argsort(-abs(coef).max(axis=0), kind="stable")[: np.count_nonzero(coef.any(axis=0))]
    ax = axes(ax, (8, 4.4))
    ax.axhline(0, color="0.6", linewidth=0.8)
    if len(ranked) > most:
        ax.plot(alphas, coef[:, ranked[most:]], color="0.8", linewidth=0.8)
    lines = [
        ax.plot(alphas, coef[:, j], color=style(COLOURS, i), linestyle=style(DASHES, i))[0]
        for i, j in enumerate(ranked[:most])
    ]
    if lines:
        legend(ax, lines, [names[j] for j in ranked[:most]], loc="upper left", bbox_to_anchor=(1, 1))
    whose = f" for class {class_index % fits.coef.shape[1]}" if fits.coef.shape[1] > 1 else ""
    ax.set(xscale="log", xlabel="alpha (the penalty weakens to the right)", ylabel=f"coefficient{whose}")
    ax.xaxis.set_inverted(True)
    return ax


def cross_validation(search: Any, *, ax: Any = None) -> Any:
    """The mean score of a fitted `LogisticRegressionCV` against the penalty, with bars of one standard error.

    The strengths that ``rule="best"`` and ``rule="1se"`` pick are marked. Returns the axes.
    """
    search = unwrapped(search, with_rows=False)
    if not hasattr(search, "l1_ratios_"):
        raise TypeError(f"cross_validation draws a fitted LogisticRegressionCV, not this {type(search).__name__}.")
    judged, alphas, ratios = FoldScores.of(search.scores_), search.alphas_, search.l1_ratios_
    ax, order, handles, labels = axes(ax), np.argsort(alphas), [], []
    for index, ratio in enumerate(ratios):
        mean = np.where(np.isfinite(judged.mean[index]), judged.mean[index], np.nan)
        options = {"color": style(COLOURS, index), "marker": style(MARKERS, index), "markersize": 3, "elinewidth": 0.7}
        handles.append(ax.errorbar(alphas[order], mean[order], judged.error[index, order], **options))
        labels.append(f"l1_ratio={ratio:g}" if len(ratios) > 1 else "mean ± one standard error")
    for rule, dashes in zip(RULES, ("--", ":"), strict=True):
        alpha = alphas[judged.choose(rule, alphas)[1]]
        handles.append(ax.axvline(alpha, color="black", linestyle=dashes, linewidth=1))
        labels.append(f"{rule}: alpha={alpha:.3g}")
    legend(ax, handles, labels)
    # A log scale has no place for zero, so below the least other strength it turns linear.
    ax.set_xscale("log") if alphas.all() else ax.set_xscale("symlog", linthresh=min(alphas[alphas > 0], default=1))
    scoring = (
        "neg_log_loss" if search.scoring is None else search.scoring if isinstance(search.scoring, str) else "score"
    )
    ax.set(xlabel="alpha (the penalty weakens to the right)", ylabel=plain(f"{scoring} on held-out rows"))
    ax.xaxis.set_inverted(True)
    return ax


def odds_ratios(summary: Any, *, ax: Any = None) -> Any:
    """The odds ratios of ``model.summary(X, y)`` with their intervals, on a log scale. Returns the axes."""
    if not hasattr(summary, "odds_ratio"):
        raise TypeError("odds_ratios draws a summary: pass model.summary(X, y).")
    shown = [j for j in range(len(summary.terms)) if j != summary.constant]
    # Logarithms on a linear axis, because a ratio per tiny unit can be beyond the range of a float.
    estimates, lower, upper = (
        np.atleast_2d(part)[:, shown] for part in (summary.coef, summary.ci_lower, summary.ci_upper)
    )
    count = len(shown)
    ax, bars = axes(ax, (6.4, 1.4 + count * (0.15 + 0.2 * len(estimates)))), []
    ax.axvline(0, color="0.5", linewidth=0.8, linestyle="--")
    for index, (middle, low, high) in enumerate(zip(estimates, lower, upper, strict=True)):
        height = np.arange(count) + 0.6 * ((index + 0.5) / len(estimates) - 0.5)
        bars.append(
            ax.errorbar(
                middle,
                height,
                xerr=[middle - low, high - middle],
                fmt=style(MARKERS, index),
                color=style(COLOURS, index),
                capsize=3,
            )
        )
    left, right = ax.get_xlim()
    if max(-left, right) < 300:
        ticker = need("matplotlib.ticker")
        locator = (
            ticker.MaxNLocator(7, steps=[1, 2, 5, 10])
            if right - left < 2
            else ticker.LogLocator(subs=(1, 2, 5) if right - left < 7 else (1,), numticks=9)
        )
        ticks = np.array(
            [tick for tick in locator.tick_values(np.exp(left), np.exp(right)) if np.exp(left) <= tick <= np.exp(right)]
        )
        ax.set_xticks(np.log(ticks), [f"{tick:.12g}" for tick in ticks])
    else:
        ax.xaxis.set_major_formatter(lambda value, _: f"exp({value:g})")
    ax.set_yticks(range(count), [plain(summary.terms[j]) for j in shown])
    comparisons = [f"{label} against {summary.classes[0]}" for label in summary.classes[1:]]
    ax.set(ylim=(count - 0.5, -0.5), xlabel=f"odds ratio with {100 * summary.level:g}% interval")
    if len(bars) > 1:
        legend(ax, bars, comparisons, loc="lower center", bbox_to_anchor=(0.5, 1))
    else:
        ax.set_title(plain(comparisons[0]))
    return ax
