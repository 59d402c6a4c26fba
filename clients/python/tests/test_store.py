"""The store itself, with no framework."""

import sys

import pytest
from support import run

import sessiondb
from sessiondb import AsyncStore, Point, Rewound, Store

KEY = "a/b", "", ".."


def test_importing_it_needs_no_framework():
    run(sys.executable, "-c", "import sessiondb, sys; assert not {'google', 'pydantic'} & set(sys.modules)")


def test_the_two_stores_have_the_same_methods():
    def methods(store):
        return {name for name in dir(store) if not name.startswith("_")}

    assert methods(Store) == methods(AsyncStore)


def test_blocking_calls(location, tmp_path):
    with Store(location) as store:
        created = store.create(*KEY, state={"k": 1, "user:k": 2})
        version = store.append(*KEY, {"id": "a", "actions": {"state_delta": {"k": 3}}}, b"\0\xff")
        with pytest.raises(sessiondb.ConflictError):
            store.append(*KEY, {}, if_version=created.version)
        saved = store.get(*KEY)
        assert (saved.version, saved.state) == (version, {"k": 3, "user:k": 2})
        assert store.get(*KEY, at=Point.start()).state["k"] == 1
        assert store.pop(*KEY).payload == b"\0\xff"
        assert store.put(saved).omitted_events == 2
        with pytest.raises(sessiondb.InvalidInputError, match="drop"):
            store.put(store.get(*KEY, last=1))
        store.backup(tmp_path / "copy")
        assert Store(tmp_path / "copy").get(*KEY) == store.get(*KEY)
        assert (store.apps(), store.verify(), store.stats()["events"]) == (["a/b"], [], 2)
    with pytest.raises(sessiondb.ClosedError):
        store.get(*KEY)


async def test_a_follower_that_comes_back_hears_that_the_session_was_replaced(location):
    async with AsyncStore(location) as store:
        version = await store.append(*KEY, b"old", create_if_missing=True)
        await store.delete(*KEY)
        await store.append(*KEY, b"new", b"newer", create_if_missing=True)
        updates = store.follow(*KEY, after=1, version=version)
        assert (await anext(updates), (await anext(updates)).payload) == (Rewound(0), b"new")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda store: store.create("app", "user", "x" * 2000), "limit is 1024"),
        (lambda store: store.create("app", "user", state={"k": object()}), "object"),
        (lambda store: store.append(*KEY, {"timestamp": "noon"}), "timestamp"),
        (lambda store: store.append(*KEY, bytes(65 << 20)), "limit"),
        (lambda store: store.patch(*KEY, remove="key"), "list"),
        (lambda _: Store("postgresql://localhost/sessions"), "postgresql"),
        (lambda _: Store("127.0.0.1:7465"), "neither a directory"),
        (lambda _: Store(__file__), "sessiondb import"),
        (lambda store: store.get(*KEY, at=1), '"at"'),
    ],
)
def test_bad_input_is_named(call, cause):
    with Store(":memory:") as store:
        before = store.create(*KEY)
        with pytest.raises(sessiondb.InvalidInputError, match=cause):
            call(store)
        assert store.list_sessions(KEY[0]).items == [before]
