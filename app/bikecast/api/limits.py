"""What one request may ask of a worker. Each limit lies above real use; docs/api.md states them."""

from typing import NamedTuple

MEGABYTE = 2**20


class BodyLimit(NamedTuple):
    size: int
    values: int
    """Parsed, a value of two bytes takes a hundred, so the size alone does not bound memory."""


BODY = BodyLimit(16 * MEGABYTE, 500_000)
BULK_BODY = BodyLimit(128 * MEGABYTE, 6_000_000)
BODY_BYTES_IN_FLIGHT = 192 * MEGABYTE
BODY_PAUSE_SECONDS = 20
HEAD_BYTES = 64 * 1024

CELLS = 5_000_000
QUEUED_LARGE = 32
QUEUED_SMALL = 1024
QUEUE_SECONDS = 60
PINNED_VERSIONS = 4

# Below these, work takes less time than handing it to a thread does.
INLINE_BYTES = 64 * 1024
INLINE_CELLS = 2_000
# Work of up to this size does not wait behind a whole city.
SMALL_CELLS = 20_000
BATCH_CELLS = 10_000
CELLS_A_CLOSURE = 200
