"""Every operation through every interface, on the sessions that `crates/cli/benches/sweep.rs` makes."""

import asyncio
import os
import re
import subprocess
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from common import PROGRAM, ROOT, output, sample, scratch, serving

from sessiondb import Point, Store
from sessiondb.adk import SessionService


def rounds() -> Iterator[int]:
    """Yields 3 rounds, and then more for up to a second, to at most 25."""
    start = time.perf_counter()
    return (round for round in range(25) if round < 3 or time.perf_counter() - start < 1)


async def python_cycle(service: SessionService, app: str) -> None:
    async def timed(name: str, call: Callable[[], Awaitable]) -> object:
        start = time.perf_counter()
        result = await call()
        sample("Python ADK service: µs", name, app, (time.perf_counter() - start) * 1e6)
        return result

    key, other = ({"app_name": app, "user_id": "user", "session_id": id} for id in ("s", "other"))
    whole = await timed("get", lambda: service.get_session(**key))
    middle = Point.after_event(whole.events[len(whole.events) // 2].id)
    event = whole.events[0].model_copy(update={"id": str(uuid.uuid4())})
    await timed("get the last 10", lambda: service.list_events_page(**key, limit=10))
    await timed("list a page of 20", lambda: service.list_sessions_page(app_name=app, newest_first=False))
    await timed("append", lambda: service.append_event(whole, event))
    await timed("pop", lambda: service.pop_event(**key))
    fork = await timed("fork, and get it", lambda: service.fork_session(**key, new_session_id="other"))
    await timed("patch", lambda: service.patch_state(**other, set={"count": 1}))
    await timed("set a ttl", lambda: service.set_ttl(**other, ttl=3600))
    await timed("rewind by half, and get it", lambda: service.rewind_session(**other, to=middle))
    await timed("restore, and get it", lambda: service.restore_session(fork))
    await timed("delete", lambda: service.delete_session(**other))
    await timed("create", lambda: service.create_session(**other))
    await service.delete_session(**other)


def command_cycle(store: Path, app: str, saved: Path) -> None:
    def timed(name: str, verb: str, *arguments: object, file: Path = Path(os.devnull)) -> None:
        with file.open("w") as stdout:
            start = time.perf_counter()
            subprocess.run([PROGRAM, verb, store, *arguments], stdout=stdout, check=True)
            sample(
                "Command line, beside a running holder: µs", name, app, (time.perf_counter() - start) * 1e6
            )

    owner = "--app", app, "--user", "user"
    timed("show -n 10", "show", "s", "-n", "10", *owner)
    timed("ls -n 20", "ls", "-n", "20", "--oldest-first", "--app", app)
    timed("fork", "fork", "s", "other", *owner)
    timed("show --json", "show", "other", "--json", *owner, file=saved)
    timed("patch", "patch", "other", "--set", "count=1", *owner)
    timed("pop", "pop", "other", *owner)
    timed("rewind", "rewind", "other", "--at-start", *owner)
    timed("restore", "restore", saved)
    timed("delete", "delete", "other", *owner)


with scratch() as folder:
    store = folder / "store"
    subprocess.run(
        ["cargo", "bench", "-q", "-p", "sessiondb-cli", "--bench", "sweep", "--", store], check=True
    )
    with Store(store) as opened:
        apps, service = opened.apps(), SessionService(store)
        for app in apps:
            for _ in rounds():
                asyncio.run(python_cycle(service, app))
            opened.compact()
        asyncio.run(service.close())
    with serving(store) as url:
        for app in apps:
            for _ in rounds():
                command_cycle(store, app, folder / "saved.json")
        environment = os.environ | {"SESSIONDB_SWEEP": url, "SESSIONDB_APPS": "\n".join(apps)}
        command = "go", "test", "-run", "^$", "-bench", "Sweep", "-benchtime", "3x"
        report = output(*command, cwd=ROOT / "clients/go", env=environment)
        for app, name, nanos in re.findall(r"Sweep/(\d+)/([a-z_0-9]+)\S*\s+\d+\s+(\d+) ns/op", report):
            sample("ADK Go service: µs", name.replace("_", " "), apps[int(app)], int(nanos) / 1e3)
