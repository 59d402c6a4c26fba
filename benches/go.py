"""ADK Go on a sessiondb server, beside its own database service on SQLite."""

import os
import re

from common import PROGRAM, ROOT, output, sample

environment = os.environ | {"SESSIONDB_PROGRAM": str(PROGRAM), "TMPDIR": str(ROOT / "target")}
command = "go", "test", "-run", "^$", "-bench", "Service|Floor", "-benchtime", "300x"
for _ in range(5):
    report = output(*command, cwd=ROOT / "clients/go", env=environment)
    for operation, length, column, nanos in re.findall(
        r"Service/(\w+)_(\d+)/(\w+)\S*\s+\d+\s+(\d+) ns/op", report
    ):
        sample("ADK Go: µs an operation", f"{operation}, {int(length):,} events", column, int(nanos) / 1e3)
    [nanos] = re.findall(r"Floor\S*\s+\d+\s+(\d+) ns/op", report)
    sample("The same machine: µs", "an empty request from Go, and a bare sync", "", int(nanos) / 1e3)
