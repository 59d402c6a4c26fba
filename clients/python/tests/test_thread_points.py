"""The command cuts, follows and shows a LangGraph thread by what happened, in any order of storing."""

import subprocess
import time
from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage, ChatMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from langgraph_support import PLAIN_LIST, delta_list, encrypted, one_step, thread
from support import SESSIONDB, spawn
from test_conversations import as_json, command

from sessiondb import Store
from sessiondb.langgraph import Saver, copy_threads


class LateSaver(Saver):
    """Stores each checkpoint after the writes of the steps that follow it."""

    def put(self, *arguments):
        time.sleep(0.03)
        return super().put(*arguments)


def three_steps(saver, list_type, last):
    class State(MessagesState):
        log: list_type

    builder = StateGraph(State).add_edge(START, "first")
    nodes = {"first": "one", "second": "two", "third": last}
    builder.add_sequence([(name, lambda _, word=word: {"log": [word]}) for name, word in nodes.items()])
    return builder.compile(checkpointer=saver)


@pytest.mark.parametrize("list_type", [PLAIN_LIST, delta_list()], ids=["plain", "delta"])
def test_after_a_cut_the_next_step_is_still_to_run(list_type, location):
    three_steps(LateSaver(location), list_type, "wrong").invoke({"log": []}, thread(user_id="mei"))
    changes = as_json("blame", location, "t", "log")
    position = next(change["position"] for change in changes if change["author"] == "second")
    assert "wrong" not in command("show", location, "t", "--at", position, "--full")
    command("fork", location, "t", "own", "--at", position)
    command("fork", location, "t", "given", "--at", position, "--to-user", "support")
    command("rewind", location, "t", "--at", position)
    fixed = three_steps(Saver(location), list_type, "right")
    for thread_id in "own", "given", "t":
        assert fixed.invoke(None, thread(thread_id))["log"] == ["one", "two", "right"]


@pytest.mark.parametrize("is_imported", [False, True])
def test_a_rewind_to_a_time_undoes_a_later_approval(is_imported, tmp_path):
    def approval(saver):
        return one_step(saver, lambda _: {"answer": interrupt("Refund?")}, answer=str)

    with SqliteSaver.from_conn_string(str(tmp_path / "old.db")) as theirs:
        graph = approval(theirs if is_imported else Saver(tmp_path / "store"))
        graph.invoke({"answer": ""}, thread())
        between = datetime.now(UTC)
        graph.invoke(Command(resume="approved"), thread())
    if is_imported:
        command("import", tmp_path / "store", tmp_path / "old.db")
    else:
        events = as_json("show", tmp_path / "store", "t")["events"]
        entries = [entry for event in events for entry in event.get("sessiondb_reading", ())]
        times = {part["type"]: entry["timestamp"] for entry in entries for part in entry["parts"]}
        assert times["interrupt"] < between.timestamp() < times["resume"]
    command("rewind", tmp_path / "store", "t", "--at", between.isoformat())
    assert approval(Saver(tmp_path / "store")).invoke(None, thread())["__interrupt__"][0].value == "Refund?"


@pytest.mark.parametrize("serde", [None, encrypted("key")], ids=["plain", "encrypted"])
def test_a_filter_for_a_user_does_not_find_a_fork_that_was_given_away(serde, tmp_path):
    saver = Saver(tmp_path, serde=serde)
    one_step(saver, lambda _: {}, log=PLAIN_LIST).invoke({"log": []}, thread(user_id="mei"))
    command("fork", tmp_path, "t", "second", "--to-user", "support")
    command("fork", tmp_path, "second", "third", "--to-user", "tom")
    for user, thread_id in {"mei": "t", "support": "second", "tom": "third"}.items():
        found = list(saver.list(None, filter={"user_id": user}))
        assert {(one.config["configurable"]["thread_id"], one.metadata["user_id"]) for one in found} == {
            (thread_id, user)
        }


def test_tail_goes_on_when_a_thread_gets_its_owner_or_is_pruned(tmp_path):
    saver = Saver(tmp_path)
    graph = StateGraph(MessagesState).add_node("quiet", lambda _: {}).add_edge(START, "quiet")
    graph = graph.compile(checkpointer=saver)
    graph.invoke({"messages": ["one"]}, thread())
    with spawn(*SESSIONDB, "tail", tmp_path, "t") as tail:
        assert "one" in tail.stdout.readline()
        graph.invoke({"messages": ["two"]}, thread(user_id="mei"))
        assert "two" in tail.stdout.readline()
        saver.prune(["t"])
        graph.invoke({"messages": ["three"]}, thread())
        assert "three" in tail.stdout.readline()
        saver.delete_thread("t")
        assert tail.stdout.readline() == "Deleted.\n"


def test_unusual_messages_replaced_lists_and_branches_are_shown(tmp_path):
    def answer(state):
        return {"messages": [*state["messages"], {"role": "assistant", "content": "noted"}]}

    graph = one_step(Saver(tmp_path), answer, messages=list)
    for word in "yes", "no", "yes":
        graph.invoke({"messages": [{"role": "user", "content": word}]}, thread())
    unusual = [
        ChatMessage("too long", role="critic"),
        AIMessage("", invalid_tool_calls=[{"name": "track", "args": "{", "id": "1", "error": "bad JSON"}]),
        AIMessage("", additional_kwargs={"refusal": "I will not"}),
    ]
    graph.invoke({"messages": unusual}, list(graph.get_state_history(thread()))[3].config)
    shown = command("show", tmp_path, "t", "--full")
    counts = {
        "yes": 2,
        "noted": 4,
        "critic": 1,
        "calls track": 1,
        "bad JSON": 1,
        "I will not": 1,
        "goes back": 1,
    }
    assert {words: shown.count(words) for words in counts} == counts, shown


def test_a_patch_of_a_threads_channel_is_refused(tmp_path):
    one_step(Saver(tmp_path), lambda _: {}, status=str).invoke({"status": "open"}, thread())
    done = subprocess.run([*SESSIONDB, "patch", tmp_path, "t", "--set", "status=1"], capture_output=True)
    assert done.returncode == 1 and b"update_state" in done.stderr


def test_copying_threads_again_stores_nothing(tmp_path):
    source, target = Saver(tmp_path, app="source"), Saver(tmp_path, app="target")
    three_steps(source, PLAIN_LIST, "three").invoke({"log": []}, thread())
    copy_threads(source, target)
    version = Store(tmp_path).get("target", "", "t").version
    copy_threads(source, target)
    assert Store(tmp_path).get("target", "", "t").version == version
