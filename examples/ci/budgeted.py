"""What both agents share: their tool, and their production limits."""

import httpx2

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"


def search(query: str) -> str:
    """Search the archive."""
    return f"Nothing about {query}."


def within_budget(loop, task: str) -> dict[str, object]:
    budget = Budget(iterations=20, seconds=300)
    try:
        with budget:
            return {"status": "done", "answer": loop(task, guard_client(httpx2.Client()))}
    except Exception as error:
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
