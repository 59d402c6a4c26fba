"""Random operations give the same as on ADK's own services."""

import itertools
import random

import pytest
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.sessions import (
    BufferedSessionService,
    DatabaseSessionService,
    InMemorySessionService,
    Session,
)
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from support import KEY, OWNER, cancelled, dump, event

VALUES = [0, 1.5, "", "梅", [1, {"a": []}], {"x": 1}, {"y": 2}, True]
PLAIN_IDS = ["a", "b"]
ODD_IDS = [["梅" * 400 + "a", "梅" * 400 + "b"], ["a\0b", "../會"]]


async def outcomes(service, seed, restart, names=PLAIN_IDS, steps=300):
    rng, clock = random.Random(seed), itertools.count(2e9)

    def state():
        keys = rng.sample(["k", "l", "user:k", "app:k", "temp:k"], rng.randrange(3))
        return {key: rng.choice(VALUES) for key in keys}

    def shown(session):
        # The time of a create is each service's own.
        return session and dump(session) | {"last_update_time": max(session.last_update_time, 2e9 - 1)}

    for step in range(steps):
        owner = {part: rng.choices(names, [3, 1])[0] for part in ("app_name", "user_id")}
        key, choice = {**owner, "session_id": rng.choice(names)}, rng.randrange(20)
        if choice < 3:
            try:
                yield shown(await service.create_session(**key, state=state()))
            except AlreadyExistsError:
                yield "exists"
        elif choice < 11:
            events = [
                event(
                    f"{names[0]}{step}.{n}",
                    state(),
                    timestamp=next(clock),
                    partial=rng.random() < 0.1 or None,
                )
                for n in range(rng.choice([1, 1, 3]))
            ]
            if session := await service.get_session(**key):
                if rng.random() < 0.3:
                    session = Session.model_validate_json(session.model_dump_json())
                await service.append_events(session, events)
                yield shown(session)
        elif choice < 16:
            last, since = rng.choice([None, None, 0, 1, 4]), rng.choice([None, None, next(clock) - 20])
            config = GetSessionConfig(num_recent_events=last, after_timestamp=since)
            yield shown(await service.get_session(**key, config=config))
        elif choice < 18:
            listed = await service.list_sessions(**owner | rng.choice([{}, {"user_id": None}]))
            yield sorted(map(shown, listed.sessions), key=lambda s: (s["user_id"], s["id"]))
            yield await service.get_user_state(**owner)
        elif choice == 18:
            await service.delete_session(**key)
        elif restart:
            await service.close()


async def assert_same(ours, adks):
    expected = [outcome async for outcome in adks]
    found = [outcome async for outcome in ours]
    for index, (our_outcome, adks_outcome) in enumerate(zip(found, expected, strict=True)):
        assert our_outcome == adks_outcome, index


@pytest.fixture
async def database(tmp_path):
    async with DatabaseSessionService(f"sqlite+aiosqlite:///{tmp_path}/database.db") as database:
        yield database


@pytest.mark.parametrize("seed", range(4))
async def test_random_operations_match_adks_own_services(service, seed, tmp_path):
    theirs = InMemorySessionService() if seed else SqliteSessionService(str(tmp_path / "adk.db"))
    await assert_same(outcomes(service, seed, restart=True), outcomes(theirs, seed, restart=False))


@pytest.mark.parametrize("names", ODD_IDS, ids=["long", "unusual"])
async def test_odd_ids_match_adks_database_service(service, database, names):
    await assert_same(outcomes(service, 4, True, names, 120), outcomes(database, 4, False, names, 120))


async def test_random_operations_match_under_adks_buffering_wrapper(service, tmp_path):
    ours = BufferedSessionService(service)
    theirs = BufferedSessionService(SqliteSessionService(str(tmp_path / "adk.db")))
    await assert_same(outcomes(ours, 5, False, steps=150), outcomes(theirs, 5, False, steps=150))
    await ours.close()
    await theirs.close()


async def handle_outcomes(service, seed, may_cancel):
    """Appends through current and stale handles, as they were given or as a caller has rebuilt them.

    ADK's service promises nothing of a cancelled append, so only ours is cancelled. Once such an
    append has begun, it must leave what a finished one does.
    """
    rng, clock = random.Random(seed), itertools.count(2e9 + 0.015625)
    handles = [await service.create_session(**KEY)]
    for step in range(80):
        if rng.random() < 0.3:
            window = GetSessionConfig(num_recent_events=rng.choice([None, 0, 1]))
            handles = [handles[-1], await service.get_session(**KEY, config=window)]
        handle = rng.choice(handles)
        changes = rng.choice(
            [None, None, None, {}, {"last_update_time": int(handle.last_update_time)}, {"events": []}]
        )
        if changes is not None:
            handle = Session.model_validate(handle.model_dump() | changes)
        elif rng.random() < 0.1:
            handle, changes = Session(id="s", **OWNER, last_update_time=rng.choice([0, next(clock)])), {}
        new = event(str(step), {"k": rng.choice([*VALUES, "\udce9", "a\0b"])}, timestamp=next(clock))
        is_cancelled = rng.random() < 0.5 and changes is None
        try:
            append = service.append_event(handle, new)
            await (cancelled(append) if may_cancel and is_cancelled else append)
        except (StaleSessionError, SessionNotFoundError) as error:
            if not is_cancelled:
                yield type(error), "modified in storage" in str(error)
        stored = await service.get_session(**KEY)
        yield [one.id for one in handle.events], [one.id for one in stored.events], stored.state


@pytest.mark.parametrize("seed", range(2))
async def test_rebuilt_handles_and_cancelled_appends_match_adks_database_service(service, database, seed):
    await assert_same(handle_outcomes(service, seed, True), handle_outcomes(database, seed, False))
