"""Settings, and which store a location gives."""

import asyncio
import shutil
from contextlib import suppress

import pytest
from support import KEY as ADK_KEY
from support import filled

from sessiondb import InvalidInputError, SessiondbError, Store
from sessiondb.adk import SessionService

KEY = "app", "user", "s"


@pytest.mark.parametrize(
    ("location", "name", "value"),
    [
        ("store", "token", "secret"),
        ("store", "ca_file", "ca.pem"),
        (":memory:", "token", "secret"),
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
