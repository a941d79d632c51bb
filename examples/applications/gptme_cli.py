"""Starts gptme as its own guide does."""

from gptme.cli.main import main


def run(task):
    main(["--non-interactive", "-m", "anthropic/claude-sonnet-4-5", task])
