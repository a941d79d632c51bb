"""A support agent on LangGraph, which the two services beside this file share."""

import asyncio
import os
import sqlite3
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import ToolErrorMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field


def find_orders(customer: str) -> str:
    """List a customer's orders."""
    return f"{customer} has one order, number 7, for a kettle."


def refund(order: int) -> str:
    """Refund an order. A person has to approve it."""
    return f"Order {order} is refunded." if interrupt({"refund": order}) else "Declined."


class Checkpoints(SqliteSaver):
    """One file that every worker shares, for sync and async runs alike."""

    async def aget_tuple(self, config: Any) -> Any:
        return await asyncio.to_thread(self.get_tuple, config)

    async def aput(self, *args: Any) -> Any:
        return await asyncio.to_thread(self.put, *args)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        await asyncio.to_thread(self.put_writes, *args, **kwargs)


# Several workers need a file, since an approval may reach another worker than its question did.
database = sqlite3.connect(os.getenv("CHECKPOINTS", ":memory:"), 60, check_same_thread=False)


def support_agent(*middleware: Any) -> Any:
    return create_agent(
        ChatOpenAI(model="gpt-5-mini", stream_usage=True),
        [find_orders, refund],
        system_prompt="You answer questions about orders.",
        middleware=[
            ToolErrorMiddleware(lambda error, _: f"Error: {type(error).__name__}"),
            *middleware,
        ],
        checkpointer=Checkpoints(database),
    )


class Turn(BaseModel):
    """A customer's message or, with `approve`, the answer to a pause."""

    message: str
    approve: bool | None = None
    conversation: str = Field(default_factory=lambda: uuid4().hex)
    tenant: str = "demo"  # a real service takes this from its authentication


def arguments(turn: Turn) -> tuple[Any, Any]:
    asked = {"messages": [("user", turn.message)]}
    config = {"configurable": {"thread_id": f"{turn.tenant}/{turn.conversation}"}}
    return asked if turn.approve is None else Command(resume=turn.approve), config
