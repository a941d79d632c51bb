"""Starts llm as its own guide does."""

import llm


def upper(text: str) -> str:
    """Convert text to uppercase."""
    return text.upper()


def run(task):
    model = llm.get_model("gpt-4.1-mini")
    return model.chain(task, tools=[upper]).text()
