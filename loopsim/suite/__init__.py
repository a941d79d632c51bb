"""Runs the control run, the guard probes and the scenarios against one target."""
