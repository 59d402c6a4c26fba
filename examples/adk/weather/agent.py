"""An agent whose tool writes state in every scope."""

from google.adk.agents import LlmAgent
from google.adk.tools import ToolContext
from scripted import model


async def get_weather(city: str, tool_context: ToolContext) -> dict[str, str]:
    """Gives the weather in a city."""
    state = tool_context.state
    state["last_city"] = city
    state["user:cities"] = [*state.get("user:cities", []), city]
    state["app:queries"] = state.get("app:queries", 0) + 1
    state["temp:reading"] = {"sky": "cloudy"}
    return {"report": f"It is cloudy in {city}."}


root_agent = LlmAgent(
    name="forecaster",
    model=model("get_weather", "city"),
    instruction="Report the weather. If no city is named, use the last one: {last_city?}.",
    tools=[get_weather],
    output_key="last_answer",
)
