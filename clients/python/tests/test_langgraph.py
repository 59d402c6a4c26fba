import random
import sys
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, MessagesState, StateGraph
from support import EXAMPLES, run, spawn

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
