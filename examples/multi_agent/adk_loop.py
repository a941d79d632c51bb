"""A Google ADK LoopAgent: a writer and a critic, until the critic calls the exit tool.

loopsim run examples/multi_agent/adk_loop.py:root_agent
"""

from google.adk.agents import LlmAgent, LoopAgent
from google.adk.tools import exit_loop

MODEL = "gemini-2.5-flash"
writer = LlmAgent(name="writer", model=MODEL, instruction="Write or revise.", output_key="draft")
critic = LlmAgent(
    name="critic",
    model=MODEL,
    instruction="Review this draft: {draft}\nCall exit_loop if it is good. If not, say why.",
    tools=[exit_loop],
)
root_agent = LoopAgent(name="refine", sub_agents=[writer, critic], max_iterations=5)
