"""Takes one turn with an agent. Run it again, and the conversation goes on.

python examples/adk/chat.py weather Leeds
python examples/adk/chat.py notebook "Buy tea"
"""

import argparse
import asyncio
import importlib

from google.adk.runners import Runner
from google.genai import types

from sessiondb.adk import SessionService


async def say(runner: Runner, session_id: str, text: str) -> None:
    message = types.Content(role="user", parts=[types.Part(text=text)])
    async for event in runner.run_async(user_id="mei", session_id=session_id, new_message=message):
        if event.is_final_response() and event.content and event.content.parts:
            print(event.content.parts[0].text)


async def main() -> None:
    parser = argparse.ArgumentParser(description="Takes one turn with an agent.")
    parser.add_argument("agent", nargs="?", default="weather", choices=["weather", "notebook"])
    parser.add_argument("message", nargs="?", default="Leeds")
    parser.add_argument("--store", default="./sessions", help="a directory or a server's URL")
    arguments = parser.parse_args()
    app, agent = arguments.agent, importlib.import_module(f"{arguments.agent}.agent").root_agent

    sessions = SessionService(arguments.store)
    runner = Runner(app_name=app, agent=agent, session_service=sessions, auto_create_session=True)
    await say(runner, "trip", arguments.message)

    if session := await sessions.get_session(app_name=app, user_id="mei", session_id="trip"):
        print(f"The session has {len(session.events)} events, and the state {session.state}")


if __name__ == "__main__":
    asyncio.run(main())
