"""ADK's own commands, with `--session_service_uri`."""

import json
import re
import sys
from pathlib import Path

import httpx
from support import EXAMPLES, FIXTURES, free_port, run, spawn, wait_until

import sessiondb

ADK = sys.executable, "-m", "google.adk.cli"
UUID = r"[0-9a-f]{8}-[0-9a-f-]{27}"
# The recorded model made up its usage and signatures.
NOT_COMPARED = {"usageMetadata", "thoughtSignature"}


def comparable(text):
    def strip(fields):
        return {name: value for name, value in fields.items() if name not in NOT_COMPARED}

    text = re.sub(r"1[789]\d{8}\.\d{3,}", "0", re.sub(UUID, "*", text))
    return [json.loads(line.removeprefix("data:"), object_hook=strip) for line in text.split("\n\n") if line]


def test_the_api_server_answers_as_it_did_on_sqlite(tmp_path):
    port, agents = free_port(), Path(__file__).parent / "recorded"
    services = f"--session_service_uri=sessiondb://{tmp_path}", "--artifact_service_uri=memory://"
    client, our_ids = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False), {}
    with spawn(*ADK, "api_server", "--port", port, *services, agents, stdout=None):
        wait_until(lambda: client.get("/list-apps"))
        for exchange in json.loads((FIXTURES / "api_server.json").read_text()):
            request, response = exchange["request"], exchange["response"]
            body = request.get("body_text") or ("body" in request and json.dumps(request["body"])) or ""
            body = re.sub(UUID, lambda found: our_ids[found[0]], body)
            answer = client.request(
                request["method"], request["path"], content=body, headers={"content-type": "application/json"}
            )
            expected = response.get("body_text") or json.dumps(response["body"])
            if exchange["name"] == "create with options":
                assert answer.status_code == 200  # This service takes a `ttl`.
                client.delete(f"{request['path']}/{answer.json()['id']}")
            elif exchange["name"] != "version":
                found = answer.status_code, comparable(answer.text)
                assert found == (response["status"], comparable(expected)), exchange["name"]
                our_ids.update(zip(re.findall(UUID, expected), re.findall(UUID, answer.text), strict=True))


def test_adk_run_stores_its_session(tmp_path):
    service = f"--session_service_uri=sessiondb://{tmp_path}"
    printed = run(
        *ADK,
        "run",
        service,
        "--artifact_service_uri=memory://",
        EXAMPLES / "adk/weather",
        input="Leeds\nexit\n",
    )
    assert "It is cloudy in Leeds." in printed
    assert sessiondb.Store(tmp_path).list_sessions("weather").items[0].state["last_city"] == "Leeds"
