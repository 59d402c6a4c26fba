import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from google.adk.events import Event, EventActions
from google.genai import types

ROOT = Path(__file__).parents[3]
EXAMPLES, FIXTURES = ROOT / "examples", ROOT / "tests/fixtures/adk"
SESSIONDB = sys.executable, "-m", "sessiondb"
TOKEN = "a-token-for-these-tests"
OWNER = {"app_name": "app", "user_id": "user"}
KEY = {**OWNER, "session_id": "s"}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def spawn(*command, **options):
    """Runs a process in a group of its own, which is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **(pipes | options)) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@dataclass
class Peer:
    """Another process, through which a store is reached."""

    location: str
    process: subprocess.Popen

    @contextmanager
    def suspended(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


@contextmanager
def server_of(directory):
    options = "--json", "--listen", "127.0.0.1:0", "--token", TOKEN, "--log", "warn"
    with spawn(*SESSIONDB, "serve", directory, *options) as server:
        yield Peer(json.loads(server.stdout.readline())["url"], server)


@contextmanager
def holder_of(directory):
    hold = "import sessiondb, sys; store = sessiondb.Store(sys.argv[1]); print(flush=True); input()"
    with spawn(sys.executable, "-c", hold, directory) as holder:
        holder.stdout.readline()
        yield Peer(str(directory), holder)


@contextmanager
def serving(directory):
    with server_of(directory) as server:
        yield server.location


async def cancelled(call, turns=1):
    """Cancels a call after some turns of the loop, and at every turn from then until it has ended."""
    task = asyncio.ensure_future(call)
    for _ in range(turns):
        await asyncio.sleep(0)
    while task.cancel():
        await asyncio.sleep(0)
    if not task.cancelled():
        task.result()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def wait_until(is_done, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError):
            if is_done():
                return
        assert time.monotonic() < deadline
        time.sleep(0.05)


def message(text):
    return types.Content(role="user", parts=[types.Part(text=text)])


def event(id="", delta=None, **fields):
    return Event(
        id=id, author="user", content=message(id), actions=EventActions(state_delta=delta or {}), **fields
    )


async def filled(service, *events, session_id="s", state=None):
    session = await service.create_session(**OWNER, session_id=session_id, state=state)
    for one in events:
        await service.append_event(session, event(one) if isinstance(one, str) else one)
    return session


def ids(session):
    return [event.id for event in session.events]


def dump(session):
    return session.model_dump(mode="json", exclude_none=True)
