"""Hours whose counts a forecast leaves out, because they cannot be true."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, TypedDict

from pydantic import Field

from bikecast.clock import Clock

Reason = Literal["too_few", "too_many", "shifted"]


class Doubt(NamedTuple):
    hour: int
    reason: Reason


class DoubtedHour(TypedDict):
    """An hour whose counts neither weather nor calendar can explain. Forecasts leave it out."""

    time: Annotated[str, Field(json_schema_extra={"format": "date-time"})]
    reason: Annotated[
        Reason, Field(description="`shifted` counts fit another hour, as UTC sent without an offset does.")
    ]


def doubt_documents(clock: Clock, doubts: Iterable[Doubt]) -> list[DoubtedHour]:
    """The doubts as answers list them."""
    return [DoubtedHour(time=clock.iso(doubt.hour), reason=doubt.reason) for doubt in doubts]
