"""Runs a target against a scenario in a sealed process: scenario in, trace out."""
