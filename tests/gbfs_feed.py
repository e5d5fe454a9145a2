"""A stand-in for an operator's GBFS feed, with synthetic stations."""

import time
from collections import Counter
from datetime import UTC, datetime
from urllib.parse import urlsplit

VERSIONS = ("1.0", "2.3", "3.0")


class GbfsFeed:
    """`stations` maps a trip id to (bikes, free docks). As at Lyft, that id is the feed's `short_name`."""

    def __init__(self, stations, version="2.3", ttl=0):
        self.stations, self.version, self.ttl = stations, version, ttl
        self.url, self.age, self.silence, self.faults, self.asked = "", 0, 0, {}, Counter()
        self.extra, self.requests = {}, []  # the `data` of further documents by name; for `fake_server` to fill

    def __call__(self, target):
        name = urlsplit(target).path.strip("/").removesuffix(".json")
        self.asked[name] += 1
        if name in self.faults:
            return self.faults[name]()
        return 200, self._document(self.extra[name]) if name in self.extra else getattr(self, name)()

    def gbfs(self):
        names = "station_information", "station_status", *self.extra
        feeds = {"feeds": [{"name": name, "url": f"{self.url}/{name}.json"} for name in names]}
        return self._document(feeds if self.version == "3.0" else {"fr": feeds})

    def station_information(self):
        rows = [
            {"station_id": f"gbfs-{name}", "name": self._text(f"Rue {name}"), "short_name": self._text(name)}
            | {"lat": 40 + number / 500, "lon": -76, "capacity": 99}
            for number, name in enumerate(self.stations)
        ]
        return self._document({"stations": rows})

    def station_status(self):
        count = "num_vehicles_available" if self.version == "3.0" else "num_bikes_available"
        flags = dict.fromkeys(("is_installed", "is_renting", "is_returning"), 1 if self.version == "1.0" else True)
        rows = [
            {"station_id": f"gbfs-{name}", count: bikes, "num_docks_available": docks}
            | {"last_reported": self._ago(self.age + self.silence), **flags}
            for name, (bikes, docks) in self.stations.items()
        ]
        return self._document({"stations": rows})

    def _document(self, data):
        return {"last_updated": self._ago(self.age), "ttl": self.ttl, "data": data}

    def _text(self, text):
        return [{"text": text, "language": "fr"}] if self.version == "3.0" else text

    def _ago(self, seconds):
        moment = int(time.time() - seconds)
        return datetime.fromtimestamp(moment, UTC).isoformat() if self.version == "3.0" else moment
