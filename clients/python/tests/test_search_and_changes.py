"""Search, filtered lists, the change feed and the export to Parquet, on what the real frameworks store."""

import asyncio
import json
import math
from datetime import UTC, datetime

import duckdb
import pytest
from google.adk.events import Event
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.base.id import uuid6
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_support import thread
from support import OWNER, SESSIONDB, filled, message, spawn
from test_conversations import APOLOGY, ITEMS, TALKS, as_json, command

from sessiondb import AsyncStore, InvalidInputError, StaleCursorError, Store
from sessiondb.langgraph import Saver
from sessiondb.openai_agents import Session


def said(text, **fields):
    return {"author": "user", "content": {"parts": [{"text": text}]}, **fields}


def snippets(store, words, **filters):
    return [hit.snippet for hit in store.search(words, **filters).items]


async def test_every_framework_is_searched_in_the_same_way(location):
    with Store(location) as store:
        assert snippets(store, "order") == []
        for talk in TALKS.values():
            await talk(location)
        hits = store.search('"NEVER came"', user="mei", author="user").items
        assert sorted(hit.id for hit in hits) == ["adk-1", "langgraph-1", "openai-agents-1"]
        assert {hit.snippet for hit in hits} == {"My order «never came»"}
        assert hits[0].snippet_parts == ["My order ", "never came", ""]
        assert snippets(store, "7", tool="refund") == ["refund {order: «7»}"] * 3
        assert snippets(store, "ok", tool="refund") == ["refund {«ok»: true}"] * 3
        assert len(as_json("search", location, "refunded")) == 3
        store.erase_user("adk", "mei")
        assert len(snippets(store, "refunded")) == 2


def test_a_thread_that_is_searched_as_it_grows_has_each_message_once(tmp_path):
    builder = StateGraph(MessagesState).add_edge(START, "bot")
    builder.add_node("bot", lambda state: {"messages": [AIMessage(f"answer {len(state['messages'])}")]})
    for turn in range(6):
        # Each store is new to the thread, and so has to read what came before.
        with Store(tmp_path) as store, Saver(tmp_path) as saver:
            builder.compile(checkpointer=saver).invoke(
                {"messages": [("user", f"question {turn}")]}, thread("t")
            )
            assert len(snippets(store, "question", author="user")) == turn + 1
            assert len(snippets(store, "answer", author="bot")) == turn + 1
    with Store(tmp_path) as store, Saver(tmp_path) as saver:
        saver.prune(["t"])
        assert len(snippets(store, "answer")) == 6


def test_writes_that_are_stored_after_their_checkpoint_are_found(tmp_path):
    def put(config):
        return saver.put(config, empty_checkpoint() | {"id": str(uuid6())}, {}, {})

    with Store(tmp_path) as store, Saver(tmp_path) as saver:
        first = put(thread("t", checkpoint_ns=""))
        put(first)
        assert snippets(store, "late") == []
        saver.put_writes(first, [("messages", [AIMessage("late words")])], "task")
        assert snippets(store, "late") == ["«late» words"]


async def test_a_tools_result_is_named_by_a_call_from_before_a_restart(tmp_path):
    for items in ITEMS[:2], ITEMS[2:]:
        with Store(tmp_path) as store:
            session = Session("s", tmp_path)
            await session.add_items(items)
            found = snippets(store, "", tool="refund")
            session.close()
    assert found == ["refund {ok: true}", "refund {order: 7}"]


async def test_the_adk_service_searches_and_filters_its_lists(service):
    events = [Event(author="user", content=message(f"parcel {n}"), timestamp=n) for n in range(5)]
    await filled(service, *events, state={"status": "open", "tags": ["vip"]})
    await filled(service, session_id="other", state={"status": "closed"})

    first = await service.search("parcel", **OWNER, limit=3)
    rest = await service.search("parcel", **OWNER, cursor=first.next)
    assert [hit.event for hit in first.items + rest.items] == events[::-1]
    assert (first.items[0].app_name, first.items[0].user_id, first.items[0].id, rest.next) == (
        "app",
        "user",
        "s",
        None,
    )
    late = await service.search("parcel \ud83d", app_name="app", since=datetime.fromtimestamp(4, UTC))
    assert [hit.snippet for hit in late.items] == ["«parcel» 4"]
    with pytest.raises(InvalidInputError):
        await service.search("parcel", **OWNER, cursor="x")

    await service.set_indexed_keys(app_name="app", keys=["status", "tags"])
    for filters in {"state": {"status": "open"}}, {"state": {"tags": "vip"}}, {"until": 4}:
        assert [session.id for session in (await service.list_sessions_page(**OWNER, **filters)).items] == [
            "s"
        ]


def test_the_command_lists_by_state_and_time(tmp_path):
    with Store(tmp_path) as store:
        for id, seconds, state in [
            ("a", 10, {"n": 7}),
            ("b", 20.5, {"n": "7"}),
            ("c", 30, {"n": ["open", 7]}),
        ]:
            event = said("hi", timestamp=seconds, actions={"state_delta": state})
            store.append("app", "user", id, event, create_if_missing=True)
    command("index-keys", tmp_path, "--app", "app", "n")
    assert as_json("stats", tmp_path)["indexed_keys"] == {"app": ["n"]}

    def listed(*flags):
        return "".join(session["id"] for session in as_json("ls", tmp_path, *flags))

    assert [listed("--where", where) for where in ("n=7", 'n="7"', "n=open")] == ["ca", "b", "c"]
    assert listed("--since", "1970-01-01T00:00:10Z", "--until", "1970-01-01T00:00:20Z") == "ba"


def test_changes_come_as_values_and_a_stale_cursor_says_so(location):
    with Store(location) as store:
        store.create("app", "user", "s", state={"n": math.inf})
        store.append("app", "user", "s", b"bytes")
        create, patch, append = store.changes()
        assert (create.type, patch.set, patch.is_initial) == ("create", {"n": math.inf}, True)
        assert (append.app_name, append.user_id, append.id, append.event.payload) == (
            "app",
            "user",
            "s",
            b"bytes",
        )

        store.save_cursor("job", patch.cursor)
        assert list(store.changes(consumer="job")) == [append]
        store.delete("app", "user", "s")
        store.purge()
        for place in {"consumer": "job"}, {"after": append.cursor}:
            with pytest.raises(StaleCursorError):
                list(store.changes(**place))
        store.save_cursor("job", None)
        assert list(store.changes(consumer="job")) == []


async def test_a_follower_waits_for_changes_and_can_be_cancelled(location):
    async with AsyncStore(location) as store:
        changes = store.changes(app="app", follow=True)
        waiting = asyncio.ensure_future(anext(changes))
        await store.create("other", "user", "s")
        await store.create("app", "user", "s")
        assert (await waiting).app_name == "app"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(changes), 0.05)


def test_the_command_follows_as_a_named_consumer(location):
    def types(*flags):
        return [json.loads(line)["type"] for line in command("changes", location, *flags).splitlines()]

    with Store(location) as store:
        store.create("app", "user", "s")
        assert [types("--consumer", "job"), types("--consumer", "job")] == [["create"], []]
        with spawn(*SESSIONDB, "changes", location, "--consumer", "job", "--follow") as follower:
            store.append("app", "user", "s", said("hi"))
            assert json.loads(follower.stdout.readline())["event"]["author"] == "user"
        types("--consumer", "job", "--forget")
        assert types("--consumer", "job") == ["create", "append"]


async def test_parquet_has_the_same_rows_for_every_framework_and_goes_on_after_its_cursor(tmp_path):
    location, first, second = tmp_path / "store", tmp_path / "1.parquet", tmp_path / "2.parquet"
    for talk in TALKS.values():
        await talk(location)
    cursor = as_json("export", location, "--parquet", first)["cursor"]
    sums = "sum(len(tool_calls)), sum(len(tool_results)), sum(output_tokens), max(text), count(error)"
    assert duckdb.sql(f"SELECT app_name, {sums} FROM '{first}' GROUP BY ALL ORDER BY ALL").fetchall() == [
        ("adk", 1, 1, 5, APOLOGY, 0),
        ("langgraph", 1, 1, 5, APOLOGY, 0),
        ("openai-agents", 1, 1, None, APOLOGY, 0),
    ]

    failure = ToolMessage("no such order", tool_call_id="c", status="error")
    graph = (
        StateGraph(MessagesState)
        .add_edge(START, "tools")
        .add_node("tools", lambda _: {"messages": [failure]})
    )
    graph.compile(checkpointer=Saver(location)).invoke({"messages": []}, thread("langgraph-1"))
    with Store(location) as store:
        store.fork("adk", "mei", "adk-1", "adk-2")
        store.delete("adk", "mei", "adk-1")
        store.purge()
    assert as_json("export", location, "--parquet", second, "--user", "mei")["cursor"] is None
    command("export", location, "--parquet", second, "--after", cursor)
    assert duckdb.sql(f"SELECT count(*) FROM '{second}' WHERE is_inherited").fetchall() == [(4,)]
    failed = f"SELECT tool, failed_tools FROM '{second}' WHERE error IS NOT NULL"
    assert duckdb.sql(failed).fetchall() == [("refund", ["refund"])]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.parquet", "2.parquet", "store"]
