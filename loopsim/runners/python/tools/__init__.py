"""Finds the code behind each declared tool, and swaps it for a fake."""
