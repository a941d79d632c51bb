"""The three servers of `loopsim serve`: a scenario, a cassette and the gateway."""
