"""One LangChain agent on several providers. It stops after 8 model calls."""

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_aws import ChatBedrock, ChatBedrockConverse
from langchain_cohere import ChatCohere
from langchain_ollama import ChatOllama
from weather import get_weather

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def ask(model, task):
    agent = create_agent(model, [get_weather], middleware=[ModelCallLimitMiddleware(run_limit=8)])
    return agent.invoke({"messages": [{"role": "user", "content": task}]})


def on_converse(task):
    return ask(ChatBedrockConverse(model=CLAUDE), task)


def on_invoke_model(task):
    return ask(ChatBedrock(model=CLAUDE, streaming=True), task)


def on_cohere(task):
    return ask(ChatCohere(model="command-a-03-2025"), task)


def on_ollama(task):
    return ask(ChatOllama(model="qwen3"), task)
