"""Time travel, rewinds, forks, expiry, erasure, paging and following."""

import asyncio
import shutil

import pytest
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.base_session_service import GetSessionConfig
from support import KEY, OWNER, dump, event, filled, ids

import sessiondb
from sessiondb import Deleted, Point, Rewound
from sessiondb.adk import SessionService, copy_sessions


async def two_turns(service):
    second = event("b", {"tenant": "second", "user:k": 1}, invocation_id="two")
    return await filled(service, event("a", invocation_id="one"), second, state={"tenant": "first"})


async def test_a_rewind_restores_initial_values_and_no_cache_serves_what_is_gone(service, location):
    old = await two_turns(service)
    await service.get_session(**KEY)
    assert (await service.get_session_at(**KEY, at=Point.after_event("a"))).state["tenant"] == "first"
    async with SessionService(location) as other:
        rewound = await other.rewind_session(**KEY, to=Point.before_invocation("two"))
        assert rewound.state == {"tenant": "first", "user:k": 1}
        await other.append_event(rewound, event("c"))
    assert ids(await service.get_session(**KEY)) == ["a", "c"]
    with pytest.raises(StaleSessionError):
        await service.append_event(old, event("d"))
    assert (await service.pop_event(**KEY)).id == "c"


async def test_no_cache_outlives_a_return_to_a_backup(tmp_path):
    service, live, copy = SessionService(tmp_path / "live"), tmp_path / "live", tmp_path / "copy"
    session = await filled(service, "a")
    with sessiondb.Store(live) as store:
        store.backup(copy)
    await service.append_event(session, event("lost"))
    await service.get_session(**KEY)
    service._connection.close()
    shutil.rmtree(live)
    with sessiondb.Store(copy.rename(live)) as store:
        store.append("app", "user", "s", {"id": "new", "author": "user"})
    assert ids(await service.get_session(**KEY)) == ["a", "new"]


async def test_saved_sessions_go_back_in_any_order_but_windows_do_not(service):
    session = await two_turns(service)
    earlier = await service.get_session(**KEY)
    await service.append_event(session, event("c", {"tenant": "third"}))
    window = await service.get_session(**KEY, config=GetSessionConfig(num_recent_events=1))
    for partial in window, (await service.list_sessions(**OWNER)).sessions[0]:
        with pytest.raises(sessiondb.InvalidInputError, match="drop"):
            await service.restore_session(partial)
    for saved in earlier, session:
        assert dump(await service.restore_session(saved)) == dump(saved)


async def test_a_fork_outlives_its_source_and_bad_targets_change_nothing(service):
    await two_turns(service)
    with pytest.raises(AlreadyExistsError):
        await service.fork_session(**KEY, new_session_id="s")
    with pytest.raises(sessiondb.NotFoundError, match="nowhere"):
        await service.fork_session(**KEY, at=Point.after_event("nowhere"))
    fork = await service.fork_session(**KEY, at=Point.after_event("a"))
    await service.delete_session(**KEY)
    await service.purge()
    await service.append_event(fork, event("c"))
    assert [session.id for session in (await service.list_sessions(**OWNER)).sessions] == [fork.id]
    assert dump(await service.get_session(**OWNER, session_id=fork.id)) == dump(fork)


async def test_a_patch_and_a_running_turn_both_survive(service):
    session = await two_turns(service)
    await service.patch_state(**KEY, set={"app:k": 2, "mood": "calm"}, remove=["tenant", "user:k"])
    await service.append_event(session, event("c", {"k": 3}))
    assert ids(session) == list("abc")
    assert (await service.get_session(**KEY)).state == {"mood": "calm", "k": 3, "app:k": 2}


async def test_sessions_expire_and_users_are_erased(service):
    await two_turns(service)
    await service.create_session(**OWNER, session_id="brief", ttl="0.01s")
    with pytest.raises(ValueError, match="7200s"):
        await service.create_session(**OWNER, ttl="2h")
    for _ in range(200):
        if not await service.get_session(**OWNER, session_id="brief"):
            break
        await asyncio.sleep(0.05)
    assert await service.erase_user(**OWNER) == 1
    assert (await service.get_session(**KEY), await service.get_user_state(**OWNER)) == (None, {})


async def test_sessions_and_events_come_in_pages(service):
    first = await filled(service)
    for name in "tu":
        await filled(service, session_id=name)
    await service.append_events(first, [event(name) for name in "abc"])
    page = await service.list_sessions_page(**OWNER, limit=2)
    rest = await service.list_sessions_page(**OWNER, limit=2, cursor=page.next)
    assert ([session.id for session in page.items + rest.items], rest.next) == (list("sut"), None)
    page = await service.list_events_page(**KEY, limit=2)
    rest = await service.list_events_page(**KEY, limit=2, cursor=page.next)
    assert ([event.id for event in rest.items + page.items], rest.next) == (list("abc"), None)


async def test_a_follower_gets_what_it_missed_and_then_what_happens(service):
    session = await filled(service, "a", "b")
    updates = service.follow_session(**KEY, after_event_id="a")
    assert (await anext(updates)).id == "b"
    waiting = asyncio.ensure_future(anext(updates))
    await service.append_event(session, event("c"))
    assert (await waiting).id == "c"
    await service.rewind_session(**KEY, to=Point.after_event("a"))
    assert (await anext(updates), (await anext(updates)).id) == (Rewound(0), "a")
    await service.delete_session(**KEY)
    assert [update async for update in updates] == [Deleted()]


async def test_sessions_are_copied_from_another_service_once(service):
    source = InMemorySessionService()
    await two_turns(source)
    copied = await copy_sessions(source, service, app_name="app")
    assert (copied.sessions, copied.events, copied.left) == (1, 2, [])
    assert dump(await service.get_session(**KEY)) == dump(await source.get_session(**KEY))
    assert (await copy_sessions(source, service, app_name="app")).unchanged == 1
    await service.pop_event(**KEY)
    assert (await copy_sessions(source, service, app_name="app")).left == ["session 's' of user 'user'"]
