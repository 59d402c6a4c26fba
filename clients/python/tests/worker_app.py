"""A web app whose every request is one real ADK turn."""

import os

from fastapi import FastAPI
from google.adk.runners import Runner
from support import message
from weather.agent import root_agent

from sessiondb.adk import SessionService

sessions = SessionService(os.environ["STORE"])
runner = Runner(app_name="app", agent=root_agent, session_service=sessions, auto_create_session=True)
app = FastAPI()


@app.get("/pid")
async def pid():
    return os.getpid()


@app.post("/turn")
async def turn(session: str, text: str):
    events = runner.run_async(user_id=session, session_id=session, new_message=message(text))
    return [event.id async for event in events]
