"""One run: a provider and a recorder, with the sources of replies and tool results handed in."""
