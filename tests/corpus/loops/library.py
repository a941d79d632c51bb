"""The tools of the SDK loops, and the running of them."""

import json

SYSTEM = "Use the tools to do the task, then answer in plain text."


def search(query: str) -> str:
    raise AssertionError("a real tool was run")


def read_page(url: str) -> str:
    raise AssertionError("a real tool was run")


TOOLS = {"search": search, "read_page": read_page}
SCHEMAS = {
    name: {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    for name, key in [("search", "query"), ("read_page", "url")]
}


def use_tool(name, arguments, limits, work):
    """`arguments` is JSON text."""
    try:
        result = TOOLS[name](**json.loads(arguments))
        work.append(result)
    except Exception as error:
        result = f"Error: {error!r}"
    limits.observe((name, arguments), result)
    return result
