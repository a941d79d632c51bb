"""Guard coverage of several targets, side by side. See docs/bench.md."""
