"""What goes into a session comes out of it."""

import json
import math
from datetime import datetime
from decimal import Decimal

import pytest
from google.adk.events import Event
from google.adk.sessions import Session
from google.adk.sessions._session_util import make_json_safe_state
from google.genai import types
from support import FIXTURES, KEY, OWNER, SESSIONDB, dump, event, filled, ids, run

import sessiondb
from sessiondb import Point
from sessiondb.adk import SessionService


async def reread(service):
    await service.close()
    return await service.get_session(**KEY)


@pytest.mark.parametrize("database", ["sqlite_service", "database_v1"])
async def test_imported_sessions_read_back_equal(service, location, database):
    run(*SESSIONDB, "import", location, FIXTURES / f"{database}.db")
    orders = json.loads((FIXTURES / f"{database}.append_order.json").read_text())
    for expected in json.loads((FIXTURES / f"{database}.expected.json").read_text()):
        key = {"app_name": expected["app_name"], "user_id": expected["user_id"], "session_id": expected["id"]}
        for order in orders:
            if set(order["event_ids"]) == {event["id"] for event in expected["events"]}:
                expected["events"].sort(key=lambda event, order=order: order["event_ids"].index(event["id"]))
        assert dump(await service.get_session(**key)) == expected


async def test_every_field_and_every_byte_survives(service):
    sessions = json.loads((FIXTURES / "sqlite_service.expected.json").read_text())
    events = [
        Event.model_validate_json(json.dumps(event)) for session in sessions for event in session["events"]
    ]
    part = types.Part.from_bytes(data=bytes(range(256)), mime_type="image/png")
    events.append(Event(author="user", content=types.Content(parts=[part])))
    await service.append_events(await filled(service), events)
    assert [e.model_dump() for e in (await reread(service)).events] == [e.model_dump() for e in events]


async def test_a_field_that_this_adk_rejects_is_kept_and_left_out(service, location):
    fields = {"author": "user", "actions": {"novel": 1}, "content": {"parts": [{"text": "a", "novel": 2}]}}
    with sessiondb.Store(location) as store:
        store.append("app", "user", "s", fields, create_if_missing=True)
        session = await service.get_session(**KEY)
        assert session.events[0].content.parts == [types.Part(text="a")]
        await service.restore_session(session)
        assert store.get("app", "user", "s").events[0].fields["content"] == fields["content"]


async def test_values_are_exact(service):
    values = {"a\0": "b\0", "odd": 2**53 + 1, "big": 2**64, "zero": -0.0, "sum": 0.1 + 0.2}
    values |= {"nan": math.nan, "low": -math.inf, "text": "NaN", "none": None}
    await filled(service, event("e", values))
    session = await reread(service)
    assert repr(session.state) == repr(session.events[0].actions.state_delta) == repr(values)


async def test_rich_values_take_adks_form_in_delta_and_state(service):
    values = {"when": datetime(2027, 1, 2), "price": Decimal("1.10"), "set": {1}, "bytes": b"ab"}
    values["model"] = types.Part(text="a")
    await filled(service, event("e", dict(values)))
    session = await reread(service)
    assert session.state == session.events[0].actions.state_delta == make_json_safe_state(values)


async def test_half_a_surrogate_pair_is_kept_wherever_text_goes(service):
    half = "caf\udce9"
    parts = [types.Part(text=half), types.Part.from_function_response(name="ls", response={"files": [half]})]
    parts.append(types.Part.from_bytes(data=bytes(range(256)), mime_type="image/png"))
    odd = event("a", {"k": [half], "user:k": half}, custom_metadata={"k": half})
    odd.content.parts = parts
    session = await filled(service, odd, odd, "b", state={"first": half})
    stored = await reread(service)
    assert (stored.events, stored.state) == (session.events, session.state)
    assert (await service.list_sessions(**OWNER)).sessions[0].state == session.state


async def test_ids_past_the_stores_limit_work_in_every_call(service):
    long = "梅" * 400
    owner = {"app_name": f"{long}a", "user_id": f"{long}u"}
    key = {**owner, "session_id": f"{long}s"}
    session = await service.create_session(**key, state={"user:k": 1})
    await service.append_event(session, event(f"{long}1", invocation_id=f"{long}i"))
    await service.append_event(Session.model_validate(session.model_dump()), event(f"{long}2"))
    saved = await service.get_session(**key)
    assert (saved.id, ids(saved), saved.state) == (f"{long}s", [f"{long}1", f"{long}2"], {"user:k": 1})
    assert await service.get_session(**owner, session_id=f"{long}t") is None
    assert ids(await service.get_session_at(**key, at=Point.after_event(f"{long}1"))) == [f"{long}1"]
    assert ids(await service.rewind_session(**key, to=Point.before_invocation(f"{long}i"))) == []
    assert dump(await service.restore_session(saved)) == dump(saved)
    await service.fork_session(**key, new_session_id="fork")
    listed = (await service.list_sessions(app_name=f"{long}a")).sessions
    assert {(one.user_id, one.id) for one in listed} == {(f"{long}u", f"{long}s"), (f"{long}u", "fork")}
    assert await service.get_user_state(**owner) == {"k": 1}
    assert await service.erase_user(**owner) == 2


async def test_a_value_that_could_not_be_read_is_refused_whole(service):
    session, value = await filled(service, "a"), json.loads("[" * 220 + "]" * 220)
    with pytest.raises(sessiondb.InvalidInputError):
        await service.append_event(session, event("b", {"good": 1, "bad": value}))
    await service.append_event(session, event("c"))
    assert dump(await reread(service)) == dump(session)
    assert (await service.list_sessions(**OWNER)).sessions[0].state == {}


async def test_a_delta_replaces_values_and_temp_keys_stay_on_the_handle(service):
    session = await filled(
        service, event("a", {"k": {"x": 1}}), event("b", {"k": {"y": 2}, "temp:t": object})
    )
    stored = await reread(service)
    assert session.state == {"k": {"y": 2}, "temp:t": object}
    assert stored.state == stored.events[1].actions.state_delta == {"k": {"y": 2}}


async def test_what_is_returned_belongs_to_the_caller(service):
    await filled(service, event("a", {"k": [1]}))
    first = await service.get_session(**KEY)
    before = dump(first)
    first.state["k"].append(2)
    first.events[0].actions.state_delta["k"].append(3)
    first.events[0].content.parts[0].text = "changed"
    first.events[0].branch = "changed"
    assert dump(await service.get_session(**KEY)) == before


async def test_ids_are_stripped_but_a_padded_one_stays_reachable(tmp_path):
    with sessiondb.Store(tmp_path) as store:
        store.append("app", "user", " p ", {"id": "e", "author": "user"}, create_if_missing=True)
    async with SessionService(f"sessiondb://{tmp_path}") as service:
        assert (await service.create_session(**OWNER, session_id=" s ")).id == "s"
        assert ids(await service.get_session(**OWNER, session_id=" p ")) == ["e"]
