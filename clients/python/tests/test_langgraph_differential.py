"""The saver gives the answers that LangGraph's SQLite savers give."""

import asyncio
import random
import uuid
from datetime import datetime

import pytest
from cryptography.exceptions import InvalidTag
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph_support import (
    LIST_TYPES,
    Caller,
    act,
    checkpoint,
    encrypted,
    office,
    sqlite_saver,
    states,
    thread,
)

from sessiondb.langgraph import Saver

blocking_and_async = pytest.mark.parametrize("is_async", [False, True], ids=["blocking", "async"])

LONG = "長" * 1000
THREAD_IDS = ["t", "", 7, 0, 1.5, uuid.UUID(int=5), "a\0b", " t", "../会话🌙", LONG + "a", LONG + "b"]
NAMESPACES = ["", "", "child:1|leaf:2", "c:", "a\0b", 3, "n" * 1022, "n" * 1023, LONG + "a", LONG + "b"]
CHECKPOINT_IDS = [*"123456", "é\0", LONG, "00000000-0000-6000", "ffffffff-ffff-6fff"]
CHANNELS = ["a", "b", "", "a\0", "user:x", "🌙", LONG]
VALUES = [None, 0, -0.0, "", "a\0b", "half \ud83d", b"\xff", [1, {"k": None}], {1: 2}, datetime(2020, 1, 2)]
VALUES += ["long" * 20_000, "long" * 30_000]
METADATA_VALUES = [None, True, 1, 1.0, 2**70, "1", "a\0b", "x\ud83dy", (1, 2), {"in": 1}, {3: "k"}]
METADATA_VALUES += [str(uuid.UUID(int=5))]
FILTERS = [None, {}, {"k.in": 1}, {"k.in": None}, {"k.3": "k"}, {"step": 1, "k": 1}, {"missing": None}]
FILTERS += [{"k": value} for value in (None, True, 1, "1", "ab", "xy", [1, 2], {"in": 1}, uuid.UUID(int=5))]


def random_calls(rng):
    """Calls of the saver's own methods, on a few of the odd names so that they meet."""
    thread_ids, namespaces = rng.sample(THREAD_IDS, 2), rng.sample(NAMESPACES, 2)
    ids, channels = rng.sample(CHECKPOINT_IDS, 4), rng.sample(CHANNELS, 3)
    for _ in range(150):
        thread_id, namespace, id = rng.choice(thread_ids), rng.choice(namespaces), rng.choice(ids)
        config = thread(thread_id, checkpoint_ns=namespace, checkpoint_id=id)
        maybe_id = thread(thread_id, checkpoint_ns=namespace, checkpoint_id=rng.choice([None, *ids]))
        kind = rng.choices(["put", "put_writes", "get", "list", "history", "delete"], [8, 8, 6, 8, 3, 0.3])[0]
        if kind == "put":
            values = {channel: rng.choice(VALUES) for channel in channels if rng.random() < 0.7}
            versions = {channel: rng.choice([1, 2]) for channel in channels if rng.random() < 0.8}
            metadata = {"step": rng.choice([1, 2]), "k": rng.choice(METADATA_VALUES)}
            yield (
                "put",
                [maybe_id, checkpoint(id, values, versions), metadata, rng.choice([{}, versions])],
                {},
            )
        elif kind == "put_writes":
            targets = rng.choices([*channels, ERROR, INTERRUPT, RESUME], k=rng.randrange(4))
            task = [rng.choice(["task", "", "a\0", 4, LONG]), rng.choice(["", "~a", "é"])]
            yield "put_writes", [config, [(target, rng.choice(VALUES)) for target in targets], *task], {}
        elif kind == "get":
            yield "get_tuple", [maybe_id], {}
        elif kind == "history":
            yield "get_delta_channel_history", [], {"config": maybe_id, "channels": channels}
        elif kind == "delete":
            yield "delete_thread", [thread_id], {}
        else:
            # The SQLite saver cannot list by a UUID, and leaves open the order of equal ids.
            listed = str(thread_id) if isinstance(thread_id, uuid.UUID) else thread_id
            scope = rng.choice([None, thread(listed), thread(listed, checkpoint_id=id)])
            options = {"filter": rng.choice(FILTERS), "before": rng.choice([None, maybe_id])}
            yield "list", [scope], options
            limit = rng.choice([0, 1, 2, -1])
            yield "list", [thread(listed, checkpoint_ns=namespace)], options | {"limit": limit}


def comparable(name, answer):
    if name == "list":
        return [found.checkpoint["id"] for found in answer], sorted(map(described, answer))
    return described(answer)


def described(answer):
    """Text, so that 1, 1.0 and True differ. The order of a checkpoint's fields does not count."""
    if isinstance(answer, CheckpointTuple):
        answer = answer._replace(checkpoint=sorted(answer.checkpoint.items()))
    # The SQLite saver returns a namespace that is a number as text from only some of its calls.
    return repr(answer).replace("'checkpoint_ns': 3", "'checkpoint_ns': '3'")


@blocking_and_async
@pytest.mark.parametrize("key", [None, "secret"])
async def test_random_calls_with_odd_names_and_values_get_the_same_answers(is_async, key):
    serde = encrypted(key) if key else None
    for seed in range(12):
        async with sqlite_saver(is_async, serde) as sqlite:
            ours, theirs = Caller(Saver(":memory:", serde=serde), is_async), Caller(sqlite, is_async)
            await theirs("get_tuple", thread())
            for name, arguments, options in random_calls(random.Random(seed)):
                expected = comparable(name, await theirs(name, *arguments, **options))
                assert comparable(name, await ours(name, *arguments, **options)) == expected, (seed, name)


@pytest.mark.parametrize("new_versions", [{}, {"a": 1}, {"other": 2}], ids=str)
@pytest.mark.parametrize("id", ["1", "2"], ids=["put again", "child"])
def test_a_version_may_arrive_again_with_another_value(id, new_versions):
    saver, versions = Saver(":memory:"), {"a": 1, "other": 1}
    first = checkpoint("1", {"a": "old", "other": 1}, versions)
    second = checkpoint(id, {"a": "new", "other": 1, "unversioned": [1]}, versions | new_versions)
    saver.put(saver.put(thread(), first, {}, versions), second, {}, new_versions)
    assert [found.checkpoint for found in saver.list(thread())] == [second, first][: int(id)]


async def test_half_a_surrogate_pair_in_a_name_has_the_same_outcome():
    half = "a\ud83d"

    def outcome(saver, call):
        try:
            call(saver)
        except ValueError, TypeError:
            return "refused", list(saver.list(None))
        return "stored", list(saver.list(None))

    config, empty = thread(checkpoint_ns="", checkpoint_id="0"), checkpoint("1", {}, {})
    for call in [
        lambda saver: saver.put(thread(half, checkpoint_ns=""), empty, {}, {}),
        lambda saver: saver.put(thread(checkpoint_ns=half), empty, {}, {}),
        lambda saver: saver.put(config, empty | {"id": half}, {}, {}),
        lambda saver: saver.put(config, empty | {"channel_values": {half: 1}}, {}, {}),
        lambda saver: saver.put(config, empty, {half: half}, {}),
        lambda saver: saver.put_writes(config, [(half, 1)], "task"),
        lambda saver: saver.put_writes(config, [("a", 1)], half),
    ]:
        async with sqlite_saver(is_async=False) as sqlite:
            assert outcome(Saver(":memory:"), call) == outcome(sqlite, call)


def test_metadata_and_filters_that_the_sqlite_saver_cannot_handle_work():
    saver, metadata = Saver(":memory:"), {"at": datetime(2020, 1, 2), "a.b": 1, "a b": {"x": "é", "y": 2}}
    saver.put(thread(), checkpoint("1", {}, {}), metadata, {})
    for filter in metadata, {"a b": {"y": 2, "x": "é"}}:
        assert [found.metadata for found in saver.list(None, filter=filter)] == [metadata]


async def history_without_ids(graph):
    history = await graph("get_state_history", thread())
    ids = [state.config["configurable"]["checkpoint_id"] for state in history]
    return [
        {
            "values": state.values,
            "next": state.next,
            "metadata": state.metadata,
            "parent": state.parent_config and ids.index(state.parent_config["configurable"]["checkpoint_id"]),
            "tasks": [(task.name, task.result, bool(task.error)) for task in state.tasks],
            "interrupts": [one.value for one in state.interrupts],
        }
        for state in history
    ]


@blocking_and_async
@pytest.mark.parametrize("kind", LIST_TYPES)
@pytest.mark.parametrize("seed", range(2))
async def test_random_use_of_a_graph_gives_the_same_results_and_history(is_async, kind, seed):
    serde = encrypted("secret") if seed % 2 else None

    async def observe(saver):
        rng, graph = random.Random(f"{seed} {kind} {is_async}"), Caller(office(saver, kind), is_async)
        results = [await act(graph, rng, turn) for turn in range(14)]
        return results, await history_without_ids(graph)

    async with sqlite_saver(is_async, serde) as sqlite:
        assert await observe(Saver(":memory:", serde=serde)) == await observe(sqlite)


@blocking_and_async
async def test_a_wrong_key_raises_and_changes_nothing(is_async, tmp_path):
    saver = Saver(tmp_path, serde=encrypted("right"))
    graph = office(saver, "delta")
    for turn in range(3):
        graph.invoke({"job": "note", "turn": turn}, thread() | {"metadata": {"run_id": "private run"}})
    before = states(saver, graph)

    wrong = Saver(tmp_path, serde=encrypted("wrong"))
    for target, name, *arguments in [
        (office(wrong, "delta"), "invoke", {"turn": 9}, thread()),
        (office(wrong, "delta"), "update_state", thread(), {"turn": 9}),
        (wrong, "get_tuple", thread()),
        (wrong, "list", thread()),
        (wrong, "prune", ["t"]),
        (wrong, "delete_for_runs", ["private run"]),
    ]:
        with pytest.raises(InvalidTag):
            await Caller(target, is_async)(name, *arguments)
    await Caller(wrong, is_async)("copy_thread", "t", "copy")
    assert states(saver, graph) == states(saver, graph, "copy") == before
    assert not any(b"private run" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize("name", ["put", "put_writes", "delete_thread"])
async def test_a_cancelled_write_has_landed_whole_or_never_will(location, name):
    saver, outcomes = Saver(location), set()
    async with sqlite_saver(is_async=True) as sqlite:
        for ticks in [*range(12), 1000]:
            config = thread(f"t{ticks}", checkpoint_ns="", checkpoint_id="1")
            first = checkpoint("1", {"a": 1}, {"a": 1})
            arguments = {
                "put": [config, checkpoint("2", {"a": 1, "b": "b" * 99_000}, {"a": 1, "b": 1}), {}, {"b": 1}],
                "put_writes": [config, [("a", 2), ("b", 3)], "task"],
                "delete_thread": [f"t{ticks}"],
            }[name]
            for one in saver, sqlite:
                await one.aput(thread(f"t{ticks}", checkpoint_ns=""), first, {}, {"a": 1})
            before = await Caller(sqlite, True)("list", thread(f"t{ticks}"))
            await Caller(sqlite, True)(name, *arguments)
            after = await Caller(sqlite, True)("list", thread(f"t{ticks}"))

            task = asyncio.create_task(Caller(saver, True)(name, *arguments))
            for _ in range(ticks):
                if not task.done():
                    await asyncio.sleep(0 if ticks < 1000 else 0.01)
            task.cancel()
            await asyncio.wait([task])
            seen = list(saver.list(thread(f"t{ticks}")))
            assert seen in (before, after)
            await saver.aput_writes(thread("other", checkpoint_id="1"), [("a", 1)], "task")
            assert list(saver.list(thread(f"t{ticks}"))) == seen
            outcomes.add(seen == after)
    assert outcomes == {False, True}


@pytest.mark.parametrize("kind", LIST_TYPES)
async def test_a_cancelled_run_resumes_to_the_result_of_a_whole_run(kind):
    given = {"job": "expert write note", "turn": 2, "log": ["input"]}
    async with sqlite_saver(is_async=True) as sqlite:
        expected = await office(sqlite, kind).ainvoke(given, thread())
    graph = office(Saver(":memory:"), kind, is_cancellable=True)
    for steps_before_cancel in range(1, 6):
        config, steps = thread(steps_before_cancel), asyncio.Semaphore(0)

        async def run(config=config, steps=steps):
            async for _ in graph.astream(
                given, config, stream_mode="values", subgraphs=True, durability="sync"
            ):
                steps.release()

        task = asyncio.create_task(run())
        for _ in range(steps_before_cancel):
            await steps.acquire()
        task.cancel()
        await asyncio.wait([task])
        has_begun = (await graph.aget_state(config)).created_at
        assert await graph.ainvoke(None if has_begun else given, config) == expected
