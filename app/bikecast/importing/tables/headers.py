"""What a header means. Its words are looked up one by one, so their order, case and spacing do not matter."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

_VOCABULARY = {
    "start": "start started starting strt begin began from origin orig source src departure depart departed dep"
    " checkout pickup unlock unlocked unplug undock retiro origen inicio salida desenganche debut emprunt abfahrt"
    " beginn von ausleihe lahto avgang fra partenza inizio prelievo origem retirada inicial vertrek wynajmu 대여",
    "end": "end ended ending stop stopped finish finished to until destination dest arrival arrive arrived arr return"
    " returned checkin dropoff lock locked plug arribo destino fin final llegada enganche devolucion arrivee retour"
    " ende ziel bis nach ankunft ruckgabe rueckgabe palautus paluu slutt slut til ankomst arrivo fine fim chegada"
    " devolucao aankomst eind zwrotu 반납",
    "rental": "rent rental rented hire hired lease loan",
    "trip": "trip ride journey booking viaje recorrido trajet fahrt viagem matka tur route",
    "station": "station stations statn stn sta terminal kiosk hub estacion cicloestacion estacao stazione stasjon"
    " asema aseman stacja stacji emplacement 대여소",
    "place": "dock docking zone place location site stand rack point standort",
    "id": "id ids identifier code key pk uid uuid ref codigo tunnus",
    "number": "number num no nr nbr numero nummer numer n 번호",
    "name": "name names label title nombre nom nome nimi navn namn naam nazwa 명",
    "latitude": "latitude lat latitud breitengrad breite",
    "longitude": "longitude lon lng long longitud langengrad laengengrad",
    "time": "time timestamp datetime ts when period interval zeit zeitpunkt aika tid tidspunkt tijd 일시",
    "date": "date dt dteday fecha datum data dato paiva",
    "hour": "hour hr hours hh hora heure stunde uhrzeit ora tunti",
    "day": "day dia jour tag",
    "month": "month mes mois monat",
    "year": "year ano annee jahr",
    "utc": "utc gmt",
    "duration": "duration length elapsed travel duracion duree dauer kesto varighet durata duracao",
    "milliseconds": "ms millis milliseconds",
    "seconds": "s sec secs seconds segundos",
    "minutes": "min mins minutes minutos",
    "bike": "bike bikes bicycle bicycles cycle cycles vehicle"
    " bici bicicleta bicicletas velo velos rad fahrrad roweru 자전거",
    "departures": "departures starts pickups checkouts unlocks outflow outgoing out outbound taken retiros salidas"
    " departs abfahrten ausleihen lahdot",
    "arrivals": "arrivals ends returns dropoffs checkins inflow incoming inbound arribos llegadas devoluciones"
    " arrivees retours ankunfte ruckgaben palautukset",
    "count": "count counts cnt total trips rides rentals hires journeys demand ridership usage volume viajes"
    " alquileres usos trajets fahrten anzahl viagens",
    "capacity": "capacity docks dpcapacity slots racks stands spaces bays capacidad capacite kapazitat kapasiteet",
    "aliases": "aliases alias short legacy",
    "open": "functioning open operating operational",
    "": "the of at on in de del la le du des d local details ciclo hourly per all",
}
_MEANINGS = {
    unicodedata.normalize("NFKD", word): meaning for meaning, words in _VOCABULARY.items() for word in words.split()
}
_PHRASES = re.compile(r"\b(check|pick|drop) (out|in|up|off)\b")


@dataclass(frozen=True)
class Meaning:
    known: frozenset[str]
    unknown: int
    """How many words say something else, as `description` does in `start_station_description`."""
    side: str | None
    """`start` or `end`."""

    def has(self, *meanings: str) -> bool:
        return not self.known.isdisjoint(meanings)

    def only(self, *meanings: str) -> bool:
        return not self.unknown and self.known <= {*meanings}


def words(header: str) -> list[str]:
    """Returns a header's words, in lower case and without accents."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", plain)
    return _PHRASES.sub(r"\1\2", " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))).split()


@cache
def meaning(header: str) -> Meaning:
    parts = [part for word in words(header) if not word.isdigit() for part in _unglued(word) or [word]]
    known = [_MEANINGS[part] for part in parts if _MEANINGS.get(part)]
    sides = [found for found in known if found in ("start", "end")] or ["start"] * ("rental" in known)
    unknown = sum(part not in _MEANINGS for part in parts)
    return Meaning(frozenset(known) - {"start", "end"}, unknown, sides[0] if sides else None)


@cache
def _unglued(word: str) -> tuple[str, ...]:
    """Returns the fewest known words that spell `startstationid`, if any do."""
    if word in _MEANINGS:
        return (word,)
    splits = [
        (word[:cut], *rest)
        for cut in range(2, min(len(word) - 1, 16))
        if word[:cut] in _MEANINGS and (cut > 2 or word[:cut] in ("id", "to")) and (rest := _unglued(word[cut:]))
    ]
    return min(splits, key=len, default=())
