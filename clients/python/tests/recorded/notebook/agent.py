from google.adk.agents import LlmAgent

root_agent = LlmAgent(name="secretary")
