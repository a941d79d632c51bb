"""Tools for the examples. Each leaves a line in notes.txt if it really runs."""

INSTRUCTIONS = "Research the task, save what matters, then answer."


def search(query: str) -> str:
    """Search the archive.

    Args:
        query: What to look for.
    """
    save_note(f"searched for {query}")
    return f"No record mentions {query}."


def save_note(text: str) -> str:
    """Add a line to the notes.

    Args:
        text: The line to add.
    """
    with open("notes.txt", "a", encoding="utf-8") as notes:
        print(text, file=notes)
    return "Saved."
