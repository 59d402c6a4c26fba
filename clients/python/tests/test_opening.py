"""Settings, and which store a location gives."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from support import KEY as ADK_KEY
from support import filled

from sessiondb import InvalidInputError, SessiondbError, Store
from sessiondb.adk import SessionService
from sessiondb.langgraph import Saver

KEY = "app", "user", "s"
FORMAT_1 = Path(__file__).parents[3] / "tests/fixtures/format-1"


@pytest.mark.parametrize(
    ("location", "name", "value"),
    [
        ("store", "token", "secret"),
        ("store", "ca_file", "ca.pem"),
        (":memory:", "token", "secret"),
        (":memory:", "memory_bytes", 1 << 20),
        ("http://127.0.0.1:1", "memory_bytes", 1 << 20),
        ("http://127.0.0.1:1", "buffered", True),
        ("http://127.0.0.1:1", "ca_file", "ca.pem"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(location, name, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInputError, match=f"{name} .*no effect"):
        Store(location, **{name: value})
    assert not list(tmp_path.iterdir())


def test_a_servers_settings_in_the_environment_do_not_trouble_a_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SESSIONDB_TOKEN", "secret")
    monkeypatch.setenv("SESSIONDB_CA_FILE", "missing.pem")
    with Store(tmp_path) as store:
        assert store.apps() == []


def test_handles_on_one_directory_share_an_engine_until_the_last_closes(tmp_path):
    first, second = Store(tmp_path / "new"), Store(tmp_path / "new")
    assert first._connection.native is second._connection.native
    first.close()
    assert second.create(*KEY).id == "s"


def move(path):
    path.rename(path.with_name("moved"))


def empty(path):
    for file in path.iterdir():
        file.unlink()


@pytest.mark.parametrize("take_away", [shutil.rmtree, move, empty])
def test_a_new_handle_gets_the_store_that_is_at_the_path_now(tmp_path, take_away):
    path = tmp_path / "store"
    with Store(tmp_path / "other") as other:
        other.create("other", "user", "s")
    old = Store(path)
    old.create("old", "user", "s")
    take_away(path)
    shutil.copytree(tmp_path / "other", path, dirs_exist_ok=True)
    with Store(path) as new:
        assert new.apps() == ["other"]
        new.create("before", "user", "s")
        with suppress(SessiondbError):
            old.close()
        new.create("after", "user", "s")
    with Store(path) as again:
        assert (sorted(again.apps()), again.verify()) == (["after", "before", "other"], [])


async def test_tasks_reopen_a_closed_service_together_and_one_close_releases_it(tmp_path):
    service = SessionService(tmp_path)
    await filled(service)
    await service.close()
    assert all(await asyncio.gather(*(service.get_session(**ADK_KEY) for _ in range(8))))
    native = service._connection.native
    await service.close()
    assert not native.runs_engine()


@pytest.mark.parametrize("memory_bytes", [-1, 1e9, "1 GiB", True, 1 << 64])
def test_a_memory_budget_must_be_a_number_of_bytes(memory_bytes, tmp_path):
    with pytest.raises(InvalidInputError, match="whole number of bytes"):
        Store(tmp_path, memory_bytes=memory_bytes)


@pytest.mark.parametrize("opener", [Store, SessionService, Saver])
@pytest.mark.parametrize("memory_bytes", [None, 1 << 20])
def test_a_small_memory_budget_makes_a_compaction_due(opener, memory_bytes, tmp_path):
    holder = opener(tmp_path, memory_bytes=memory_bytes)
    with Store(tmp_path) as store:
        store.create(*KEY, state={"notes": "x" * (2 << 20)})
    holder._connection.close()
    assert any(tmp_path.glob("pack-*")) == (memory_bytes is not None)


def test_a_migration_is_logged_once(tmp_path, caplog):
    shutil.copytree(FORMAT_1, tmp_path / "old")
    for _ in range(2):
        with Store(tmp_path / "old") as store:
            assert store.verify() == []
    began, *_, ended = records = [record for record in caplog.records if str(tmp_path) in record.message]
    assert began.message.startswith("migrating the store to format 2")
    assert [record for record in records if record.message.startswith("migrated")] == [ended]
    assert (ended.name, ended.levelname) == ("sessiondb", "WARNING")
