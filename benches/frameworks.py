"""LangGraph and the OpenAI Agents SDK, each beside its own SQLite back end, which syncs every write."""

import asyncio
import json
import operator
import sqlite3
import uuid
from typing import Annotated, TypedDict

from agents import SQLiteSession
from common import PROGRAM, ROUNDS, micros, output, prose, sample, scratch
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

from sessiondb.langgraph import Saver
from sessiondb.openai_agents import Session

LENGTHS = 10, 1000


def items(count: int) -> list[dict[str, str]]:
    return [{"role": "user", "content": prose(150)} for _ in range(count)]


class State(TypedDict):
    messages: Annotated[list[dict[str, str]], operator.add]
    notes: str


async def langgraph(saver: BaseCheckpointSaver, is_async: bool, length: int) -> dict[str, float]:
    """Times the saver alone, on checkpoints that a real graph made. The state has `length` messages."""

    async def call(method: str, *arguments: object) -> object:
        if is_async:
            return await getattr(saver, "a" + method)(*arguments)
        return getattr(saver, method)(*arguments)

    graph = (
        StateGraph(State).add_node("step", lambda _: {}).add_edge(START, "step").compile(checkpointer=saver)
    )
    thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
    state = {"messages": items(length), "notes": ""}

    async def invoke(update: dict[str, object]) -> None:
        if is_async:
            await graph.ainvoke(update, thread)
        else:
            graph.invoke(update, thread)

    await invoke(state)
    config, checkpoint, metadata, *_ = await call("get_tuple", thread)

    async def put(channel: str) -> None:
        versions = {channel: saver.get_next_version(checkpoint["channel_versions"][channel], None)}
        checkpoint["channel_versions"] |= versions
        checkpoint["id"] = str(uuid6())
        if channel == "messages":
            checkpoint["channel_values"][channel].append(added.pop())
        await call("put", config, checkpoint, metadata, versions)

    async def newest() -> None:
        found = (saver.alist if is_async else saver.list)(root, limit=1)
        assert [one async for one in found] if is_async else list(found)

    root = {"configurable": thread["configurable"] | {"checkpoint_ns": ""}}
    writes, added = [("messages", items(1))], items(40)
    return {
        "put, another channel changed": await micros(30, lambda: put("notes")),
        "put_writes": await micros(30, lambda: call("put_writes", config, writes, str(uuid.uuid4()))),
        "get_tuple": await micros(30, lambda: call("get_tuple", thread)),
        "put, a message added": await micros(30, lambda: put("messages")),
        "a whole invoke": await micros(10, lambda: invoke({"messages": [added.pop()]})),
        "the newest history entry": await micros(30, newest),
    }


async def openai(session: Session | SQLiteSession, length: int) -> dict[str, float]:
    await session.add_items(items(length))
    turn = items(2)
    return {
        "get_items": await micros(30, session.get_items),
        "add_items": await micros(30, lambda: session.add_items(turn)),
    }


async def main() -> None:
    with scratch() as folder:
        ours = Saver(folder / "own")
        blocking = SqliteSaver(sqlite3.connect(folder / "a.db", check_same_thread=False))
        async with AsyncSqliteSaver.from_conn_string(str(folder / "b.db")) as awaited:
            savers = [("sessiondb", ours, False), ("SQLite", blocking, False)]
            savers += [("sessiondb, async", ours, True), ("SQLite, async", awaited, True)]
            for length in LENGTHS * len(ROUNDS):
                for column, saver, is_async in savers:
                    for name, value in (await langgraph(saver, is_async, length)).items():
                        sample("LangGraph: µs an operation", f"{name}, {length:,} messages", column, value)
                report = json.loads(output(PROGRAM, "bench", folder, "-w", 1, "-t", "0.2s", "--json"))
                disk = report["bare_sync"]
                sample("The same disk: µs", "a bare write and sync", "", 1e6 / disk["per_second"])
                id = str(uuid.uuid4())
                sessions = {
                    "sessiondb": Session(id, folder / "own"),
                    "SQLite": SQLiteSession(id, folder / "c.db"),
                }
                for column, session in sessions.items():
                    for name, value in (await openai(session, length)).items():
                        sample("OpenAI Agents: µs an operation", f"{name}, {length:,} items", column, value)
        ours.close()


asyncio.run(main())
