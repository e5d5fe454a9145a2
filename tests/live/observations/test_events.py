from dataclasses import replace

import pytest

from bikecast.data.events import Event
from bikecast.errors import TooLargeError
from bikecast.live.observations.event_rows import MAX_KINDS
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.conftest import END
from tests.demand import at, tell

MATCH = Event("cup", "match", END * 3600, (END + 3) * 3600, ("101", "102"), 80)


@pytest.fixture(scope="module")
def model(trained_store):
    return load(Store(trained_store).read("town"))


def test_another_worker_sees_an_event_come_change_and_go(connect, url, model):
    one, other = connect(url), connect(url)
    view = other.of(model)
    for event in (MATCH, replace(MATCH, stations=None, extra_trips=None)):
        revision = view.revision
        one.put_event(model, event)
        other.refresh()
        assert view.events() == other.events("town", model.identity) == (event,)
        assert view.revision > revision
    assert one.delete_event(model, "cup") == event
    assert one.delete_event(model, "cup") is None
    other.refresh()
    assert view.events() == ()


def test_an_event_that_is_sent_again_keeps_the_hour_from_which_it_was_known(observations, model):
    tell(observations, model, complete_hours=[at(END)])
    observations.put_event(model, MATCH)
    tell(observations, model, complete_hours=[at(END + 5)])
    observations.put_event(model, MATCH)
    assert observations.of(model).events() == (replace(MATCH, known_from=END + 1),)


def test_a_stations_opening_is_a_closure_until_then(observations, model):
    for opens in (END + 24, END + 48):
        tell(observations, model, stations=[{"station_id": "900", "opens": at(opens)}])
    (closure,) = observations.of(model).events()
    assert (closure.id, closure.kind, closure.stations) == ("opening-900", "closure", ("900",))
    assert closure.until == (END + 48) * 3600


def test_one_kind_too_many_is_refused_and_loses_nothing(observations, model):
    for number in range(MAX_KINDS):
        observations.put_event(model, replace(MATCH, id=str(number), kind=str(number)))
    with pytest.raises(TooLargeError, match="50 kinds"):
        observations.put_event(model, MATCH)
    assert len(observations.of(model).events()) == MAX_KINDS
