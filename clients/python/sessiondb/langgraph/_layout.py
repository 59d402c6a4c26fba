"""How checkpoints lie in the store.

A thread is a user. Each of its namespaces has two sessions:

- `c:NAMESPACE` has an event for each checkpoint, after one for each channel value that changed
  with it. Its one state key is the greatest checkpoint id.
- `w:NAMESPACE` has an event for each task's pending writes. They are apart so that storing them
  never makes the other session's version stale.

An event that belongs to a checkpoint has the checkpoint's id as its invocation id, and the time in
that id as its timestamp, so that reading it passes over all that is older.

A long value is cut into pieces, each an event whose id is a hash of its bytes. The store keeps an
event once, so a list that grows at its end costs only what was added.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import ChannelVersions, writes_sort_key

from .. import _native, _wire

Typed = tuple[str, bytes]
"""What LangGraph's serializer makes of a value."""

CHECKPOINTS, WRITES = "c:", "w:"
LATEST = "latest"
_VALUE, _PIECE = "v", "p"
_PIECE_BYTES = 32 << 10
_HEAD_BYTES = 16
"""A list's length comes first, so a value's first bytes stay out of its pieces."""
_UUID6 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-6")


class Stored(NamedTuple):
    """A checkpoint without its channels' values."""

    id: str
    parent_id: str | None
    checkpoint: Typed
    metadata: Typed
    value_ids: list[str]
    """The events that hold its values."""


class Value(NamedTuple):
    """What a channel held: its bytes are the head, the pieces and the tail."""

    channel: str
    type: str
    head: bytes
    piece_ids: list[str]
    tail: bytes

    def typed(self, pieces: Mapping[str, Any]) -> Typed:
        return self.type, b"".join([self.head, *map(pieces.__getitem__, self.piece_ids), self.tail])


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


def is_checkpoint(event: _wire.RawEvent) -> bool:
    return not event[1].startswith((_VALUE, _PIECE))


def _content_event(id: str, payload: bytes) -> _wire.EventParts:
    # With a fixed timestamp, storing it again is a retry.
    return b'{"id":"%b","timestamp":0}' % id.encode(), None, payload


def value_events(value_id: str, channel: str, value: Typed) -> list[_wire.EventParts]:
    """The value's pieces, and then the value."""
    (type, data), pieces, ids, end = value, {}, [], _HEAD_BYTES
    for end in range(_HEAD_BYTES + _PIECE_BYTES, len(data) + 1, _PIECE_BYTES):
        piece = bytes(data[end - _PIECE_BYTES : end])
        ids.append(_PIECE + hashlib.sha256(piece).hexdigest()[:32])
        pieces[ids[-1]] = piece
    pieces[value_id] = ormsgpack.packb((channel, type, data[:_HEAD_BYTES], ids, data[end:]))
    return [_content_event(*entry) for entry in pieces.items()]


def time_of(checkpoint_id: str) -> int:
    """The seconds since the epoch in one of LangGraph's ids, and 0 for any other."""
    match = _UUID6.match(checkpoint_id)
    return int(match[1] + match[2], 16) * 4096 // 10**7 - 12_219_292_800 if match else 0


def _of_checkpoint(checkpoint_id: str, content: object, delta: str | None = None) -> _wire.EventParts:
    fields = b'{"invocation_id":%b,"timestamp":%d}' % (
        _wire.dumps(checkpoint_id).encode(),
        time_of(checkpoint_id),
    )
    return fields, delta, ormsgpack.packb(content)


def read_of_checkpoint(key: _wire.Key, checkpoint_id: str, last: int | None = None) -> _native.Request:
    return _wire.get(key, last=last, invocation_id=checkpoint_id, since=time_of(checkpoint_id))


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


class Contents(dict[str, Any]):
    """The payloads of values and pieces, by id."""

    def add(self, raw: _wire.RawSession) -> None:
        self.update((event[1], event[3]) for event in raw[6])

    def values_of(self, stored: Stored) -> list[Value]:
        return [Value(*unpack(self[id])) for id in stored.value_ids if id in self]


class Namespace:
    """All of one namespace's checkpoints session."""

    def __init__(self, raw: _wire.RawSession) -> None:
        stored = (Stored(*unpack(event[3])) for event in raw[6] if is_checkpoint(event))
        self.checkpoints = {checkpoint.id: checkpoint for checkpoint in stored}
        self.contents = Contents()
        self.contents.add(raw)


def writes_key(key: _wire.Key) -> _wire.Key:
    return key[0], key[1], WRITES + key[2].removeprefix(CHECKPOINTS)
