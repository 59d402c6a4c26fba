import gzip
import random
import sys
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_support import checkpoint, office, states, thread
from support import EXAMPLES, SESSIONDB, run, spawn

from sessiondb import Store
from sessiondb.langgraph import Saver

THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


async def test_the_conformance_suite_passes_with_every_capability(location):
    @checkpointer_test(name="sessiondb")
    async def saver():
        with Saver(location) as saver:
            yield saver

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


def test_an_interrupted_graph_resumes_after_its_process_is_killed(tmp_path):
    example = EXAMPLES / "langgraph_approval.py"
    with spawn(sys.executable, "-u", "-i", example, cwd=tmp_path) as first:
        assert first.stdout.readline() == "Waiting: Send it?\n"
    assert run(sys.executable, example, cwd=tmp_path) == "Resumed: ['drafted', 'sent']\n"


def test_the_latest_checkpoint_is_the_one_with_the_greatest_id():
    saver = Saver(":memory:")
    for id in "231":
        saver.put(THREAD, empty_checkpoint() | {"id": id}, {}, {})
    for given in {}, {"checkpoint_id": ""}:
        assert saver.get_tuple({"configurable": THREAD["configurable"] | given}).checkpoint["id"] == "3"


def test_only_changed_channels_are_stored_and_pruning_keeps_what_delta_channels_need(tmp_path):
    class State(TypedDict):
        large: str
        log: Annotated[list, DeltaChannel(lambda log, writes: log + sum(writes, []), snapshot_frequency=7)]

    saver = Saver(tmp_path)
    builder = StateGraph(State).add_node("step", lambda state: {"log": [len(state["log"])]})
    graph = builder.add_edge(START, "step").compile(checkpointer=saver)
    for turn in range(10):
        graph.invoke({"log": []} if turn else {"large": "x" * 100_000, "log": []}, THREAD)
    assert Store(tmp_path).stats()["replay_bytes"] < 400_000

    saver.prune(["t"])
    assert len(list(saver.list(THREAD))) < 15
    assert graph.invoke({"log": []}, THREAD) == {"large": "x" * 100_000, "log": list(range(11))}


def test_a_list_that_grows_costs_what_was_added_and_every_version_of_it_comes_back(location):
    saver, store, rng = Saver(location), Store(location), random.Random(1)
    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", "same " * 8000)]})
    graph = builder.add_edge(START, "reply").compile(checkpointer=saver)
    states = [graph.invoke({"messages": [("user", rng.randbytes(5000).hex())]}, THREAD) for _ in range(20)]
    assert store.stats()["replay_bytes"] < 4 * 20 * 50_000

    ends = [state.values for state in graph.get_state_history(THREAD) if not state.next]
    assert ends[::-1] == states
    saver.prune(["t"])
    store.compact()
    saver.copy_thread("t", "copy")
    assert graph.get_state({"configurable": {"thread_id": "copy"}}).values == states[-1]


def test_a_checkpoint_larger_than_an_append_can_be_put_again():
    saver, rng, values, config = Saver(":memory:"), random.Random(1), {}, thread()
    for channel in "ab":
        values[channel] = rng.randbytes(33 << 20)
        config = saver.put(config, checkpoint(channel, values, dict.fromkeys(values, 1)), {}, {channel: 1})
    saver.put(config, checkpoint("c", values, dict.fromkeys(values, 1)), {}, {})
    found = saver.get_tuple(thread()).checkpoint
    assert found["id"] == "c"
    assert [found["channel_values"][channel] == values[channel] for channel in "ab"] == [True, True]


def test_a_thread_stored_by_0_1_0_opens_whole_and_goes_on(tmp_path):
    """The file is an export of what the saver of 0.1.0 stored for `begin`. Never write it again."""

    def begin(saver):
        office(saver, "delta").invoke({"job": "expert note", "turn": 2, "pages": ["page " * 8000]}, thread())
        graph = office(saver, "mixed")  # Here `notes` is no longer a delta channel.
        graph.invoke({"job": "expert", "turn": 4}, thread())
        graph.invoke({"job": "ask", "turn": 5}, thread())
        graph.invoke(Command(resume="first"), thread())
        return graph

    def seen(graph):
        history = states(graph.checkpointer, graph).values()
        return [
            (one["values"], one["next"], len(one["pending_writes"]), len(one["interrupts"]))
            for one in history
        ]

    exported = Path(__file__).with_name("langgraph_0_1_0.jsonl.gz").read_bytes()
    (tmp_path / "old.jsonl").write_bytes(gzip.decompress(exported))
    run(*SESSIONDB, "import", tmp_path / "store", tmp_path / "old.jsonl")
    old, new = office(Saver(tmp_path / "store"), "mixed"), begin(Saver(":memory:"))
    assert seen(old) == seen(new)
    assert [one.value for one in old.get_state(thread()).interrupts] == ["Second?"]
    for given in Command(resume="second"), {"job": "expert", "turn": 6}, {"job": "note", "turn": 7}:
        old.checkpointer.prune(["t"])
        assert old.invoke(given, thread()) == new.invoke(given, thread())
