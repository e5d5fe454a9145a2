"""What an import understood, in the words that it prints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from bikecast.importing.tables.table import Table

if TYPE_CHECKING:
    from bikecast.importing.tables.columns import ColumnRoles

_EXAMPLES = 5
_MOST_HEADERS = 200
_TOPICS = (
    "Columns",
    "Skipped",
    "Period",
    "Trips",
    "Rows",
    "Counts",
    "Stations",
    "Gaps",
    "Weather",
    "Missing",
    "Earlier",
)


class ImportReport:
    def __init__(self) -> None:
        self._topics: dict[str, list[str]] = {topic: [] for topic in _TOPICS}
        self._layouts: dict[str, dict[tuple[str, ...], list[str]]] = {topic: {} for topic in _TOPICS}

    def add(self, topic: str, line: str) -> None:
        self._topics[topic].append(line)

    def add_counts(self, topic: str, verb: str, counts: Mapping[str, int]) -> None:
        for reason, count in counts.items():
            if count:
                self.add(topic, f"{count:,} {verb}: {reason}")

    def add_list(self, topic: str, what: str, items: Iterable[str]) -> None:
        if listed := list(items):
            self.add(topic, f"{what} ({len(listed):,}): {some_of(listed)}")

    def add_layout(self, topic: str, table: Table, columns: Sequence[ColumnRoles], notes: Sequence[str] = ()) -> None:
        """Says how a table was read. Tables that were read alike share an entry."""
        lines = [", ".join(roles.describe() for roles in columns if roles), *notes]
        used = {header for roles in columns for header in roles.values()}
        if unused := [repr(header[:60]) for header in table.headers if header not in used]:
            lines.append(f"columns not used ({len(unused):,}): {some_of(unused, _MOST_HEADERS)}")
        if table.encoding:
            lines.append(f"encoding: {table.encoding}" + " (see --encoding)" * (not table.encoding.startswith("utf")))
        self._layouts[topic].setdefault(tuple(lines), []).append(table.name)

    def __str__(self) -> str:
        lines = []
        for topic, facts in self._topics.items():
            said = []
            for layout, names in self._layouts[topic].items():
                said += [f"{some_of(names, 1)}:", *(f"  {line}" for line in layout)]
            lines += [f"{'' if position else topic:<9} {line}" for position, line in enumerate(said + facts)]
        # Names from a file must not send commands to the terminal.
        return "\n".join("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)


def some_of(items: list[str], limit: int = _EXAMPLES) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
