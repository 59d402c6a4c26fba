"""Handles, and writers that meet."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.sessions import BufferedSessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from support import KEY, OWNER, dump, event, filled, ids

import sessiondb
from sessiondb.adk._garbage_collector import collector_paused


async def test_the_second_of_two_handles_is_stale_and_stores_nothing(service):
    first, second = await filled(service), await service.get_session(**KEY)
    await service.append_event(first, event("a", timestamp=1))
    with pytest.raises(StaleSessionError):
        await service.append_event(second, event("b", {"user:k": 1}, timestamp=1))
    assert (ids(second), await service.get_user_state(**OWNER)) == ([], {})


async def test_tasks_share_a_handle(service):
    session = await filled(service)
    await asyncio.gather(*(service.append_event(session, event(delta={"n": n})) for n in range(20)))
    assert len(session.events) == 20
    assert dump(await service.get_session(**KEY)) == dump(session)


async def test_any_current_handle_can_append_and_no_history_is_lost(service):
    await filled(service, "a", "b")
    await service.append_event((await service.list_sessions(**OWNER)).sessions[0], event("c"))
    window = await service.get_session(**KEY, config=GetSessionConfig(num_recent_events=1))
    await service.append_event(window, event("d"))
    saved = (await service.get_session(**KEY)).model_dump_json()
    await service.append_event(Session.model_validate_json(saved), event("e"))
    with pytest.raises(StaleSessionError):
        await service.append_event(Session.model_validate_json(saved), event("f"))
    assert ids(await service.get_session(**KEY)) == list("abcde")


def rebuilt(session, **changes):
    return Session.model_validate(session.model_dump() | changes)


async def test_a_rebuilt_handle_may_have_a_rounded_or_later_time(service):
    session = await filled(service, event("a", timestamp=10.1234))
    await service.append_event(rebuilt(session, last_update_time=10.123), event("b", timestamp=11))
    await service.append_event(Session(id="s", **OWNER, last_update_time=99), event("c", timestamp=12))
    assert ids(await service.get_session(**KEY)) == list("abc")


@pytest.mark.parametrize(
    ("shows_events", "timestamp"), [(True, 9), (True, 10), (True, 11), (False, 9), (False, 11)]
)
async def test_a_rebuilt_handle_that_missed_an_append_is_stale(service, shows_events, timestamp):
    session = await filled(service, event("a", timestamp=10))
    old = rebuilt(session) if shows_events else rebuilt(session, events=[])
    await service.append_event(session, event("b", timestamp=timestamp))
    with pytest.raises(StaleSessionError, match="modified in storage since it was loaded.*stale session"):
        await service.append_event(old, event("c"))


async def test_a_rebuilt_handle_from_before_a_rewind_is_stale(service):
    old = rebuilt(await filled(service, "a", "b"))
    await service.pop_event(**KEY)
    with pytest.raises(StaleSessionError):
        await service.append_event(old, event("c"))


def test_two_readers_leave_the_garbage_collector_on(monkeypatch):
    """The first reader ends just after the second has seen that the collector is off."""
    first, is_enabled = collector_paused(), gc.isenabled
    first.__enter__()

    def look_and_let_the_first_end():
        seen = is_enabled()
        first.__exit__(None, None, None)
        return seen

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", look_and_let_the_first_end)
        with collector_paused():
            pass
    assert gc.isenabled()


async def test_adks_buffered_service_can_wrap_it(service):
    buffered = BufferedSessionService(service)
    session = await filled(buffered, "a", "b")
    await buffered.flush()
    await buffered.append_event(session, event("c"))
    await buffered.append_event(await buffered.get_session(**KEY), event("d"))
    await buffered.close()
    assert ids(await service.get_session(**KEY)) == list("abcd")


async def test_racing_creates_of_one_id_have_one_winner(service):
    await asyncio.gather(*(service.create_session(**OWNER) for _ in range(20)))
    same = await asyncio.gather(*(service.create_session(**KEY) for _ in range(20)), return_exceptions=True)
    assert sum(isinstance(outcome, AlreadyExistsError) for outcome in same) == 19
    assert len((await service.list_sessions(**OWNER)).sessions) == 21


async def test_a_repeated_event_is_stored_once_and_a_batch_is_whole(service):
    repeated = event("a")
    session = await filled(service, repeated, repeated)
    with pytest.raises(sessiondb.EventIdReusedError):
        await service.append_events(session, [event("b"), event("a", {"k": 1})])
    assert ids(session) == ids(await service.get_session(**KEY)) == ["a"]


async def test_repeating_anothers_append_leaves_a_handle_stale(service):
    first, second, last = await filled(service), await service.get_session(**KEY), event("b")
    await service.append_events(first, [event("a"), last])
    await service.append_event(second, last)
    with pytest.raises(StaleSessionError):
        await service.append_event(second, event("c"))


async def test_a_cancelled_append_leaves_handle_and_store_in_step(service):
    session = await filled(service)
    for turns in range(12):
        task = asyncio.create_task(service.append_events(session, [event(), event()]))
        for _ in range(turns % 4):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        assert dump(await service.get_session(**KEY)) == dump(session)
        await service.append_event(session, event())
        assert dump(await service.get_session(**KEY)) == dump(session)


async def test_state_always_matches_the_events_that_are_read(service):
    session = await filled(service, state={"count": 0})

    async def write():
        for count in range(1, 101):
            await service.append_event(session, event(delta={"count": count}))

    writer = asyncio.create_task(write())
    while not writer.done():
        seen = await service.get_session(**KEY)
        assert seen.state["count"] == len(seen.events)
        await asyncio.sleep(0)
    await writer


async def test_a_handle_from_before_a_delete_fails(service):
    old = await filled(service, "a")
    await service.get_session(**KEY)
    await service.delete_session(**KEY)
    with pytest.raises(SessionNotFoundError):
        await service.append_event(old, event("b"))
    await filled(service, "c")
    with pytest.raises(StaleSessionError):
        await service.append_event(old, event("b"))
    assert ids(await service.get_session(**KEY)) == ["c"]


async def test_threads_and_successive_loops_share_a_service_and_a_handle(service):
    session = await filled(service)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: asyncio.run(service.append_event(session, event())), range(40)))
    assert len(session.events) == 40
    assert dump(await service.get_session(**KEY)) == dump(session)
