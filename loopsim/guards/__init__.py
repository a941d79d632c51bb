"""Guards that make an agent loop stop, say why, and keep its work. See docs/guards.md."""

from loopsim.guards._budget import Budget, current_budget
from loopsim.guards._progress import ProgressDetector, Stall, Tuning
from loopsim.guards._stop import Reason, Spent, Stopped

__all__ = [
    "Budget",
    "ProgressDetector",
    "Reason",
    "Spent",
    "Stall",
    "Stopped",
    "Tuning",
    "current_budget",
]
