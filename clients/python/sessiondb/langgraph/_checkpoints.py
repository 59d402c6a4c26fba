"""Stores and reads single checkpoints, as steps that blocking and async callers share."""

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

from .. import _operations
from .._connection import Steps
from .._ids import Key
from .._native import RawSession
from ..errors import ConflictError, NotFoundError
from . import _layout, _metadata
from ._channel_values import ChannelValues, payload_events
from ._layout import (
    GREATEST_REMOVED,
    LATEST,
    Namespace,
    Payloads,
    Serialized,
    StoredCheckpoint,
    StoredValue,
    Write,
    WriteBatch,
    decode_checkpoint,
    get_events_of,
    state_of,
)


def as_text(name: object) -> str:
    """Converts a namespace or an id to text. LangGraph's SQLite saver accepts a number for either."""
    return name if isinstance(name, str) else str(name)


def checkpoint_id_in(config: RunnableConfig) -> str | None:
    id = get_checkpoint_id(config)
    return as_text(id) if id else None


def _config(thread_id: object, namespace: str, checkpoint_id: str) -> RunnableConfig:
    names = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": names}


def _read_into(payloads: Payloads, session: RawSession, ids: list[str]) -> Steps[bool]:
    """Reads more events of a session. Returns false if it has been replaced or deleted since it was read."""
    more: RawSession | None = yield _operations.get(session.app, session.user, session.id, ids=ids)
    if more is None or not _layout.is_same_incarnation(more, session):
        return False
    payloads.add(more.events)
    return True


def _refuse_if_removed(namespace: Namespace, checkpoint_id: str, found: RawSession) -> None:
    """Raises if a checkpoint has been removed. Going on without it would silently empty the delta channels.

    `found` is the result of `get_events_of` for that checkpoint.
    """
    if not found.events and checkpoint_id <= state_of(found).get(GREATEST_REMOVED, ""):
        raise ConflictError(
            f"prune or delete_for_runs has removed checkpoint {checkpoint_id} of thread "
            f"{namespace.thread_id!r}, which is needed to rebuild its delta channels; "
            "start again from the latest checkpoint"
        )


def _get_checkpoint(key: Key, checkpoint_id: str | None) -> Steps[RawSession | None]:
    """Reads a session with only this checkpoint's event, or with only its last event if no id is given.

    Returns `None` if there is no such event.
    """
    raw: RawSession | None
    if checkpoint_id is not None:
        raw = yield get_events_of(key, checkpoint_id, last=1)
    else:
        raw = yield _operations.get(*key, last=1)
    return raw if raw is not None and raw.events else None


class Checkpoints:
    """The checkpoints of one app, and the serializer for their values."""

    def __init__(self, app: str, serde: SerializerProtocol) -> None:
        self.app = app
        self.serde = serde

    def _namespace(self, config: RunnableConfig) -> Namespace:
        configurable = config["configurable"]
        return Namespace(
            self.app, str(configurable["thread_id"]), as_text(configurable.get("checkpoint_ns", ""))
        )

    def load(self, serialized: Serialized) -> Any:
        # MessagePack reads the pair back as a list, and the serializer takes a tuple.
        format, data = serialized
        return self.serde.loads_typed((format, data))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Steps[RunnableConfig]:
        """Stores a checkpoint, and those of its values that it does not share with its stored parent."""
        namespace = self._namespace(config)
        key = namespace.checkpoints_key
        id, parent_id = as_text(checkpoint["id"]), checkpoint_id_in(config)
        needs_parent = any(
            channel in checkpoint["channel_versions"] and channel not in checkpoint["channel_values"]
            for channel in _metadata.delta_channels(metadata)
        )
        without_values = dict(checkpoint)
        del without_values["channel_values"]
        serialized_checkpoint = self.serde.dumps_typed(without_values)
        serialized_metadata = _metadata.dump(self.serde, get_checkpoint_metadata(config, metadata))
        values = ChannelValues(self.serde, checkpoint, new_versions)

        # Each turn reads the session, with the parent's event if there is one, and then appends on the
        # condition that the session has not changed.
        while True:
            read = get_events_of(key, parent_id, last=1) if parent_id else _operations.get(*key, last=0)
            raw: RawSession | None = yield read
            if raw is None:
                yield _operations.append_encoded(*key, [], create_if_missing=True)
                continue
            if parent_id and needs_parent:
                _refuse_if_removed(namespace, parent_id, raw)
            state = state_of(raw)
            # Only a new step of a graph shares its parent's values. A checkpoint that is copied, edited or
            # put again may have other values under the same versions.
            is_new_step = raw.events and new_versions and id > state.get(LATEST, "")
            shareable = decode_checkpoint(raw.events[0]).value_ids_by_prefix() if is_new_step else {}
            to_store = values.to_store(shareable)
            events = yield from payload_events(key, to_store.new_payloads)
            stored = StoredCheckpoint(id, parent_id, serialized_checkpoint, serialized_metadata, to_store.ids)
            events.append(_layout.checkpoint_event(namespace, stored, state))
            try:
                yield _operations.append_encoded(*key, events, if_version=raw.version)
            except ConflictError, NotFoundError:
                continue
            return _config(config["configurable"]["thread_id"], namespace.name, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Steps[None]:
        task_path, task_id = as_text(task_path), as_text(task_id)
        numbered = []
        for index, (channel, value) in enumerate(writes):
            number = WRITES_IDX_MAP.get(channel, index)
            numbered.append(
                Write(task_path, task_id, number, as_text(channel), self.serde.dumps_typed(value))
            )
        event = _layout.writes_event(as_text(get_checkpoint_id(config)), numbered)
        yield _operations.append_encoded(*self._namespace(config).writes_key, [event], create_if_missing=True)

    def get_tuple(self, config: RunnableConfig) -> Steps[CheckpointTuple | None]:
        """Reads the checkpoint that `config` names, or the latest one.

        That takes several requests. If checkpoints are removed between them, it starts again.
        """
        namespace, wanted_id = self._namespace(config), checkpoint_id_in(config)
        key = namespace.checkpoints_key
        while True:
            raw = yield from _get_checkpoint(key, wanted_id)
            if raw is None:
                return None
            stored = decode_checkpoint(raw.events[0])
            # The last event is not the latest checkpoint if an older checkpoint was put after it.
            if not wanted_id and stored.id != (latest_id := state_of(raw)[LATEST]):
                raw = yield from _get_checkpoint(key, latest_id)
                if raw is None:
                    continue
                stored = decode_checkpoint(raw.events[0])
            # A checkpoint is removed before its writes are. So if the read after this one finds the
            # session of checkpoints unreplaced, this read has found all the writes.
            packed_batches: list[bytes] = yield get_events_of(namespace.writes_key, stored.id).only_payloads()
            payloads = Payloads()
            if not (yield from _read_into(payloads, raw, stored.value_ids)):
                continue
            values = payloads.values_of(stored)
            piece_ids = [id for value in values for id in value.piece_ids]
            if piece_ids and not (yield from _read_into(payloads, raw, piece_ids)):
                continue
            batches = map(_layout.decode_batch, packed_batches)
            found = self.to_tuple(namespace, stored, values, payloads, batches)
            return found._replace(config=config) if wanted_id else found

    def to_tuple(
        self,
        namespace: Namespace,
        stored: StoredCheckpoint,
        values: list[StoredValue],
        payloads: Payloads,
        batches: Iterable[WriteBatch],
    ) -> CheckpointTuple:
        checkpoint = self.load(stored.checkpoint)
        checkpoint["channel_values"] = {
            value.channel: self.load(value.serialized(payloads)) for value in values
        }
        parent_id = stored.parent_id
        parent_config = _config(namespace.thread_id, namespace.name, parent_id) if parent_id else None
        return CheckpointTuple(
            config=_config(namespace.thread_id, namespace.name, stored.id),
            checkpoint=checkpoint,
            metadata=_metadata.load(self.serde, stored.metadata),
            parent_config=parent_config,
            pending_writes=[
                (write.task_id, write.channel, self.load(write.value))
                for write in _layout.pending_writes(batches)
            ],
        )

    def delta_history(
        self, config: RunnableConfig, channels: Sequence[str]
    ) -> Steps[dict[str, DeltaChannelHistory]]:
        """Returns each channel's value at the nearest ancestor that has one, and the writes since then."""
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
                _task_id, channel, _value = write
                if channel in remaining:
                    histories[channel]["writes"].append(write)
            for channel in remaining & current.checkpoint["channel_values"].keys():
                histories[channel]["seed"] = current.checkpoint["channel_values"][channel]
                remaining.remove(channel)
        for history in histories.values():
            history["writes"].reverse()

        # A checkpoint was missing. The ancestors that a checkpoint needs are removed only together with it,
        # so it is enough to check whether the checkpoint that was asked for has been removed.
        if channels and current is None and (id := checkpoint_id_in(target.config if target else config)):
            namespace = self._namespace(config)
            if found := (yield get_events_of(namespace.checkpoints_key, id, last=1)):
                _refuse_if_removed(namespace, id, found)
        return histories
