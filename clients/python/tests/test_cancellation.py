"""A cancelled write has been stored, or never will be, by the time that its call ends."""

import asyncio

import pytest
from support import KEY as ADK_KEY
from support import cancelled, dump, event, filled

from sessiondb import AsyncStore, _operations
from sessiondb.adk import SessionService

KEY = "app", "user", "s"


async def payloads(store):
    return [event.payload for event in (await store.get(*KEY)).events]


async def under_timeout(call):
    async with asyncio.timeout(0.01):
        await call


async def cancelled_twice(call):
    task = asyncio.ensure_future(call)
    for _ in range(2):
        await asyncio.sleep(0.01)
        task.cancel()
    await task


@pytest.mark.parametrize(
    ("impatiently", "error"),
    [
        (under_timeout, TimeoutError),
        (lambda call: asyncio.wait_for(call, 0.01), TimeoutError),
        (cancelled_twice, asyncio.CancelledError),
    ],
    ids=["timeout", "wait_for", "twice"],
)
async def test_a_cancelled_write_waits_for_a_store_that_is_slow(peer, impatiently, error):
    async with AsyncStore(peer.location) as store:
        await store.create(*KEY)
        with peer.suspended():
            write = asyncio.ensure_future(impatiently(store.append(*KEY, b"late")))
            assert not (await asyncio.wait([write], timeout=0.6))[0]
        with pytest.raises(error):
            await write
        assert await payloads(store) == [b"late"]


async def test_a_cancelled_read_does_not_wait(peer):
    async with AsyncStore(peer.location) as store:
        with peer.suspended():
            for read in store.get(*KEY), store.verify(), store.compact(), anext(store.follow(*KEY)):
                with pytest.raises(TimeoutError):
                    await under_timeout(read)


async def test_a_cancelled_write_is_there_for_the_next_read(location):
    async with AsyncStore(location) as store:
        await store.create(*KEY)
        for count in range(1, 30):
            await cancelled(store.append(*KEY, b"x"), turns=1 + count % 3)
            assert len(await payloads(store)) == count


async def test_a_cancel_between_the_writes_of_one_operation_leaves_none_out(location):
    def write_read_write():
        yield _operations.append(*KEY, b"first", create_if_missing=True)
        yield _operations.get(*KEY)
        yield _operations.append(*KEY, b"second")

    async with AsyncStore(location) as store:
        await cancelled(store._connection.arun(write_read_write()))
        assert await payloads(store) == [b"first", b"second"]


async def test_an_operation_that_is_cancelled_before_its_first_write_writes_nothing(peer):
    def read_then_write():
        yield _operations.get(*KEY)
        yield _operations.create(*KEY)

    async with AsyncStore(peer.location) as store:
        with peer.suspended():
            await cancelled(store._connection.arun(read_then_write()))
        assert await store.get(*KEY) is None


async def test_an_adk_handle_has_the_event_when_the_cancellation_arrives(peer):
    async with SessionService(peer.location) as service:
        session = await filled(service)
        await service.patch_state(**ADK_KEY, remove=["unset"])
        with peer.suspended():
            append = asyncio.ensure_future(
                cancelled_twice(service.append_event(session, event("a", {"k": 1})))
            )
            await asyncio.sleep(0.1)
        with pytest.raises(asyncio.CancelledError):
            await append
        assert session.state == {"k": 1}
        assert dump(await service.get_session(**ADK_KEY)) == dump(session)


async def test_a_cancelled_backup_does_not_go_on(peer, tmp_path):
    async with AsyncStore(peer.location) as store:
        await store.create(*KEY)
        with peer.suspended():
            await cancelled(store.backup(tmp_path / "cancelled"))
        await store.backup(tmp_path / "whole")
        assert not {path.name for path in tmp_path.glob("cancelled/*")} - {"lock.sdb"}
