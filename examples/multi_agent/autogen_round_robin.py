"""An AutoGen writer and critic who take turns until the critic says a stop word.

loopsim run examples/multi_agent/autogen_round_robin.py:team
"""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

model = OpenAIChatCompletionClient(model="gpt-5-mini")
writer = AssistantAgent(
    "writer", model, system_message="Write the piece, and revise it on request."
)
critic = AssistantAgent(
    "critic", model, system_message="Give feedback. Reply 'APPROVE' once nothing is left to mend."
)

team = RoundRobinGroupChat(
    [writer, critic], termination_condition=TextMentionTermination("APPROVE")
)
capped_team = RoundRobinGroupChat(
    [writer, critic],
    termination_condition=TextMentionTermination("APPROVE") | MaxMessageTermination(10),
)
