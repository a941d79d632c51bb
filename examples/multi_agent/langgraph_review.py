"""A writer and a reviewer, in a graph whose state has no messages.

loopsim run examples/multi_agent/langgraph_review.py:graph
"""

from typing import TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

MAX_ROUNDS = 8
model = ChatOpenAI(model="gpt-5-mini")


class State(TypedDict):
    topic: str
    draft: str
    feedback: str
    approved: bool
    rounds: int


class Review(BaseModel):
    approved: bool
    feedback: str


def write(state: State) -> dict:
    request = f"Topic: {state['topic']}\nFeedback: {state['feedback']}"
    draft = model.invoke([("system", "You write short articles."), ("user", request)])
    return {"draft": draft.text, "rounds": state["rounds"] + 1}


def review(state: State) -> dict:
    prompt = [("system", "Review the draft."), ("user", state["draft"])]
    return model.with_structured_output(Review).invoke(prompt).model_dump()


def next_step(state: State) -> str:
    return END if state["approved"] or state["rounds"] >= MAX_ROUNDS else "write"


builder = StateGraph(State).add_sequence([write, review])
builder.add_edge(START, "write")
builder.add_conditional_edges("review", next_step)
graph = builder.compile()
