"""Writing the results into the manual: its tables, between their markers, and the chart."""

import re
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.patches import Patch
from scipy.stats import gmean

DOCS = Path(__file__).parents[1] / "docs"
GROUPS = {"dense": "Dense, L2", "sparse": "Sparse, L2", "lasso": "Lasso", "corners": "Hard corners"}
PREPARED = {"prepared": "Prepared and small data"}
FRESH = {"fresh": "Not tuned to"}
L1 = {"l1": "Lasso, C from 0.01 to 100"}
HEADERS = {
    "features": ["Name", "What", "Ours", "Peer", "Speed-up"],
    "ascent": ["What", "Ours", "Peer", "Speed-up"],
    "calls": ["What", "Ours", "Peer", "Speed-up"],
    "streams": ["What", "Ours", "Peer", "Speed-up", "Accuracy of `fit`", "Ours", "Peer's"],
    "limits": ["Name", "What", "Time", "Notes"],
}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    value, unit = (
        (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    )
    return f"{float(f'{value:.3g}'):g} {unit}"


def ratio(row: dict[str, Any], ours: str = "ours") -> float | None:
    return row["peer_time"] / row[ours] if row.get("peer_time") and row.get(ours) else None


def times(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}×" if value >= 1 else f"**{value:.2f}×**"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def race_line(name: str, row: dict[str, Any]) -> list[str]:
    peer = f"{row['peer']}, {duration(row['peer_time'])}" if row["peer"] else "none reached the optimum in time"
    jit = [times(ratio(row, "jit")), f"{row['compile']:.1f} s" if row.get("compile") else ""]
    return [name, row["shape"], peer, duration(row["ours"]), times(ratio(row)), f"{row['memory']:.2f}", *jit]


def feature_line(row: dict[str, Any]) -> list[str]:
    other = f"{row['peer']}, {duration(row['peer_time'])}" if "peer" in row else row.get("note", "")
    return [row["what"], duration(row["ours"]), other, times(ratio(row)), *row.get("accuracies", row.get("more", [""]))]


def means(races: dict[str, Any]) -> str:
    lines = []
    for group, title in [
        *GROUPS.items(),
        (None, "Those four together"),
        *PREPARED.items(),
        *FRESH.items(),
        *L1.items(),
    ]:
        rows, line = [row for row in races.values() if row["group"] in ([group] if group else GROUPS)], []
        for ours in ("ours", "jit"):
            ratios = [value for row in rows if (value := ratio(row, ours))]
            line += [times(gmean(ratios)), times(min(ratios))] if ratios else ["", ""]
        compiles = [row["compile"] for row in rows if row.get("compile")]
        line += [f"{summary(compiles):.1f} s" if compiles else "" for summary in (median, max)]
        lines.append([title, str(len(rows)), *line])
    header = [
        "NumPy, geometric mean",
        "NumPy, worst",
        "jit, geometric mean",
        "jit, worst",
        "Compile, median",
        "Compile, worst",
    ]
    return table(["Workloads", "Count", *header], lines)


def sections(results: dict[str, Any]) -> dict[str, str]:
    races, header = (
        results["races"],
        ["Workload", "Shape", "Fastest peer", "Ours", "Speed-up", "Memory", "jit", "Compile"],
    )
    found = {"machine": results["machine"], "means": means(races)}
    for group in GROUPS | PREPARED | FRESH | L1:
        lines = [race_line(name, row) for name, row in races.items() if row["group"] == group]
        width = len(header) if any(line[-1] for line in lines) else -2  # Some groups are not raced under jit.
        found[group] = table(header[:width], [line[:width] for line in lines])
    for task, more in (("path", ["Our memory"]), ("cv", [])):
        rows = [row for row in results["parts"].get("paths", {}).get("paths", []) if row["task"] == task]
        ratios, header = [value for row in rows if (value := ratio(row))], ["Data", "Ours", "Peer", "Speed-up", *more]
        lines = [*map(feature_line, rows), ["Geometric mean", "", "", times(gmean(ratios) if ratios else None), ""]]
        found[task] = table(header, [line[: len(header)] for line in lines])
    for part in HEADERS:
        suites = results["parts"][part]
        lines = [[f"`{suite}`", *feature_line(row)] for suite, rows in suites.items() for row in rows]
        header = HEADERS[part]
        lines = lines if header[0] == "Name" else [line[1:] for line in lines]
        found[part] = table(header, [line[: len(header)] for line in lines])
    return found


def chart(races: dict[str, Any]) -> None:
    ratios = dict(
        sorted(
            ((name, value) for name, row in races.items() if row["group"] not in L1 and (value := ratio(row))),
            key=lambda pair: pair[1],
        )
    )
    figure, ax = plt.subplots(figsize=(7, 1 + 0.19 * len(ratios)), layout="constrained")
    tuned, fresh = Patch(color="#0072B2", label="tuned to"), Patch(color="#E69F00", label="not tuned to")
    colours = [(fresh if races[name]["group"] in FRESH else tuned).get_facecolor() for name in ratios]
    bars = ax.barh(list(ratios), [value - 1 for value in ratios.values()], left=1, color=colours)
    ax.legend(handles=[tuned, fresh], loc="lower right", frameon=False)
    ax.bar_label(bars, [f"{value:.1f}×" for value in ratios.values()], padding=3, fontsize=9)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="the fastest peer's time over ours, at equal accuracy", ylim=(-0.7, len(ratios) - 0.3))
    ax.set_xticks([1, 2, 5, 10, 20, 50], [f"{tick}×" for tick in (1, 2, 5, 10, 20, 50)])
    ax.set_xlim(min(0.9, 0.7 * min(ratios.values())), 1.5 * max(ratios.values()))
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)


def publish(results: dict[str, Any]) -> None:
    page = DOCS / "benchmarks.md"
    text = page.read_text("utf-8")
    for name, content in sections(results).items():
        text = re.sub(
            f"(<!-- {name} -->).*?(<!-- end -->)",
            lambda found, new=content: f"{found[1]}\n{new}\n{found[2]}",
            text,
            flags=re.DOTALL,
        )
    page.write_text(text, "utf-8")
    chart(results["races"])
