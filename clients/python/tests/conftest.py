import os
import sys
from pathlib import Path

import pytest
from gate import gate_before
from support import EXAMPLES, TOKEN, holder_of, run, server_of, serving

from sessiondb.adk import SessionService

sys.path.insert(0, str(EXAMPLES / "adk"))
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"


@pytest.fixture(params=["embedded", "shared", "server"])
def location(request, tmp_path, monkeypatch):
    """A store that this process holds, that another holds, or that is behind a URL."""
    directory = tmp_path / "store"
    monkeypatch.setenv("SESSIONDB_TOKEN", TOKEN)
    if request.param == "embedded":
        yield str(directory)
    elif request.param == "server":
        with serving(directory) as url:
            yield url
    else:
        with holder_of(directory):
            yield str(directory)


@pytest.fixture(params=[holder_of, server_of], ids=["shared", "server"])
def peer(request, tmp_path, monkeypatch):
    """A holder or a server that a test can suspend."""
    monkeypatch.setenv("SESSIONDB_TOKEN", TOKEN)
    with request.param(tmp_path / "store") as peer:
        yield peer


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """A proxy in front of the server of `tmp_path / "store"`."""
    monkeypatch.setenv("SESSIONDB_TOKEN", TOKEN)
    with serving(tmp_path / "store") as url, gate_before(url) as gate:
        yield gate


@pytest.fixture
async def service(location):
    async with SessionService(location) as service:
        yield service


@pytest.fixture(scope="session")
def faulty(tmp_path_factory):
    """The environment for a process that is to have the faults of faulty_machine.c."""
    library = tmp_path_factory.mktemp("faulty") / "machine.so"
    run("cc", "-std=c23", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("faulty_machine.c"))
    return os.environ | {"LD_PRELOAD": str(library)}
