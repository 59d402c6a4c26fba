"""The server beside Redis with `appendfsync always`, on loopback. It needs redis-server and wrk.

Each server has 64 appends under way. They come from a C program on one thread, or from sessiondb's client.
"""

import json
import re
import sys
import time
from pathlib import Path
from subprocess import DEVNULL

from common import PROGRAM, ROUNDS, TOKEN, conversation, output, running, sample, scratch, serving

TABLE = "64 clients on loopback: synced appends a second"
LIMITS = "The limits, with 64 callers: calls a second"
EVENT = min(
    (event.model_dump_json(exclude_none=True, exclude={"id"}) for event in conversation(200)),
    key=lambda json: abs(len(json) - 1000),
)
SCRIPT = """
local requests, sent = {}, 0
function init()
  for id = 1, 64 do
    local body = '{"key":{"app":"wrk","user":"u","id":"' .. id .. '"},"create_if_missing":true,"events":[%s]}'
    requests[id] = wrk.format("POST", "/v1/append", {Authorization = "Bearer %s"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[sent %% 64 + 1]
end
"""
PORT = 7466
REDIS_CLIENTS = {"Redis XADD": ["-c", 64], "Redis XADD, pipelined on one connection": ["-c", 1, "-P", 64]}
SERVERS = {
    "sessiondb, one event a request": PROGRAM,
    "sessiondb from pip, one event a request": Path(sys.executable).with_name("sessiondb"),
}


def requests_a_second(*arguments: object) -> float:
    report = output("wrk", "-t1", "-c64", "-d3s", *arguments)
    assert "Non-2xx" not in report and "errors" not in report, report
    return float(re.findall(r"Requests/sec: *(\S+)", report)[0])


def appends_a_second(location: object) -> float:
    return json.loads(output(PROGRAM, "bench", location, "--reads", 0, "--json"))["appends"]["per_second"]


for _ in ROUNDS:
    with scratch() as folder:
        durable = "--appendonly", "yes", "--appendfsync", "always", "--save", "", "--loglevel", "warning"
        with running(
            "redis-server", "--bind", "127.0.0.1", "--port", PORT, "--dir", folder, *durable, stdout=DEVNULL
        ):
            time.sleep(1)
            load = "-n", 100_000, "-r", 64, "--csv"
            command = "XADD", "session:__rand_int__", "*", "event", EVENT
            for name, clients in REDIS_CLIENTS.items():
                row = output("redis-benchmark", "-p", PORT, *clients, *load, *command).splitlines()[-1]
                sample(TABLE, name, "", float(row.rsplit('","', 7)[1]))

        (folder / "load.lua").write_text(SCRIPT % (EVENT, TOKEN))
        for name, program in SERVERS.items():
            with serving(folder / name, program) as url:
                sample(TABLE, name, "", requests_a_second("-s", folder / "load.lua", url))

        with serving(folder / "batched") as url:
            sample(TABLE, "sessiondb, through its client", "", appends_a_second(url))
            sample(LIMITS, "requests that do nothing", "", requests_a_second(f"{url}/healthz"))
        sample(LIMITS, "appends with no server between", "", appends_a_second(folder))
