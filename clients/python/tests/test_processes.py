"""Real processes on one directory."""

import asyncio
import itertools
import json
import os
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from support import EXAMPLES, KEY, SESSIONDB, TOKEN, event, filled, free_port, ids, run, spawn, wait_until

from sessiondb import Store
from sessiondb.adk import SessionService


def test_eight_processes_open_one_new_directory_together(tmp_path):
    append = """if True:
        import sys, sessiondb
        input()
        sessiondb.Store(sys.argv[1]).append("a", "u", "s", {}, create_if_missing=True)
    """
    with ExitStack() as stack:
        writers = [
            stack.enter_context(spawn(sys.executable, "-c", append, tmp_path / "new")) for _ in range(8)
        ]
        for writer in writers:
            print(file=writer.stdin, flush=True)
        assert [writer.wait(60) for writer in writers] == [0] * 8
    assert len(Store(tmp_path / "new").get("a", "u", "s").events) == 8


def test_a_forked_child_goes_on_and_the_parent_is_unharmed(location):
    service = SessionService(location)
    asyncio.run(filled(service, "parent"))

    async def append(name):
        await service.append_event(await service.get_session(**KEY), event(name))

    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            asyncio.run(append("child"))
            asyncio.run(service.close())
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    asyncio.run(append("again"))
    assert ids(asyncio.run(service.get_session(**KEY))) == ["parent", "child", "again"]


def test_a_forked_child_waits_out_the_restart_of_a_server_that_its_parent_has_reached(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    serve = *SESSIONDB, "serve", tmp_path, "--listen", address, "--token", TOKEN
    store = Store(f"http://{address}", token=TOKEN)
    with spawn(*serve) as server:
        server.stdout.readline()
        store.create("a", "u", "s")
    if (child := os.fork()) == 0:
        try:
            store.append("a", "u", "s", b"child")
        finally:
            os._exit(0)
    with spawn(*serve):
        os.waitpid(child, 0)
        assert len(store.get("a", "u", "s").events) == 1


def test_a_forked_child_takes_over_from_its_dead_parent(tmp_path):
    script = """if True:
        import os, sys, sessiondb
        store, (wait, alive) = sessiondb.Store(sys.argv[1], buffered=True), os.pipe()
        store.append("a", "u", "s", b"parent", create_if_missing=True)
        if os.fork():
            os._exit(0)
        os.close(alive)
        os.read(wait, 1)
        store.append("a", "u", "s", b"child")
    """
    run(sys.executable, "-c", script, tmp_path)
    assert [event.payload for event in Store(tmp_path).get("a", "u", "s").events] == [b"parent", b"child"]


def test_over_limit_input_is_refused_under_a_memory_cap(tmp_path):
    script = """if True:
        import resource, sys, sessiondb
        store = sessiondb.Store(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        for events in [bytes(200 << 20)], [bytes(1 << 20)] * 100, [{"text": "x" * (100 << 20)}]:
            try:
                store.append("a", "u", "s", *events, create_if_missing=True)
            except sessiondb.InvalidInputError as error:
                print(error)
        print(store.apps())
    """
    *refusals, apps = run(sys.executable, "-c", script, tmp_path).splitlines()
    assert (["the limit is" in refusal for refusal in refusals], apps) == ([True] * 3, "[]")


class Workers:
    """Four uvicorn workers, each on a port of its own, so that a failed turn can be traced to its worker."""

    def __init__(self, stack, store):
        self.stack, self.store, self.ports = stack, store, {}
        self.client = httpx.Client(timeout=60, trust_env=False)
        self.killed = set()

    def start(self):
        port, path = free_port(), os.pathsep.join(map(str, [Path(__file__).parent, EXAMPLES / "adk"]))
        command = sys.executable, "-W", "ignore", "-m", "uvicorn", "worker_app:app", "--log-level", "error"
        environment = os.environ | {"STORE": str(self.store), "PYTHONPATH": path}
        return self.stack.enter_context(spawn(*command, "--port", port, env=environment)), port

    def admit(self, worker, port):
        wait_until(lambda: self.client.get(f"http://127.0.0.1:{port}/pid"))
        self.ports[worker.pid] = port

    def talk(self, name, stop):
        """Returns each acknowledged event's id, with its session."""
        acknowledged = []
        for turn in itertools.takewhile(lambda _: not stop.wait(0.05), itertools.count()):
            workers = list(self.ports.items())
            (pid, port), session = workers[turn % len(workers)], f"{name}-{turn // 10}"
            try:
                answer = self.client.post(
                    f"http://127.0.0.1:{port}/turn", params={"session": session, "text": turn}
                )
                acknowledged += [(session, id) for id in answer.raise_for_status().json()]
            except httpx.TransportError:
                assert pid in self.killed
        return acknowledged


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_workers_and_commands_carry_on_while_the_holder_is_killed_ten_times(tmp_path):
    store, stop = tmp_path / "store", threading.Event()
    with Store(store) as first:
        first.create("app", "a-0", "a-0")
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        workers, tails = Workers(stack, store), {}
        for started in [workers.start() for _ in range(4)]:
            workers.admit(*started)

        def tail():
            process = stack.enter_context(spawn(*SESSIONDB, "tail", store, "a-0", "-n", "1000", "--json"))
            tails[process.pid] = process

        def inspect():
            for count in itertools.takewhile(lambda _: not stop.wait(0.5), itertools.count()):
                assert "a-0" in run(*SESSIONDB, "ls", store)
                run(*SESSIONDB, "backup", store, tmp_path / f"backup-{count}")

        def holder():
            return int((store / "seat.sdb").read_text())

        try:
            tail()
            talkers, inspector = (
                [pool.submit(workers.talk, name, stop) for name in "abcd"],
                pool.submit(inspect),
            )
            for _ in range(10):
                time.sleep(0.3)
                wait_until(lambda: holder() in workers.ports or holder() in tails)
                workers.killed.add(pid := holder())
                os.kill(pid, signal.SIGKILL)
                workers.admit(*workers.start()) if workers.ports.pop(pid, None) else (tails.pop(pid), tail())
        finally:
            stop.set()
        acknowledged = [pair for talker in talkers for pair in talker.result()]
        inspector.result()

        stored = defaultdict(list)
        for session in map(json.loads, run(*SESSIONDB, "export", store).splitlines()):
            stored[session["id"]] = [event["id"] for event in session["events"]]
        counts = Counter((session, id) for session, ids in stored.items() for id in ids)
        assert len(acknowledged) > 100
        assert all(counts[pair] == 1 for pair in acknowledged)
        (follower,) = tails.values()
        assert [json.loads(follower.stdout.readline())["event"]["id"] for _ in stored["a-0"]] == stored["a-0"]
