"""The scenario format, and the scripted model that plays it: request in, reply out."""
