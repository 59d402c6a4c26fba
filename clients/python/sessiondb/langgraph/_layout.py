"""How checkpoints lie in the store.

A thread is a user. Each of its namespaces has two sessions:

- `c:NAMESPACE` has an event for each checkpoint, after one for each channel value that changed
  with it. Its state has the keys that are listed below.
- `w:NAMESPACE` has an event for each task's pending writes. They are apart so that storing them
  never makes the other session's version stale.

An event that belongs to a checkpoint has the checkpoint's id as its invocation id, and the time in
that id as its timestamp, so that reading it passes over all that is older.

A value's id is a hash of its channel and version, and then a hash of its bytes. The ids that 0.1.0
wrote have only the first part, and may name an event that was never stored.

A long value is cut into pieces, each an event whose id is a hash of its bytes. The store keeps an
event once, so a list that grows at its end costs only what was added.

A thread id, namespace or checkpoint id that is too long for the store is shortened with a hash.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import writes_sort_key

from .. import _native, _wire
from .._ids import fitted

Typed = tuple[str, bytes]
"""What LangGraph's serializer makes of a value."""

CHECKPOINTS, WRITES = "c:", "w:"

LATEST = "latest"
"""The state key for the greatest checkpoint id."""
GREATEST_REMOVED = "greatest_removed"
"""The state key for the greatest id of a checkpoint that upkeep has removed."""
WRITES_TO_REMOVE = "writes_to_remove"
"""The state key for the ids of removed checkpoints, until their writes have been removed too."""
_THREAD_ID, _NAMESPACE = "thread_id", "namespace"
"""The state keys for a `Place` in full, if the session's key has it shortened."""

_VERSION_PREFIX_LENGTH = 33
_VALUE, _PIECE = "v", "p"
_PIECE_BYTES = 32 << 10
_HEAD_BYTES = 16
"""A list's length comes first, so a value's first bytes stay out of its pieces."""
_UUID6 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-6")


def stored_id(id: str) -> str:
    """The id that the store knows."""
    id.encode()  # Raises for half a surrogate pair, which LangGraph's SQLite saver refuses too.
    return fitted(id)


class Place(NamedTuple):
    """One namespace of one thread."""

    app: str
    thread_id: str
    namespace: str

    @classmethod
    def of_session(cls, raw: _wire.RawSession) -> Place:
        """The place of a checkpoints session."""
        (app, user, id), state = raw[:3], state_of(raw)
        return cls(app, state.get(_THREAD_ID, user), state.get(_NAMESPACE, id.removeprefix(CHECKPOINTS)))

    @property
    def checkpoints_key(self) -> _wire.Key:
        return self.app, stored_id(self.thread_id), stored_id(CHECKPOINTS + self.namespace)

    @property
    def writes_key(self) -> _wire.Key:
        return self.app, stored_id(self.thread_id), stored_id(WRITES + self.namespace)

    def named_in(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """The state, with what `of_session` needs to give this place."""
        others = {name: value for name, value in state.items() if name not in (_THREAD_ID, _NAMESPACE)}
        if self.checkpoints_key == (self.app, self.thread_id, CHECKPOINTS + self.namespace):
            return others
        return others | {_THREAD_ID: self.thread_id, _NAMESPACE: self.namespace}


def state_of(raw: _wire.RawSession) -> dict[str, Any]:
    state: dict[str, Any] = json.loads(raw[5])
    return state


def revision_of(raw: _wire.RawSession) -> int:
    """The position of the session's last event."""
    return int(raw[3].partition(".")[2])


class Stored(NamedTuple):
    """A checkpoint without its channels' values."""

    id: str
    parent_id: str | None
    checkpoint: Typed
    metadata: Typed
    value_ids: list[str]
    """The events that hold its values."""

    def value_ids_by_prefix(self) -> dict[str, str]:
        """By `version_prefix`. Ids that 0.1.0 wrote are left out, since their events may not exist."""
        return {id[:_VERSION_PREFIX_LENGTH]: id for id in self.value_ids if len(id) > _VERSION_PREFIX_LENGTH}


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


class Batch(NamedTuple):
    """What one call of `put_writes` stored."""

    checkpoint_id: str
    writes: list[Any]
    """The fields of each `Write`."""
    replaces_special: bool = True
    """Whether a write to a special channel replaces the task's earlier one. 0.1.0 did not store this."""


class EncodedValue(NamedTuple):
    id: str
    payloads: dict[str, bytes]
    """The value's pieces and then the value, by event id."""


def version_prefix(channel: str, version: object) -> str:
    """The start of the id of any value that the channel has at this version."""
    name = f"{channel}\0{version}".encode()
    return _VALUE + hashlib.blake2b(name, digest_size=16).hexdigest()


def is_checkpoint(event: _wire.RawEvent) -> bool:
    return not event[1].startswith((_VALUE, _PIECE))


def content_event(id: str, payload: bytes) -> _wire.EventParts:
    # With a fixed timestamp, storing it again is a retry.
    return b'{"id":"%b","timestamp":0}' % id.encode(), None, payload


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def encode_value(prefix: str, channel: str, value: Typed) -> EncodedValue:
    (type, data), payloads, piece_ids, end = value, {}, [], _HEAD_BYTES
    for end in range(_HEAD_BYTES + _PIECE_BYTES, len(data) + 1, _PIECE_BYTES):
        piece = bytes(data[end - _PIECE_BYTES : end])
        piece_ids.append(_PIECE + _digest(piece))
        payloads[piece_ids[-1]] = piece
    payload = ormsgpack.packb((channel, type, data[:_HEAD_BYTES], piece_ids, data[end:]))
    id = prefix + _digest(payload)
    return EncodedValue(id, payloads | {id: payload})


def time_of(checkpoint_id: str) -> int:
    """The seconds since the epoch in one of LangGraph's ids, and 0 for any other."""
    match = _UUID6.match(checkpoint_id)
    return int(match[1] + match[2], 16) * 4096 // 10**7 - 12_219_292_800 if match else 0


def _of_checkpoint(checkpoint_id: str, content: object, delta: str | None = None) -> _wire.EventParts:
    fields = b'{"invocation_id":%b,"timestamp":%d}' % (
        _wire.dumps(stored_id(checkpoint_id)).encode(),
        time_of(checkpoint_id),
    )
    return fields, delta, ormsgpack.packb(content)


def read_of_checkpoint(key: _wire.Key, checkpoint_id: str, last: int | None = None) -> _native.Request:
    return _wire.get(key, last=last, invocation_id=stored_id(checkpoint_id), since=time_of(checkpoint_id))


def checkpoint_event(place: Place, stored: Stored, state: Mapping[str, Any]) -> _wire.EventParts:
    """The event for a checkpoint, to append to a session that has this state."""
    delta = {} if LATEST in state else place.named_in({})
    if stored.id >= state.get(LATEST, ""):
        delta[LATEST] = stored.id
    return _of_checkpoint(stored.id, tuple(stored), _wire.dumps(delta) if delta else None)


def writes_event(checkpoint_id: str, writes: list[Write]) -> _wire.EventParts:
    # LangGraph's SQLite and PostgreSQL savers replace writes only if all in the call are special.
    replaces_special = all(write.number < 0 for write in writes)
    batch = Batch(checkpoint_id, [tuple(write) for write in writes], replaces_special)
    return _of_checkpoint(checkpoint_id, tuple(batch))


def parts_of(events: Iterable[_wire.RawEvent]) -> list[_wire.EventParts]:
    """Events that were read, in the form for storing them again."""
    return [(event[2], None, event[3]) for event in events]


def unpack(payload: bytes | None) -> Any:
    return ormsgpack.unpackb(payload or b"")


def stored_in(event: _wire.RawEvent) -> Stored:
    return Stored(*unpack(event[3]))


def batch_in(event: _wire.RawEvent) -> Batch:
    return Batch(*unpack(event[3]))


def pending_writes(batches: Iterable[Batch]) -> list[Write]:
    """Of a task's repeated writes the first counts, unless a later batch replaces it."""
    kept: dict[tuple[str, int], Write] = {}
    for batch in batches:
        for write in (Write(*fields) for fields in batch.writes):
            if (write.number < 0 and batch.replaces_special) or (write.task_id, write.number) not in kept:
                kept[write.task_id, write.number] = write
    return sorted(kept.values(), key=lambda write: writes_sort_key(*write[:3]))


class Contents(dict[str, Any]):
    """The payloads of values and pieces, by id."""

    def add(self, raw: _wire.RawSession) -> None:
        self.update((event[1], event[3]) for event in raw[6])

    def values_of(self, stored: Stored) -> list[Value]:
        return [Value(*unpack(self[id])) for id in stored.value_ids if id in self]
