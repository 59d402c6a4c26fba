"""The most heap that the server uses for replies that are long, or that nobody reads."""

import http.client
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import PROGRAM, TOKEN, running, sample, scratch

from sessiondb import Store

TABLE = "Work: most heap of the server, in MB"
KEY = {"app": "bench", "user": "u", "id": "s"}


@contextmanager
def measured_server(name: str, directory: Path) -> Iterator[int]:
    """Yields the port of a new server, and then reports the most heap that the server has had."""
    options = "--json", "--listen", "127.0.0.1:0", "--log", "error"
    with running(PROGRAM, "serve", directory, *options, stdout=subprocess.PIPE) as server:
        port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
        heap_kib, is_done = [], threading.Event()

        def watch() -> None:
            while not is_done.wait(0.005):
                status = Path(f"/proc/{server.pid}/status").read_text()
                heap_kib.append(int(re.search(r"RssAnon:\s+(\d+)", status)[1]))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield port
        finally:
            is_done.set()
            watcher.join()
        sample(TABLE, name, "", max(heap_kib) * 1024 / 1e6)


def list_everything(name: str, shared_state: dict[str, str]) -> None:
    with scratch() as folder:
        with Store(folder, buffered=True) as store:
            for number in range(2000):
                store.create("bench", "u", str(number))
            store.patch_shared("bench", "u", set=shared_state)
        with measured_server(name, folder) as port:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request("POST", "/v1/list", '{"app": "bench"}', {"Authorization": f"Bearer {TOKEN}"})
            response = connection.getresponse()
            size = sum(iter(lambda: len(response.read(1 << 20)), 0))
            assert response.status == 200 and size > 2000 << 20
            connection.close()


def stall(name: str, method_and_path: str, body: str, *, event_count: int) -> None:
    head = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {len(body)}"
    with scratch() as folder:
        with Store(folder, buffered=True) as store:
            for _ in range(event_count):
                event = {"author": "u", "text": os.urandom(20_000_000 // event_count).hex()}
                store.append(*KEY.values(), event, create_if_missing=True)
        with measured_server(name, folder) as port:
            readers = [socket.create_connection(("127.0.0.1", port)) for _ in range(60)]
            for reader in readers:
                reader.sendall(f"{method_and_path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            time.sleep(6)
            for reader in readers:
                assert reader.recv(12) == b"HTTP/1.1 200"
                reader.close()


list_everything("list 2,000 sessions that share one value of 1 MiB", {"app:large": "x" * (1 << 20)})
list_everything(
    "list 2,000 sessions that share 1 MiB in 4,096 keys", {f"app:{n}": "x" * 256 for n in range(4096)}
)
for count in 40, 40_000:
    get = json.dumps({"key": KEY})
    stall(f"60 stalled gets of 40 MB in {count:,} events", "POST /v1/get", get, event_count=count)
stall(
    "60 stalled followers of 40 MB in 40 events", "GET /v1/follow?app=bench&user=u&id=s", "", event_count=40
)
