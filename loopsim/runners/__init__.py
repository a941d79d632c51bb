"""What executes a run: job in, trace out."""
