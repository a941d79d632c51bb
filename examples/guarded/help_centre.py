"""The tools that these examples share."""

SYSTEM = "Answer from the help centre."


def search(query: str) -> str:
    """Search the help centre."""
    return f"No article mentions {query}."


def read_article(article_id: str) -> str:
    """Read one help centre article."""
    return f"Article {article_id} is empty."
