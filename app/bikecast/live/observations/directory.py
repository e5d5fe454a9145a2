"""The stations of a model's observations: which were announced, and where each one's counts are kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bikecast.data.history import WHOLE_SYSTEM
from bikecast.data.system import Station, station_index
from bikecast.errors import TooLargeError
from bikecast.model.demand.request import MAX_STATIONS
from bikecast.model.demand.roster import with_announced


@dataclass(frozen=True)
class Directory:
    series: tuple[str, ...] = ()
    """The station at each position of an hour's cells. It only ever grows."""
    announced: tuple[Station, ...] = ()

    @cached_property
    def stations(self) -> tuple[Station, ...]:
        """In an order that does not depend on which came first."""
        unannounced = set(self.series) - set(station_index(self.announced)) - {WHOLE_SYSTEM}
        return (*self.announced, *(Station(station_id=station_id) for station_id in sorted(unannounced)))

    def names(self, trained: Sequence[Station]) -> set[str]:
        """Every id and alias that is in use."""
        return {*station_index(trained), *station_index(self.announced), *self.series, WHOLE_SYSTEM}

    def announce(self, rows: Iterable[Station]) -> "Directory":
        """Each row overwrites the fields that it names."""
        announced = {station.station_id: station for station in self.announced}
        for row in rows:
            before = announced.get(row.station_id, Station(station_id=row.station_id))
            announced[row.station_id] = before.model_copy(update=row.model_dump(exclude_unset=True, exclude_none=True))
        _check_size(len(announced), "stations")
        return Directory(self.series, tuple(announced[station_id] for station_id in sorted(announced)))

    def place(self, station_ids: Iterable[str], trained: Sequence[Station]) -> tuple["Directory", list[int]]:
        """The directory with a series for each id, and their positions. All names of a station share one series."""
        stations = with_announced(trained, self.announced)
        main_id = {name: stations[position].station_id for name, position in station_index(stations).items()}
        series, position_of = list(self.series), dict[str, int]()
        for position, name in enumerate(series):
            position_of.setdefault(main_id.get(name, name), position)
        positions = []
        for name in station_ids:
            if (station_id := main_id.get(name, name)) not in position_of:
                position_of[station_id] = len(series)
                series.append(station_id)
            positions.append(position_of[station_id])
        _check_size(len(series), "counts")
        return Directory(tuple(series), self.announced), positions


def _check_size(stations: int, field: str) -> None:
    if stations > MAX_STATIONS:
        raise TooLargeError(f"this would make {stations:,} stations; a model may have {MAX_STATIONS:,}", field)
