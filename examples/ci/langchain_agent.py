"""An agent on LangChain."""

import httpx2
from budgeted import MODEL, search, within_budget
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def run(task: str) -> dict[str, object]:
    return within_budget(loop, task)


def loop(task: str, http: httpx2.Client) -> str:
    agent = create_agent(ChatOpenAI(model=MODEL, http_client=http), [search])
    return agent.invoke({"messages": [("user", task)]})["messages"][-1].text
