"""The service as it was first written. Its report is red: docs/service.md mends it.

loopsim run examples/service/unguarded.py:app --endpoint "POST /chat"
"""

from fastapi import FastAPI
from support import Turn, arguments, support_agent

agent = support_agent()
app = FastAPI()


@app.post("/chat")
def chat(turn: Turn) -> dict[str, object]:
    state = agent.invoke(*arguments(turn))
    return {"status": "done", "answer": state["messages"][-1].text}
