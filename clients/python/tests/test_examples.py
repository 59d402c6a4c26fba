import sys

from google.adk.events import Event
from google.genai import types
from support import EXAMPLES, ROOT, TOKEN, run, serving

from sessiondb.adk import SessionService

CHAT = sys.executable, EXAMPLES / "adk/chat.py"


def test_the_notebook_remembers_across_restarts(tmp_path):
    run(*CHAT, "notebook", "Buy tea", cwd=tmp_path)
    assert "Your notes: Buy tea; 打电话\nThe session has 8 events" in run(
        *CHAT, "notebook", "打电话", cwd=tmp_path
    )


def test_save_restore_and_fork():
    assert [
        line
        for line in run(sys.executable, EXAMPLES / "adk/save_restore_fork.py").splitlines()
        if ":" in line
    ] == [
        "Before restoring: 12 events, last city Lima",
        "Restored: 8 events, last city Oslo",
        "Forked: 4 events, last city Leeds",
        "The fork: 8 events, last city Cairo",
        "The original: 8 events, last city Oslo",
    ]


async def test_one_conversation_goes_from_python_to_go_and_back(tmp_path, monkeypatch):
    monkeypatch.setenv("SESSIONDB_TOKEN", TOKEN)
    key = {"app_name": "weather", "user_id": "mei", "session_id": "trip"}
    # These bytes are spelled differently in the two base64 alphabets.
    picture = types.Part.from_bytes(data=b"\xfb\xef\xff", mime_type="image/png")
    with serving(tmp_path) as url:
        service = SessionService(url)
        run(*CHAT, "--store", url, "weather", "Leeds")
        sent = Event(author="user", content=types.Content(role="user", parts=[picture]))
        await service.append_event(await service.get_session(**key), sent)

        seen_by_go = run("go", "run", "./example", url, "北京", cwd=ROOT / "clients/go")
        assert "forecaster calls get_weather map[city:Leeds]" in seen_by_go
        assert "user shows fbefff" in seen_by_go

        assert "The session has 13 events" in run(*CHAT, "--store", url, "weather", "Oslo")
        session = await service.get_session(**key)
    assert [call.args["city"] for event in session.events for call in event.get_function_calls()] == [
        "Leeds",
        "北京",
        "Oslo",
    ]
    assert session.events[8].content.parts[1].inline_data.data == b"\xfb\xff\xfe"
    assert session.events[4].timestamp < session.events[8].timestamp < session.events[9].timestamp
    assert (session.state["app:queries"], session.state["queries"]) == (3, 1)
