from bikecast.data.station_ids import restore_ids


def test_damaged_ids_are_restored_only_where_that_is_certain():
    known = ["128", "094", "5379.10", "07", "007", "13.0"]
    given = ["128.0", "94", "5379.1", "7", "13.0", '="094x"', "200.0"]
    assert list(restore_ids(given, known).values()) == ["128", "094", "5379.10", "7", "13.0", "094x", "200"]
    assert restore_ids(["094", "94"], known) == {"094": "094", "94": "94"}
