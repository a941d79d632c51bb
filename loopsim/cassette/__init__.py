"""Cassettes: recording a real run, replaying it, and inspecting recorded traffic."""

from loopsim.cassette.inspection import Summary, inspect
from loopsim.cassette.load import load_all, load_cassette
from loopsim.cassette.matcher import Divergence, Matcher
from loopsim.cassette.model import Cassette, CassetteError, Exchange, ToolResult
from loopsim.cassette.real_run import Recorded, record
from loopsim.cassette.runs import Replay, replay
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.writer import CassetteWriter

__all__ = [
    "Cassette",
    "CassetteError",
    "CassetteWriter",
    "Divergence",
    "Exchange",
    "Matcher",
    "Recorded",
    "Replay",
    "Scrubber",
    "Summary",
    "ToolResult",
    "inspect",
    "load_all",
    "load_cassette",
    "record",
    "replay",
]
