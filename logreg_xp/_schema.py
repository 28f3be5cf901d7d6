"""The columns of a table that was fitted, and the terms of the model that they make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ._backend import Array


def as_text(level: Any) -> str:
    """A level as people write it. None is the level of missing values."""
    return "<missing>" if level is None else str(int(level) if isinstance(level, float) and level % 1 == 0 else level)


def _list_spellings(level: Any) -> list[str]:
    """The texts that a level can have once a file has turned it from a number into text, or the other way round."""
    text = as_text(int(level) if isinstance(level, bool) else level)
    spellings = [as_text(level), text, *[f"{text}.0"] * text.removeprefix("-").isdecimal()]
    return spellings + [str(level == 1)] * (level in (0, 1))


@dataclass(frozen=True)
class Category:
    """A column that has a term for each of its ``levels``. The other fields hold places among those."""

    column: int
    levels: tuple[Any, ...]
    empty: tuple[int, ...] = ()
    """The levels that had no rows."""
    free: bool = False
    """Whether no penalty applies, so that nothing can be said of a level without rows."""
    reference: int | None = None
    """The level whose coefficient is held at 0."""

    @cached_property
    def places(self) -> dict[Any, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def indices_by_text(self) -> dict[str, int]:
        """The index of the level that matches ``str(value)``. A level's own text precedes another's other spellings."""
        levels = [(index, level) for index, level in enumerate(self.levels) if level is not None]
        others = {text: index for index, level in levels for text in _list_spellings(level)}
        return others | {str(level): index for index, level in levels}


@dataclass(frozen=True)
class Schema:
    """A table's column ``names``. As a sequence it holds the names of the terms."""

    names: tuple[Any, ...]
    categories: tuple[Category, ...] = ()

    @cached_property
    def widths(self) -> Array:
        """The number of terms of each column."""
        widths = np.ones(len(self.names), int)
        widths[[category.column for category in self.categories]] = [len(each.levels) for each in self.categories]
        return widths

    @cached_property
    def starts(self) -> Array:
        """Each column's first term."""
        return self.widths.cumsum() - self.widths

    def get_term_slice(self, column: int) -> slice:
        """The terms of one column."""
        return slice(self.starts[column], self.starts[column] + self.widths[column])

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers."""
        return sorted(set(range(len(self.names))) - {category.column for category in self.categories})

    @property
    def references(self) -> list[int]:
        """The terms that are held at 0."""
        return [self.starts[each.column] + each.reference for each in self.categories if each.reference is not None]

    @property
    def idle(self) -> list[int]:
        """The terms that were not estimated: the references, and the levels without rows."""
        return self.references + [self.starts[each.column] + level for each in self.categories for level in each.empty]

    def __len__(self) -> int:
        return int(self.widths.sum())

    def __iter__(self) -> Iterator[Any]:
        levels = {category.column: category.levels for category in self.categories}
        for column, name in enumerate(self.names):
            yield from (f"{name}[{as_text(level)}]" for level in levels[column]) if column in levels else [name]

    def __getitem__(self, term: int) -> Any:
        return list(self)[term]
