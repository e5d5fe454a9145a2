"""A column's cells as text or numbers, however they were typed."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bikecast.data.arrays import Flags, Reals
from bikecast.data.station_ids import ID_REPAIRS
from bikecast.data.text import decode

Cells = Any  # an Arrow array: bytes from a text file or a workbook, any type from Parquet

BLANKS = ["", "-", "--", "–", "—", "?", r"\N", "#N/A", "<NA>", "NaN", "NaT", "None"]  # noqa: RUF001
BLANKS += [spelling for word in ("null", "na", "n/a", "nan") for spelling in (word, word.upper())]
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def text(cells: Cells) -> Cells:
    """Returns trimmed strings, null where blank."""
    if pa.types.is_dictionary(cells.type):
        return text(cells.dictionary).take(cells.indices)
    if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
        cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "|")
    try:
        strings = cells.cast(pa.string())
    except pa.ArrowInvalid:  # a long file whose first accent comes after the part that named its encoding
        coded = cells.dictionary_encode()
        distinct = decode(b"\n\0".join(coded.dictionary.to_pylist()))[0].split("\n\0")
        strings = pa.array(distinct).take(coded.indices)
    strings = pc.utf8_trim(pc.replace_substring(strings, "\xa0", " "), " \t\r\n\u200b\ufeff")
    return pc.if_else(pc.is_in(strings, pa.array(BLANKS)), None, strings)


def unchecked_text(cells: Cells) -> Cells:
    """Returns strings for a strict parser to read next, which makes a check of the encoding needless."""
    return cells.view(pa.string()) if pa.types.is_binary(cells.type) else cells.cast(pa.string())


def filled(cells: Cells) -> Flags:
    return flags(text(cells).is_valid())


def flags(answers: Cells) -> Flags:
    return np.asarray(answers.fill_null(False))


def matches(strings: Cells, pattern: str) -> Flags:
    return flags(pc.match_substring_regex(strings, pattern))


def numbers(cells: Cells, whole: bool = False) -> Reals:
    """Returns numbers, NaN where a cell is blank or no number. Among `whole` numbers, 1.234 and 1,234 are both 1234."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return np.array(cells.cast(pa.float64(), safe=False), np.float64)
    with suppress(pa.ArrowException, UnicodeError):
        plain = unchecked_text(cells).cast(pa.int64() if whole else pa.float64())
        return np.array(plain.cast(pa.float64(), safe=False), np.float64)
    strings = pc.replace_substring_regex(text(cells), "[ \xa0\u202f'’%°]", "")  # noqa: RUF001
    strings = pc.replace_substring(strings, "\N{MINUS SIGN}", "-")
    for mark, other in (",.", ".,"):
        if _groups_thousands(strings, mark, other, whole):
            strings = pc.replace_substring(strings, mark, "")
            break
    strings = pc.replace_substring(strings, ",", ".")
    return np.array(pc.if_else(pc.match_substring_regex(strings, _NUMBER), strings, None).cast(pa.float64()))


def _groups_thousands(strings: Cells, mark: str, other: str, whole: bool) -> bool:
    marked = strings.filter(pc.match_substring(strings, mark))
    grouped = rf"^[-+]?[1-9]\d?\d?({re.escape(mark)}\d\d\d)+({re.escape(other)}\d+)?$"
    if not len(marked) or not matches(marked, grouped).all():
        return False
    if flags(pc.match_substring(strings, other)).any():
        return mark == "," or bool(flags(pc.match_substring(marked, other)).all())
    three_decimals = len(marked) == len(strings) - strings.null_count and matches(marked, r"^\d+.000$").all()
    # A fraction printed to three places shows them in every cell; a separator shows only from 1,000 up.
    small_ones_are_bare = mark == "," and matches(strings, r"^-?\d{1,3}$").sum() > 0 and len(marked) > 1
    return bool((whole and not three_decimals) or small_ones_are_bare)


def identifiers(cells: Cells) -> Cells:
    """Returns ids as text, without what spreadsheets add: 13.0 is 13, and ="094" is 094."""
    strings = text(cells)
    for pattern, replacement in ID_REPAIRS:
        strings = pc.replace_substring_regex(strings, pattern, replacement)
    return strings
