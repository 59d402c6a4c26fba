"""A graph that stops to ask. Run it again, and it resumes from its checkpoint."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from sessiondb.langgraph import Saver


class State(TypedDict):
    steps: Annotated[list[str], operator.add]


def draft(state: State) -> State:
    return {"steps": ["drafted"]}


def approve(state: State) -> State:
    return {"steps": [interrupt("Send it?")]}


builder = StateGraph(State).add_sequence([draft, approve]).add_edge(START, "draft")
graph = builder.compile(checkpointer=Saver("./sessions"))
thread = {"configurable": {"thread_id": "letter"}}

if graph.get_state(thread).interrupts:
    print("Resumed:", graph.invoke(Command(resume="sent"), thread)["steps"])
else:
    print("Waiting:", graph.invoke({"steps": []}, thread)["__interrupt__"][0].value)
