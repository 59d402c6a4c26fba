"""Stores and filters a checkpoint's metadata, which LangGraph's SQLite saver treats as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointMetadata
from langgraph.checkpoint.serde.base import SerializerProtocol

type Serialized = tuple[str, bytes]
"""What LangGraph's serializer makes of a value: the name of a format, and the bytes."""

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def dump(serde: SerializerProtocol, metadata: CheckpointMetadata) -> Serialized:
    """Serializes the metadata as JSON. The text still goes through the serializer, which may encrypt it."""
    try:
        text = _to_json(metadata)
    except TypeError:
        # The serializer takes values that JSON lacks, such as a datetime.
        return serde.dumps_typed(metadata)
    return serde.dumps_typed(text.encode(errors="ignore").decode())


def load(serde: SerializerProtocol, serialized: Serialized) -> CheckpointMetadata:
    loaded = serde.loads_typed(serialized)
    metadata: CheckpointMetadata = json.loads(loaded) if isinstance(loaded, str) else loaded
    return metadata


def delta_channels(metadata: CheckpointMetadata) -> set[str]:
    """Returns the graph's `DeltaChannel`s, except those whose whole value this checkpoint holds."""
    return set(metadata.get("counters_since_delta_snapshot") or ())


def matches(metadata: CheckpointMetadata, filter: Mapping[str, Any]) -> bool:
    return all(_is_equal(_look_up(metadata, path), wanted) for path, wanted in filter.items())


def _look_up(metadata: Mapping[str, Any], path: str) -> object:
    """The path `a.b` means the key `b` inside `a`. If there is no such key, it means the key `a.b`."""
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
