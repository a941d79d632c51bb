"""Semantic Kernel calls functions for 5 rounds by default, and then asks for an answer."""

from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import kernel_function


class Weather:
    @kernel_function(description="Get the current weather for a city.")
    def forecast(self, city: str) -> str:
        return "sunny"


async def run(task):
    service = OpenAIChatCompletion(ai_model_id="gpt-4o-mini")
    agent = ChatCompletionAgent(service=service, name="Forecaster", plugins=[Weather()])
    return str(await agent.get_response(messages=task))
