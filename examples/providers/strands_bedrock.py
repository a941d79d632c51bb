"""Strands on its default model, which streams from Bedrock. It has no cap."""

from strands import Agent, tool
from weather import get_weather


def run(task):
    return Agent(tools=[tool(get_weather)], callback_handler=None)(task)
