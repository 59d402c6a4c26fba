"""What the benchmarks in Python share. Each prints a line of JSON for every sample."""

import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from google.adk.events import Event, EventActions
from google.genai import types

ROOT = Path(__file__).parents[1]
PROGRAM = ROOT / "target/release/sessiondb"
TOKEN = os.environ["SESSIONDB_TOKEN"] = "the-token-of-the-benchmarks"
ROUNDS = range(5)

_rng = random.Random(1)
_WORDS = [
    "".join(_rng.choices("eeeaaoiitnnsrhldcumfpg", k=2 + rank.bit_length() // 2)) for rank in range(20_000)
]


def sample(table: str, name: str, column: str, value: float) -> None:
    print(json.dumps({"table": table, "name": name, "column": column, "value": value}), flush=True)


async def micros(count: int, work: Callable[[], Awaitable[object]]) -> float:
    """Calls `work` `count` times, and returns the mean time of a call in microseconds."""
    gc.collect()
    start = time.perf_counter()
    for _ in range(count):
        await work()
    return (time.perf_counter() - start) / count * 1e6


def prose(words: int) -> str:
    """Made-up words whose frequencies follow Zipf's law."""
    return " ".join(_WORDS[int(len(_WORDS) ** _rng.random()) - 1] for _ in range(words))


def conversation(length: int) -> list[Event]:
    """Turns of question, tool call, result and answer, with events of about 1 KB."""
    events = []
    for index in range(length):
        if (step := index % 4) == 0:
            invocation = str(uuid.uuid4())
        part = [
            lambda: types.Part(text=prose(_rng.randint(5, 70))),
            lambda: types.Part.from_function_call(name="search", args={"query": prose(6)}),
            lambda: types.Part.from_function_response(
                name="search", response={"hits": [{"rank": rank, "text": prose(20)} for rank in range(6)]}
            ),
            lambda: types.Part(text=prose(_rng.randint(50, 350))),
        ][step]()
        actions = EventActions(state_delta={"turns": index, "user:topic": prose(4)} if step == 2 else {})
        content = types.Content(role="model" if step % 2 else "user", parts=[part])
        events.append(
            Event(
                invocation_id=invocation, author="agent" if step else "user", content=content, actions=actions
            )
        )
    return events


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        yield Path(folder)


@contextmanager
def running(*command: object, **options: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [str(word) for word in command], text=True, **{"stdout": sys.stderr} | options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(directory: Path, program: Path = PROGRAM) -> Iterator[str]:
    options = "--json", "--listen", "127.0.0.1:0", "--log", "warn"
    with running(program, "serve", directory, *options, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())["url"]


@contextmanager
def holding(directory: Path) -> Iterator[None]:
    """Has another Python process hold a directory, so that this one becomes its guest."""
    code = "import sessiondb, sys; store = sessiondb.Store(sys.argv[1]); print(flush=True); input()"
    with running(
        sys.executable, "-c", code, directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        yield


def output(*command: object, **options: object) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout
