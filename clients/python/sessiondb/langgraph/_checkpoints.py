"""Stores and reads single checkpoints, as steps that blocking and async callers share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .. import _wire
from .._connection import Steps
from ..errors import ConflictError, NotFoundError
from . import _layout, _metadata
from ._layout import (
    GREATEST_REMOVED,
    LATEST,
    Batch,
    Contents,
    EncodedValue,
    Place,
    Stored,
    Value,
    Write,
    read_of_checkpoint,
    state_of,
    stored_in,
)

_SMALL_TEXT_LENGTH = 1024
_LARGE_APPEND_BYTES = 48 << 20
"""Three quarters of the most that one append can hold."""


def as_text(name: object) -> str:
    """A namespace or an id, which SQLite's text columns also take as a number."""
    return name if isinstance(name, str) else str(name)


def checkpoint_id_in(config: RunnableConfig) -> str | None:
    id = get_checkpoint_id(config)
    return as_text(id) if id else None


def _config(thread_id: object, namespace: str, checkpoint_id: str) -> RunnableConfig:
    names = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": names}


def _is_small(value: object) -> bool:
    """Whether the value costs so little to serialize that `put` need not trust its version."""
    if isinstance(value, str | bytes):
        return len(value) <= _SMALL_TEXT_LENGTH
    return value is None or isinstance(value, int | float)


def _content_events(key: _wire.Key, payloads: dict[str, bytes]) -> Steps[list[_wire.EventParts]]:
    """A large append omits the events that the store has, since they would count toward its limit."""
    present = Contents()
    is_large = sum(map(len, payloads.values())) > _LARGE_APPEND_BYTES
    if is_large and (raw := (yield _wire.get(key, ids=list(payloads)))):
        present.add(raw)
    return [_layout.content_event(id, payload) for id, payload in payloads.items() if id not in present]


def _read_into(contents: Contents, raw: _wire.RawSession, ids: list[str]) -> Steps[bool]:
    """Returns whether the session is still that of `raw`. A prune or a delete takes some events away."""
    more = yield _wire.get(raw[:3], ids=ids)
    if more is None or _wire.incarnation(more) != _wire.incarnation(raw):
        return False
    contents.add(more)
    return True


def _refuse_if_removed(place: Place, checkpoint_id: str, found: _wire.RawSession) -> None:
    """`found` is the result of `read_of_checkpoint`. To go on would silently empty the delta channels."""
    if not found[6] and checkpoint_id <= state_of(found).get(GREATEST_REMOVED, ""):
        raise ConflictError(
            f"prune or delete_for_runs has removed checkpoint {checkpoint_id} of thread {place.thread_id!r}, "
            "which is needed to rebuild its delta channels; start again from the latest checkpoint"
        )


class Checkpoints:
    def __init__(self, app: str, serde: SerializerProtocol) -> None:
        self.app, self.serde = app, serde

    def _place(self, config: RunnableConfig) -> Place:
        configurable = config["configurable"]
        return Place(self.app, str(configurable["thread_id"]), as_text(configurable.get("checkpoint_ns", "")))

    def load(self, typed: Sequence[Any]) -> Any:
        return self.serde.loads_typed((typed[0], typed[1]))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Steps[RunnableConfig]:
        """Stores every value, except those that a step of a graph shares with its stored parent."""
        place, id, parent_id = self._place(config), as_text(checkpoint["id"]), checkpoint_id_in(config)
        key, rest = place.checkpoints_key, dict(checkpoint)
        values, versions = dict(checkpoint["channel_values"]), checkpoint["channel_versions"]
        del rest["channel_values"]
        prefixes = {channel: _layout.version_prefix(channel, versions.get(channel)) for channel in values}
        unchanged = {
            c for c in values if c in versions and c not in new_versions and not _is_small(values[c])
        }
        needs_parent = any(c in versions and c not in values for c in _metadata.delta_channels(metadata))
        typed_rest = self.serde.dumps_typed(rest)
        typed_metadata = _metadata.dump(self.serde, get_checkpoint_metadata(config, metadata))

        def encode(channel: str) -> EncodedValue:
            return _layout.encode_value(prefixes[channel], channel, self.serde.dumps_typed(values[channel]))

        encoded = {channel: encode(channel) for channel in values if channel not in unchanged}
        while True:
            raw = yield read_of_checkpoint(key, parent_id, last=1) if parent_id else _wire.get(key, last=0)
            if raw is None:
                yield _wire.append(key, [], create_if_missing=True)
                continue
            if parent_id and needs_parent:
                _refuse_if_removed(place, parent_id, raw)
            state = state_of(raw)
            # A checkpoint that is copied, edited or put again may have other values under the same versions.
            is_step = raw[6] and new_versions and id > state.get(LATEST, "")
            of_parent = stored_in(raw[6][0]).value_ids_by_prefix() if is_step else {}
            for channel in unchanged:
                if channel not in encoded and prefixes[channel] not in of_parent:
                    encoded[channel] = encode(channel)
            value_ids = [encoded[c].id if c in encoded else of_parent[prefixes[c]] for c in values]
            missing = (value for c, value in encoded.items() if value.id != of_parent.get(prefixes[c]))
            payloads = {name: data for value in missing for name, data in value.payloads.items()}
            events = yield from _content_events(key, payloads)
            stored = Stored(id, parent_id, typed_rest, typed_metadata, value_ids)
            events.append(_layout.checkpoint_event(place, stored, state))
            try:
                yield _wire.append(key, events, expected=raw[3])
            except (ConflictError, NotFoundError):
                continue
            return _config(config["configurable"]["thread_id"], place.namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Steps[None]:
        path, task, dump = as_text(task_path), as_text(task_id), self.serde.dumps_typed
        numbered = [
            Write(path, task, WRITES_IDX_MAP.get(channel, index), as_text(channel), dump(value))
            for index, (channel, value) in enumerate(writes)
        ]
        event = _layout.writes_event(as_text(get_checkpoint_id(config)), numbered)
        yield _wire.append(self._place(config).writes_key, [event], create_if_missing=True)

    def get_tuple(self, config: RunnableConfig) -> Steps[CheckpointTuple | None]:
        place, wanted = self._place(config), checkpoint_id_in(config)
        key = place.checkpoints_key
        while True:
            raw = yield read_of_checkpoint(key, wanted, last=1) if wanted else _wire.get(key, last=1)
            if raw is None or not raw[6]:
                return None
            stored = stored_in(raw[6][0])
            if not wanted and stored.id != (latest := state_of(raw)[LATEST]):
                raw = yield read_of_checkpoint(key, latest, last=1)
                if raw is None or not raw[6]:
                    continue
                stored = stored_in(raw[6][0])
            # Upkeep removes a checkpoint before its writes, so the next read shows whether these are whole.
            payloads = yield read_of_checkpoint(place.writes_key, stored.id).for_payloads()
            contents = Contents()
            if not (yield from _read_into(contents, raw, stored.value_ids)):
                continue
            values = contents.values_of(stored)
            piece_ids = [id for value in values for id in value.piece_ids]
            if piece_ids and not (yield from _read_into(contents, raw, piece_ids)):
                continue
            batches = (Batch(*_layout.unpack(payload)) for payload in payloads)
            found = self.to_tuple(place, stored, values, contents, batches)
            return found._replace(config=config) if wanted else found

    def to_tuple(
        self, place: Place, stored: Stored, values: list[Value], contents: Contents, batches: Iterable[Batch]
    ) -> CheckpointTuple:
        checkpoint = self.load(stored.checkpoint)
        checkpoint["channel_values"] = {value.channel: self.load(value.typed(contents)) for value in values}
        return CheckpointTuple(
            _config(place.thread_id, place.namespace, stored.id),
            checkpoint,
            _metadata.load(self.serde, stored.metadata),
            _config(place.thread_id, place.namespace, stored.parent_id) if stored.parent_id else None,
            [
                (write.task_id, write.channel, self.load(write.value))
                for write in _layout.pending_writes(batches)
            ],
        )

    def delta_history(
        self, config: RunnableConfig, channels: Sequence[str]
    ) -> Steps[dict[str, DeltaChannelHistory]]:
        """For each channel, its value at the nearest ancestor that has one, and the writes since."""
        histories: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
        target = current = yield from self.get_tuple(config)
        remaining, seen = set(channels), set()
        while remaining and current and current.parent_config:
            seen.add(checkpoint_id_in(current.config))
            if checkpoint_id_in(current.parent_config) in seen:
                break
            if (current := (yield from self.get_tuple(current.parent_config))) is None:
                break
            for write in reversed(current.pending_writes or []):
                if write[1] in remaining:
                    histories[write[1]]["writes"].append(write)
            for channel in remaining & current.checkpoint["channel_values"].keys():
                histories[channel]["seed"] = current.checkpoint["channel_values"][channel]
                remaining.remove(channel)
        for history in histories.values():
            history["writes"].reverse()

        # Upkeep removes none of the ancestors that a checkpoint needs unless it removes the checkpoint too.
        if channels and current is None and (id := checkpoint_id_in(target.config if target else config)):
            place = self._place(config)
            if found := (yield read_of_checkpoint(place.checkpoints_key, id, last=1)):
                _refuse_if_removed(place, id, found)
        return histories
