"""An agent that remembers across sessions and restarts."""

from google.adk.agents import LlmAgent
from google.adk.tools import ToolContext
from scripted import model


async def add_note(note: str, tool_context: ToolContext) -> dict[str, str]:
    """Keeps a note for this user."""
    notes = tool_context.state["user:notes"] = [*tool_context.state.get("user:notes", []), note]
    return {"report": "Your notes: " + "; ".join(notes)}


root_agent = LlmAgent(
    name="secretary",
    model=model("add_note", "note"),
    instruction="Keep the user's notes. So far they are: {user:notes?}.",
    tools=[add_note],
)
