"""How checkpoints are stored as sessions and events.

A LangGraph thread is stored as a user. Each of the thread's namespaces has two sessions:

- `c:NAMESPACE` has an event for each checkpoint. Before it comes an event for each channel value
  that the checkpoint changed. The session's state has the keys that are listed below.
- `w:NAMESPACE` has an event for each task's pending writes. They have a session of their own, so
  that storing them does not change the version of the checkpoints' session.

An event that belongs to a checkpoint has the checkpoint's id as its invocation id, and the time in
that id as its timestamp, so that a read of it can skip all older events.

A value's id is a hash of its channel and version, and then a hash of its bytes. The ids that 0.1.0
wrote have only the first part, and may name an event that was never stored.

A long value is cut into pieces, each an event whose id is a hash of its bytes. The store keeps an
event once, so a list that grows at its end costs only what was added.

A thread id, namespace or checkpoint id that is too long for the store is shortened with a hash.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.base import writes_sort_key

from .. import _decoding, _operations
from .._encoding import EncodedEvent, to_json
from .._ids import Key, fit_id
from .._native import RawEvent, RawSession, Request
from .._versions import incarnation_of

type Serialized = tuple[str, bytes]
"""What LangGraph's serializer makes of a value: the name of a format, and the bytes."""

CHECKPOINTS_PREFIX = "c:"
WRITES_PREFIX = "w:"

LATEST = "latest"
"""The state key for the greatest checkpoint id."""
GREATEST_REMOVED = "greatest_removed"
"""The state key for the greatest id of a checkpoint that `_removal` has removed."""
WRITES_TO_REMOVE = "writes_to_remove"
"""The state key for the ids of removed checkpoints, until their writes have been removed too."""
_THREAD_ID, _NAMESPACE = "thread_id", "namespace"
"""The state keys for the full names of a `Namespace`, if the session's key has them shortened."""

_VALUE_PREFIX = "v"
_PIECE_PREFIX = "p"
_HASH_LENGTH = 32
"""How many hexadecimal digits each hash in an event's id has."""
_VERSION_PREFIX_LENGTH = len(_VALUE_PREFIX) + _HASH_LENGTH
_PIECE_BYTES = 32 << 10
_HEAD_BYTES = 16
"""A value's first bytes are kept out of its pieces. A serialized list starts with its length, which would
otherwise change the first piece whenever the list grows."""

# A version 6 UUID starts with a count of ticks of 100 ns since the year 1582. The pattern matches all of
# the count but its lowest 12 bits.
_UUID6_TIME = re.compile(r"(?P<high>[0-9a-f]{8})-(?P<middle>[0-9a-f]{4})-6")
_UUID6_UNMATCHED_BITS = 12
_UUID6_TICKS_PER_SECOND = 10**7
_UUID6_SECONDS_BEFORE_1970 = 12_219_292_800


def stored_id(id: str) -> str:
    """Returns the form in which the store knows this id."""
    id.encode()  # Raises for half of a surrogate pair, which LangGraph's SQLite saver refuses too.
    return fit_id(id)


class Namespace(NamedTuple):
    """One namespace of one thread."""

    app: str
    thread_id: str
    name: str
    """LangGraph's `checkpoint_ns`. It is empty for the root graph."""

    @classmethod
    def of_session(cls, raw: RawSession) -> Namespace:
        """Returns the namespace whose checkpoints this session holds."""
        state = state_of(raw)
        thread_id = state.get(_THREAD_ID, raw.user)
        name = state.get(_NAMESPACE, raw.id.removeprefix(CHECKPOINTS_PREFIX))
        return cls(raw.app, thread_id, name)

    @property
    def checkpoints_key(self) -> Key:
        return Key(self.app, stored_id(self.thread_id), stored_id(CHECKPOINTS_PREFIX + self.name))

    @property
    def writes_key(self) -> Key:
        return Key(self.app, stored_id(self.thread_id), stored_id(WRITES_PREFIX + self.name))

    def with_full_names(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the state, changed so that `of_session` gives this namespace even if it is shortened."""
        others = {key: value for key, value in state.items() if key not in (_THREAD_ID, _NAMESPACE)}
        if self.checkpoints_key == (self.app, self.thread_id, CHECKPOINTS_PREFIX + self.name):
            return others
        return others | {_THREAD_ID: self.thread_id, _NAMESPACE: self.name}


def key_of(raw: RawSession) -> Key:
    return Key(raw.app, raw.user, raw.id)


def state_of(raw: RawSession) -> dict[str, Any]:
    return _decoding.state(raw.state_json)


def is_same_incarnation(one: RawSession, other: RawSession) -> bool:
    """Returns false if the session was replaced, or deleted and created again, between two reads."""
    return incarnation_of(one.version) == incarnation_of(other.version)


# Each of the next four classes is stored as a MessagePack array of its fields, so their order is fixed.


class StoredCheckpoint(NamedTuple):
    """A checkpoint without its channels' values."""

    id: str
    parent_id: str | None
    checkpoint: Serialized
    metadata: Serialized
    value_ids: list[str]
    """The ids of the events that hold its values."""

    def value_ids_by_prefix(self) -> dict[str, str]:
        """Maps each `version_prefix` to its id. It omits ids from 0.1.0, whose events may not exist."""
        return {id[:_VERSION_PREFIX_LENGTH]: id for id in self.value_ids if len(id) > _VERSION_PREFIX_LENGTH}


class StoredValue(NamedTuple):
    """A channel's serialized value. Its bytes are the head, then the pieces, and then the tail."""

    channel: str
    format: str
    head: bytes
    piece_ids: list[str]
    tail: bytes

    def serialized(self, payloads: Payloads) -> Serialized:
        pieces = [payloads[id] for id in self.piece_ids]
        return self.format, b"".join([self.head, *pieces, self.tail])


class Write(NamedTuple):
    """One pending write of a task."""

    task_path: str
    task_id: str
    number: int
    """Its index among the task's writes. For a special channel, such as interrupts, it is negative."""
    channel: str
    value: Serialized


class WriteBatch(NamedTuple):
    """What one call of `put_writes` stored."""

    checkpoint_id: str
    writes: list[Any]
    """The fields of each `Write`."""
    replaces_special: bool = True
    """Whether a write to a special channel replaces the task's earlier one. 0.1.0 did not store this."""


class EncodedValue(NamedTuple):
    """A value that is ready to be appended."""

    id: str
    payloads: dict[str, bytes]
    """The value's pieces and then the value itself, by event id."""


def version_prefix(channel: str, version: object) -> str:
    """Returns the start of the id of any value that the channel has at this version."""
    name = f"{channel}\0{version}".encode()
    return _VALUE_PREFIX + hashlib.blake2b(name, digest_size=_HASH_LENGTH // 2).hexdigest()


def is_checkpoint(event: RawEvent) -> bool:
    return not event.id.startswith((_VALUE_PREFIX, _PIECE_PREFIX))


def payload_event(id: str, payload: bytes) -> EncodedEvent:
    """Returns the event for a value or a piece."""
    # The timestamp is fixed, so that appending the event again counts as a retry and stores nothing.
    return EncodedEvent(b'{"id":"%b","timestamp":0}' % id.encode(), None, payload)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_HASH_LENGTH]


def encode_value(prefix: str, channel: str, value: Serialized) -> EncodedValue:
    """Cuts a value into a head, as many whole pieces as fit, and a tail. `prefix` is its `version_prefix`."""
    format, data = value
    payloads, piece_ids = {}, []
    start = _HEAD_BYTES
    while start + _PIECE_BYTES <= len(data):
        piece = bytes(data[start : start + _PIECE_BYTES])
        piece_id = _PIECE_PREFIX + _hash(piece)
        piece_ids.append(piece_id)
        payloads[piece_id] = piece
        start += _PIECE_BYTES
    stored = StoredValue(channel, format, data[:_HEAD_BYTES], piece_ids, data[start:])
    payload = ormsgpack.packb(tuple(stored))
    id = prefix + _hash(payload)
    payloads[id] = payload
    return EncodedValue(id, payloads)


def _time_of(checkpoint_id: str) -> int:
    """Returns the seconds since 1970 in an id that LangGraph made, and 0 for any other id."""
    match = _UUID6_TIME.match(checkpoint_id)
    if match is None:
        return 0
    ticks = int(match["high"] + match["middle"], 16) << _UUID6_UNMATCHED_BITS
    return ticks // _UUID6_TICKS_PER_SECOND - _UUID6_SECONDS_BEFORE_1970


def _event_of_checkpoint(
    checkpoint_id: str, content: StoredCheckpoint | WriteBatch, state_delta_json: str | None = None
) -> EncodedEvent:
    invocation_id = to_json(stored_id(checkpoint_id)).encode()
    json = b'{"invocation_id":%b,"timestamp":%d}' % (invocation_id, _time_of(checkpoint_id))
    return EncodedEvent(json, state_delta_json, ormsgpack.packb(tuple(content)))


def get_events_of(key: Key, checkpoint_id: str, last: int | None = None) -> Request[RawSession | None]:
    """Returns the request that reads the events of one checkpoint from either session of a namespace."""
    return _operations.get(
        *key, last=last, invocation_id=stored_id(checkpoint_id), since=_time_of(checkpoint_id)
    )


def checkpoint_event(
    namespace: Namespace, stored: StoredCheckpoint, state: Mapping[str, Any]
) -> EncodedEvent:
    """Returns the event for a checkpoint, to append to a session that has this state."""
    is_first_checkpoint = LATEST not in state
    delta = namespace.with_full_names({}) if is_first_checkpoint else {}
    if stored.id >= state.get(LATEST, ""):
        delta[LATEST] = stored.id
    return _event_of_checkpoint(stored.id, stored, to_json(delta) if delta else None)


def writes_event(checkpoint_id: str, writes: list[Write]) -> EncodedEvent:
    # LangGraph's SQLite and PostgreSQL savers replace writes only if all in the call are special.
    replaces_special = all(write.number < 0 for write in writes)
    batch = WriteBatch(checkpoint_id, [tuple(write) for write in writes], replaces_special)
    return _event_of_checkpoint(checkpoint_id, batch)


def _unpack(payload: bytes | None) -> Any:
    return ormsgpack.unpackb(payload or b"")


def decode_checkpoint(event: RawEvent) -> StoredCheckpoint:
    return StoredCheckpoint(*_unpack(event.payload))


def decode_batch(payload: bytes | None) -> WriteBatch:
    return WriteBatch(*_unpack(payload))


def pending_writes(batches: Iterable[WriteBatch]) -> list[Write]:
    """Returns the writes that count, in LangGraph's order.

    If a task has stored a write more than once, the first counts, unless a later batch replaces it.
    """
    kept: dict[tuple[str, int], Write] = {}
    for batch in batches:
        for fields in batch.writes:
            write = Write(*fields)
            replaces = write.number < 0 and batch.replaces_special
            if replaces or (write.task_id, write.number) not in kept:
                kept[write.task_id, write.number] = write
    return sorted(
        kept.values(), key=lambda write: writes_sort_key(write.task_path, write.task_id, write.number)
    )


class Payloads(dict[str, Any]):
    """The payloads of the values and pieces that have been read, by event id."""

    def add(self, events: Iterable[RawEvent]) -> None:
        self.update((event.id, event.payload) for event in events)

    def values_of(self, stored: StoredCheckpoint) -> list[StoredValue]:
        return [StoredValue(*_unpack(self[id])) for id in stored.value_ids if id in self]
