"""ADK's session services, through ADK's own interface.

Set POSTGRES to a postgresql+asyncpg:// URL to time ADK's service on that database too.
"""

import asyncio
import logging
import os
import sys
import uuid
import warnings
from functools import partial
from pathlib import Path

from common import ROOT, ROUNDS, conversation, holding, micros, sample, scratch, serving
from google.adk.events import Event
from google.adk.runners import Runner
from google.adk.sessions import BaseSessionService, DatabaseSessionService, InMemorySessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from sessiondb.adk import SessionService

sys.path.insert(0, str(ROOT / "examples/adk"))
from weather.agent import root_agent  # noqa: E402


class NoStore(InMemorySessionService):
    """Returns its sessions without copying them, so that a turn on it shows what ADK itself costs."""

    async def get_session(
        self, *, app_name: str, user_id: str, session_id: str, config: object = None
    ) -> Session:
        return self.sessions[app_name][user_id][session_id]

    append_event = BaseSessionService.append_event


class OnlySyncs(NoStore):
    """Writes and syncs a block for each event, and does nothing else. No durable store can take less."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.file = os.open(path, os.O_CREAT | os.O_WRONLY)

    async def append_event(self, session: Session, event: Event) -> Event:
        await self.store(event)
        return await super().append_event(session, event)

    async def store(self, event: Event) -> None:
        self.write(bytes(1000))

    def write(self, data: bytes) -> None:
        os.pwrite(self.file, data, 0)
        os.fdatasync(self.file)


class SyncsOffLoop(OnlySyncs):
    """Also encodes each event, and syncs on another thread, as a store must that leaves the event loop free.

    It still reads nothing back.
    """

    async def store(self, event: Event) -> None:
        encoded = event.model_dump_json(exclude_none=True).encode()
        await asyncio.get_running_loop().run_in_executor(None, self.write, encoded)


async def filled(service: BaseSessionService, length: int, user: str = "") -> dict[str, str]:
    """Creates a session with `length` events, and returns its key as keyword arguments."""
    key = {"app_name": "bench", "user_id": user or str(uuid.uuid4()), "session_id": str(uuid.uuid4())}
    await service.create_session(**key, state={"language": "en"})
    await service.append_events(await service.get_session(**key), conversation(length))
    return key


async def append(service: BaseSessionService, *, writers: int, events_each: int) -> float:
    async def write(session: Session, events: list) -> None:
        for event in events:
            await service.append_event(session, event)

    sessions = [await service.get_session(**await filled(service, 0)) for _ in range(writers)]
    scripts = [conversation(events_each) for _ in sessions]
    total = await micros(1, lambda: asyncio.gather(*map(write, sessions, scripts, strict=True)))
    return total / writers / events_each


def use(session: Session) -> None:
    """Looks into every event, as a Runner does."""
    assert all(event.author and event.content.parts[0] for event in session.events)


async def get(service: BaseSessionService, *, length: int, last: int | None = None, repeats: int) -> float:
    key, config = await filled(service, length), GetSessionConfig(num_recent_events=last)
    return await micros(repeats, lambda: service.get_session(**key, config=config))


async def first_get(service: BaseSessionService) -> float:
    """Reads sessions that the service has never read, each once, after it has been closed."""
    keys = [await filled(service, 200) for _ in range(10)]
    await service.close()
    await service.get_user_state(app_name="bench", user_id="nobody")

    async def get_and_use() -> None:
        use(await service.get_session(**keys.pop()))

    return await micros(len(keys), get_and_use)


async def listing(service: BaseSessionService) -> float:
    user = str(uuid.uuid4())
    for _ in range(100):
        await filled(service, 4, user)
    return await micros(10, lambda: service.list_sessions(app_name="bench", user_id=user))


async def turn(service: BaseSessionService, *, length: int) -> float:
    key = await filled(service, length)
    runner = Runner(app_name="bench", agent=root_agent, session_service=service)

    async def talk() -> None:
        message = types.Content(role="user", parts=[types.Part(text="Leeds")])
        async for _ in runner.run_async(
            user_id=key["user_id"], session_id=key["session_id"], new_message=message
        ):
            pass

    await talk()
    return await micros(10, talk)


WORKLOADS = {
    "append, 1 writer": partial(append, writers=1, events_each=100),
    "append, 64 writers": partial(append, writers=64, events_each=12),
    "get 200 events, 20 times": partial(get, length=200, repeats=20),
    "get 1,000 events, 5 times": partial(get, length=1000, repeats=5),
    "get the last 10 of 1,000": partial(get, length=1000, last=10, repeats=50),
    "first get of 200, every event used": first_get,
    "list 100 sessions": listing,
    "Runner turn, new session": partial(turn, length=0),
    "Runner turn, 200 events": partial(turn, length=200),
}


async def main() -> None:
    with scratch() as folder, serving(folder / "served") as url, holding(folder / "shared"):
        services = {
            "sessiondb": SessionService(folder / "own"),
            "sessiondb guest": SessionService(folder / "shared"),
            "SQLite": SqliteSessionService(str(folder / "adk.db")),
            "sessiondb server": SessionService(url),
        }
        if postgres := os.environ.get("POSTGRES"):
            services["PostgreSQL"] = DatabaseSessionService(postgres)
        baselines = {
            "syncs off the loop": SyncsOffLoop(folder / "bare"),
            "only syncs": OnlySyncs(folder / "bare"),
            "no store": NoStore(),
        }
        for name, workload in WORKLOADS.items():
            columns = services | baselines if name.startswith("Runner") else services
            for _ in ROUNDS:
                for column, service in columns.items():
                    sample("Python ADK: µs an operation", name, column, await workload(service))
        for service in services.values():
            await service.close()


warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
asyncio.run(main())
