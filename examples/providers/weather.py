"""The tool that these agents share."""


def get_weather(city: str) -> str:
    """Get the current weather for a city.

    Args:
        city: The name of the city.
    """
    return "sunny"


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
