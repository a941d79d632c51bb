"""Learning a loop by watching what its code does with marked replies."""
