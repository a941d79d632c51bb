"""Generated arguments satisfy their schema, and no schema or prompt can break the generator."""

import datetime
import enum
import uuid
from random import Random
from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, HttpUrl

from loopsim.contract import ToolKind, ToolStatus
from loopsim.messages import Message, Request, ToolSpec
from loopsim.model.cues import candidate_cues
from loopsim.model.instances import Instance
from loopsim.model.react import find_react


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Tree(BaseModel):
    label: str
    children: list["Tree"]
    parent: "Tree | None"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: Annotated[list[str], Field(min_length=3)]


class Everything(BaseModel):
    code: Annotated[str, Field(pattern=r"^[A-Z]{3}-\d{4}(x|y)?$")]
    short: Annotated[str, Field(max_length=3)]
    long: Annotated[str, Field(min_length=200)]
    share: Annotated[float, Field(gt=0, lt=1)]
    even: Annotated[int, Field(ge=-9, le=-3, multiple_of=2)]
    big: Annotated[int, Field(gt=10**6)]
    day: datetime.date
    moment: datetime.datetime
    key: uuid.UUID
    link: HttpUrl
    colour: Colour
    pair: tuple[int, bool]
    table: dict[str, int]
    pet: Annotated[Dog | Cat, Field(discriminator="kind")]
    tree: Tree


@pytest.mark.parametrize("steady", [False, True])
@pytest.mark.parametrize("model", [Everything, Tree])
def test_values_are_valid(model, steady):
    schema = model.model_json_schema()
    for seed in range(25):
        value = Instance(schema, Random(seed), steady=steady).build()
        jsonschema.validate(value, schema)
        model.model_validate(value)


KEYWORDS = st.sampled_from(
    "type properties required items prefixItems $ref $defs allOf anyOf oneOf enum const minimum "  # noqa: SIM905
    "maximum exclusiveMinimum multipleOf minItems maxItems minLength maxLength pattern format "
    "additionalProperties next".split()
)
LEAVES = st.one_of(
    st.sampled_from(["#", "#/$defs", "#/items", "object", "array", "integer", "number", "string"]),
    st.sampled_from(["(a*)*b{99999}", "[", "[^\\w]", "date", None, True]),
    st.integers(),
    st.floats(),
)
ODD_SCHEMAS = st.dictionaries(
    KEYWORDS,
    st.recursive(
        LEAVES,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4),
        max_leaves=10,
    ),
    max_size=6,
)
QUICK = settings(max_examples=250, derandomize=True, database=None, deadline=None)


@QUICK
@given(ODD_SCHEMAS, st.booleans())
def test_odd_schemas_give_a_small_value(schema, steady):
    assert len(repr(Instance(schema, Random(0), steady=steady).build())) < 10_000_000
    request = Request([], tools=[ToolSpec("out", parameters=schema)], output_schema=schema)
    assert len(candidate_cues(request, {"out": ToolStatus(ToolKind.OUTPUT)})) < 1_000


PIECES = ['{"', '":', "}", "[", "JSON", "DONE", ":", "\n", "'", "Action:", "Action Input:", " or "]


@QUICK
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25).map("".join))
def test_any_prompt_gives_cues_that_can_be_shown(prompt):
    cues = candidate_cues(Request([Message("user", "Go.")], system=prompt), {})
    assert all(str(cue) for cue in cues)
    react = find_react(prompt)
    assert react is None or "Action" in prompt
