"""The scripted model, and the playbook that it follows: request in, reply out."""
