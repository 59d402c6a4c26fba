"""How checkpoints lie in the store.

A thread is a user. Each of its namespaces has two sessions:

- `c:NAMESPACE` has an event for each checkpoint, after one for each channel value that changed
  with it. Its one state key is the greatest checkpoint id.
- `w:NAMESPACE` has an event for each task's pending writes. They are apart so that storing them
  never makes the other session's version stale.

An event that belongs to a checkpoint has the checkpoint's id as its invocation id.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import ChannelVersions, writes_sort_key

from .. import _wire

Typed = tuple[str, bytes]
"""What LangGraph's serializer makes of a value."""

CHECKPOINTS, WRITES = "c:", "w:"
LATEST = "latest"
_VALUE = "v"


class Stored(NamedTuple):
    """A checkpoint without its channels' values."""

    id: str
    parent_id: str | None
    checkpoint: Typed
    metadata: Typed
    value_ids: list[str]
    """The events that hold its values."""


class Write(NamedTuple):
    task_path: str
    task_id: str
    number: int
    channel: str
    value: Typed


def value_ids(versions: ChannelVersions) -> dict[str, str]:
    def value_id(channel: str, version: object) -> str:
        return _VALUE + hashlib.blake2b(f"{channel}\0{version}".encode(), digest_size=16).hexdigest()

    return {channel: value_id(channel, version) for channel, version in versions.items()}


def is_value(event: _wire.RawEvent) -> bool:
    return event[1].startswith(_VALUE)


def value_event(value_id: str, channel: str, value: Typed) -> _wire.EventParts:
    # With a fixed timestamp, storing a value again is a retry.
    return b'{"id":"%b","timestamp":0}' % value_id.encode(), None, ormsgpack.packb((channel, *value))


def _of_checkpoint(checkpoint_id: str, content: object, delta: str | None = None) -> _wire.EventParts:
    return b'{"invocation_id":%b}' % _wire.dumps(checkpoint_id).encode(), delta, ormsgpack.packb(content)


def checkpoint_event(stored: Stored, is_latest: bool) -> _wire.EventParts:
    return _of_checkpoint(stored.id, tuple(stored), _wire.dumps({LATEST: stored.id}) if is_latest else None)


def writes_event(checkpoint_id: str, writes: Iterable[Write]) -> _wire.EventParts:
    return _of_checkpoint(checkpoint_id, (checkpoint_id, [tuple(write) for write in writes]))


def unpack(payload: bytes | None) -> Any:
    return ormsgpack.unpackb(payload or b"")


def pending_writes(batches: Iterable[list[Any]]) -> list[Write]:
    """Of a task's repeated writes the first counts, or for special channels the last."""
    kept: dict[tuple[str, int], Write] = {}
    for write in (Write(*fields) for batch in batches for fields in batch):
        if write.number < 0 or (write.task_id, write.number) not in kept:
            kept[write.task_id, write.number] = write
    return sorted(kept.values(), key=lambda write: writes_sort_key(*write[:3]))


@dataclass
class Namespace:
    """All of one namespace's checkpoints session."""

    key: _wire.Key
    raw: _wire.RawSession

    def checkpoints(self) -> dict[str, Stored]:
        stored = (Stored(*unpack(event[3])) for event in self.raw[6] if not is_value(event))
        return {checkpoint.id: checkpoint for checkpoint in stored}

    def values(self) -> dict[str, bytes | None]:
        return {event[1]: event[3] for event in self.raw[6] if is_value(event)}


def writes_key(key: _wire.Key) -> _wire.Key:
    return key[0], key[1], WRITES + key[2].removeprefix(CHECKPOINTS)
