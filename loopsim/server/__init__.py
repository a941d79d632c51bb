"""The fakes behind a real socket: for commands in any language, and as a standing provider."""
