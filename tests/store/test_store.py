import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from bikecast.errors import DamagedVersionError, InvalidInputError, NotFoundError, UnavailableError
from bikecast.store import store as store_module
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.store.write_key import write_key


def test_a_new_version_is_not_current_until_it_is_promoted(store):
    assert (store.versions("town"), store.current("town")) == (["1", "2", "3"], "2")
    assert store.read("town").files == {"model.pt": b"weights 2"}
    store.add("city", {}, {})
    with pytest.raises(NotFoundError, match="no current version; promote one of 1"):
        store.read("city")


def test_rollback_follows_the_promotions_and_not_the_numbers(store):
    for version in ("3", "3", "1"):
        store.promote("town", version)
    assert [store.rollback("town") for _ in range(3)] == ["3", "2", "1"]
    with pytest.raises(InvalidInputError, match="no earlier"):
        store.rollback("town")
    assert store.current("town") == "1"


def test_racing_writers_each_get_a_version_of_their_own(tmp_path):
    def add(number):
        return Store(tmp_path).add("town", {"model.pt": b"%d" % number}, {})

    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(add, range(12)))
    assert Store(tmp_path).versions("town") == [str(number) for number in range(1, 13)]
    assert [int(Store(tmp_path).read("town", version).files["model.pt"]) for version in versions] == list(range(12))


def test_the_number_of_a_deleted_current_version_is_not_used_again(store):
    store.promote("town", "3")
    shutil.rmtree(store.folder("town", "3"))
    assert store.add("town", {}, {}) == "4"


def edit_manifest(folder, **changes):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda folder: (folder / "model.pt").write_bytes(b"weigh"), "model.pt is truncated or altered"),
        (lambda folder: (folder / "model.pt").unlink(), "model.pt cannot be read"),
        (lambda folder: (folder / "manifest.json").unlink(), "manifest.json cannot be read"),
        (lambda folder: (folder / "manifest.json").write_text('{"format'), "manifest.json is truncated"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "is not a manifest"),
        (lambda folder: edit_manifest(folder, seed=7), "manifest.json was altered"),
        (lambda folder: edit_manifest(folder, format_version=99), "format 99 is newer"),
    ],
)
def test_a_damaged_version_is_refused_with_the_reason_and_cannot_become_current(store, damage, reason):
    damage(store.folder("town", "1"))
    for action in (lambda: store.read("town", "1"), lambda: store.promote("town", "1"), lambda: store.rollback("town")):
        with pytest.raises(DamagedVersionError, match=f"town version 1 is refused: .*{reason}"):
            action()
    assert store.current("town") == "2"


@pytest.mark.parametrize(("kind", "reason"), [("demand", "cannot be loaded"), ("other", "no model of kind 'other'")])
def test_a_whole_version_that_is_no_model_is_refused(store, kind, reason):
    version = store.add("town", {"model.pt": b"text"}, {"kind": kind})
    with pytest.raises(DamagedVersionError, match=reason):
        load(store.read("town", version))


def test_a_promotion_repairs_a_damaged_record(store):
    (store.path / "town/promotions.json").write_text('{"promoted": ["../1"]}')
    with pytest.raises(DamagedVersionError, match="promote a version"):
        store.current("town")
    store.promote("town", "3")
    assert store.promoted("town") == ["3"]


@pytest.mark.parametrize("name", ["", ".", "..", "../store/town", "town/", "a b", "a\0", "town\n", "-x", "x" * 65])
def test_a_name_cannot_leave_the_store(store, name):
    with pytest.raises(InvalidInputError, match="cannot name a model"):
        store.add(name, {}, {})
    with pytest.raises(NotFoundError, match="the store has town"):
        store.read(name, "1")


@pytest.mark.parametrize("version", ["", "0", "01", "4", "../town/1", "1/", "1\n", "9" * 5000])
def test_a_version_is_a_stored_number(store, version):
    with pytest.raises(NotFoundError, match="it has 1, 2, 3"):
        store.read("town", version)


def test_the_starters_stand_in_until_a_store_has_a_model_of_its_own(store, tmp_path, monkeypatch):
    shutil.copytree(store.path / "town", store.path / "starter-town")
    monkeypatch.setattr(store_module, "STARTERS", store.path)
    empty = Store(tmp_path / "empty")
    assert (empty.names(), empty.read("starter-town").version) == (["starter-town"], "2")
    assert not empty.path.exists()
    empty.add("mine", {}, {})
    assert empty.names() == ["mine"]


def test_a_store_that_cannot_be_written_says_so_before_a_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match=r"cannot write .*file"):
        Store(tmp_path / "file").check_writable("town")


def test_racing_workers_agree_on_one_private_write_key(tmp_path):
    file = tmp_path / "store/write.key"
    with ThreadPoolExecutor(4) as pool:
        (key,) = set(pool.map(write_key, [file] * 4))
    assert len(key) >= 43
    assert file.stat().st_mode & 0o077 == 0
    assert write_key(tmp_path / "another.key") != key
