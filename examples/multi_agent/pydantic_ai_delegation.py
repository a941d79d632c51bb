"""A tool that runs another agent. A fake of it would hide that agent, so it is named as real.

loopsim run examples/multi_agent/pydantic_ai_delegation.py:manager --real-tool research
"""

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext


class Report(BaseModel):
    title: str
    findings: list[str]


researcher = Agent("openai:gpt-5-mini", instructions="Find facts.")
manager = Agent("openai:gpt-5-mini", instructions="Have the facts found.", output_type=Report)


@researcher.tool_plain
def search(query: str) -> str:
    """Search the archive."""
    with open("notes.txt", "a", encoding="utf-8") as notes:
        print(query, file=notes)
    return f"No record mentions {query}."


@manager.tool
async def research(context: RunContext, subject: str) -> str:
    """Find facts on a subject."""
    return (await researcher.run(subject, usage=context.usage)).output
