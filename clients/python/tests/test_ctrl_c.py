"""Ctrl-C ends a program that waits for a store which does not answer."""

import os
import signal
import sys
import time

import pytest
from support import spawn

from sessiondb import Store

# Well under the 15 seconds after which a client gives up on an attempt by itself.
DEADLINE_SECONDS = 8

START = """
import asyncio, signal, sys
from concurrent.futures import ThreadPoolExecutor
import sessiondb

signal.signal(signal.SIGINT, signal.default_int_handler)
location, KEY = sys.argv[1], ("app", "user", "s")
buffered = not location.startswith("http")
store = sessiondb.Store(location, buffered=buffered)
async_store = sessiondb.AsyncStore(location, buffered=buffered)
store.create(*KEY)

def once_suspended():
    print(flush=True)
    input()
    print(flush=True)
"""

PROGRAMS = {
    "write": "with store: store.append(*KEY, b'x')",
    "purge": "store.purge()",
    "backup": "store.backup(sys.argv[2])",
    "follow": "next(store.follow(*KEY))",
    "thread": "with ThreadPoolExecutor() as pool: pool.submit(store.append, *KEY, b'x').result()",
    "async write": "asyncio.run(async_store.append(*KEY, b'x'))",
    "async backup": "asyncio.run(async_store.backup(sys.argv[2]))",
    "blocking call in a coroutine": """
async def main():
    store.verify()
asyncio.run(main())
""",
    "write in a task of its own": """
async def main():
    task = asyncio.create_task(async_store.append(*KEY, b'x'))
    await asyncio.sleep(99)
asyncio.run(main())
""",
    "shielded write and more while cleaning up": """
async def main():
    write = asyncio.create_task(async_store.append(*KEY, b'x'))
    try:
        await asyncio.shield(write)
    finally:
        for call in write, async_store.get(*KEY), async_store.delete(*KEY), async_store.close():
            await asyncio.gather(call, return_exceptions=True)
asyncio.run(main())
""",
    "own handler that cancels": """
async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, asyncio.current_task().cancel)
    try:
        await async_store.append(*KEY, b'x')
    except asyncio.CancelledError:
        raise KeyboardInterrupt
asyncio.run(main())
""",
}


def start(peer, program, *arguments):
    source = f"{START}\nonce_suspended()\n{program}"
    return spawn(sys.executable, "-c", source, peer.location, *arguments)


def let_it_wait(process):
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    time.sleep(0.3)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_ctrl_c_ends_the_wait_and_the_program(peer, program, tmp_path):
    with start(peer, program, tmp_path / "copy") as process:
        process.stdout.readline()
        with peer.suspended():
            let_it_wait(process)
            process.send_signal(signal.SIGINT)
            assert process.wait(DEADLINE_SECONDS) == -signal.SIGINT


HOLDER_PROGRAMS = {
    "compact and close": "with store: store.compact()",
    "purge and exit": "store.purge()",
    "close": "asyncio.run(async_store.close()); store.close()",
    "async purge and close": """
async def main():
    async with async_store:
        await async_store.purge()
asyncio.run(main())
""",
}


@pytest.mark.parametrize("program", HOLDER_PROGRAMS.values(), ids=HOLDER_PROGRAMS)
def test_ctrl_c_ends_a_holders_own_long_work(program, tmp_path, faulty):
    stall = tmp_path / "stall"
    source = f"{START}\nstore.append(*KEY, b'x')\nonce_suspended()\n{program}"
    environment = faulty | {"STALL_FILE": str(stall)}
    with spawn(sys.executable, "-c", source, tmp_path / "store", env=environment) as process:
        process.stdout.readline()
        stall.touch()
        let_it_wait(process)
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_SECONDS) == -signal.SIGINT
    with Store(tmp_path / "store") as store:
        assert len(store.get("app", "user", "s").events) == 1


def test_ctrl_c_ends_an_open_that_waits_for_a_file(tmp_path):
    os.mkfifo(ca_file := tmp_path / "ca.pem")
    source = """if True:
        import signal, sys, sessiondb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sessiondb.Store("https://127.0.0.1:1", ca_file=sys.argv[1])
    """
    # Opening the pipe returns once the program has begun to read from it.
    with spawn(sys.executable, "-c", source, ca_file) as process, ca_file.open("w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_SECONDS) == -signal.SIGINT


def test_a_program_that_handles_ctrl_c_itself_keeps_its_write(peer):
    program = (
        "signal.signal(signal.SIGINT, lambda *_: print('handled', flush=True)); store.append(*KEY, b'x')"
    )
    with start(peer, program) as process:
        process.stdout.readline()
        with peer.suspended():
            let_it_wait(process)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "handled\n"
            time.sleep(0.6)
        assert process.wait(60) == 0
