"""The units that `--unit` and headers name: of weather, of its condition's codes, and of a trip's duration."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from bikecast.errors import InvalidInputError
from bikecast.importing.options import parse_roles
from bikecast.importing.tables.headers import words


@dataclass(frozen=True)
class Unit:
    name: str
    spellings: str
    """A pattern for its words, in lower case and joined by spaces."""
    scale: float = 1
    shift: float = 0
    """A value times `scale`, plus `shift`, is in the data set's unit."""
    codes: tuple[Iterable[int], ...] = ()
    """For a code table: the codes of each of CONDITIONS."""


CELSIUS = Unit("C", "c|celsius")
FAHRENHEIT = Unit("F", "f|fahrenheit", 1 / 1.8, -32 / 1.8)
KELVIN = Unit("K", "k|kelvin", 1, -273.15)
MILLIMETRES = Unit("mm", "mm|millimet(er|re)s")
INCHES = Unit("in", "in|inch|inches", 25.4)
KMH = Unit("km/h", "km ?h|kph|kmph")
METRES_A_SECOND = Unit("m/s", "m ?s|mps", 3.6)
MPH = Unit("mph", "mp ?h", 1.609344)
KNOTS = Unit("kn", "kn|kts?|knots", 1.852)
PERCENT = Unit("%", "pct|percent|percentage")
FRACTION = Unit("fraction", "fraction", 100)
OKTAS = Unit("oktas", "oktas?", 12.5)
WORDS = Unit("words", "words")
WMO_CODES = Unit(
    "wmo",
    "wmo( ?code)?",
    codes=(
        (0, 1, 2),
        (3, 45, 48),
        (51, 53, 55, 56, 57, 61, 66, 71, 77, 80, 85),
        (63, 65, 67, 73, 75, 81, 82, 86, 95, 96, 97, 99),
    ),
)
METEOSTAT_CODES = Unit(
    "meteostat",
    "meteostat",
    codes=(
        (1, 2, 3),
        (4, 5, 6, 23, 27),
        (7, 10, 12, 14, 17, 19, 21),
        (8, 9, 11, 13, 15, 16, 18, 20, 22, 24, 25, 26),
    ),
)
UCI_CODES = Unit("uci", "uci|kaggle", codes=((1,), (2,), (3,), (4,)))

_DEPTHS = (MILLIMETRES, Unit("cm", "cm", 10), INCHES)
# The first of each is the data set's own, and is taken where nothing names another.
UNITS = {
    "temperature_c": (CELSIUS, FAHRENHEIT, KELVIN),
    "precipitation_mm": _DEPTHS,
    "snowfall_cm": (Unit("cm", "cm"), Unit("mm", "mm", 0.1), Unit("in", INCHES.spellings, 2.54)),
    "humidity_pct": (PERCENT, FRACTION),
    "wind_kmh": (KMH, METRES_A_SECOND, MPH, KNOTS),
    "cloud_pct": (PERCENT, FRACTION, OKTAS),
    "condition": (WORDS, WMO_CODES, METEOSTAT_CODES, UCI_CODES),
    "duration": (
        Unit("s", "s|secs?|seconds"),
        Unit("ms", "ms|millis|milliseconds", 0.001),
        Unit("min", "mins?|minutes", 60),
        Unit("h", "h|hrs?|hours?", 3600),
    ),
}
PRECIPITATION_PARTS = ("rain", "showers", "melted_snow")


def quantity(role: str) -> str:
    """Returns the data set's column that a role goes into."""
    return "precipitation_mm" if role in PRECIPITATION_PARTS else role


def plain(header: str) -> str:
    """Returns a header's words, joined by spaces."""
    # A degree sign that was read in another encoding would leave a letter behind.
    spelled = re.sub(r"([^\x00-\x7f]+|(?i:deg(rees)?))[ _]?(?=(?i:[cfk]|celsius|fahrenheit)\b)", " ", header)
    return " ".join(words(spelled.replace("%", " pct").replace("°", " degrees")))


def glued(header: str) -> str:
    """Returns a header's words with nothing between them, since some files spell them so."""
    return plain(header).replace(" ", "")


def unit_names(role: str) -> str:
    return ", ".join(unit.name for unit in UNITS[quantity(role)])


def parse_units(options: Iterable[str]) -> dict[str, Unit]:
    """Returns the unit that `--unit` gives each of the data set's columns."""
    units = {}
    for role, name in parse_roles("--unit", options, (*UNITS, *PRECIPITATION_PARTS)):
        fitting = [unit for unit in UNITS[quantity(role)] if re.fullmatch(unit.spellings, plain(name))]
        if not fitting:
            raise InvalidInputError(f"--unit {role}={name}: {role} takes {unit_names(role)}")
        units[quantity(role)] = fitting[0]
    return units
