"""Random operations give the same as on ADK's own services."""

import itertools
import random

import pytest
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from support import dump, event

VALUES = [0, 1.5, "", "梅", [1, {"a": []}], {"x": 1}, {"y": 2}, True]


async def outcomes(service, seed, restart):
    rng, clock = random.Random(seed), itertools.count(2e9)

    def state():
        keys = rng.sample(["k", "l", "user:k", "app:k", "temp:k"], rng.randrange(3))
        return {key: rng.choice(VALUES) for key in keys}

    def shown(session):
        # The time of a create is each service's own.
        return session and dump(session) | {"last_update_time": max(session.last_update_time, 2e9 - 1)}

    for step in range(300):
        owner = {"app_name": rng.choice("aaab"), "user_id": rng.choice("uuuv")}
        key, choice = {**owner, "session_id": rng.choice("st")}, rng.randrange(20)
        if choice < 3:
            try:
                yield shown(await service.create_session(**key, state=state()))
            except AlreadyExistsError:
                yield "exists"
        elif choice < 11:
            events = [
                event(f"{step}.{n}", state(), timestamp=next(clock), partial=rng.random() < 0.1 or None)
                for n in range(rng.choice([1, 1, 3]))
            ]
            if session := await service.get_session(**key):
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


@pytest.mark.parametrize("seed", range(4))
async def test_random_operations_match_adks_own_services(service, seed, tmp_path):
    theirs = InMemorySessionService() if seed else SqliteSessionService(str(tmp_path / "adk.db"))
    expected = [outcome async for outcome in outcomes(theirs, seed, restart=False)]
    found = [outcome async for outcome in outcomes(service, seed, restart=True)]
    for index, (ours, adks) in enumerate(zip(found, expected, strict=True)):
        assert ours == adks, index
