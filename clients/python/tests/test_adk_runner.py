"""The real Runner gives the same sessions as on ADK's in-memory service, across restarts."""

import asyncio
import json
import re

import pytest
from google.adk.agents import LlmAgent, ParallelAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool
from google.genai import types
from scripted import Scripted
from support import KEY, dump, message
from weather.agent import get_weather, root_agent


class Echo(BaseLlm):
    """Says how much it was shown, and its instruction. It streams if asked to."""

    model: str = "echo"

    async def generate_content_async(self, llm_request, stream=False):
        text = f"{len(llm_request.contents)} messages. {llm_request.config.system_instruction}"
        for piece, partial in [(text[:3], True), (text[3:], True)] * stream + [(text, None)]:
            yield LlmResponse(
                content=types.Content(role="model", parts=[types.Part(text=piece)]), partial=partial
            )


class Talk:
    """Takes each turn with a new Runner, on a service that has been closed."""

    def __init__(self, service):
        self.service = service

    def runner(self, agent, **options):
        app = App(name="app", root_agent=agent, **options)
        return Runner(app=app, session_service=self.service, auto_create_session=True)

    async def say(self, agent, what, run_config=None, **options):
        content = message(what) if isinstance(what, str) else types.Content(role="user", parts=[what])
        turn = self.runner(agent, **options).run_async(
            user_id="user", session_id="s", new_message=content, run_config=run_config
        )
        events = [event async for event in turn]
        await getattr(self.service, "close", self.service.flush)()
        return events


async def tools_and_templates(talk):
    for city in "Leeds", "北京":
        await talk.say(root_agent, city)
    echo = LlmAgent(name="echo", model=Echo(), instruction="{last_city} {user:cities} {app:queries}")
    return "北京 ['Leeds', '北京'] 2" in (await talk.say(echo, "Well?"))[-1].content.parts[0].text


async def parallel_agents(talk):
    team = [LlmAgent(name=name, model=Echo(), output_key=name) for name in ("left", "right")]
    agent = ParallelAgent(name="team", sub_agents=team)
    return len(await talk.say(agent, "Go") + await talk.say(agent, "Again")) == 4


async def streaming(talk):
    agent, config = LlmAgent(name="echo", model=Echo()), RunConfig(streaming_mode=StreamingMode.SSE)
    return len(await talk.say(agent, "One", config) + await talk.say(agent, "Two", config)) == 6


async def tool_confirmation(talk):
    model, tool = (
        Scripted(tool="get_weather", argument="city"),
        FunctionTool(get_weather, require_confirmation=True),
    )
    agent = LlmAgent(name="careful", model=model, tools=[tool])
    asked = [call for event in await talk.say(agent, "Oslo") for call in event.get_function_calls()][-1]
    answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
    return "Oslo" in (await talk.say(agent, types.Part(function_response=answer)))[-1].content.parts[0].text


async def compaction(talk):
    config = EventsCompactionConfig(
        summarizer=LlmEventSummarizer(Echo()), compaction_interval=2, overlap_size=0
    )
    for text in "abcde":
        await talk.say(LlmAgent(name="echo", model=Echo()), text, events_compaction_config=config)
    return any(event.actions.compaction for event in (await talk.service.get_session(**KEY)).events)


async def rewinding(talk):
    await talk.say(root_agent, "Leeds")
    second = (await talk.say(root_agent, "Oslo"))[0].invocation_id
    await talk.runner(root_agent).rewind_async(
        user_id="user", session_id="s", rewind_before_invocation_id=second
    )
    return (await talk.say(LlmAgent(name="forecaster", model=Echo()), "Well?"))[-1].content.parts[0].text[
        0
    ] == "5"


async def blocking_run(talk):
    runner = talk.runner(root_agent)

    def turns():
        return [list(runner.run(user_id="user", session_id="s", new_message=message(city))) for city in "ab"]

    return [len(turn) for turn in await asyncio.to_thread(turns)] == [3, 3]


def comparable(session):
    """Without ids and times. Parallel agents may finish in either order."""
    session = dump(session)
    session["events"].sort(key=lambda event: event.get("branch", ""))
    return re.sub(
        r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{10}\.\d+", "*", json.dumps(session, indent=1, sort_keys=True)
    )


@pytest.mark.parametrize(
    "scenario",
    [tools_and_templates, parallel_agents, streaming, tool_confirmation, compaction, rewinding, blocking_run],
)
async def test_the_runner_gives_the_same_sessions(service, scenario):
    memory = InMemorySessionService()
    assert await scenario(Talk(memory))
    assert await scenario(Talk(service))
    assert comparable(await service.get_session(**KEY)) == comparable(await memory.get_session(**KEY))
