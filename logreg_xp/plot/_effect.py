"""The probability against one column, with its band."""

from typing import Any

import numpy as np

from .._backend import is_sparse
from .._inference.effects import predictions
from .._inference.estimates import quantile
from .._inference.summary import Summary
from .._schema import as_text
from ._common import COLOURS, DASHES, MARKERS, axes, legend, plain, style


def effect(summary: Summary, X: Any, column: Any, *, offset: Any = None, ax: Any = None) -> Any:
    """The probability against one ``column`` of X, with its interval. Returns the axes.

    ``summary`` is ``model.summary(X, y)``, and ``column`` a name or a position. The other columns, and
    any ``offset``, are held at their means. A category gets a point for each level.
    """
    if not isinstance(summary, Summary):
        raise TypeError("effect draws from a summary: pass model.summary(X, y).")
    fitted, schema = summary._fitted, summary._fitted.schema
    known = {str(index): index for index in range(len(schema.names)) if isinstance(column, (int, np.integer))}
    index = fitted.find(column, known | {str(name): index for index, name in enumerate(schema.names)}, "column")
    matrix, start = fitted.matrix(X), schema.starts[index]
    category = next((each for each in schema.categories if each.column == index), None)
    if category:
        levels = np.setdiff1d(np.arange(len(category.levels)), category.empty).astype(int)
        x, settings = np.arange(len(levels)), np.eye(len(category.levels))[levels]
    else:
        values = matrix[:, [start]].toarray() if is_sparse(matrix) else matrix[:, start]
        x = np.linspace(values.min(), values.max(), 200)
        settings = x[:, None]
    grid = np.tile(np.ravel(matrix.mean(axis=0, dtype=float)), (len(x), 1))
    grid[:, start : start + settings.shape[1]] = settings
    shifts = np.tile(fitted.shifts(offset, matrix.shape[0]).mean(axis=0), (len(x), 1))
    design = np.concatenate([part for _, part in fitted.blocks(grid)])
    chance, _, lower, upper = predictions(fitted, design, shifts, quantile(summary.level, summary.df))

    ax, handles = axes(ax), []
    drawn = fitted.others if len(fitted.classes) == 2 else range(len(fitted.classes))
    for place, k in enumerate(drawn):
        colour = style(COLOURS, place)
        if category:
            bars, beside = (
                [chance[:, k] - lower[:, k], upper[:, k] - chance[:, k]],
                0.5 * ((place + 0.5) / len(drawn) - 0.5),
            )
            handles.append(
                ax.errorbar(x + beside, chance[:, k], bars, fmt=style(MARKERS, place), color=colour, capsize=3)
            )
        else:
            ax.fill_between(x, lower[:, k], upper[:, k], color=colour, alpha=0.2, linewidth=0)
            handles += ax.plot(x, chance[:, k], color=colour, linestyle=style(DASHES, place))
    if category:
        ax.set_xticks(x, [plain(as_text(category.levels[level])) for level in levels])
        ax.set_xlim(-0.5, len(x) - 0.5)
    if len(drawn) > 1:
        legend(ax, handles, fitted.classes)
    whose = "" if len(drawn) > 1 else f" of {summary.classes[1]}"
    ax.set(
        xlabel=plain(schema.names[index]), ylabel=plain(f"probability{whose}, with {100 * summary.level:g}% interval")
    )
    if len(schema.names) > 1:
        ax.set_title("other columns at their means", fontsize="small", loc="right")
    return ax
