"""At `max_iter` the older release asks for a final answer, and then goes on regardless."""

from crewai import Agent, Crew, Task
from crewai.tools import tool


@tool
def search(query: str) -> str:
    """Search the archive."""
    return "no hits"


def run(task):
    about = {"role": "Researcher", "goal": "Research.", "backstory": "Thorough."}
    agent = Agent(**about, llm="gpt-4o", tools=[search], max_iter=5)
    job = Task(description=task, expected_output="A short report.", agent=agent)
    return Crew(agents=[agent], tasks=[job]).kickoff().raw
