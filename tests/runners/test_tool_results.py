"""A fake's result fits what the loop does with it."""

import dataclasses
import json

import pytest
from pydantic import BaseModel

from loopsim.runners.python.tools.mcp import _validator
from loopsim.runners.python.tools.results import ResultShape
from loopsim.runners.python.tools.shaping import Pliant, with_text

TEXT, MARKER = "kelp 73123456 walrus teapot", "73123456"


class Found(BaseModel):
    data: str
    success: bool
    images: list[dict[str, str]] | None = None


class AllOptional(BaseModel):
    error: str | None = None
    output: str = ""
    attempts: int = 1


@pytest.mark.parametrize("expected", [Found(data=TEXT, success=True), AllOptional(output=TEXT)])
def test_optional_fields_keep_their_defaults(expected):
    def tool(): ...

    tool.__annotations__["return"] = type(expected)
    assert ResultShape(tool).make(TEXT, MARKER) == expected


@dataclasses.dataclass(frozen=True)
class Hit:
    id: str
    body: str


def test_the_text_goes_into_a_copy_of_the_tools_own_result():
    own = (0, {"status": "quite all right", "hits": [Hit("a very long id", "body")]})
    assert with_text(own, TEXT) == (0, own[1] | {"hits": [Hit("a very long id", TEXT)]})
    assert own[1]["hits"][0].body == "body"


def test_a_data_frame_keeps_its_columns():
    import pandas

    made = with_text(pandas.DataFrame({"degrees": [3], "city": ["Oslo"]}), TEXT)
    assert made.to_dict("records") == [{"degrees": 3, "city": TEXT}]


def test_a_pliant_result_has_everything_but_a_setback():
    result = Pliant(TEXT)
    assert json.dumps([row["title"] for row in result.head(5).get("rows", [])]) == f'["{TEXT}"]'
    assert not (result.get("error") or "error" in result or result.returncode or result["has_more"])


@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_an_mcp_tool_may_have_a_tuple_schema_of_draft_7(draft):
    point = {"type": "array", "items": [{"type": "number"}, {"type": "string"}]}
    fits = _validator({"type": "object", "properties": {"at": point}} | draft).is_valid
    assert (fits({"at": [1, "north"]}), fits({"at": ["north", 1]})) == (True, False)
