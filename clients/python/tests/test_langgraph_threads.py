"""A thread is one conversation, with an owner, and costs what is new or what is asked for."""

import gzip
import json
import random
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from gate import kill
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_support import (
    LIST_TYPES,
    Caller,
    act,
    delta_list,
    encrypted,
    office,
    one_step,
    states,
    thread,
)
from support import SESSIONDB, run

from sessiondb import AlreadyExistsError, InvalidInputError, Point, SessiondbError, Store
from sessiondb.langgraph import Saver, copy_threads


def owners_and_ids(store, app="langgraph"):
    return sorted((session.user, session.id) for session in store.list_sessions(app).items)


def chat(saver):
    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", "ok")]})
    return builder.add_edge(START, "reply").compile(checkpointer=saver)


def test_a_thread_with_subgraphs_is_one_session_of_its_first_owner(location):
    saver, store = Saver(location), Store(location)
    graph, job = office(saver, "mixed"), {"job": "expert note", "turn": 2}
    graph.invoke(job, thread("owned", user_id="mei"))
    graph.invoke(job, thread("owned", user_id="tom"))
    graph.invoke(job, thread("adopted"))
    assert owners_and_ids(store) == [("", "adopted"), ("mei", "owned")]
    assert graph.invoke(job, thread("adopted", user_id=7))["visits"] == 2
    office(Saver(location, user_key="customer"), "mixed").invoke(
        job, thread("named", customer=uuid.UUID(int=1))
    )
    assert owners_and_ids(store) == [(str(uuid.UUID(int=1)), "named"), ("7", "adopted"), ("mei", "owned")]

    assert store.erase_user("langgraph", "mei") == 1
    assert list(saver.list(thread("owned"))) == []
    assert graph.invoke(job, thread("owned"))["visits"] == 1


def test_runs_that_begin_one_thread_at_once_make_one_session(location):
    def begin(thread_id, owner):
        start.wait()
        chat(Saver(location)).invoke({"messages": ["hi"]}, thread(thread_id, user_id=owner))

    owners, store = ["mei", "tom", None], Store(location)
    start = threading.Barrier(len(owners))
    for thread_id in range(5):
        workers = [threading.Thread(target=begin, args=[thread_id, owner]) for owner in owners]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
        assert len(list(Saver(location).list(thread(thread_id)))) == 9
    assert sorted(id for owner, id in owners_and_ids(store) if owner) == list("01234")


def test_a_session_of_another_kind_is_left_alone(tmp_path):
    store, saver = Store(tmp_path), Saver(tmp_path, app="shared")
    store.append("shared", "mei", "t", {"author": "user"}, create_if_missing=True)
    for call in (
        lambda: chat(saver).invoke({"messages": ["hi"]}, thread()),
        lambda: saver.delete_thread("t"),
    ):
        with pytest.raises(InvalidInputError, match="not a LangGraph thread"):
            call()
    assert len(store.get("shared", "mei", "t").events) == 1


def test_a_thread_expires_as_a_whole(tmp_path):
    store, graph = Store(tmp_path), office(Saver(tmp_path), "plain")
    graph.invoke({"job": "expert", "turn": 2}, thread())
    store.set_retention("langgraph", 3600)
    expires = store.get("langgraph", "", "t").expires
    graph.invoke({"job": "", "turn": 4}, thread())
    assert expires < store.get("langgraph", "", "t").expires <= time.time() + 3600
    assert owners_and_ids(store) == [("", "t")]


def test_a_saver_that_remembers_a_thread_goes_on_after_a_rewind(tmp_path):
    store, saver, long_text = Store(tmp_path), Saver(tmp_path), random.Random(1).randbytes(50_000).hex()
    chat(saver).invoke({"messages": ["first"]}, thread())
    between = store.get("langgraph", "", "t").events[-1].position
    chat(saver).invoke({"messages": [long_text]}, thread())
    store.rewind("langgraph", "", "t", Point.after_position(between))
    chat(saver).invoke({"messages": [long_text]}, thread())
    messages = chat(Saver(tmp_path)).get_state(thread()).values["messages"]
    assert [message.content for message in messages] == ["first", "ok", long_text, "ok"]


def test_a_step_sends_what_is_new_and_a_read_gets_what_it_returns(gate):
    rng, graph = random.Random(1), chat(Saver(gate.url))
    graph.invoke({"messages": [rng.randbytes(1_500_000).hex()]}, thread())
    for _ in range(10):
        graph.invoke({"messages": ["more"]}, thread())
    # Another process meets the thread for the first time.
    gate.sent_bytes = gate.received_bytes = 0
    assert len(chat(Saver(gate.url)).invoke({"messages": ["more"]}, thread())["messages"]) == 24
    assert gate.sent_bytes < 200_000
    assert gate.received_bytes < 3_300_000

    saver = Saver(gate.url)
    saver.prune(["t"])
    saver.copy_thread("t", "copy")
    assert len(chat(saver).get_state(thread("copy")).values["messages"]) == 24


def test_the_newest_entry_and_a_delta_channel_read_only_the_end_of_a_history(gate, tmp_path):
    def build(saver):
        return one_step(saver, lambda state: {"log": [state["page"][:4]]}, page=str, log=delta_list(5))

    rng, graph = random.Random(1), build(Saver(tmp_path / "store"))
    for _ in range(100):
        last = graph.invoke({"page": rng.randbytes(2000).hex()}, thread())
    [newest] = build(Saver(gate.url)).get_state_history(thread(checkpoint_ns=""), limit=1)
    assert newest.values == last
    assert gate.received_bytes < 100_000


def test_transcript_channels_are_supported_if_the_sqlite_saver_supports_them():
    supports = [
        kind.get_transcript is not BaseCheckpointSaver.get_transcript for kind in (Saver, SqliteSaver)
    ]
    assert supports[0] == supports[1]


async def fill(saver, kind):
    """Makes two threads by random use. The second waits at an interrupt in a subgraph."""
    rng, graph = random.Random(kind), office(saver, kind)
    for turn in range(8):
        await act(Caller(graph, is_async=False), rng, turn, "random")
    graph.invoke({"job": "expert write", "turn": 2}, thread(user_id="mei"))
    graph.invoke({"job": "expert", "turn": 3}, thread(user_id="mei"))
    return seen_of(saver, kind)


def seen_of(saver, kind):
    return [states(saver, office(saver, kind), thread_id) for thread_id in ("t", "random")]


@pytest.mark.parametrize(("kind", "key"), [*((kind, None) for kind in LIST_TYPES), ("delta", "secret")])
async def test_a_file_of_the_sqlite_saver_is_imported_whole_and_goes_on(kind, key, tmp_path):
    serde, file = encrypted(key) if key else None, tmp_path / "graph.db"
    with SqliteSaver.from_conn_string(str(file)) as opened:
        theirs = SqliteSaver(opened.conn, serde=serde)
        expected = await fill(theirs, kind)
        time.sleep(0.01)
        imported_at = time.time()
        assert json.loads(run(*SESSIONDB, "import", tmp_path / "store", file, "--json"))["sessions"] == 2
        assert json.loads(run(*SESSIONDB, "import", tmp_path / "store", file, "--json"))["unchanged"] == 2
        ours, store = Saver(tmp_path / "store", serde=serde), Store(tmp_path / "store")
        assert seen_of(ours, kind) == expected
        assert owners_and_ids(store) == [("", "random"), ("mei", "t")]
        assert imported_at - 60 < store.get("langgraph", "mei", "t").updated < imported_at
        ours.prune(["t"])
        results = [office(saver, kind).invoke(Command(resume="yes"), thread()) for saver in (ours, theirs)]
        assert results[0] == results[1]


@pytest.mark.parametrize("kind", LIST_TYPES)
async def test_threads_are_copied_in_and_out_whole(kind, tmp_path):
    source, ours = InMemorySaver(), Saver(tmp_path)
    expected = await fill(source, kind)
    for _ in range(2):
        assert copy_threads(source, ours) == 2
    assert seen_of(ours, kind) == expected
    assert owners_and_ids(Store(tmp_path)) == [("", "random"), ("mei", "t")]
    with SqliteSaver.from_conn_string(":memory:") as target:
        assert copy_threads(ours, target, ["t", "random"]) == 2
        assert seen_of(target, kind) == expected
        results = [office(saver, kind).invoke(Command(resume="yes"), thread()) for saver in (source, target)]
        assert results[0] == results[1]
        with pytest.raises(AlreadyExistsError, match="other checkpoints"):
            copy_threads(ours, target)


def import_old_thread(directory):
    exported = Path(__file__).with_name("langgraph_0_1_0.jsonl.gz").read_bytes()
    run(*SESSIONDB, "import", directory, "-", "--overwrite", input=gzip.decompress(exported).decode())


def test_converting_an_old_thread_can_be_cut_short_at_any_request(gate, tmp_path):
    directory = tmp_path / "store"
    import_old_thread(directory)
    store = Store(directory)
    old_sessions = [store.get("langgraph", user, id) for user, id in owners_and_ids(store)]
    assert run(*SESSIONDB, "migrate", directory) == "Converted 1 thread.\n"
    expected = list(Saver(directory).list(thread()))
    for number in range(100):
        Saver(directory).delete_thread("t")
        [store.put(session) for session in old_sessions]
        with gate.before_request(number, kill) as outcomes, suppress(SessiondbError):
            Saver(gate.url).get_tuple(thread())
        assert list(Saver(directory).list(thread())) == expected
        assert owners_and_ids(store) == [("", "t")]
        if not outcomes:
            break
    assert 10 < number < 99
