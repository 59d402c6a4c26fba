"""How long one app's appends wait while another process does something large in another app."""

import multiprocessing
import os
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.synchronize import Event
from pathlib import Path

from common import prose, sample, scratch

from sessiondb import Point, Store

TABLE = "What the neighbour does: the slowest write meanwhile, in ms"
LONG = "neighbour", "u", "long"
EVENT_COUNT = 100_000
PAYLOAD = b"x" * 1000
SETTLING_SECONDS = 3
"""Two seconds after files are removed, a virtual machine may hand their memory back to its host. Its
disk stands still meanwhile."""


def fill(store: Store) -> None:
    """Makes one long session, and as many short ones as that has events."""
    texts = [prose(150) for _ in range(500)]
    for start in range(0, EVENT_COUNT, 1000):
        events = (
            {"id": str(n), "author": "u", "text": texts[n % 500], "actions": {"state_delta": {"n": n}}}
            for n in range(start, start + 1000)
        )
        store.append(*LONG, *events, create_if_missing=True)
    for number in range(EVENT_COUNT):
        store.create("neighbour", f"user-{number % 1000}", str(number))
    store.compact()


def do(work: str, folder: Path, is_ready: Event) -> None:
    middle = Point.after_event(str(EVENT_COUNT // 2))
    with Store(folder) as store:
        session = store.get(*LONG) if work.startswith("puts") else None
        is_ready.set()
        time.sleep(0.2)
        match work.split()[0]:
            case "nothing":
                time.sleep(0.5)
            case "appends":
                store.append(*LONG, {"author": "u"})
            case "forks":
                store.fork(*LONG, "fork", at=middle)
            case "rewinds":
                store.rewind(*LONG, middle)
            case "puts":
                store.put(session)
            case "lists":
                store.list_sessions("neighbour")
            case "purges":
                store.erase_user("neighbour", "user-1")
                store.pop(*LONG)
                store.purge()


def slowest_millis(write: Callable[[], object], goes_on: Callable[[], bool]) -> float:
    slowest = 0.0
    while goes_on():
        start = time.perf_counter()
        write()
        slowest = max(slowest, time.perf_counter() - start)
        time.sleep(0.0005)
    return slowest * 1e3


def time_bare_writes(work: str, path: Path, is_ready: Event, is_over: Event) -> None:
    """Shows how long the disk and the scheduler make a process wait that does not use the store."""
    with path.open("wb", buffering=0) as file:

        def write() -> None:
            os.pwrite(file.fileno(), PAYLOAD, 0)
            os.fdatasync(file.fileno())

        write()
        is_ready.wait()
        sample(TABLE, work, "bare write and sync", slowest_millis(write, lambda: not is_over.is_set()))


def time_appends(work: str, folder: Path) -> None:
    with Store(folder) as store:
        store.create("quiet", "u", "s")
        is_ready, is_over = multiprocessing.Event(), multiprocessing.Event()
        bare = multiprocessing.Process(
            target=time_bare_writes, args=(work, folder / "bare", is_ready, is_over)
        )
        neighbour = multiprocessing.Process(target=do, args=(work, folder, is_ready))
        bare.start()
        neighbour.start()
        is_ready.wait()
        append = partial(store.append, "quiet", "u", "s", PAYLOAD)
        sample(TABLE, work, "sessiondb", slowest_millis(append, neighbour.is_alive))
        is_over.set()
        bare.join()
        assert neighbour.exitcode == bare.exitcode == 0


WORK = [
    "nothing",
    "appends to 100,000 events, the first time after a restart",
    "forks 100,000 events at their middle",
    "rewinds 100,000 events to their middle",
    "puts 100,000 events",
    "lists 100,000 sessions",
    "purges all that",
]

if __name__ == "__main__":
    with scratch() as original, Store(original, buffered=True) as source:
        fill(source)
        for _ in range(3):
            for work in WORK:
                with scratch() as folder:
                    source.backup(folder)
                    os.sync()
                    time.sleep(SETTLING_SECONDS)
                    time_appends(work, folder)
