import sys
from pathlib import Path

from support import SESSIONDB, TOKEN, run, serving


def test_schemathesis_finds_no_server_error(tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth"
    with serving(tmp_path / "store") as url:
        command = (
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{url}/openapi.json",
            "--checks",
            checks,
        )
        # These two wait for a change, by design.
        waiting = "--exclude-path-regex", "/v1/(follow|watch)", "--exclude-name", "GET /v1/changes"
        size = "--max-examples", "15", "--seed", "1", "--phases", "fuzzing"
        run(*command, *waiting, *size, "--header", f"Authorization: Bearer {TOKEN}", cwd=tmp_path)
    assert "sound" in run(*SESSIONDB, "verify", tmp_path / "store")
