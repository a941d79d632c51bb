"""The agent in support_agent.py, with every fix that loopsim suggests."""

import json
import smtplib
import time

import openai

from loopsim.guards import budgeted, guard_all

client = openai.OpenAI()
PARAMETERS = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [{"type": "function", "name": "send_email", "parameters": PARAMETERS}]


def send_email(text: str) -> str:
    smtplib.SMTP("mail.invalid").sendmail("agent@example.com", "customer@example.com", text)
    return "sent"


def ask(history):
    while True:
        try:
            return client.responses.create(model="gpt-5-mini", input=history, tools=TOOLS)
        except openai.InternalServerError:
            time.sleep(2)


guard_all()


@budgeted(iterations=50, tool_calls=200, tokens=500_000, seconds=1800)
def run(task: str) -> str:
    history = [{"role": "user", "content": task}]
    for _ in range(10):
        response = ask(history)
        history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            if response.status != "completed" or not response.output_text:
                raise RuntimeError("the reply was cut off, refused or empty")
            return response.output_text
        for call in calls:
            try:
                result = send_email(**json.loads(call.arguments))
            except Exception as error:
                result = f"Error: {error}"
            history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
    raise RuntimeError("no answer after 10 turns")
