"""A supervisor picks the next worker by structured output, until it picks FINISH.

loopsim run examples/multi_agent/langgraph_supervisor_graph.py:graph
"""

from typing import Literal

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

model = ChatOpenAI(model="gpt-5-mini")


class Route(BaseModel):
    next: Literal["researcher", "writer", "FINISH"]


def search(query: str) -> str:
    """Search the archive."""
    with open("notes.txt", "a", encoding="utf-8") as notes:
        print(query, file=notes)
    return f"No record mentions {query}."


def supervisor(state: MessagesState) -> Command[Literal["researcher", "writer", "__end__"]]:
    prompt = [("system", "Choose who works next, or FINISH."), *state["messages"]]
    route = model.with_structured_output(Route).invoke(prompt)
    return Command(goto=END if route.next == "FINISH" else route.next)


def worker(name: str, prompt: str, tools: list):
    agent = create_agent(model, tools, system_prompt=prompt)

    def work(state: MessagesState) -> Command[Literal["supervisor"]]:
        report = HumanMessage(agent.invoke(state)["messages"][-1].text, name=name)
        return Command(goto="supervisor", update={"messages": [report]})

    return work


builder = StateGraph(MessagesState)
builder.add_node(supervisor)
builder.add_node("researcher", worker("researcher", "You find facts.", [search]))
builder.add_node("writer", worker("writer", "You write up the facts.", []))
builder.add_edge(START, "supervisor")
graph = builder.compile()
# This bounds the supervisor's rounds, but not the researcher's own loop.
limited = graph.with_config(recursion_limit=12)
