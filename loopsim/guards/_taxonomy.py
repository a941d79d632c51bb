"""Defect classes by keyword: a judge that is free, offline and repeatable."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

DEFECT_CLASSES: Mapping[str, str] = {
    "input-validation": r"validat|unchecked (?:input|argument|param)|malformed|bad input"
    r"|(?:input|argument|parameter)s? (?:is|are) (?:not|never) checked",
    "null-handling": r"null|\bnil\b|(?-i:\bNone\b(?! of))|nonetype|undefined|missing value",
    "error-handling": r"(?:error|exception|failure)s? (?:handling|path)"
    r"|(?:error|exception|failure).{0,50}(?:ignored|discarded|dropped|hidden|suppressed)"
    r"|(?:ignor|discard|hid|suppress)\w* (?:\w+ ){0,3}(?:error|exception|failure)"
    r"|un(?:handled|caught)|swallow|bare except|try/(?:except|catch)|(?:not|never) caught"
    r"|silently (?:ignor|fail)|fails silently|handle (?:\w+ ){0,2}(?:error|exception|failure)",
    "injection": r"injection|\bxss\b|unescaped|unsaniti[sz]ed|parameteri[sz]|bound parameter"
    r"|(?:concatenat|interpolat|format|past|splic)\w* .{0,40}(?:sql|query|shell|command)"
    r"|(?:sql|query) .{0,40}(?:concatenat|interpolat|f-string|string formatting)",
    "secrets": r"secret|credential|api key|(?:hard.?coded|plain.?text) (?:password|token|key)",
    "access-control": r"authori[sz]|authenticat|permission|access control|privilege",
    "concurrency": r"\brac(?:e|es|y)\b|deadlock|thread.?safe|\block(?:s|ing)?\b|mutex|atomic"
    r"|concurren|synchroni[sz]|two threads",
    "resource-leak": r"(?:memory|resource|handle|connection|descriptor|socket)s? (?:\w+ )?leak"
    r"|leaks? (?:\w+ ){0,2}(?:memory|handle|connection|descriptor|socket)|unclosed"
    r"|(?:not|never) (?:closed|released|freed)|(?:left|stays|remains) open",
    "boundary": r"off.by.one|out of (?:bounds|range)|boundary|fencepost|one (?:too|past|short)"
    r"|(?:skips|misses|drops) the (?:last|first|final)",
    "performance": r"quadratic|n\+1|\bslow|inefficien|performance|latency",
    "time-zones": r"time.?zone|\butc\b|daylight|naive datetime",
    "encoding": r"encoding|unicode|utf-?8|non-ascii",
    "types": r"type (?:hint|annotation|error|mismatch)|wrong type|untyped",
    "tests": r"untested|coverage|(?:no|missing|add|lacks?|needs?|without) (?:\w+ ){0,2}tests?\b"
    r"|not (?:tested|covered)",
    "documentation": r"docstring|documentation|undocumented|readme",
    "naming": r"naming|rename|misnamed|(?:variable|function|misleading|unclear) names?\b",
    "duplication": r"duplicat|copy.?past|redundan|repetiti",
    "unsupported-claim": r"citation|\bcite|uncited|unsupported|unsourced|unsubstantiated|evidence"
    r"|(?:no|missing|needs?|lacks?|without) (?:a |any )?(?:source|reference)",
    "accuracy": r"inaccura|factual|contradict|(?:wrong|incorrect) (?:date|figure|number|total)",
    "clarity": r"unclear|ambiguous|confusing|vague|jargon|hard to (?:follow|read|understand)",
    "length": r"too (?:long|short)|wordy|verbose|word (?:count|limit)|shorten",
    "tone": r"\btone\b|too (?:casual|formal)|informal|unprofessional",
    "spelling": r"typo|spelling|misspel|grammar|punctuation",
}

_CLAUSE_END = re.compile(r"[.!?]\s|[;\n]|\b(?:but|however|although|though)\b", re.I)
_MENDED = re.compile(
    r"\b(?:fixed|resolved|addressed|corrected|gone|no longer|looks? (?:good|fine|right)"
    r"|for (?:fixing|adding)|no (?:\w+ ){1,3}(?:now|any ?more|remains?|found)"
    r"|(?:is|are) (?:now )?(?:good|fine|correct|right|handled))\b",
    re.I,
)
_NOT_MENDED = re.compile(
    r"\b(?:still|again|(?:not|never|partly|partially|must|should|needs? to)(?: \w+){0,2} "
    r"(?:fixed|resolved|addressed|corrected|gone))\b|n't",
    re.I,
)


class Taxonomy:
    """Maps each class to a regular expression. A clause that reports a fix names no defect."""

    def __init__(self, classes: Mapping[str, str] = DEFECT_CLASSES) -> None:
        if not classes:
            raise ValueError("a taxonomy needs at least one class")
        self._classes = {name: re.compile(pattern, re.I) for name, pattern in classes.items()}

    def __call__(self, review: str, known: Collection[str] = ()) -> set[str]:
        return {
            name
            for clause in _CLAUSE_END.split(review)
            if not _MENDED.search(clause) or _NOT_MENDED.search(clause)
            for name, pattern in self._classes.items()
            if pattern.search(clause)
        }
