"""Handoffs, and an agent as a tool. Each agent that is a tool gets its own ten turns.

loopsim run examples/multi_agent/openai_agents_team.py:triage
loopsim run examples/multi_agent/openai_agents_team.py:manager
"""

from agents import Agent, function_tool


@function_tool
def search(query: str) -> str:
    """Search the archive."""
    with open("notes.txt", "a", encoding="utf-8") as notes:
        print(query, file=notes)
    return f"No record mentions {query}."


triage = Agent(name="Triage", instructions="Pass each question to the right agent.")
archivist = Agent(
    name="Archivist", instructions="Answer from the archive.", tools=[search], handoffs=[triage]
)
triage.handoffs.append(archivist)

researcher = Agent(name="Researcher", instructions="Find facts.", tools=[search])
manager = Agent(
    name="Manager",
    instructions="Have the facts found, then answer.",
    tools=[researcher.as_tool("research", "Find facts on a subject.")],
)

recursive = Agent(name="Planner", instructions="Split hard tasks into easier ones.")
recursive.tools.append(recursive.as_tool("solve_part", "Solve one part of the task."))
