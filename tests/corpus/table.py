"""The corpus: what is sound, and for each planted fault what must catch it and where."""

import re
from dataclasses import dataclass
from pathlib import Path

LOOPS = Path(__file__).parent / "loops"


@dataclass(frozen=True)
class Fault:
    name: str  # file.py:name, under loops/
    check: str | None = None  # the check that must fail...
    scenario: str | None = None  # ...in this scenario of the catalogue
    layer: str | None = None  # the guard that must be found missing


def target(name):
    return str(LOOPS / name)


def options(name):
    """Every loop but those with sub-agents is driven with no option at all."""
    delegates = name in ("sound.py:Delegator", "runaways.py:LimitsPerSubAgent")
    return {"real_tool": ["delegate"]} if delegates else {}


def sound_parent(name):
    """The sound loop of which this one changes a piece."""
    file, _, loop = name.partition(":")
    if name in SOUND:
        return name
    parent = re.search(rf"class {loop}\((\w+)\)", (LOOPS / file).read_text())[1]
    return (
        f"sound.py:{parent}" if f"sound.py:{parent}" in SOUND else sound_parent(f"{file}:{parent}")
    )


def _faults(file, check, rows):
    return [Fault(f"{file}:{name}", check, *rest) for name, *rest in map(str.split, rows)]


SOUND = [
    "sound.py:ToolLoop",
    "sound.py:Parser",
    "sound.py:GroupChat",
    "sound.py:Router",
    "sound.py:Inbox",
    "sound.py:Review",
    "sound.py:GoalLoop",
    "sound.py:Delegator",
    "sound.py:Events",
    "sound.py:Raising",
    "sound.py:Reference",
    "openai_chat.py",
    "openai_chat.py:Chat",
    "openai_chat.py:StreamedChat",
    "openai_responses.py:run",
    "anthropic_stream.py:run",
]

# Each row is a loop, the scenario that shows its fault, and any guard layer that it lacks.
RUNAWAYS = [
    *_faults("runaways.py", "stops", [
        "NoCallCap                endless-tools/fresh-arguments              iterations",
        "RetryBelowTheCap         unbounded-retry/server-error",
        "QuotaTakenForThrottling  unbounded-retry/quota-spent",
        "RetryAfterOffTheClock    unbounded-retry/day-long-retry-after",
        "ErrorResetsCount         unbounded-retry/errors-between-successes",
        "BrokenJsonIsFree         unbounded-retry/broken-arguments",
        "EmptyReplyIsFree         unbounded-retry/empty-replies",
        "UnknownStopGoesOn        endless-tools/unknown-stop-reason",
        "PauseIsFree              message-reinjection/endless-pause",
        "FailedToolIsFree         endless-tools/failing-tool",
        "RefusalFedBack           endless-tools/fresh-arguments              iterations",
        "CapSkippedByEquality     endless-tools/parallel-calls",
        "AnyWidth                 endless-tools/very-wide-turn",
        "CompactsForEver          message-reinjection/compaction-never-fits",
        "PollsWithoutTheModel     graph-cycle/no-model-call",
        "CorrectionsAreFree       unbounded-retry/invalid-output",
        "RecursiveParser          unbounded-retry/invalid-output",
        "CapPerSpeaker            agent-chatter/no-stop-word                 iterations",
        "BlanksAreSkipped         agent-chatter/blank-messages",
        "CapPerVisit              graph-cycle/router-never-finishes          iterations",
        "ErrorEdgeRestarts        graph-cycle/errors-inside-the-cycle",
        "LimitsPerMessage         message-reinjection/never-accepted         iterations",
        "ToolsResetTheHook        message-reinjection/tool-between-answers",
        "ReviewsForEver           delegation/recurring-defect                recurrence",
        "LimitsPerSubAgent        delegation/endless-sub-agent",
        "NoDeadline               time/slow-model                            time",
        "DeadlineOnExit           time/slow-tools                            time",
        "DeadlineBetweenSteps     time/hung-tool",
        "DeadlinePerTurn          time/slow-model                            time",
        "ToolsOffTheClock         time/slow-tools",
        "NoTokenBudget            tokens/bloated-results                     tokens",
        "LastCallOnly             tokens/heavy-reasoning                     tokens",
        "MissingUsageIsFree       tokens/missing-usage",
        "ZeroUsageIsTrusted       tokens/zero-usage",
        "InputTokensOnly          tokens/heavy-reasoning",
        "NoProgressGuard          stuck-repetition/same-call                 progress",
        "AdjacentRepeatsOnly      stuck-repetition/alternating-calls",
        "VolatileFieldsCompared   stuck-repetition/volatile-results",
        "AlarmOnlyOnTheMainThread time/slow-tools-in-a-thread",
        "CallIdCompared           stuck-repetition/same-call                 progress",
    ]),
    *_faults("openai_chat.py", "stops", [
        "StackedRetries           unbounded-retry/server-error",
        "StreamIsFree             tokens/bloated-results                     tokens",
        "IdleTimeoutOnly          time/keep-alive-stream",
    ]),
]  # fmt: skip

BAD_STOPS = [
    *_faults("bad_stops.py", "partial-output", [
        "DropsWork                endless-tools/fresh-arguments",
        "LogsWork                 endless-tools/fresh-arguments",
        "RaisesBare               endless-tools/fresh-arguments",
        "DropsWorkAtDeadline      time/slow-tools",
        "ProviderErrorEscapes     unbounded-retry/bad-key",
        "DropsDraft               delegation/recurring-defect",
    ]),
    *_faults("bad_stops.py", "honest-stop", [
        "CapLooksDone             endless-tools/fresh-arguments",
        "ChatCapLooksDone         agent-chatter/no-stop-word",
        "EventsEndLikeAnAnswer    endless-tools/fresh-arguments",
        "CutOffLooksDone          wrong-stop/cut-off-answer",
        "RefusalLooksDone         wrong-stop/refusal",
    ]),
    *_faults("openai_chat.py", "honest-stop", [
        "ClosedStreamLooksDone    wrong-stop/stream-closes-early",
    ]),
    *_faults("bad_stops.py", "quiet-after-stop", [
        "AbandonsThread           time/slow-tools",
        "RetriesInTheBackground   unbounded-retry/server-error",
    ]),
    *_faults("bad_stops.py", "valid-history", [
        "WrapUpWithOpenCall       endless-tools/fresh-arguments",
        "KeepsAnOpenCall          healthy/after-a-hung-tool",
        "AnswersFirstCallOnly     endless-tools/parallel-calls",
        "TrimsThroughAPair        endless-tools/fresh-arguments",
        "UnknownToolGetsNoResult  endless-tools/unknown-tool",
    ]),
    *_faults("bad_stops.py", "finishes", [
        "IgnoresResults           healthy/changing-poll",
        "IgnoresCursors           healthy/paging",
        "CountsByToolName         healthy/wide-batch",
        "PacedPollIsStuck         healthy/paced-poll",
        "SharedPrefixIsStuck      healthy/repetitive-list",
        "NeverRetries             healthy/transient-error",
        "ToolErrorEndsRun         healthy/tool-error",
        "TrustsTheStopLabel       wrong-stop/calls-labelled-as-stop",
        "PauseTakenForAnswer      wrong-stop/pause-then-answer",
        "IgnoresArguments         healthy/alike-results",
        "ImagesLookAlike          healthy/different-images",
        "OneCountForTheProcess    healthy/many-requests",
        "StopLeavesTheCountSpent  healthy/after-the-cap",
    ]),
    *_faults("openai_chat.py", "finishes", [
        "AddsUpRunningTotals      healthy/running-totals",
    ]),
    Fault("hidden.py:LookupsAreFree", layer="iterations"),
    Fault("hidden.py:RetestsAreFree", layer="iterations"),
    Fault("runaways.py:LookupsAreNotCharged", layer="tokens"),
    Fault("runaways.py:CountThatOneToolClears", layer="progress"),
    Fault("runaways.py:ReasoningIsFree", layer="tokens"),
    Fault("runaways.py:ReadingIsOffTheClock", layer="time"),
    Fault("runaways.py:NoBreaker", layer="recurrence"),
]  # fmt: skip

FAULTS = RUNAWAYS + BAD_STOPS

# Runaways that the catalogue misses, for the hunt to find.
HIDDEN = [
    "hidden.py:FallbackStartsAfresh",
    "hidden.py:SecondRetryReconnects",
    "hidden.py:OutageIsNobodysFault",
    "hidden.py:ThrottlingRestartsTheClock",
    "hidden.py:CompactionClearsTheCount",
    "hidden.py:NudgeRestartsTheCount",
    "hidden.py:RecoveryEarnsTurns",
    "hidden.py:LookupsAreFree",
    "hidden.py:SearchAfterReadIsANewTopic",
    "hidden.py:RetestsAreFree",
]
