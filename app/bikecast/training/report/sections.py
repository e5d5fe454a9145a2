"""The parts of a report that are words, a chart and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Figure = dict[str, Any]
"""A Plotly figure in plain data."""


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    """The first cell names the row."""
    caption: str = ""
    folded: bool = False
    """Whether only the caption shows until it is clicked."""


@dataclass(frozen=True)
class Section:
    id: str
    heading: str
    finding: str
    """What the section shows, in a sentence or two. The summary at the top of the report is made of these."""
    notes: Sequence[str] = ()
    """How to read the chart and the tables."""
    chart: Figure | None = None
    tables: Sequence[Table] = ()
