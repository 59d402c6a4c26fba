"""Events that the native module builds are the ones that pydantic would build."""

import json
import random
from enum import Enum

import pytest
from google.adk.events import Event
from pydantic import BaseModel, field_validator, model_validator

from sessiondb import Store, _native, _operations
from sessiondb.adk import _codec
from sessiondb.adk._plan import plan_for

TEXTS = ["", "a", "user", "会话🌙", 'quo"te\\\n\0', "NaN", "x" * 100, "aGk=", "-_8", "+/8=", "7"]
NUMBERS = [0, -1, 7, 2**63 - 1, 2**70, 0.0, -0.0, 1.0, 0.1, 1e300, float("inf"), float("nan")]


def anything(rng, depth=2):
    match rng.randrange(6 if depth else 4):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice(NUMBERS)
        case 2 | 3:
            return rng.choice(TEXTS)
        case 4:
            return [anything(rng, depth - 1) for _ in range(rng.randrange(3))]
        case _:
            return {rng.choice(TEXTS): anything(rng, depth - 1) for _ in range(rng.randrange(3))}


def value_for(schema, definitions, rng, mistakes):
    """JSON that fits a schema, except that each value is any JSON with the probability `mistakes`."""

    def inner(schema):
        return value_for(schema, definitions, rng, mistakes)

    if rng.random() < mistakes:
        return anything(rng)
    match schema["type"]:
        case "definition-ref":
            return inner(definitions[schema["schema_ref"]])
        case "model-fields":
            fields = list(schema["fields"].items())
            given = rng.sample(fields, min(len(fields), rng.randrange(5)))
            given += [field for field in fields if field[1]["schema"]["type"] != "default"]
            return {
                field.get("validation_alias", name) if rng.random() < mistakes else name: inner(
                    field["schema"]
                )
                for name, field in given
            }
        case "nullable" if rng.random() < 0.03:
            return None
        case "list" | "set":
            return [inner(schema["items_schema"]) for _ in range(rng.randrange(3))]
        case "dict":
            return {rng.choice(TEXTS): inner(schema["values_schema"]) for _ in range(rng.randrange(3))}
        case "union":
            return inner(rng.choice(schema["choices"]))
        case "enum":
            return rng.choice([*(member.value for member in schema["members"]), "unknown", "stop"])
        case "literal":
            return rng.choice(schema["expected"])
        case "bytes":
            return rng.choice(["", "aGk=", "aGk", "-_8=", "+/8="])
        case "str":
            return rng.choice(TEXTS)
        case "int":
            return rng.randrange(1000)
        case "float":
            return rng.choice(NUMBERS)
        case "bool":
            return rng.random() < 0.5
        case _:
            return inner(schema["schema"]) if "schema" in schema else anything(rng)


def random_events(seed, count, mistakes):
    rng, schema = random.Random(seed), Event.__pydantic_core_schema__
    definitions = {definition["ref"]: definition for definition in schema["definitions"]}
    fields = schema["schema"]["schema"]["schema"]["fields"]
    for number in range(count):
        names = ["content", *rng.sample(list(fields), 3)]
        event = {name: value_for(fields[name]["schema"], definitions, rng, mistakes) for name in names}
        actions = value_for(fields["actions"]["schema"], definitions, rng, 0)
        yield event | {
            "id": str(number),
            "invocation_id": "i",
            "timestamp": 1,
            "partial": False,
            "actions": actions,
        }


def described(value):
    """All that can be told about a value: its types, the order of its keys, and what pydantic keeps."""
    if isinstance(value, BaseModel):
        kept = value.__dict__, value.model_fields_set, value.__pydantic_extra__, value.__pydantic_private__
        return type(value), described(list(kept))
    if isinstance(value, dict):
        return type(value), [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, list):
        return type(value), [described(item) for item in value]
    if isinstance(value, set):
        return type(value), sorted(value)
    return type(value), repr(value.value if isinstance(value, Enum) else value)


def stored(events):
    with Store(":memory:") as store:
        store.append("a", "u", "s", *events, create_if_missing=True)
        return store._connection.call(_operations.get("a", "u", "s"))


def built_by(plan, raw):
    """Has None for each event that the plan leaves to pydantic."""
    return _native.build_events(plan, raw, lambda event: None)


@pytest.mark.parametrize(("seed", "mistakes", "least_built"), [(1, 0, 1200), (2, 0.05, 500)])
def test_random_events_are_built_as_pydantic_builds_them(seed, mistakes, least_built):
    raw = stored(random_events(seed, 2000, mistakes))
    pairs = [pair for pair in zip(built_by(_codec.event_plan(), raw), raw.events, strict=True) if pair[0]]
    assert len(pairs) >= least_built
    for built, event in pairs:
        assert described(built) == described(Event.model_validate_json(event.json)), event.json


def test_a_session_has_every_event_whether_or_not_the_plan_covers_it():
    odd = [{"author": "\ud800"}, {"content": {"parts": [{"text": "hi", "new_field": 1}]}}, {"output": 2**70}]
    raw = stored([{"author": "a"}, *odd, b"bytes"])
    assert [event is not None for event in built_by(_codec.event_plan(), raw)] == [True, *[False] * 3, True]
    expected = [_codec.decode_event(event) for event in raw.events]
    assert described(_codec.decode_session(raw).events) == described(expected)


def test_built_events_share_nothing_that_can_change():
    first, second = built_by(_codec.event_plan(), stored([{"author": "a"}, {"author": "a"}]))
    first.actions.artifact_delta["file"] = 1
    first.node_info.path = "changed"
    first.branch = "changed"
    assert (second.actions.artifact_delta, second.node_info.path) == ({}, "")
    assert "branch" not in second.model_fields_set


def test_code_that_the_plan_does_not_know_is_run():
    class Renaming(BaseModel):
        name: str = ""

        @model_validator(mode="before")
        @classmethod
        def shout(cls, fields):
            return {"name": fields["name"].upper()}

    class Tree(BaseModel):
        children: list[Tree] = []

    class Other(BaseModel):
        author: str = ""
        renamed: Renaming
        tree: Tree

        @field_validator("author")
        @classmethod
        def reverse(cls, author):
            return author[::-1]

    event = {"author": "abc", "renamed": {"name": "x"}, "tree": {"children": [{"children": [{}]}]}}
    plan = plan_for(Other, ["id", "invocation_id", "timestamp", "actions"])
    assert described(built_by(plan, stored([event]))) == described(
        [Other.model_validate_json(json.dumps(event))]
    )


def test_ctrl_c_in_a_validator_is_not_swallowed():
    class Interrupted(BaseModel):
        id: str

        @field_validator("id")
        @classmethod
        def interrupt(cls, id):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        built_by(plan_for(Interrupted, []), stored([{}]))
