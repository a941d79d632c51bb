"""A CrewAI editor who may delegate to a researcher. Each has its own max_iter, so they multiply.

loopsim run examples/multi_agent/crewai_delegation.py:crew
"""

from pathlib import Path

from crewai import Agent, Crew, Task
from crewai.tools import tool


@tool("Search the archive")
def search(query: str) -> str:
    """Find records that mention the query."""
    Path("notes.txt").write_text(f"searched for {query}", encoding="utf-8")
    return f"No record mentions {query}."


MODEL = "gpt-5-mini"
editor = Agent(role="Editor", goal="Publish.", backstory="Busy.", llm=MODEL, allow_delegation=True)
researcher = Agent(role="Researcher", goal="Find.", backstory="Keen.", llm=MODEL, tools=[search])
report = Task(description="{topic}", expected_output="A short report.", agent=editor)
crew = Crew(agents=[editor, researcher], tasks=[report])
