"""What an import understood, in the words that it prints."""

from collections.abc import Iterable, Mapping

_EXAMPLES = 5
_TOPICS = ("Columns", "Skipped", "Period", "Trips", "Rows", "Counts", "Stations", "Gaps", "Weather")


class Report:
    def __init__(self) -> None:
        self._topics: dict[str, list[str]] = {topic: [] for topic in _TOPICS}

    def add(self, topic: str, line: str) -> None:
        self._topics[topic].append(line)

    def add_counts(self, topic: str, verb: str, counts: Mapping[str, int]) -> None:
        for reason, count in counts.items():
            if count:
                self.add(topic, f"{count:,} {verb}: {reason}")

    def add_list(self, topic: str, what: str, items: Iterable[str]) -> None:
        if listed := list(items):
            self.add(topic, f"{what} ({len(listed):,}): {some_of(listed)}")

    def __str__(self) -> str:
        lines = [
            f"{'' if position else topic:<9} {line}"
            for topic, lines in self._topics.items()
            for position, line in enumerate(lines)
        ]
        # Names from a file must not send commands to the terminal.
        return "\n".join("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)


def some_of(items: list[str], limit: int = _EXAMPLES) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
