"""Checks, as pure functions of traces, and the report that holds their results."""
