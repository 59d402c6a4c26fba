"""Derives from a pydantic model's own schema the plan by which the native module builds its objects.

The plan covers the plain parts of the schema. Any other part is validated by pydantic, and so is the whole
of an event that does not fit the plan.
"""

import sys
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, NoReturn, cast

from pydantic import BaseModel
from pydantic_core import CoreConfig, SchemaValidator, core_schema

from .._native import Plan

type Schema = Mapping[str, Any]

_SKIPPED_HOOKS = {
    # It only logs, and only about values that are objects already.
    "google.genai._common.BaseModel._check_field_type_mismatches",
    # It acts only on keys that are no fields.
    "google.adk.events.event.Event._accept_convenience_kwargs",
    # Given only fields, it drops those that are None and passes the rest on.
    "google.genai.types.Part.__init__",
}
"""The code that runs before a model's fields are validated, and changes nothing in JSON that fits the plan.
A model with any other such code is left to pydantic."""

_HARMLESS_KEYS = {"type", "ref", "metadata", "serialization"}
"""The keys of a schema that have no effect on validation."""
_HARMLESS_SETTINGS = {
    "title",
    "from_attributes",
    "extra_fields_behavior",
    "ser_json_bytes",
    "val_json_bytes",
    "validate_by_alias",
    "validate_by_name",
}


class Field(NamedTuple):
    """See `Field` in clients/python/src/plan.rs."""

    key: str
    name: str
    plan: Plan
    make_default: Callable[[], object] | None


def plan_for(model: type[BaseModel], ignored_keys: list[str]) -> Plan:
    """`ignored_keys` are passed over at the top level, if the model ignores keys that it does not know."""
    schema: Schema = model.__pydantic_core_schema__
    definitions = schema["definitions"] if schema["type"] == "definitions" else []
    top = schema["schema"] if definitions else schema
    return _Planner(definitions, model, ignored_keys).plan(top, {})


def _has_only(schema: Schema, *keys: str) -> bool:
    return schema.keys() <= _HARMLESS_KEYS.union(keys)


def _is_skipped(function: Any) -> bool:
    return f"{function.__module__}.{getattr(function, '__qualname__', '')}" in _SKIPPED_HOOKS


def _leave_to_pydantic() -> NoReturn:
    raise LookupError("the plan has no default for this field")


class _Planner:
    def __init__(self, definitions: list[Any], top: type[BaseModel], ignored_keys: list[str]) -> None:
        self._definitions = definitions
        self._top = top
        self._ignored_keys = ignored_keys
        self._open_references: set[str] = set()

    def plan(self, schema: Schema, settings: Schema) -> Plan:
        """`settings` are those of the model that the value is in."""
        return self._own_plan(schema, settings) or self._by_pydantic(schema, settings)

    def _own_plan(self, schema: Schema, settings: Schema) -> Plan | None:
        match schema:
            case {"type": "model"}:
                return self._model(schema)
            case {"type": "definition-ref", "schema_ref": reference}:
                return self._definition(reference, settings)
            case {"type": "nullable", "schema": inner} if _has_only(schema, "schema"):
                return self.plan(inner, settings).or_none()
            case {"type": "list", "items_schema": item} if _has_only(schema, "items_schema"):
                return self.plan(item, settings).in_list()
            case {"type": "dict", "keys_schema": key, "values_schema": value}:
                is_plain = key == {"type": "str"} and _has_only(schema, "keys_schema", "values_schema")
                return self.plan(value, settings).in_dict() if is_plain else None
            case {"type": "function-after", "function": {"type": "no-info", "function": function}}:
                return self.plan(schema["schema"], settings).then(function)
            case _:
                return Plan.plain(schema["type"]) if _has_only(schema) else None

    def _definition(self, reference: str, settings: Schema) -> Plan | None:
        """A model that holds itself has no plan there."""
        if reference in self._open_references:
            return None
        self._open_references.add(reference)
        plan = self.plan(next(it for it in self._definitions if it["ref"] == reference), settings)
        self._open_references.remove(reference)
        return plan

    def _by_pydantic(self, schema: Schema, settings: Schema) -> Plan:
        @cache
        def validator() -> SchemaValidator:
            """Most are never needed, so each is made at its first use."""
            others = [it for it in self._definitions if it["ref"] != schema.get("ref")]
            whole = core_schema.definitions_schema(schema, others)
            return SchemaValidator(whole, cast(CoreConfig, settings))

        return cast(Plan, Plan.plain("any")).then(lambda value: validator().validate_python(value))

    def _model(self, schema: Schema) -> Plan | None:
        model, settings, inner = schema["cls"], schema.get("config", {}), schema["schema"]
        while inner["type"] == "function-before" and _is_skipped(inner["function"]["function"]):
            inner = inner["schema"]
        extra_keys = settings.get("extra_fields_behavior", "ignore")
        has_own_init = schema.get("custom_init", False)
        is_covered = (
            inner["type"] == "model-fields"
            and _has_only(inner, "fields", "model_name", "computed_fields")
            and _has_only(schema, "cls", "schema", "config", "custom_init", "root_model", "post_init")
            and settings.keys() <= _HARMLESS_SETTINGS
            and extra_keys != "allow"
            and (not has_own_init or _is_skipped(model.__init__))
            and all(_is_read_by_name(field, settings) for field in inner["fields"].values())
        )
        if not is_covered:
            return None
        fields, defaults = [], {}
        for key, field in inner["fields"].items():
            name, value = sys.intern(key), field["schema"]
            defaults[name], make_default = _default_of(value)
            plan = self.plan(value["schema"] if value["type"] == "default" else value, settings)
            fields.append(Field(key, name, plan, make_default))
        return Plan.model(
            model,
            fields,
            defaults,
            ignored_keys=self._ignored_keys if model is self._top and extra_keys == "ignore" else [],
            refuses_null=has_own_init,
            has_post_init="post_init" in schema,
        )


def _is_read_by_name(field: Schema, settings: Schema) -> bool:
    return "validation_alias" not in field or bool(settings.get("validate_by_name"))


def _default_of(value: Schema) -> tuple[object, Callable[[], object] | None]:
    """A field's default if objects can share it, or else the function that makes it."""
    if value["type"] == "default" and not value.get("validate_default"):
        if "default_factory" in value and not value.get("default_factory_takes_data"):
            return None, value["default_factory"]
        if isinstance(value.get("default", []), None | str | int | float | bytes | Enum):
            return value["default"], None
    return None, _leave_to_pydantic
