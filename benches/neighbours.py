"""How long one app's appends wait while another process does something large in another app."""

import multiprocessing
import time
from multiprocessing.synchronize import Event
from pathlib import Path

from common import prose, sample, scratch

from sessiondb import Point, Store

TABLE = "What the neighbour does: the slowest append meanwhile, in ms"
LONG = "neighbour", "u", "long"
EVENT_COUNT = 100_000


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


def slowest_append_millis(work: str, folder: Path) -> float:
    with Store(folder) as store:
        store.create("quiet", "u", "s")
        is_ready = multiprocessing.Event()
        neighbour = multiprocessing.Process(target=do, args=(work, folder, is_ready))
        neighbour.start()
        is_ready.wait()
        slowest = 0.0
        while neighbour.is_alive():
            start = time.perf_counter()
            store.append("quiet", "u", "s", b"x" * 1000)
            slowest = max(slowest, time.perf_counter() - start)
            time.sleep(0.0005)
        assert neighbour.exitcode == 0
        return slowest * 1e3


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
                    sample(TABLE, work, "", slowest_append_millis(work, folder))
