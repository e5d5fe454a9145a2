"""Which columns hold weather, in which units, and what their codes mean."""

import re

import numpy as np

from bikecast.data.arrays import Flags, Reals
from bikecast.data.history import Floats
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WEATHER_RANGES
from bikecast.importing import uci
from bikecast.importing.tables.cells import filled, matches, numbers, text
from bikecast.importing.tables.columns import Choices, Columns
from bikecast.importing.tables.headers import words
from bikecast.importing.tables.table import Rows, Table

# Each is matched against a header's words, joined by spaces, and may be followed by a unit.
_NAMES = {
    "temperature_c": r"(air |dry bulb )?(temp|temperature|temperatura|temperatur|lampotila"
    r"|tmp|t(?= 2 m| [cf]$))( 2 m)?",
    "precipitation_mm": r"(total )?(precip|precipitation|precipitacion|precipitations"
    r"|niederschlag|prcp)( amount| sum)?",
    "rain": r"rain|rain ?fall|rain 1 h|lluvia|pluie|regen",
    "showers": r"showers",
    "snowfall_cm": r"snow ?fall",
    "humidity_pct": r"((relative|rel) ?)?(humidity|hum|humedad|humidite|luftfeuchte)( relativa| relative)?( 2 m)?"
    r"|rhum|rh",
    "wind_kmh": r"(wind ?(speed|spd)?|wspd|viento|vent|windgeschwindigkeit)( 10 m)?",
    "cloud_pct": r"(total )?(clouds?( ?cover| all)?|cldc|nubosidad)",
    "condition": r"condition|weather ?code( wmo code)?|wmo code|coco",
}
WEATHER_ROLES = tuple(_NAMES)

Units = dict[str, tuple[float, float]]
"""A unit's words, to the scale and shift that give ours. The first is assumed if there is none."""
_LENGTHS: Units = {"mm|millimet(er|re)s": (1, 0), "cm": (10, 0), "in|inch|inches": (25.4, 0)}
_SHARES: Units = {"pct|percent|percentage": (1, 0)}
_UNITS: dict[str, Units] = {
    "temperature_c": {"c|celsius": (1, 0), "f|fahrenheit": (1 / 1.8, -32 / 1.8), "k|kelvin": (1, -273.15)},
    "precipitation_mm": _LENGTHS,
    "rain": _LENGTHS,
    "showers": _LENGTHS,
    "snowfall_cm": {"cm": (1, 0), "mm": (0.1, 0), "in|inch|inches": (2.54, 0)},
    "humidity_pct": _SHARES,
    "wind_kmh": {"km ?h|kph|kmph": (1, 0), "m ?s|mps": (3.6, 0), "mp ?h": (1.609344, 0), "kn|kts?|knots": (1.852, 0)},
    "cloud_pct": _SHARES | {"oktas?": (12.5, 0)},
    "condition": {},
}
_WATER_MM_IN_A_CM_OF_SNOW = 10 / 7

# In the order of CONDITIONS.
_WMO_CODES = (
    (0, 1, 2),
    (3, 45, 48),
    (51, 53, 55, 56, 57, 61, 66, 71, 77, 80, 85),
    (63, 65, 67, 73, 75, 81, 82, 86, 95, 96, 97, 99),
)
_METEOSTAT_CODES = (
    (1, 2, 3),
    (4, 5, 6, 23, 27),
    (7, 10, 12, 14, 17, 19, 21),
    (8, 9, 11, 13, 15, 16, 18, 20, 22, 24, 25, 26),
)
_CONDITION_WORDS = (
    "clear|sunny|fair",
    "cloud|overcast|fog|mist|haze",
    "rain|drizzle|shower|snow|sleet|wintry",
    "heavy.(rain|snow|shower)|storm|thunder",
)
_UCI_CODES = ((1,), (2,), (3,), (4,))


def _plain(header: str) -> str:
    # The degree sign in each of its damaged forms would otherwise leave a letter behind.
    return " ".join(words(re.sub("Â°|¬∞|º|(?i:deg(rees)?)", " ", header)))


class WeatherColumns(Columns):
    def __init__(self, table: Table, choices: Choices, among_counts: bool = False) -> None:
        self._is_uci = uci.is_uci(table)
        super().__init__(table, WEATHER_ROLES, {**uci.COLUMNS, **choices} if self._is_uci else choices)
        for role, name in _NAMES.items():
            pattern = rf"({name})( in)?( ({'|'.join(_UNITS[role])}))?"
            found = [header for header in table.headers if re.fullmatch(pattern, _plain(header))]
            if role == "condition" and among_counts:  # such tables have codes of their own making
                found = [header for header in found if self.holds(header, "(?i)^(clear|cloudy|(light|heavy).rain)$")]
            if found and role not in self and found[0] not in self.values():
                self[role] = found[0]
        if "precipitation_mm" in self:
            self.pop("rain", None)
            self.pop("showers", None)

    @property
    def is_meteostat(self) -> bool:
        return len({"rhum", "prcp", "wspd", "coco", "dwpt"} & set(map(_plain, self.table.headers))) >= 3

    @property
    def is_open_meteo(self) -> bool:
        above = [_plain(cell) for row in self.table.preamble for cell in row]
        telling = r"temperature 2 m|.* 10 m|.*wmo code|relative ?humidity 2 m"
        return "utc offset seconds" in above or any(re.match(telling, _plain(header)) for header in self.table.headers)

    def read(self, rows: Rows, used: Flags) -> Floats:
        """rows x WEATHER_COLUMNS, in our units."""
        found = {role: self._column(role, rows, used) for role in self}
        if parts := [found[role] for role in ("rain", "showers") if role in found]:
            snow = found.get("snowfall_cm", 0) if self.is_open_meteo else 0
            found["precipitation_mm"] = sum(parts) + _WATER_MM_IN_A_CM_OF_SNOW * np.nan_to_num(snow)
        unknown = np.full(len(rows), np.nan)
        return np.stack([found.get(column, unknown) for column in WEATHER_COLUMNS], axis=1).round(4).astype(np.float32)

    def _column(self, role: str, rows: Rows, used: Flags) -> Reals:
        header = self[role]
        if role == "condition":
            return self._conditions(rows, header, used)
        scale, shift = self._unit(role, header)
        values = rows.numbers(header, used) * scale + shift
        if role == "humidity_pct":
            values[values == 0] = np.nan  # air is never so dry; a dead sensor says 0
        if role in ("humidity_pct", "cloud_pct") and scale == 1 and not re.search("%|pct", header.lower()):
            sample = np.nan_to_num(numbers(self.table.sample[header]))
            values *= 100 if sample.max(initial=0) <= 1 and (sample % 1).any() else 1
        low, high = WEATHER_RANGES.get(role, WEATHER_RANGES["precipitation_mm"])
        hint = "leave unknown values blank, and name any other unit in the header, as in 'temperature (°F)'"
        rows.refuse(header, used & ((values < low) | (values > high)), f"is outside {low} to {high} as {role}; {hint}")
        return values

    def _unit(self, role: str, header: str) -> tuple[float, float]:
        if self._is_uci and role in uci.UNITS:
            return uci.UNITS[role]
        plain = _plain(header).replace("cldc", "cloud oktas")
        return next((unit for names, unit in _UNITS[role].items() if re.search(rf" ({names})$", plain)), (1, 0))

    def _conditions(self, rows: Rows, header: str, used: Flags) -> Reals:
        if _plain(header) == "condition" or not self.holds_numbers(header):
            said = [matches(text(rows[header]), f"(?i){pattern}") for pattern in _CONDITION_WORDS]
            values = np.select(said[::-1], range(len(CONDITIONS))[::-1], np.nan)
            rows.refuse(
                header, used & np.isnan(values) & filled(rows[header]), f"is not one of {', '.join(CONDITIONS)}"
            )
            return values
        codes = rows.numbers(header, used)
        meanings = _UCI_CODES if self._is_uci else _METEOSTAT_CODES if _plain(header) == "coco" else _WMO_CODES
        return np.select([np.isin(codes, group) for group in meanings], range(len(CONDITIONS)), np.nan)
