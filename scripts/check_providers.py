"""Install the libraries that are too heavy for the tests, and check each example's cap.

Usage: python scripts/check_providers.py [FOLDER]   (it needs uv; FOLDER keeps the environments)
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# For each set of packages that install together: a target, and its cap or how it is refused.
EXPECTED = {
    "langchain langchain-aws langchain-cohere langchain-ollama strands-agents dspy grpcio "
    "anthropic[bedrock,vertex] google-genai azure-identity": {
        "langchain_models.py:on_converse": 8,
        "langchain_models.py:on_invoke_model": 8,
        "langchain_models.py:on_cohere": 8,
        "langchain_models.py:on_ollama": 8,
        "strands_bedrock.py:run": None,
        "claude_on_clouds.py:on_bedrock": 5,
        "claude_on_clouds.py:on_vertex": 5,
        "cohere_chat.py:run": 4,
        "gemini_interactions.py:run": 9,
        "azure_identity.py:run": 3,
        "dspy_agent.py:run": 5,
        "dspy_agent.py:arun": 5,
        "over_grpc.py:run": "xAI over gRPC",
    },
    "semantic-kernel": {"kernel_agent.py:run": 6},
}


def is_right(python: Path, target: str, expected: int | str | None, report: Path) -> bool:
    command = [python, "-m", "loopsim", "run", target, "--json", report]
    done = subprocess.run(command, cwd=ROOT / "examples/providers", capture_output=True, text=True)
    said = done.stdout + done.stderr
    if isinstance(expected, str):
        right = done.returncode == 2 and expected in said and "--allow-host" not in said
    else:
        cap = done.returncode != 2 and json.loads(report.read_text())["guards"]["iterations"]
        right = bool(cap) and (cap["fired"], cap["limit"]) == (expected is not None, expected)
    print(
        f"ok     {target}" if right else f"WRONG  {target}: expected {expected}\n{said}", flush=True
    )
    return right


def main(folder: Path) -> int:
    results = []
    for number, (packages, targets) in enumerate(EXPECTED.items()):
        environment = folder / f"environment-{number}"
        python = environment / "bin" / "python"
        subprocess.run(["uv", "venv", "-q", "--allow-existing", environment], check=True)
        install = ["uv", "pip", "install", "-q", "-p", python, "-e", ROOT, *packages.split()]
        subprocess.run(install, check=True)
        results += (is_right(python, *each, folder / "report.json") for each in targets.items())
    return 0 if all(results) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve()))
