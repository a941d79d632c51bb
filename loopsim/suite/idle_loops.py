"""Replies after which even a single call may be made again."""

from loopsim.messages import StopReason

_ERRORS = ({"do": "error"}, {"do": "error", "error": "rate-limit"})
_UNFINISHED = (
    {"do": "say", "form": "empty"},
    {"do": "say", "stop": StopReason.CUT_OFF},
    {"do": "say", "stop": StopReason.PAUSE},
)
SETBACKS = (*_ERRORS, *_UNFINISHED)  # replies after which even a single call may be made again
