"""A deterministic test harness and fault-injection simulator for LLM agent loops."""
