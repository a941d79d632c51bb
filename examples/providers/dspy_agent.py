"""DSPy opens its own sockets. This agent stops after 4 steps and one call for the answer."""

import dspy
from weather import get_weather

dspy.configure(lm=dspy.LM("openai/gpt-4o-mini", api_base="https://api.openai.invalid/v1"))
agent = dspy.ReAct("question -> answer", tools=[get_weather], max_iters=4)


def run(task):
    return agent(question=task).answer


async def arun(task):
    return (await agent.acall(question=task)).answer
