"""Does what the agent in `api_server.json` did."""

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

ANSWER = "多云 ⛅, take a coat."


def response(part, **fields):
    return LlmResponse(content=types.Content(role="model", parts=[part]), **fields)


class Model(BaseLlm):
    model: str = "scripted-1"

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[0]
        part = types.Part.from_function_call(name="get_weather", args={"city": last.text})
        if last.function_response:
            part = types.Part(text=ANSWER)
            for start in range(0, len(ANSWER) * stream, 8):
                yield response(types.Part(text=ANSWER[start : start + 8]), partial=True)
        yield response(part, model_version=self.model, finish_reason="STOP")


def get_weather(city: str, tool_context):
    state = tool_context.state
    state["last_city"], state["query_count"] = city, state.get("query_count", 0) + 1
    state["user:cities"] = [*state.get("user:cities", []), city]
    state["app:total_queries"] = state.get("app:total_queries", 0) + 1
    return {"city": city, "temp_c": 11.5 + len(city), "sky": "多云 ⛅", "alerts": [], "gust": None}


root_agent = LlmAgent(name="forecaster", model=Model(), tools=[get_weather], output_key="last_answer")
