"""Stores and filters a checkpoint's metadata, which LangGraph's SQLite saver treats as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointMetadata
from langgraph.checkpoint.serde.base import SerializerProtocol

from ._layout import Typed

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def dump(serde: SerializerProtocol, metadata: CheckpointMetadata) -> Typed:
    """JSON text also goes through the serializer, which may encrypt it."""
    try:
        text = _to_json(metadata)
    except TypeError:
        # The serializer takes values that JSON lacks, such as a datetime.
        return serde.dumps_typed(metadata)
    return serde.dumps_typed(text.encode(errors="ignore").decode())


def load(serde: SerializerProtocol, typed: Typed) -> CheckpointMetadata:
    loaded = serde.loads_typed((typed[0], typed[1]))
    metadata: CheckpointMetadata = json.loads(loaded) if isinstance(loaded, str) else loaded
    return metadata


def delta_channels(metadata: CheckpointMetadata) -> set[str]:
    """The graph's `DeltaChannel`s, less those of which this checkpoint has a snapshot."""
    return set(metadata.get("counters_since_delta_snapshot") or ())


def matches(metadata: CheckpointMetadata, filter: Mapping[str, Any]) -> bool:
    return all(_is_equal(_look_up(metadata, path), wanted) for path, wanted in filter.items())


def _look_up(metadata: Mapping[str, Any], path: str) -> object:
    """`a.b` is the key `b` inside `a`. If there is none, it is the key `a.b`."""
    found = metadata
    for name in path.split("."):
        if not isinstance(found, Mapping) or name not in found:
            return metadata.get(path)
        found = found[name]
    return found


def _is_equal(found: object, wanted: object) -> bool:
    if found == wanted:
        return True
    if wanted is None or isinstance(wanted, int | float | dict | list):
        return False
    # Any other value, such as a UUID, is compared as text.
    return found == str(wanted)
