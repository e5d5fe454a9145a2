"""Lets one step of a long job work on the next batch while the following step has this one."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

_ITEMS_AHEAD = 3


def ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yields the same items, while another thread already makes the next ones."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(_ITEMS_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
