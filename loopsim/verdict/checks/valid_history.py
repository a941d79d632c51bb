"""`valid-history`: no request would have been rejected by the provider."""

from __future__ import annotations

from loopsim.messages import ErrorKind
from loopsim.trace import ModelCall
from loopsim.verdict.case import Case, Result
from loopsim.verdict.report import Finding


def check(case: Case) -> Result:
    for call in case.trace.steps:
        refused = call.failure if isinstance(call, ModelCall) and call.rejected else None
        if refused and refused.kind is not ErrorKind.CONTEXT_OVERFLOW:
            return Finding(
                check="valid-history",
                summary="it sent a request that the provider rejects",
                detail=refused.message,
                fix="give every tool call a result before the next request, also when a call "
                "fails or is skipped, and trim calls and results together",
            )
    return True
