"""Guards that make an agent loop stop, say why, and keep its work. See docs/guards.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from loopsim.guards._allowance import Allowance
from loopsim.guards._ask import AsyncModel, Model, Retry, aask, ask
from loopsim.guards._breaker import DefectBreaker, Judge, State, Trip
from loopsim.guards._budget import Budget
from loopsim.guards._budgeted import budgeted
from loopsim.guards._loop import Agent, Result
from loopsim.guards._progress import ProgressDetector, Stall, Tuning
from loopsim.guards._review_log import Firing, summarize_logs
from loopsim.guards._scope import current_budget
from loopsim.guards._stop import NoBudget, Piece, Reason, Spent, Stopped
from loopsim.guards._store import StoreDown
from loopsim.guards._taxonomy import DEFECT_CLASSES, Taxonomy

if TYPE_CHECKING:
    from loopsim.guards._client import guard_all, guard_client
    from loopsim.guards._judge import ModelJudge
    from loopsim.guards._models import AnthropicModel, ChatModel, GeminiModel, ResponsesModel

# These need pydantic or the wire formats, which most users of a budget never load.
_LAZY = {
    "guard_all": "_client",
    "guard_client": "_client",
    "ModelJudge": "_judge",
    "AnthropicModel": "_models",
    "ChatModel": "_models",
    "GeminiModel": "_models",
    "ResponsesModel": "_models",
}

__all__ = [
    "DEFECT_CLASSES",
    "Agent",
    "Allowance",
    "AnthropicModel",
    "AsyncModel",
    "Budget",
    "ChatModel",
    "DefectBreaker",
    "Firing",
    "GeminiModel",
    "Judge",
    "Model",
    "ModelJudge",
    "NoBudget",
    "Piece",
    "ProgressDetector",
    "Reason",
    "ResponsesModel",
    "Result",
    "Retry",
    "Spent",
    "Stall",
    "State",
    "Stopped",
    "StoreDown",
    "Taxonomy",
    "Trip",
    "Tuning",
    "aask",
    "ask",
    "budgeted",
    "current_budget",
    "guard_all",
    "guard_client",
    "summarize_logs",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
