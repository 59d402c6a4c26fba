"""Saves a conversation, goes on talking, puts the saved one back, and branches it."""

import asyncio
import tempfile

from chat import say
from google.adk.runners import Runner
from weather.agent import root_agent

from sessiondb import Point
from sessiondb.adk import SessionService

OWNER = {"app_name": "weather", "user_id": "mei"}


async def main(sessions: SessionService) -> None:
    runner = Runner(app_name="weather", agent=root_agent, session_service=sessions, auto_create_session=True)

    async def show(label: str, session_id: str) -> None:
        session = await sessions.get_session(**OWNER, session_id=session_id)
        print(f"{label}: {len(session.events)} events, last city {session.state['last_city']}")

    await say(runner, "trip", "Leeds")
    await say(runner, "trip", "Oslo")
    saved = await sessions.get_session(**OWNER, session_id="trip")
    await say(runner, "trip", "Lima")
    await show("Before restoring", "trip")
    await sessions.restore_session(saved)
    await show("Restored", "trip")

    before_oslo = Point.before_invocation(saved.events[-1].invocation_id)
    await sessions.fork_session(**OWNER, session_id="trip", new_session_id="detour", at=before_oslo)
    await show("Forked", "detour")
    await say(runner, "detour", "Cairo")
    await show("The fork", "detour")
    await show("The original", "trip")
    await sessions.close()


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(main(SessionService(directory)))
