"""A stand-in for Open-Meteo's forecast API, with synthetic weather."""

from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

STEADY = {"relative_humidity_2m": 60, "wind_speed_10m": 9, "cloud_cover": 40, "snowfall": 0}


class OpenMeteo:
    """The temperature is the hour of the day in GMT, and 5 mm fall between 13:00 and 14:00, or in `rainy_hours`."""

    def __init__(self, key=None, rainy_hours=None):
        self.key, self.rainy_hours, self.asked = key, rainy_hours, []

    def __call__(self, target):
        address = urlsplit(target)
        query = dict(parse_qsl(address.query))
        self.asked.append(query)
        past, ahead = int(query.get("past_days", 0)), int(query.get("forecast_days", 7))
        if address.path != "/v1/forecast":
            return 404, {"error": True, "reason": "Not Found"}
        if query.get("apikey") != self.key:
            return 400, {"error": True, "reason": f"The supplied API key {query.get('apikey')} is invalid"}
        if past > 92 or ahead > 16 or query.get("timezone", "GMT") != "GMT":
            return 400, {"error": True, "reason": "Parameter out of range"}
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        times = [today + timedelta(hours=hour) for hour in range(-24 * past, 24 * ahead)]
        known = {name: [value] * len(times) for name, value in STEADY.items()}
        known["temperature_2m"] = [time.hour for time in times]
        known["precipitation"] = [5.0 * self.rains(int(time.timestamp()) // 3600 - 1) for time in times]
        hourly = {name: known[name] for name in query["hourly"].split(",")}
        return 200, {
            "utc_offset_seconds": 0,
            "hourly": {"time": [f"{time:%Y-%m-%dT%H:%M}" for time in times], **hourly},
        }

    def rains(self, hour):
        return hour % 24 == 13 if self.rainy_hours is None else hour in self.rainy_hours
