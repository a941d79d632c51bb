"""Finds a target and starts it. Each framework has one module in `frameworks`."""
