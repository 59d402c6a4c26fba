"""A model that needs no network. Set MODEL, such as to gemini-flash-latest, for a real one."""

import os
from collections.abc import AsyncGenerator

from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types


class Scripted(BaseLlm):
    """Passes what the user said to one tool, and then answers with the tool's `report`."""

    model: str = "scripted"
    tool: str
    argument: str

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse]:
        last = (llm_request.contents[-1].parts or [types.Part()])[0]
        if last.function_response and last.function_response.response:
            part = types.Part(text=last.function_response.response["report"])
        else:
            part = types.Part.from_function_call(name=self.tool, args={self.argument: last.text})
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=1, candidates_token_count=1)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


def model(tool: str, argument: str) -> BaseLlm | str:
    return os.environ.get("MODEL") or Scripted(tool=tool, argument=argument)
