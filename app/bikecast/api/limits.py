"""What one request may ask of a worker. Each limit lies above real use; docs/api.md states them."""

from typing import NamedTuple

from bikecast.errors import TooLargeError

MEGABYTE = 2**20


class BodyLimit(NamedTuple):
    """The most bytes and JSON values in one body."""

    size: int
    values: int
    """Parsed, a value of two bytes takes a hundred, so the size alone does not bound memory."""


BODY = BodyLimit(16 * MEGABYTE, 500_000)
BULK_BODY = BodyLimit(128 * MEGABYTE, 6_000_000)
BODY_BYTES_IN_FLIGHT = 192 * MEGABYTE
HEAD_BYTES = 64 * 1024
CONNECTIONS = 4096

# How long a client may take over a request's head, or fall behind the slowest pace with its body.
CLIENT_SECONDS = 20
IDLE_SECONDS = 75  # longer than load balancers keep a connection, so they never reuse one that is closing
SLOWEST_BYTES_A_SECOND = 16 * 1024
# An upload that has taken longer gives way to others once the memory for bodies is used up.
UPLOAD_SECONDS_WHEN_FULL = 2

# A cell is one hour of one station, or of the system.
CELLS = 5_000_000
QUEUED_LARGE = 32
QUEUED_SMALL = 1024
QUEUE_SECONDS = 60
PINNED_VERSIONS = 4

# Below these, work is done on the event loop: it takes less time than handing it to a thread does.
SMALL_BODY_BYTES = 64 * 1024
INLINE_CELLS = 2_000
# Work of up to this size does not wait behind a whole city.
SMALL_CELLS = 20_000
# A batch of this size runs without waiting for more.
BATCH_CELLS = 10_000
CELLS_A_CLOSURE = 200


def check_cells(cells: int) -> None:
    """Refuses an answer of more than CELLS numbers for each flow."""
    if cells > CELLS:
        raise TooLargeError(
            f"hours x stations x quantiles is {cells:,}, and the limit is {CELLS:,}; ask in parts", "hours"
        )
