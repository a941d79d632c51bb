"""Virtual time. `scheduler` decides who runs; the other modules route every wait through it."""
