"""Progress bars. A solver knows a bar by its number, so a new bar does not compile again."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

_bars: dict[int, Any] = {}
_numbers = count()


@contextmanager
def progress_bar(shown: bool, total: int | None = None, unit: str = "step") -> Iterator[int | None]:
    """Open a bar and give its number, or None if it is not to be shown."""
    if not shown:
        yield None
        return
    from tqdm import tqdm

    number = next(_numbers)
    with tqdm(total=total, unit=unit, desc="logreg_xp") as _bars[number]:
        try:
            yield number
        finally:
            del _bars[number]


def tick(number: Any, log_likelihood: Any = None) -> None:
    bar = None if number is None else _bars.get(int(number))
    if bar is not None:
        if log_likelihood is not None:
            bar.set_postfix_str(f"log-likelihood {float(log_likelihood):.8g}", refresh=False)
        bar.update()
