"""A model's probabilities over two columns, flat or in 3D."""

from html import escape
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, is_sparse
from ._common import COLOURS, MARKERS, View, axes, legend, need, plain, style, view

_PLOTLY_MARKERS = ("circle", "diamond", "square", "cross", "x")


class _Plane(NamedTuple):
    names: tuple[str, str]
    points: Array  # (n, 2)
    x: Array
    y: Array
    probabilities: Array  # (y, x, class)
    note: str


def _plane(seen: View, features: Any, steps: int) -> _Plane:
    """The probabilities on a grid over two columns, with any others at their means."""
    features = list(seen.numeric)[:2] if features is None else features
    pair = [seen.names.index(feature) if feature in seen.names else feature for feature in features]
    if len(set(pair)) != 2 or len(pair) != 2 or not all(j in seen.numeric for j in pair):
        raise ValueError(
            f"features must be two of the model's columns of numbers, by name or position, not {features!r}."
        )
    names, pair = (seen.names[pair[0]], seen.names[pair[1]]), [seen.numeric[j] for j in pair]
    points = seen.X[:, pair].toarray() if is_sparse(seen.X) else seen.X[:, pair]
    margin = np.where(np.ptp(points, axis=0) > 0, 0.05 * np.ptp(points, axis=0), 1)
    x, y = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, steps).T
    rest = np.delete(seen.coef, pair, axis=1) @ np.delete(np.ravel(seen.X.mean(axis=0)), pair)
    flat = View(seen.coef[:, pair], seen.intercept + rest, seen.classes, [], points, None, {})
    table = flat.probabilities(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(steps, steps, -1)
    note = "other columns at their means" if len(seen.names) > 2 else ""
    return _Plane(names, points, x, y, table, note)


def _marker(code: int) -> dict[str, Any]:
    return {"color": style(COLOURS, code), "marker": style(MARKERS, code), "edgecolors": "black", "linewidths": 0.5}


def decision_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    features: Any = None,
    feature_names: Any = None,
    class_names: Any = None,
    ax: Any = None,
) -> Any:
    """The decision boundary over two columns, shaded by probability, with the rows. Returns the axes.

    ``features`` picks the two by name or position, and is the first two that hold numbers unless given. Any others
    are held at their means.
    """
    seen = view(model, X, y, feature_names, class_names)
    plane, ax, colors = _plane(seen, features, 200), axes(ax), need("matplotlib.colors")
    table, k = plane.probabilities, len(seen.classes)
    extent = {"extent": (*plane.x[[0, -1]], *plane.y[[0, -1]]), "origin": "lower", "aspect": "auto"}
    if k == 2:
        shades = colors.LinearSegmentedColormap.from_list("classes", [COLOURS[0], "white", COLOURS[1]])
        image = ax.imshow(table[..., 1], cmap=shades, vmin=0, vmax=1, alpha=0.6, **extent)
        ax.figure.colorbar(image, ax=ax, label=plain(f"probability of {seen.classes[1]}"))
    else:  # The likeliest class's colour, from white at a guess to full at certainty.
        pixels = colors.to_rgba_array([style(COLOURS, code) for code in range(k)])[table.argmax(axis=-1)]
        pixels[..., 3] = (0.55 * (table.max(axis=-1) - 1 / k) / (1 - 1 / k)).clip(0, 1)
        ax.imshow(pixels, **extent)
    logs = np.log(table + 1e-300)
    for code in range(k - 1):
        lead = logs[..., code] - np.delete(logs, code, axis=-1).max(axis=-1)
        if lead.min() < 0 < lead.max():
            ax.contour(plane.x, plane.y, lead, levels=[0], colors="black", linewidths=1)
    if groups := seen.groups():
        points = [ax.scatter(*plane.points[mask].T, s=28, **_marker(code)) for code, mask in groups]
        legend(
            ax,
            points,
            [seen.classes[code] for code, _ in groups],
            loc="upper center",
            bbox_to_anchor=(0.5, -0.14),
            ncols=min(k, 5),
            frameon=False,
        )
    else:
        ax.scatter(*plane.points.T, s=10, color="0.3")
    ax.set(xlabel=plain(plane.names[0]), ylabel=plain(plane.names[1]), title=plane.note)
    return ax


def _static_surface(seen: View, plane: _Plane, target: int, ax: Any) -> Any:
    ax = axes(ax, (6.4, 5.2), subplot_kw={"projection": "3d"})
    if ax.name != "3d":
        raise ValueError("ax must be made with projection='3d'.")
    ax.computed_zorder = False  # Or the surface hides the points that lie on it.
    ax.plot_surface(
        *np.meshgrid(plane.x, plane.y),
        plane.probabilities[..., target],
        cmap="cividis",
        vmin=0,
        vmax=1,
        alpha=0.6,
        linewidth=0,
    )
    if groups := seen.groups():
        points = [
            ax.scatter(*plane.points[mask].T, float(code == target), depthshade=False, **_marker(code))
            for code, mask in groups
        ]
        legend(ax, points, [seen.classes[code] for code, _ in groups], loc="upper left")
    ax.set(xlabel=plain(plane.names[0]), ylabel=plain(plane.names[1]), zlim=(0, 1), title=plane.note)
    ax.set_zlabel(plain(f"probability of {seen.classes[target]}"))
    ax.view_init(22, _azimuth(plane, target))
    ax.set_box_aspect(None, zoom=0.8)  # Layouts do not see a 3D label, and would clip it.
    return ax


def _azimuth(plane: _Plane, target: int) -> float:
    """Degrees from which to look: across the surface's lowest corner, a little from the side."""
    corners = plane.probabilities[[0, 0, -1, -1], [0, -1, -1, 0], target]
    return float(-135 + 90 * corners.argmin() + 25)


def _as_text(value: Any) -> str:
    """Text in which plotly will find no tag, formula or template field."""
    return escape(str(value), quote=False).replace("$", "&#36;").replace("%", "&#37;")


def _interactive_surface(seen: View, plane: _Plane, target: int, figure: Any) -> Any:
    go = need("plotly.graph_objects")
    figure = go.Figure(layout={"template": "none", "height": 520}) if figure is None else figure
    titles = (*plane.names, f"probability of {seen.classes[target]}")
    x_name, y_name, height = map(_as_text, titles)
    where = f"{x_name}: %{{x:.6~g}}<br>{y_name}: %{{y:.6~g}}<br>{height}: "
    surface = plane.probabilities[..., target].astype(np.float32)
    figure.add_surface(
        x=plane.x,
        y=plane.y,
        z=surface,
        colorscale="Cividis",
        cmin=0,
        cmax=1,
        opacity=0.75,
        showscale=False,
        hovertemplate=where + "%{z:.3f}<extra></extra>",
    )
    own = seen.probabilities(seen.X)[:, target]
    for code, mask in seen.groups():
        marker = {
            "color": style(COLOURS, code),
            "symbol": style(_PLOTLY_MARKERS, code),
            "size": 4,
            "line": {"color": "black", "width": 1},
        }
        x, y = plane.points[mask].T
        name, z = _as_text(seen.classes[code]), np.full(len(x), float(code == target))
        figure.add_scatter3d(
            x=x,
            y=y,
            z=z,
            mode="markers",
            name=name,
            marker=marker,
            customdata=own[mask],
            hovertemplate=where + "%{customdata:.3f}",
        )
    angle = np.radians(_azimuth(plane, target))
    # WebGL titles know a few tags but no entities, so a zero-width space breaks up any tag.
    scene = {f"{axis}axis_title": title.replace("<", "<\u200b") for axis, title in zip("xyz", titles, strict=True)}
    camera = {"eye": {"x": 2.1 * np.cos(angle), "y": 2.1 * np.sin(angle), "z": 1.1}, "center": {"z": -0.15}}
    return figure.update_layout(
        scene=scene | {"camera": camera, "aspectmode": "cube"},
        title=plane.note,
        margin={"l": 0, "r": 0, "b": 0, "t": 40},
    )


def probability_surface(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    features: Any = None,
    class_index: int = -1,
    interactive: bool = False,
    feature_names: Any = None,
    class_names: Any = None,
    ax: Any = None,
) -> Any:
    """One class's probability over two columns in 3D, with its rows at 1 and the others at 0.

    Returns matplotlib's axes or, if ``interactive``, a plotly figure with values on hover; ``ax``
    is then a plotly figure to add to. ``features`` is as in `decision_boundary`.
    """
    seen = view(model, X, y, feature_names, class_names)
    draw = _interactive_surface if interactive else _static_surface
    return draw(seen, _plane(seen, features, 50), range(len(seen.classes))[class_index], ax)
