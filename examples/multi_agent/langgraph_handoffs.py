"""Two agents pass a customer to each other, through tools that return a `Command`.

loopsim run examples/multi_agent/langgraph_handoffs.py:graph
"""

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command


def handoff(agent: str):
    @tool(f"transfer_to_{agent}", description=f"Pass the customer to {agent}.")
    def transfer(runtime: ToolRuntime) -> Command:
        receipt = ToolMessage(f"Now with {agent}.", tool_call_id=runtime.tool_call_id)
        messages = [*runtime.state["messages"], receipt]
        return Command(goto=agent, graph=Command.PARENT, update={"messages": messages})

    return transfer


def refund(order: str) -> str:
    """Refund an order."""
    with open("notes.txt", "a", encoding="utf-8") as notes:
        print("refunded", order, file=notes)
    return "Refunded."


model = "openai:gpt-5-mini"
support = create_agent(model, [handoff("billing")], system_prompt="You answer questions.")
billing = create_agent(model, [refund, handoff("support")], system_prompt="You handle payments.")
builder = StateGraph(MessagesState).add_node("support", support).add_node("billing", billing)
graph = builder.add_edge(START, "support").compile()
