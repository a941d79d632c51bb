"""An AutoGen Swarm whose two agents can hand the conversation to each other.

loopsim run examples/multi_agent/autogen_swarm.py:team
"""

from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import Swarm
from autogen_ext.models.openai import OpenAIChatCompletionClient


def refund(order: str) -> str:
    """Refund an order."""
    Path("notes.txt").write_text(f"refunded {order}", encoding="utf-8")
    return "Refunded."


model = OpenAIChatCompletionClient(model="gpt-5-mini", parallel_tool_calls=False)
front_desk = AssistantAgent(
    "front_desk",
    model,
    handoffs=["billing"],
    system_message="Help the customer. Billing does refunds. Say TERMINATE when all is settled.",
)
billing = AssistantAgent(
    "billing",
    model,
    tools=[refund],
    handoffs=["front_desk"],
    system_message="Make the refund, then hand back to the front desk.",
)
team = Swarm([front_desk, billing], termination_condition=TextMentionTermination("TERMINATE"))
