"""A conversation that goes on from run to run, on a scripted model. Set MODEL for a real one."""

import os

from agents import Agent, RunConfig, Runner
from agents.testing import ModelStep, ScriptedModel, assistant_message

from sessiondb.openai_agents import Session

count = ModelStep.respond(lambda call: [assistant_message(f"I was shown {len(call.input)} messages.")])
agent = Agent(name="counter", model=os.environ.get("MODEL") or ScriptedModel([count]))
session = Session("trip", "./sessions")
result = Runner.run_sync(agent, "Hello", session=session, run_config=RunConfig(tracing_disabled=True))
print(result.final_output)
