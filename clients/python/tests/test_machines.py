"""Real processes on machines that misbehave: in their locks, clocks, mounts and limits."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from support import ROOT, SESSIONDB, TOKEN, free_port, holder_of, run, spawn, wait_until

from sessiondb import AsyncStore, SessiondbError, Store

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount and change owners")


@contextmanager
def mounted(path, *options):
    path.mkdir()
    run("mount", *options, path)
    try:
        yield path
    finally:
        run("umount", "--lazy", path)


def fail(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def test_processes_share_a_directory_whose_locks_exclude_nobody(tmp_path, faulty):
    append = """if True:
        import sys, sessiondb
        input()
        store = sessiondb.Store(sys.argv[1])
        for _ in range(50):
            store.append("a", "u", "s", {}, create_if_missing=True)
    """
    with ExitStack() as stack:
        command, environment = (sys.executable, "-c", append, tmp_path), faulty | {"NO_LOCKS": "1"}
        writers = [stack.enter_context(spawn(*command, env=environment)) for _ in range(4)]
        for writer in writers:
            print(file=writer.stdin, flush=True)
        assert [writer.wait(60) for writer in writers] == [0] * 4
    assert len(Store(tmp_path).get("a", "u", "s").events) == 200


def test_a_command_that_runs_while_the_clock_is_a_year_ahead_deletes_nothing(tmp_path, faulty):
    with Store(tmp_path / "store") as store:
        store.create("a", "u", "s", ttl=3600)
    (error := tmp_path / "error").write_text(str(365 * 24 * 3600))
    run(*SESSIONDB, "compact", tmp_path / "store", env=faulty | {"CLOCK_ERROR_FILE": str(error)})
    assert Store(tmp_path / "store").get("a", "u", "s")


def test_a_node_is_not_ready_while_its_clock_is_off(tmp_path, faulty):
    (error := tmp_path / "error").write_text("300")
    nats, address = free_port(), f"127.0.0.1:{free_port()}"
    options = "--listen", address, "--token", TOKEN, "--replicas", "1", "--nats", f"nats://127.0.0.1:{nats}"
    client, store = httpx.Client(trust_env=False), Store(f"http://{address}", token=TOKEN)
    with spawn(
        ROOT / "target/tools/nats-server",
        *("-js", "-sd", tmp_path / "nats", "-a", "127.0.0.1", "-p", nats),
        stderr=subprocess.PIPE,
    ) as server:
        next(line for line in server.stderr if "Server is ready" in line)
        environment = faulty | {"CLOCK_ERROR_FILE": str(error)}
        with spawn(*SESSIONDB, "serve", tmp_path / "node", *options, env=environment) as node:
            node.stdout.readline()
            wait_until(lambda: "clock" in store.stats()["write_failure"])
            assert client.get(f"http://{address}/readyz").status_code == 503
            error.write_text("0")
            wait_until(lambda: client.get(f"http://{address}/readyz").status_code == 200)
            store.create("a", "u", "s")


def test_guests_take_a_bounded_share_of_the_holders_descriptors(tmp_path):
    hold = """if True:
        import os, resource, sys, sessiondb
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        store = sessiondb.Store(sys.argv[1])
        store.append("a", "u", "s", b"first", create_if_missing=True)
        while True:
            print(len(os.listdir("/proc/self/fd")), flush=True)
            input()
    """
    visit = """if True:
        import asyncio, sys, sessiondb
        async def main():
            store = sessiondb.AsyncStore(sys.argv[1])
            position = (await store.get("a", "u", "s")).events[0].position
            follows = [store.follow("a", "u", "s", after=position) for _ in range(40)]
            followers = [asyncio.ensure_future(anext(follow)) for follow in follows]
            await asyncio.gather(*[store.get("a", "u", "s") for _ in range(200)])
            print(flush=True)
            print(len(await asyncio.gather(*followers)))
        asyncio.run(main())
    """
    with ExitStack() as stack:
        holder = stack.enter_context(spawn(sys.executable, "-c", hold, tmp_path))
        before = int(holder.stdout.readline())
        guests = [stack.enter_context(spawn(sys.executable, "-c", visit, tmp_path)) for _ in range(3)]
        assert [guest.stdout.readline() for guest in guests] == ["\n"] * 3
        print(file=holder.stdin, flush=True)
        assert int(holder.stdout.readline()) <= before + 128 // 8 + 4
        Store(tmp_path).append("a", "u", "s", b"second")
        assert [guest.stdout.readline() for guest in guests] == ["40\n"] * 3


def test_a_suspended_viewer_holds_no_application_up(tmp_path):
    with Store(tmp_path) as store:
        store.append("a", "u", "s", {"id": "first"}, create_if_missing=True)
    with spawn(*SESSIONDB, "tail", tmp_path, "s", "--json") as tail:
        tail.stdout.readline()
        for id in "second", "third":
            tail.send_signal(signal.SIGSTOP)
            with Store(tmp_path) as store:
                store.append("a", "u", "s", {"id": id})
            tail.send_signal(signal.SIGCONT)
            assert json.loads(tail.stdout.readline())["event"]["id"] == id


@needs_root
def test_a_read_only_mount_can_be_read_in_every_way(tmp_path):
    with Store(tmp_path / "store") as store:
        store.append("a", "u", "s", {"id": "first"}, create_if_missing=True)
    with mounted(tmp_path / "mount", "--bind", "-o", "ro", tmp_path / "store") as mount:
        exported = run(*SESSIONDB, "export", mount)
        assert "first" in exported and "sound" in run(*SESSIONDB, "verify", mount)
        for command in "backup", "repair":
            run(*SESSIONDB, command, mount, tmp_path / command)
            assert run(*SESSIONDB, "export", tmp_path / command) == exported
        with holder_of(tmp_path / "store"), Store(mount) as store:
            assert store.get("a", "u", "s").events[0].fields["id"] == "first"
            with pytest.raises(SessiondbError, match="Read-only"):
                store.delete("a", "u", "s")


@needs_root
def test_a_disk_that_another_program_has_filled_has_a_way_out(tmp_path):
    with mounted(tmp_path / "mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs") as mount:
        with Store(mount / "store") as store:
            for count in range(500):
                store.append("a", f"u{count % 5}", "s", os.urandom(20_000), create_if_missing=True)
        fail("dd", "if=/dev/zero", f"of={mount}/filler", "bs=4k")
        assert "No space" in fail(*SESSIONDB, "backup", mount / "store", mount / "new/copy")
        assert sorted(os.listdir(mount)) == ["filler", "store"]
        run(*SESSIONDB, "backup", mount / "store", tmp_path / "copy")
        for user in "u0", "u1":
            run(*SESSIONDB, "erase-user", mount / "store", "a", user)
        run(*SESSIONDB, "purge", mount / "store")
        with Store(mount / "store") as store:
            for _ in range(50):
                store.append("a", "u2", "s", os.urandom(20_000))
            assert (store.verify(), store.stats()["events"]) == ([], 350)


@needs_root
@pytest.mark.parametrize("directory_owner", [NOBODY, 0], ids=["owned", "volume"])
def test_all_that_root_makes_belongs_to_the_stores_owner(tmp_path, directory_owner):
    with Store(directory := tmp_path / "store") as store:
        store.append("a", "u", "s", {}, create_if_missing=True)
    for path in directory.iterdir():
        os.chown(path, NOBODY, NOBODY)
    os.chown(directory, directory_owner, directory_owner)
    with spawn(*SESSIONDB, "serve", directory, "--listen", "127.0.0.1:0") as server:
        server.stdout.readline()
        run(*SESSIONDB, "purge", directory)
        run(*SESSIONDB, "backup", directory, tmp_path / "backup")
    run(*SESSIONDB, "repair", directory, tmp_path / "repaired")
    with Store(directory) as store:
        store.backup(tmp_path / "from/python")
    made = [path for path in tmp_path.rglob("*") if path != directory]
    assert directory / "token.sdb" in made
    assert [path for path in made if path.lstat().st_uid != NOBODY] == []


def test_a_backup_to_a_url_or_one_that_is_interrupted_leaves_nothing(tmp_path):
    with holder_of(tmp_path / "store") as holder:
        for url in "s3://bucket/nightly", "https://example.com/nightly":
            assert "neither a directory" in fail(*SESSIONDB, "backup", "store", url, cwd=tmp_path)
        with holder.suspended(), spawn(*SESSIONDB, "backup", "store", "new/copy", cwd=tmp_path) as backup:
            lock = tmp_path / "new/copy/lock.sdb"
            wait_until(lambda: lock.exists() and lock.read_text())
            backup.send_signal(signal.SIGINT)
            assert backup.wait(60) == -signal.SIGINT
    assert os.listdir(tmp_path) == ["store"]


async def test_a_cancelled_backup_leaves_nothing_and_can_be_repeated(peer, tmp_path):
    async with AsyncStore(peer.location) as store:
        await store.create("a", "u", "s")
        with peer.suspended():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(store.backup(tmp_path / "new/copy"), 0.3)
            assert not (tmp_path / "new").exists()
        await store.backup(tmp_path / "new/copy")
