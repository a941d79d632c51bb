"""Cassettes: loading, writing, scrubbing, matching and inspecting recorded traffic."""

from loopsim.cassette.inspection import Summary, inspect
from loopsim.cassette.load import load_cassette
from loopsim.cassette.matcher import Divergence, Matcher
from loopsim.cassette.model import Cassette, CassetteError, Exchange, ToolResult
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.writer import CassetteWriter

__all__ = [
    "Cassette",
    "CassetteError",
    "CassetteWriter",
    "Divergence",
    "Exchange",
    "Matcher",
    "Scrubber",
    "Summary",
    "ToolResult",
    "inspect",
    "load_cassette",
]
