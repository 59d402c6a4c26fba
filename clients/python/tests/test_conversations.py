"""The command reads, explains, reproduces, exports and erases the conversations of every framework."""

import asyncio
import base64
import json
import subprocess
import time
from typing import Annotated, TypedDict

import agents
import pytest
from agents.extensions.memory import EncryptedSession
from google.adk.events import Event, EventActions
from google.genai import types
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, interrupt
from langgraph_support import delta_list, encrypted, one_step, states, thread
from support import SESSIONDB, run, spawn, wait_until

from sessiondb import Store
from sessiondb.adk import SessionService
from sessiondb.langgraph import Saver
from sessiondb.openai_agents import Session

PHOTO = base64.b64encode(bytes(3000)).decode()
COMPLAINT, APOLOGY = "My order never came", "Sorry, it is refunded"
ITEMS = [
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": COMPLAINT},
            {"type": "input_image", "image_url": f"data:image/png;base64,{PHOTO}"},
        ],
    },
    {"type": "function_call", "call_id": "c", "name": "refund", "arguments": '{"order": 7}'},
    {"type": "function_call_output", "call_id": "c", "output": '{"ok": true}'},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": APOLOGY}]},
]
SAID = [
    {"type": "text", "text": COMPLAINT},
    {"type": "attachment", "media_type": "image/png", "name": None, "size_bytes": 3000},
    {"type": "tool_call", "id": "c", "name": "refund", "arguments": {"order": 7}},
    {"type": "tool_result", "id": "c", "name": "refund", "result": {"ok": True}},
    {"type": "text", "text": APOLOGY},
]


class Support(TypedDict):
    messages: Annotated[list, add_messages]
    status: str


def support_graph(saver):
    call = AIMessage("", tool_calls=[{"id": "c", "name": "refund", "args": {"order": 7}}])
    usage = {"input_tokens": 12, "output_tokens": 5, "total_tokens": 17}
    inner = StateGraph(Support).add_edge(START, "clerk").add_edge("clerk", "tools")
    inner.add_node("clerk", lambda _: {"messages": [call]})
    inner.add_node("tools", lambda _: {"messages": [ToolMessage('{"ok": true}', tool_call_id="c")]})
    outer = (
        StateGraph(Support)
        .add_edge(START, "desk")
        .add_edge("desk", "closer")
        .add_node("desk", inner.compile())
    )
    outer.add_node(
        "closer", lambda _: {"messages": [AIMessage(APOLOGY, usage_metadata=usage)], "status": "refunded"}
    )
    return outer.compile(checkpointer=saver)


async def talk_in_langgraph(location):
    photo = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PHOTO}"}}
    given = {"messages": [("user", [{"type": "text", "text": COMPLAINT}, photo])], "status": "open"}
    await support_graph(Saver(location)).ainvoke(given, thread("langgraph-1", user_id="mei"))


async def talk_in_adk(location):
    service = SessionService(location)
    session = await service.create_session(
        app_name="adk", user_id="mei", session_id="adk-1", state={"status": "open"}
    )
    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=12, candidates_token_count=5)
    closing = {
        "usage_metadata": usage,
        "actions": EventActions(state_delta={"status": "refunded", "user:tier": "gold"}),
    }
    for author, parts, more in [
        (
            "user",
            [types.Part(text=COMPLAINT), types.Part.from_bytes(data=bytes(3000), mime_type="image/png")],
            {},
        ),
        (
            "clerk",
            [types.Part(function_call=types.FunctionCall(id="c", name="refund", args={"order": 7}))],
            {},
        ),
        (
            "clerk",
            [
                types.Part(
                    function_response=types.FunctionResponse(id="c", name="refund", response={"ok": True})
                )
            ],
            {},
        ),
        ("closer", [types.Part(text=APOLOGY)], closing),
    ]:
        await service.append_event(session, Event(author=author, content=types.Content(parts=parts), **more))


async def talk_in_agents_sdk(location):
    await Session("openai-agents-1", location, user="mei").add_items(ITEMS)


TALKS = {"adk": talk_in_adk, "langgraph": talk_in_langgraph, "openai-agents": talk_in_agents_sdk}


def command(name, location, *arguments, **options):
    return run(*SESSIONDB, name, location, *map(str, arguments), **options)


def as_json(*arguments):
    return json.loads(command(*arguments, "--json"))


def entries_of(location, session_id):
    """The entries that `tail` gives for all the events of a session."""
    count = len(as_json("show", location, session_id)["events"])
    with spawn(*SESSIONDB, "tail", location, session_id, "-n", str(count), "--json") as tail:
        return [entry for _ in range(count) for entry in json.loads(tail.stdout.readline())["reading"]]


@pytest.mark.parametrize("framework", TALKS)
async def test_every_framework_reads_as_the_same_conversation(framework, tmp_path):
    await TALKS[framework](tmp_path)
    entries = entries_of(tmp_path, f"{framework}-1")
    assert [part for entry in entries for part in entry["parts"]] == SAID
    assert entries[0]["author"] == "user"
    if framework != "openai-agents":
        assert [entry["usage"] for entry in entries if "usage" in entry] == [
            {"input_tokens": 12, "output_tokens": 5}
        ]


async def test_a_support_job_works_from_the_command_line(location):
    for talk in TALKS.values():
        await talk(location)
    await Session("nobodys", location).add_items(ITEMS[-1:])

    complaints = [json.loads(line) for line in command("export", location).splitlines() if COMPLAINT in line]
    assert [(found["user_id"], found["id"]) for found in complaints] == [
        ("mei", f"{name}-1") for name in TALKS
    ]
    for name in TALKS:
        shown = command("show", location, f"{name}-1", "--full")
        for words in COMPLAINT, 'calls refund {"order":7}', 'refund returns {"ok":true}', APOLOGY:
            assert shown.count(words) == 1, shown
        position = next(line for line in shown.splitlines() if "refund returns" in line).split()[0]
        command("fork", location, f"{name}-1", f"{name}-again", "--at", position, "--to-user", "support")
        assert APOLOGY not in command("show", location, f"{name}-again")
    for name in "adk", "langgraph":
        first, second = as_json("blame", location, f"{name}-1", "status")
        assert (first["from"], first["to"]) == (None, {"json": "open"})
        assert (second["author"], second["from"], second["to"]) == (
            "closer",
            {"json": "open"},
            {"json": "refunded"},
        )
    again = support_graph(Saver(location)).invoke(None, thread("langgraph-again"))
    assert [again["status"], again["messages"][-1].content] == ["refunded", APOLOGY]

    erased = as_json("erase-user", location, "--all-apps", "mei")
    assert [(app["app_name"], app["sessions"]) for app in erased["apps"]] == [(name, 1) for name in TALKS]
    assert erased["apps_with_unowned_sessions"] == ["openai-agents"]
    assert {found["user_id"] for found in as_json("ls", location)} == {"support", ""}


async def test_an_export_is_readable_and_imports_exactly(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for talk in TALKS.values():
        await talk(first)
    exported = subprocess.run([*SESSIONDB, "export", first, "--user", "mei"], capture_output=True, text=True)
    assert exported.stdout.count(APOLOGY) == 3
    assert 'exported 1 session and 1 user key in the app "adk"' in exported.stderr
    command("import", second, "-", input=exported.stdout)
    assert command("export", second) == exported.stdout
    seen = [states(saver, support_graph(saver), "langgraph-1") for saver in (Saver(first), Saver(second))]
    assert seen[0] == seen[1]


async def test_a_thread_cannot_be_given_the_id_of_another_owners(tmp_path):
    await talk_in_langgraph(tmp_path)
    saved = command("show", tmp_path, "langgraph-1", "--json").replace(
        '"user_id":"mei"', '"user_id":"tom"', 1
    )
    for arguments in [
        ("fork", "langgraph-1", "langgraph-1", "--to-user", "tom"),
        ("import", "-"),
        ("restore", "-"),
    ]:
        done = subprocess.run(
            [*SESSIONDB, arguments[0], tmp_path, *arguments[1:]], input=saved.encode(), capture_output=True
        )
        assert done.returncode == 1 and b"mei" in done.stderr
    command("import", tmp_path, "-", "--overwrite", input=saved)
    assert [found["user_id"] for found in as_json("ls", tmp_path)] == ["tom"]


def test_interrupts_errors_delta_channels_and_edits_are_shown(tmp_path):
    def step(state):
        if interrupt("Sure?") == "no":
            raise RuntimeError("it was refused")
        return {"log": ["done"], "messages": [("ai", "Done")]}

    graph = one_step(Saver(tmp_path), step, log=delta_list(2), messages=delta_list(2))
    for answer in "yes", "yes":
        graph.invoke({"messages": [("user", "Do it")]}, thread())
        graph.invoke(Command(resume=answer), thread())
    graph.update_state(thread(), {"log": ["edited"], "messages": [("user", "Also")]})
    graph.invoke({}, thread())
    with pytest.raises(RuntimeError):
        graph.invoke(Command(resume="no"), thread())
    shown = command("show", tmp_path, "t", "--full")
    counts = {
        "Also": 1,
        "Do it": 2,
        "Done": 2,
        'stops to ask "Sure?"': 3,
        'resumes with "yes"': 2,
        "it was refused": 1,
    }
    assert {words: shown.count(words) for words in counts} == counts, shown
    changes = [(change["author"], change["to"]) for change in as_json("blame", tmp_path, "t", "log")]
    assert changes == [("step", {"json": ["done"]})] * 2 + [
        ("update_state", {"json": ["done", "done", "edited"]})
    ]


async def test_what_a_framework_has_encrypted_is_shown_as_such(tmp_path):
    support_graph(Saver(tmp_path, serde=encrypted("key"))).invoke({"messages": [COMPLAINT]}, thread())
    await EncryptedSession("s", Session("s", tmp_path), encryption_key="key").add_items(ITEMS)
    for session_id in "t", "s":
        shown = command("show", tmp_path, session_id)
        assert "encrypted" in shown and COMPLAINT not in shown


def test_a_file_of_the_agents_sdk_is_imported_with_its_times(tmp_path):
    theirs = agents.SQLiteSession("chat", tmp_path / "agents.db", messages_table="my_items")
    asyncio.run(theirs.add_items(ITEMS))
    theirs._get_connection().executescript("UPDATE my_items SET created_at = '2020-01-02 03:04:05'")
    theirs.close()
    command("import", tmp_path / "store", tmp_path / "agents.db", "--user", "mei")
    assert asyncio.run(Session("chat", tmp_path / "store", user="mei").get_items()) == ITEMS
    assert "2020-01-02T03:04:05Z" in command("ls", tmp_path / "store")

    store = Store(tmp_path / "store")
    store.set_retention("openai-agents", 3600)
    assert store.get("openai-agents", "mei", "chat").expires > time.time()
    store.set_retention("openai-agents", 3600, from_update=True)
    wait_until(lambda: store.get("openai-agents", "mei", "chat") is None)
