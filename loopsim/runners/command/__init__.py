"""Runs a program in any language, against the engine on a loopback port."""
