"""Where the header of a CSV file is, judged by its first rows."""

import re
from collections import Counter

HEADER_WITHIN_ROWS = 40
_VALUE = re.compile(r"[-+]?[\d.,]+|\d+[-/.]\d+[-/.]\d+.*")


def usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def regularity(rows: list[list[str]]) -> tuple[int, int]:
    """Scores how well a delimiter has cut these rows. Decimal commas can cut the data alike, but not the header."""
    width = usual_width(rows)
    has_header = any(len(row) > max(1, width / 2) and _is_wordy(row) for row in rows[:HEADER_WITHIN_ROWS])
    return (width > 1) * (1 + has_header), width


def first_data_row(rows: list[list[str]]) -> tuple[int, bool]:
    """Returns where the data start, and whether a header is right above them.

    A title is narrower than the table, and a block of metadata ends in a blank row.
    """
    cells = [sum(map(bool, row)) for row in rows]
    usual = usual_width([[cell for cell in row if cell] for row in rows])
    wide = [
        index for index, count in enumerate(cells[:HEADER_WITHIN_ROWS]) if count > usual / 2 and count >= min(usual, 2)
    ]
    wordy = [index for index in wide if _is_wordy(rows[index])]
    if not wordy:
        return (wide[0] if wide else 0), False
    header = wordy[0]
    for index in wordy[1:]:
        few_rows_between = sum(map(bool, cells[header + 1 : index])) <= 3
        before_values = not _is_wordy(next((row for row in rows[index + 1 :] if any(row)), []))
        set_apart = cells[index - 1] == 0 or (cells[index] > cells[header] and index == header + 1)
        if few_rows_between and before_values and set_apart and cells[index] >= usual and rows[index] != rows[header]:
            header = index
    if sum(index < header for index in wide) > 10:
        return wide[0], False
    return header + 1, True


def header_names(titles: list[str], width: int) -> list[str]:
    """Returns a distinct name for each column."""
    names: list[str] = []
    for position in range(width):
        title = " ".join(titles[position].split()) if position < len(titles) else ""
        names.append(f"{title} ({position + 1})" if title in names else title or f"column {position + 1}")
    return names


def _is_wordy(row: list[str]) -> bool:
    values = sum(bool(_VALUE.fullmatch(cell.strip())) for cell in row)
    return values == 0 or values < sum(map(bool, row)) / 8
