"""Telling a column of text that is a category from one that is a mistake."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np

from .._backend import Array
from .inputs import parse_number

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺¢]|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY|kr\.?|zł)"
_DIGITS = r"[.,]?\d(?:(?:[\d.,'’\s]|_(?=\d{3}(?!\d)))*\d)?\.?(?:[eE][-+]?\d+)?"
_AMOUNT = rf"['(]?[-+−–]?\s*{_CURRENCY}?\s*[-−]?{_DIGITS}\s*(?:%|{_CURRENCY})?[-)]?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_DATES = (
    r"\d{1,4}[-/.年]\s?\d{1,2}[-/.月]\s?\d{1,4}日?",
    r"\d{4}[-/](?:0?[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/\d{4}",
    rf"(?:[a-z]{{3,9}},?\s)?(?:{_DAY}[-/\s]?{_MONTH}(?:[-/,\s]*\d{{2,4}})?|{_MONTH}[-/\s]*{_DAY}(?:[-/,\s]*\d{{2,4}})?)",
    r"\d+ days?,?",
)
_TIME = r"\d{1,2}:\d\d\b(?![-–]\d\d?:\d\d$).*"
NUMBER, DATE = re.compile(_AMOUNT), re.compile(rf"(?:{'|'.join(_DATES)})(?:[T,\s]+{_TIME})?|{_TIME}", re.IGNORECASE)
#: A number with a unit, such as "12 kg" or "1.5k". A few of those, such as "1st" or "36 months", are levels.
MEASURE, FEW_MEASURES = re.compile(rf"{_AMOUNT}\s*[^\W\d]{{1,8}}(?:/\w{{1,4}})?|{_AMOUNT}\s*°\w?"), 12
#: The commonest values, and as many others, stand for all.
EXAMINED = 500
_DECLARE = "If it is a category, declare it as one, as with .astype('category')."


def _refuse_amounts(what: str, values: list[Any], counts: Array) -> None:
    order = np.argsort(-counts, kind="stable")
    order = np.r_[order[:EXAMINED], order[EXAMINED :: len(order) // EXAMINED + 1]]
    texts = [str(values[index]).strip()[:80] for index in order]
    kinds = {
        "dates": (DATE, "Parse them, and convert them to numbers such as days."),
        "numbers": (NUMBER, "Convert it to numbers, and drop or impute what is none."),
    }
    for kind, (pattern, remedy) in kinds.items():
        measures = kind == "numbers" and len(values) > FEW_MEASURES
        like = np.array([bool(pattern.fullmatch(text) or (measures and MEASURE.fullmatch(text))) for text in texts])
        if like.mean() > 0.5 or np.average(like, weights=counts[order]) > 0.5:
            example = next((value for value in values if not is_number(value)), values[0])
            example = example if kind == "numbers" else values[order[like.argmax()]]
            raise ValueError(
                f"{what} is text that is mostly {kind}, with values such as {example!r}. {remedy} {_DECLARE}"
            )


def is_number(value: Any) -> bool:
    try:
        parse_number(value)
    except (TypeError, ValueError):
        return False
    return True


def _refuse_spellings(what: str, values: list[Any]) -> None:
    spellings: dict[str, str] = {}
    for value in values:
        if (
            isinstance(value, str)
            and (other := spellings.setdefault(normalize("NFKC", value).strip().casefold(), value)) is not value
        ):
            raise ValueError(
                f"{what} has values that differ only in case or spaces, or in their Unicode form, "
                f"such as {other!r} and {value!r}. "
                "Spell them alike, as with .str.strip().str.lower(). If they do differ, declare it a category."
            )


def refuse_unless_category(what: str, values: list[Any], counts: Array) -> None:
    """Refuse the distinct ``values`` of a column that was not declared a category, unless they look like one."""
    _refuse_amounts(what, values, counts)
    if len(values) > max(30, counts.sum() / 2):
        raise ValueError(
            f"{what} has {len(values):,} distinct values in {counts.sum():,} rows, such as {values[0]!r:.60}, so it "
            f"looks like an ID or free text. Drop it, or encode it yourself. {_DECLARE}"
        )
    _refuse_spellings(what, values)
