"""Graphs, seeded scripts and observations for the LangGraph tests. None knows how checkpoints are stored."""

import operator
import os
import random
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, interrupt


def thread(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def checkpoint(id, values, versions):
    return empty_checkpoint() | {"id": id, "channel_values": values, "channel_versions": versions}


class AesCipher:
    def __init__(self, key):
        self.aes = AESGCM(key.encode().ljust(16))

    def encrypt(self, plaintext):
        nonce = os.urandom(12)
        return "aes", nonce + self.aes.encrypt(nonce, plaintext, None)

    def decrypt(self, name, ciphertext):
        return self.aes.decrypt(ciphertext[:12], ciphertext[12:], None)


def encrypted(key):
    return EncryptedSerializer(AesCipher(key))


@asynccontextmanager
async def sqlite_saver(is_async, serde=None):
    if is_async:
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            yield AsyncSqliteSaver(saver.conn, serde=serde)
    else:
        with SqliteSaver.from_conn_string(":memory:") as saver:
            yield SqliteSaver(saver.conn, serde=serde)


class Caller:
    """Calls a graph's or a saver's blocking methods, or their async twins. Iterators become lists."""

    def __init__(self, target, is_async):
        self.target, self.is_async = target, is_async

    async def __call__(self, name, *arguments, **options):
        result = getattr(self.target, "a" * self.is_async + name)(*arguments, **options)
        if name in ("list", "get_state_history"):
            return [item async for item in result] if self.is_async else list(result)
        return await result if self.is_async else result


def joined(log, writes):
    return [*log, *(item for write in writes for item in write)]


def delta_list(snapshot_frequency=100):
    return Annotated[list, DeltaChannel(joined, snapshot_frequency=snapshot_frequency)]


PLAIN_LIST = Annotated[list, operator.add]
LIST_TYPES = {
    "plain": {"log": PLAIN_LIST, "notes": PLAIN_LIST},
    "delta": {"log": delta_list(4), "notes": delta_list(3)},
    "mixed": {"log": delta_list(3), "notes": PLAIN_LIST},
}


def one_step(saver, node, **fields):
    builder = StateGraph(TypedDict("State", fields)).add_node("step", node)
    return builder.add_edge(START, "step").compile(checkpointer=saver)


def office(saver, kind, *, is_cancellable=False):
    """A graph whose input `job` picks parallel nodes, interrupts, a failure or one of two subgraphs.

    LangGraph stores the writes that a cancelled task has made so far. With any saver, a run that is
    cancelled between a node and its conditional edge therefore never goes on to the next nodes. With
    `is_cancellable`, the first node picks the next ones itself, in the same write as its update.
    """
    lists = LIST_TYPES[kind]
    state = TypedDict("Office", {"job": str, "turn": int, "visits": int, "pages": PLAIN_LIST, **lists})
    memory_type = lists["log"]

    class Inner(TypedDict):
        turn: int
        visits: int
        memory: memory_type

    def subgraph(checkpointer):
        builder = StateGraph(Inner).add_edge(START, "remember").add_edge("remember", "confirm")
        builder.add_node("remember", lambda state: {"memory": [state.get("turn")]})
        builder.add_node("confirm", confirm)
        return builder.compile(checkpointer=checkpointer)

    def confirm(state):
        answers = [interrupt("Sure?")] if state.get("turn", 0) % 2 else []
        return {"memory": answers, "visits": len(state["memory"])}

    def fail(state):
        raise RuntimeError("the node failed")

    nodes = {
        "note": lambda state: {"notes": [state.get("turn")]},
        "write": lambda state: {"pages": [random.Random(state.get("turn")).randbytes(20_000).hex()]},
        "ask": lambda state: {"log": [interrupt("First?"), interrupt("Second?")]},
        "reset": lambda state: {"log": Overwrite(["reset"])},
        "fail": fail,
        "expert": subgraph(checkpointer=True),
        "temp": subgraph(checkpointer=None),
    }

    def begin(state):
        return {"log": [f"begin {state.get('turn')}"]}

    def next_nodes(state):
        return state.get("job", "").split() or END

    builder = StateGraph(state)
    if is_cancellable:
        builder.add_node("begin", lambda state: Command(update=begin(state), goto=next_nodes(state)))
    else:
        builder.add_node("begin", begin).add_conditional_edges("begin", next_nodes)
    for name, node in nodes.items():
        builder.add_node(name, node)
    builder.add_edge(START, "begin")
    return builder.compile(checkpointer=saver)


JOBS = ["", "note", "write", "write note", "ask", "ask note", "reset", "expert", "expert", "temp write"]


async def act(graph, rng, turn, thread_id="t"):
    """Takes one random action through a `Caller` of `office`. Its run id is `run TURN`."""
    history = await graph("get_state_history", thread(thread_id))
    # A first run with durability="exit" may store an empty checkpoint at step -2, which cannot be replayed.
    history = [state for state in history if state.metadata["step"] > -2]
    past = rng.choice(history).config if history else thread(thread_id)
    action = rng.choice(["run"] * 5 + ["update", "update past", "replay", "branch"]) if history else "run"
    if history and history[0].interrupts and rng.random() < 0.7:
        action = "resume"
    config = past if action in ("update past", "replay", "branch") else thread(thread_id)
    config = config | {"metadata": {"run_id": f"run {turn}"}}
    if action.startswith("update"):
        await graph("update_state", config, {"log": [f"edit {turn}"]}, as_node="note")
        return None
    job = "fail" if rng.random() < 0.05 else rng.choice(JOBS)
    new_input = {"job": job, "turn": turn, "log": [f"input {turn}"]}
    given = {"resume": Command(resume=f"answer {turn}"), "replay": None}.get(action, new_input)
    try:
        result = await graph("invoke", given, config, durability=rng.choice(["sync", "async", "exit"]))
    except RuntimeError as error:
        assert "the node failed" in str(error)
        return "failed"
    return result | {"__interrupt__": [one.value for one in result.get("__interrupt__", ())]}


def name_of(found):
    return found.config["configurable"]["checkpoint_ns"], found.checkpoint["id"]


def states(saver, graph, thread_id="t"):
    """All that can be seen of each checkpoint of a thread, by namespace and id, but for the thread's id."""
    seen = {}
    for found in list(saver.list(thread(thread_id))):
        state = graph.get_state(found.config)
        seen[name_of(found)] = {
            "checkpoint": found.checkpoint,
            "metadata": found.metadata,
            "pending_writes": [repr(write) for write in found.pending_writes],
            "values": state.values,
            "next": state.next,
            "interrupts": state.interrupts,
        }
    return seen
