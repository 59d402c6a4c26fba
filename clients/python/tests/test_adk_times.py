"""Sessions whose times are not plausible as seconds, which release 0.1.0 and ADK's services take."""

import pytest
from google.adk.events.event_actions import EventCompaction
from google.adk.sessions import InMemorySessionService
from support import KEY, dump, event, filled, message

from sessiondb import InvalidInputError, Store
from sessiondb.adk import Copied, SessionService, copy_sessions

SECONDS = 1_700_000_000.5


@pytest.fixture(params=[SECONDS * 1e3, -1e12, 1e300])
def odd_time(request, location):
    """Stores a session at this time."""
    fields = {"id": "e", "author": "user", "timestamp": request.param, "sessiondb_nanos": str(10**27)}
    with Store(location) as store:
        store.append(*KEY.values(), fields, create_if_missing=True)
    return request.param


async def test_a_stored_session_keeps_its_times_when_it_is_put_back_or_copied(odd_time, service, location):
    saved = await service.get_session(**KEY)
    assert (saved.last_update_time, saved.events[0].timestamp) == (odd_time, odd_time)
    with Store(location) as store:
        assert store.put(store.get(*KEY.values())).updated == odd_time
    await service.delete_session(**KEY)
    assert dump(await service.restore_session(saved)) == dump(saved)
    async with SessionService(":memory:") as target:
        assert await copy_sessions(service, target, app_name="app") == Copied(sessions=1, events=1)
        assert dump(await target.get_session(**KEY)) == dump(saved)
        assert await copy_sessions(service, target, app_name="app") == Copied(unchanged=1)


@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
async def test_another_services_times_arrive_in_seconds(per_second):
    source, time = InMemorySessionService(), SECONDS * per_second
    summary = event("e", timestamp=time)
    summary.actions.compaction = EventCompaction(
        start_timestamp=time, end_timestamp=time, compacted_content=message("summary")
    )
    await filled(source, summary)
    async with SessionService(":memory:") as target:
        await copy_sessions(source, target, app_name="app")
        copy = await target.get_session(**KEY)
        compaction = copy.events[0].actions.compaction
        assert (copy.last_update_time, copy.events[0].timestamp) == (SECONDS, SECONDS)
        assert (compaction.start_timestamp, compaction.end_timestamp) == (SECONDS, SECONDS)
        assert await copy_sessions(source, target, app_name="app") == Copied(unchanged=1)
    assert (await source.get_session(**KEY)).events[0].actions.compaction.end_timestamp == time


async def test_a_copy_names_the_session_that_it_cannot_store():
    source = InMemorySessionService()
    await filled(source, event("e", timestamp=1e300))
    async with SessionService(":memory:") as target:
        with pytest.raises(InvalidInputError, match=r"session 's' of user 'user'.*years 0 to 9999"):
            await copy_sessions(source, target, app_name="app")
