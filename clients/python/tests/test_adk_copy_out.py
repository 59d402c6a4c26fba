"""`copy_sessions` into a service that is not ours."""

import asyncio

import pytest
from google.adk.sessions import DatabaseSessionService, InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from support import KEY, OWNER, cancelled, event, filled, ids

from sessiondb.adk import Copied, SessionService, copy_sessions


@pytest.fixture(params=["memory", "sqlite", "database"])
async def target(request, tmp_path):
    if request.param == "database":
        async with DatabaseSessionService(f"sqlite+aiosqlite:///{tmp_path}/adk.db") as database:
            yield database
    else:
        is_sqlite = request.param == "sqlite"
        yield SqliteSessionService(str(tmp_path / "adk.db")) if is_sqlite else InMemorySessionService()


@pytest.fixture
async def source():
    async with SessionService(":memory:") as source:
        events = event("a", {"k": 1, "user:k": "old", "app:k": 1}), event("b", {"k": 2})
        await filled(source, *events, state={"first": True})
        await filled(source, event("c", {"user:k": "new"}), session_id="t")
        yield source


async def test_events_and_state_arrive_and_a_second_run_changes_nothing(source, target):
    assert await copy_sessions(source, target, app_name="app") == Copied(sessions=2, events=3)
    assert await copy_sessions(source, target, app_name="app") == Copied(unchanged=2)
    copy = await target.get_session(**KEY)
    assert (ids(copy), copy.state) == (["a", "b"], (await source.get_session(**KEY)).state)
    assert {one.id for one in (await target.list_sessions(**OWNER)).sessions} == {"s", "t"}


async def test_a_patched_key_keeps_its_value(source, target):
    await source.patch_state(**KEY, set={"k": 3})
    await copy_sessions(source, target, app_name="app")
    assert (await target.get_session(**KEY)).state["k"] == 3
    assert await copy_sessions(source, target, app_name="app") == Copied(unchanged=2)


async def test_a_copy_that_stopped_half_way_is_finished(source, target):
    await filled(target, event("a", {"k": 1}, timestamp=1), state={"first": True, "k": 2})
    await copy_sessions(source, target, app_name="app")
    assert ids(await target.get_session(**KEY)) == ["a", "b"]


async def test_other_content_is_left_unless_it_may_be_overwritten(source, target):
    await filled(target, event("other", {"user:k": "theirs"}))
    copied = await copy_sessions(source, target, app_name="app")
    assert copied.left == ["key 'user:k' of user 'user'", "session 's' of user 'user'"]
    kept = await target.get_session(**KEY)
    assert (ids(kept), kept.state["user:k"]) == (["other"], "theirs")
    await copy_sessions(source, target, app_name="app", overwrite=True)
    copy = await target.get_session(**KEY)
    assert (ids(copy), copy.state["user:k"]) == (["a", "b"], "new")


async def test_a_cancelled_copy_leaves_no_task_behind(source, service):
    before = asyncio.all_tasks()
    for turns in range(1, 8):
        await cancelled(copy_sessions(source, service, app_name="app"), turns)
        assert asyncio.all_tasks() == before
