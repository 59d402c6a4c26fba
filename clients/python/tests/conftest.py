import sys

import pytest
from support import EXAMPLES, TOKEN, serving, spawn

from sessiondb.adk import SessionService

sys.path.insert(0, str(EXAMPLES / "adk"))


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
        hold = "import sessiondb, sys; store = sessiondb.Store(sys.argv[1]); print(flush=True); input()"
        with spawn(sys.executable, "-c", hold, directory) as holder:
            holder.stdout.readline()
            yield str(directory)


@pytest.fixture
async def service(location):
    async with SessionService(location) as service:
        yield service
