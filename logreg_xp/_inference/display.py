"""Tables of numbers as text and as HTML, in which users' names stay text."""

from abc import ABC, abstractmethod
from html import escape

import numpy as np

#: Rows that a long table shows at each end.
ENDS = 30


def from_log(log: float, digits: int) -> str:
    """``exp(log)`` as text, also beyond the range of a float."""
    if not 700 < abs(log) < np.inf:
        return f"{np.exp(log):.{digits}g}"
    exponent, fraction = divmod(log / np.log(10), 1)
    return f"{10**fraction:.{digits}g}e{exponent:+.0f}"


def digits(value: float, width: float) -> int:
    """Enough significant digits to tell ``value`` from one that is ``width`` away."""
    return int(np.clip(np.log10(abs(value) / width + 1) + 3, 4, 16)) if width > 0 else 4


def shown_rows(count: int) -> list[int]:
    return list(range(count)) if count <= 2 * ENDS else [*range(ENDS), *range(count - ENDS, count)]


class Shown(ABC):
    """Something that prints as titled tables and then notes."""

    @abstractmethod
    def _tables(self) -> dict[str, list[list[str]]]:
        """For each title, a header and rows of text. The first cell of each is its name."""

    def _notes(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        lines = []
        for title, rows in self._tables().items():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
            lines += [title, *map("  ".join, cells), ""]
        return "\n".join(lines + self._notes()).rstrip()

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
            return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

        parts = []
        for title, (header, *rows) in self._tables().items():
            head, body = line(header, "th"), "".join(line(row, "td") for row in rows)
            parts.append(f"<table><caption>{escape(title)}</caption><thead>{head}</thead><tbody>{body}</tbody></table>")
        parts.append(f"<p>{'<br>'.join(map(escape, self._notes()))}</p>")
        # The classes keep a notebook's MathJax from reading $...$ in a name as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
