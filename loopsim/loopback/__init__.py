"""The engine behind a real socket and on a real clock."""
