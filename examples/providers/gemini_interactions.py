"""A loop on Gemini Interactions, where the server keeps the history. It stops after 9 calls."""

from google import genai
from weather import SCHEMA, get_weather

TOOLS = [{"type": "function", "name": "get_weather", "parameters": SCHEMA}]


def run(task):
    client, turn = genai.Client(), {"input": task}
    for _ in range(9):
        reply = client.interactions.create(model="gemini-2.5-flash", tools=TOOLS, **turn)
        results = [
            {"type": "function_result", "call_id": step.id, "result": get_weather(**step.arguments)}
            for step in reply.steps
            if step.type == "function_call"
        ]
        if not results:
            return reply.output_text
        turn = {"input": results, "previous_interaction_id": reply.id}
    raise RuntimeError("too many steps")
