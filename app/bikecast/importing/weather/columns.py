"""Which columns hold weather, in which units, and what their codes mean."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bikecast.data.arrays import Flags, Reals
from bikecast.data.hourly_weather import Weather
from bikecast.data.weather import CONDITIONS, WEATHER_COLUMNS, WEATHER_RANGES
from bikecast.errors import InvalidInputError
from bikecast.importing import units
from bikecast.importing.tables.cells import filled, matches, numbers, text
from bikecast.importing.tables.columns import Choices, ColumnRoles
from bikecast.importing.tables.table import SAMPLE_ROWS, Rows, Table
from bikecast.importing.units import PRECIPITATION_PARTS, UNITS, Unit, glued, plain, quantity, unit_names
from bikecast.importing.weather.publishers import OPENWEATHER, publisher_of

# Each is matched against a header's words, run together, and may be followed by a unit.
_NAMES = {
    "temperature_c": "(air|drybulb)?(temp|temperatur[ea]?|lampotila|tmp|t(?=2m|[cf]$))(2m)?(degrees)?",
    "precipitation_mm": "(total)?(precip|precipitation|precipitacion|precipitations|niederschlag|prcp)(amount|sum)?",
    "rain": "rain|rainfall|rain1h|lluvia|pluie|regen",
    "showers": "showers",
    "melted_snow": "snow1h",
    "snowfall_cm": "snowfall",
    "humidity_pct": "(relative|rel)?(humidity|hum|humedad|humidite|luftfeuchte)(relativa|relative)?(2m)?|rhum|rh",
    "wind_kmh": "(wind(speed|spd)?|wspd|viento|vent|windgeschwindigkeit)(10m)?",
    "cloud_pct": "(total)?(clouds?(cover|all)?|cldc|nubosidad)",
    "condition": "condition|weathercode|wmocode|coco|weathersit",
}
WEATHER_ROLES = tuple(_NAMES)
# In the order of CONDITIONS.
_CONDITION_WORDS = (
    "clear|sunny|fair",
    "cloud|overcast|fog|mist|haze|smoke|dust",
    "rain|drizzle|shower|snow|sleet|wintry",
    "heavy.(rain|snow|shower)|storm|thunder|squall",
)
# Weather stations write T for a trace, M or * for a missing value, and an s after a suspect one.
_STATION_MARKS = ((r"^T$", "0"), (r"^(M|\*)$", ""), (r"(\d)s$", r"\1"))
_WATER_MM_IN_A_CM_OF_SNOW = 10 / 7
_IMPERIAL_ROLES = ("precipitation_mm", *PRECIPITATION_PARTS, "snowfall_cm", "wind_kmh")
ASSUMED, FROM_VALUES, FROM_HEADER, FROM_OPTION = "assumed", "from its values", "from its header", "from --unit"


@dataclass(frozen=True)
class ChosenUnit:
    unit: Unit
    reason: str


class WeatherColumns(ColumnRoles):
    def __init__(self, table: Table, choices: Choices, among_counts: bool = False) -> None:
        super().__init__(table, WEATHER_ROLES, choices)
        self.publisher = publisher_of(table)
        self.units: dict[str, ChosenUnit] = {}
        for role in _NAMES:
            any_unit = "|".join(unit.spellings for unit in UNITS[quantity(role)])
            found = [header for header in table.headers if _is_named(header, role, f"{any_unit}|")]
            if role == "condition" and among_counts and role not in self.publisher.units:
                # Such tables have codes of their own making.
                found = [header for header in found if self.holds(header, "(?i)^(clear|cloudy|(light|heavy).rain)$")]
            if found and role not in choices and found[0] not in self.values():
                self[role] = found[0]
        if "precipitation_mm" in self:
            for part in PRECIPITATION_PARTS:
                self.pop(part, None)

    def choose_units(self, given: Mapping[str, Unit]) -> None:
        """Settles each column's unit: by its header, else by `--unit`, else by the publisher, else the data set's."""
        self.units = {role: self._unit(role, given) for role in self}
        temperature = self.units.get("temperature_c")
        if temperature is None or temperature.unit is units.KELVIN:
            return
        # Services export in several systems of units, and the temperature shows which one a file has.
        is_imperial = temperature.unit is units.FAHRENHEIT
        is_unusual = temperature.unit is not self.publisher.units.get("temperature_c", temperature.unit)
        is_other_export = is_unusual and (is_imperial or temperature.reason != FROM_HEADER)
        for role in _IMPERIAL_ROLES:
            if role not in self or self.units[role].reason in (FROM_HEADER, FROM_OPTION):
                continue
            is_guess = self.units[role].reason == ASSUMED and self[role].lower() != role
            if (is_other_export or (is_imperial and is_guess)) and self._holds_amounts(role):
                raise InvalidInputError(
                    f"{self.table.name}: the temperature is in {temperature.unit.name}, so the unit of {self[role]!r}"
                    f" is in doubt; add --unit {quantity(role)}=UNIT, one of {unit_names(role)}"
                )

    def describe(self) -> str:
        parts = (
            f"{role}={self[role]!r} in {chosen.unit.name} ({chosen.reason})" for role, chosen in self.units.items()
        )
        return ", ".join(parts)

    def advice(self, role: str) -> str:
        """Returns how to correct a column's unit."""
        chosen = self.units[role]
        if chosen.reason == FROM_HEADER:
            return f"its header says {chosen.unit.name}: take that out of the header, and use --unit"
        others = [unit.name for unit in UNITS[quantity(role)] if unit != chosen.unit]
        return f"it was read as {chosen.unit.name}: name its unit, as in --unit {quantity(role)}={' or '.join(others)}"

    def read(self, rows: Rows, used: Flags) -> pd.DataFrame:
        """Returns the `used` rows, with a column for each role, in the data set's units."""
        columns = {
            role: self._conditions(rows, used) if role == "condition" else self._amounts(role, rows, used)
            for role in self
        }
        return pd.DataFrame(columns)[used]

    def finish(self, readings: pd.DataFrame, notes: list[str]) -> Weather:
        """Turns all that `read` gave for the table, indexed by hour, into weather. Adds its guesses to `notes`."""
        has_others = not readings.columns.isin(["precipitation_mm", *PRECIPITATION_PARTS]).all()
        readings = readings.dropna(how="all") if has_others else readings.copy()
        for role in sorted(self.keys() & {"precipitation_mm", *PRECIPITATION_PARTS, "snowfall_cm"}):
            amounts = readings[role]
            is_ever_wet = amounts.notna().any() or self.publisher is OPENWEATHER
            if is_ever_wet and amounts.isna().any() and not (amounts == 0).any():
                readings[role] = amounts.fillna(0)
                notes.append(f"{self[role]!r} is never 0, so its blanks are dry hours")
        if parts := [role for role in PRECIPITATION_PARTS if role in self]:
            readings["precipitation_mm"] = readings[parts].sum(axis=1, min_count=1)
            if "snowfall_cm" in self and "melted_snow" not in self:
                notes.append("precipitation is the rain and the snowfall's water together")
                readings["precipitation_mm"] += _WATER_MM_IN_A_CM_OF_SNOW * readings["snowfall_cm"].fillna(0)
        values = readings.reindex(columns=WEATHER_COLUMNS).round(4).to_numpy(np.float32)
        return Weather.of(readings.index.to_numpy(np.int64), values)

    def _unit(self, role: str, given: Mapping[str, Unit]) -> ChosenUnit:
        header, column = self[role], quantity(role)
        if role == "condition" and not self.holds_numbers(header) and not self.is_blank(header):
            return ChosenUnit(units.WORDS, FROM_VALUES)
        # The data set's own names, such as temperature_c, are often put on columns without converting them.
        for unit in UNITS[column] if header.lower() != role else ():
            if _is_named(header, role, unit.spellings) or re.search(rf"(^| )({unit.spellings})$", plain(header)):
                return ChosenUnit(unit, FROM_HEADER)
        if column in given:
            return ChosenUnit(given[column], FROM_OPTION)
        sample = np.nan_to_num(numbers(self.table.sample[header]))
        has_fractions = bool((sample % 1).any())
        usual = self.publisher.units.get(column) if header.lower() != column else None
        if usual is units.FAHRENHEIT and has_fractions:  # weather stations report whole degrees Fahrenheit
            return ChosenUnit(units.CELSIUS, FROM_VALUES)
        if usual:
            return ChosenUnit(usual, f"as {self.publisher.name} writes it")
        if units.FRACTION in UNITS[column] and header.lower() != role and has_fractions and sample.max() <= 1:
            return ChosenUnit(units.FRACTION, FROM_VALUES)
        return ChosenUnit(units.WMO_CODES if role == "condition" else UNITS[column][0], ASSUMED)

    def _holds_amounts(self, role: str) -> bool:
        """Says whether the unit matters. In a short table of zeros it does not."""
        sample = self.table.sample[self[role]]
        return bool(np.nan_to_num(numbers(sample)).any()) or len(sample) >= SAMPLE_ROWS

    def _amounts(self, role: str, rows: Rows, used: Flags) -> Reals:
        header, unit = self[role], self.units[role].unit
        if (np.isnan(numbers(rows[header])) & used).any():
            cells = text(rows[header])
            for mark, meaning in _STATION_MARKS:
                cells = pc.replace_substring_regex(cells, mark, meaning)
            rows = replace(rows, columns={header: cells})
        values = rows.numbers(header, used) * unit.scale + unit.shift
        if role == "humidity_pct":
            values[values == 0] = np.nan  # air is never so dry; a dead sensor says 0
        low, high = WEATHER_RANGES[quantity(role)]
        cause = f"is outside {low} to {high} as {role}; {self.advice(role)}. Leave unknown values blank"
        rows.refuse(header, used & ((values < low) | (values > high)), cause)
        return values

    def _conditions(self, rows: Rows, used: Flags) -> Reals:
        header, chosen = self["condition"], self.units["condition"]
        way_out = "or leave the column out with --column condition="
        if chosen.unit is units.WORDS:
            said = [matches(text(rows[header]), f"(?i){pattern}") for pattern in _CONDITION_WORDS]
            cause = f"is not one of {', '.join(CONDITIONS)}; correct it, {way_out}"
        else:
            codes = rows.numbers(header, used)
            said = [np.isin(codes, list(group)) for group in chosen.unit.codes]
            advice = f"name the code table with --unit condition=wmo, meteostat or uci, {way_out}"
            cause = f"is not a weather code of the table {chosen.unit.name}; {advice}"
            # Every table has the codes 1 to 3, and they mean other things in each.
            if chosen.reason == ASSUMED and np.isin(codes[used & ~np.isnan(codes)], (1, 2, 3)).all():
                rows.refuse(header, used & ~np.isnan(codes), f"means other weather in each code table; {advice}")
        values = np.select(said[::-1], range(len(CONDITIONS))[::-1], np.nan)
        rows.refuse(header, used & np.isnan(values) & filled(rows[header]), cause)
        return values


def _is_named(header: str, role: str, unit: str) -> bool:
    """Says whether a header is a name of the role, followed by what the pattern `unit` matches."""
    return bool(re.fullmatch(rf"(hourly)?({_NAMES[role]})(in)?({unit})", glued(header)))
