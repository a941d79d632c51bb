"""Runs a Python target in processes of its own, on a virtual clock."""
