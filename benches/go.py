"""ADK Go on a sessiondb server, beside its own database service on SQLite."""

import os
import re

from common import PROGRAM, ROOT, output, sample

environment = os.environ | {"SESSIONDB_PROGRAM": str(PROGRAM), "TMPDIR": str(ROOT / "target")}
command = "go", "test", "-run", "^$", "-bench", "Service", "-benchtime", "100x"
for _ in range(3):
    report = output(*command, cwd=ROOT / "clients/go", env=environment)
    for operation, length, column, nanos in re.findall(
        r"Service/(\w+)_(\d+)/(\w+)\S*\s+\d+\s+(\d+) ns/op", report
    ):
        sample("ADK Go: µs an operation", f"{operation}, {int(length):,} events", column, int(nanos) / 1e3)
