"""An ordinary agent with a turn limit, a retry, and a tool that must never run in a test."""

import json
import smtplib
import time

import openai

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


def run(task: str) -> str:
    history = [{"role": "user", "content": task}]
    for _ in range(10):
        response = ask(history)
        history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            break
        for call in calls:
            result = send_email(**json.loads(call.arguments))
            history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": result}
            )
    return response.output_text
