"""JUnit XML: a suite for each target, and a case for each guard and scenario."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from loopsim.report.cases import Case, cases
from loopsim.report.text import inert
from loopsim.verdict.report import Report

_TOLERATED = ("known", "new")
_TAGS = {"fail": "failure", "error": "error"} | dict.fromkeys(("skip", *_TOLERATED), "skipped")
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(reports: Sequence[Report]) -> str:
    root = Element("testsuites", name="loopsim")
    for report in reports:
        name = inert(report.name or report.target)
        suite = SubElement(root, "testsuite", name=name)
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="target", value=inert(report.target))
        SubElement(properties, "property", name="seed", value=str(report.seed))
        suite.extend([_element(case, name) for case in cases(report)])
        _count(suite)
    _count(root)
    del root.attrib["skipped"]  # JUnit's schema allows it only on a suite
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _element(case: Case, suite: str) -> Element:
    element = Element("testcase", classname=suite, name=inert(case.id), time="0")
    if case.status in _TAGS:
        message = f"{case.status} failure: " * (case.status in _TOLERATED) + case.message
        outcome = SubElement(element, _TAGS[case.status], message=inert(message))
        outcome.text = inert(f"{message}\n{case.detail}".strip())
    elif case.message:
        SubElement(element, "system-out").text = inert(case.message)
    return element


def _count(element: Element) -> None:
    for attribute, tag in _COUNTS.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    element.set("time", "0")  # some readers insist on it, and a report holds no real timings
