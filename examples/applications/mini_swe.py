"""Starts mini-swe-agent as its own guide does."""

import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

CONFIG = yaml.safe_load((package_dir / "config" / "mini.yaml").read_text())


def run(task):
    agent = DefaultAgent(
        LitellmModel(model_name="anthropic/claude-sonnet-4-5-20250929", **CONFIG["model"]),
        LocalEnvironment(),
        **CONFIG["agent"],
    )
    return agent.run(task)
