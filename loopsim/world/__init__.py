"""The private, sealed world that a run lives in."""
