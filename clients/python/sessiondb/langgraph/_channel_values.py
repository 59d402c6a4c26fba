"""Works out which of a checkpoint's values must be serialized and appended when it is put."""

from typing import NamedTuple

from langgraph.checkpoint.base import ChannelVersions, Checkpoint
from langgraph.checkpoint.serde.base import SerializerProtocol

from .. import _operations
from .._connection import Steps
from .._encoding import EncodedEvent
from .._ids import Key
from .._native import RawSession
from . import _layout
from ._layout import EncodedValue

_SMALL_TEXT_LENGTH = 1024
_LARGE_APPEND_BYTES = 48 << 20
"""Three quarters of the most that one append can hold."""


def _is_small(value: object) -> bool:
    """Whether the value is so cheap to serialize that `put` does so even if its version is unchanged."""
    if isinstance(value, str | bytes):
        return len(value) <= _SMALL_TEXT_LENGTH
    return value is None or isinstance(value, int | float)


class ValuesToStore(NamedTuple):
    ids: list[str]
    """The event ids of all the checkpoint's values."""
    new_payloads: dict[str, bytes]
    """The values that the parent does not have, and their pieces, by event id."""


class ChannelValues:
    """The values of a checkpoint that is being put. A value is serialized only when needed, and once."""

    def __init__(
        self, serde: SerializerProtocol, checkpoint: Checkpoint, new_versions: ChannelVersions
    ) -> None:
        self._serde = serde
        self._values = dict(checkpoint["channel_values"])
        versions = checkpoint["channel_versions"]
        self._prefixes = {
            channel: _layout.version_prefix(channel, versions.get(channel)) for channel in self._values
        }
        self._encoded: dict[str, EncodedValue] = {}
        for channel, value in self._values.items():
            may_have_changed = channel in new_versions or channel not in versions
            if may_have_changed or _is_small(value):
                self._encode(channel)

    def _encode(self, channel: str) -> None:
        serialized = self._serde.dumps_typed(self._values[channel])
        self._encoded[channel] = _layout.encode_value(self._prefixes[channel], channel, serialized)

    def to_store(self, parent_ids_by_prefix: dict[str, str]) -> ValuesToStore:
        """Works out what to store, given the values of the parent that the checkpoint may share."""
        for channel, prefix in self._prefixes.items():
            if channel not in self._encoded and prefix not in parent_ids_by_prefix:
                self._encode(channel)
        ids = [
            self._encoded[channel].id if channel in self._encoded else parent_ids_by_prefix[prefix]
            for channel, prefix in self._prefixes.items()
        ]
        new_payloads: dict[str, bytes] = {}
        for channel, value in self._encoded.items():
            if value.id != parent_ids_by_prefix.get(self._prefixes[channel]):
                new_payloads |= value.payloads
        return ValuesToStore(ids, new_payloads)


def payload_events(key: Key, payloads: dict[str, bytes]) -> Steps[list[EncodedEvent]]:
    """Returns the events to append for these values and pieces.

    The store ignores an event that it has already, but the event still counts toward the size limit of an
    append. So a large append first asks which events the store has, and leaves those out.
    """
    stored_ids: set[str] = set()
    if sum(map(len, payloads.values())) > _LARGE_APPEND_BYTES:
        raw: RawSession | None = yield _operations.get(*key, ids=payloads)
        if raw is not None:
            stored_ids = {event.id for event in raw.events}
    return [_layout.payload_event(id, payload) for id, payload in payloads.items() if id not in stored_ids]
