"""Serializes checkpoints for the native module, and decodes those that it returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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

from .._connection import Steps
from .._ids import fit_id
from .._native import LoadedCheckpoint, Request, Threads
from ..errors import ConflictError
from . import _metadata
from ._metadata import Serialized

_SMALL_TEXT_LENGTH = 1024


class NewCheckpoint(NamedTuple):
    """What the native module needs in order to store a checkpoint."""

    namespace: str
    id: str
    parent_id: str | None
    checkpoint: Serialized
    metadata: Serialized
    channels: list[tuple[str, str | None, Serialized | None]]
    """Each with its version, and its value unless that is the parent's."""
    needs_parent: bool
    """Whether a delta channel has to be rebuilt from its ancestors."""


def as_text(name: object) -> str:
    """Converts a namespace or an id to text. LangGraph's SQLite saver accepts a number for either."""
    return name if isinstance(name, str) else str(name)


def checkpoint_id_in(config: RunnableConfig) -> str | None:
    id = get_checkpoint_id(config)
    return as_text(id) if id else None


def thread_and_namespace(config: RunnableConfig) -> tuple[str, str]:
    configurable = config["configurable"]
    return str(configurable["thread_id"]), as_text(configurable.get("checkpoint_ns", ""))


def config_of(thread_id: object, namespace: str, checkpoint_id: str) -> RunnableConfig:
    names = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return {"configurable": names}


def _is_small(value: object) -> bool:
    """Whether the value is so cheap to serialize that `put` does so even if its version is unchanged."""
    if isinstance(value, str | bytes):
        return len(value) <= _SMALL_TEXT_LENGTH
    return value is None or isinstance(value, int | float)


def _removed_error(thread_id: str, checkpoint_id: str | None) -> ConflictError:
    return ConflictError(
        f"prune or delete_for_runs has removed checkpoint {checkpoint_id} of thread {thread_id!r}, "
        "which is needed to rebuild its delta channels; start again from the latest checkpoint"
    )


class Checkpoints(NamedTuple):
    """The threads of one app, with the serializer for their values and the key that names their owners."""

    threads: Threads
    serde: SerializerProtocol
    user_key: str

    def _owner(self, config: RunnableConfig, metadata: Any) -> str:
        owner = config["configurable"].get(self.user_key)
        if owner is None:
            owner = (metadata or {}).get(self.user_key)
        return "" if owner is None else fit_id(str(owner))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Steps[RunnableConfig]:
        """Stores a checkpoint. A value is serialized only if the stored parent does not have it."""
        thread_id, namespace = thread_and_namespace(config)
        parent_id = checkpoint_id_in(config)
        without_values: dict[str, Any] = dict(checkpoint)
        values, versions = dict(without_values.pop("channel_values")), checkpoint["channel_versions"]
        metadata = get_checkpoint_metadata(config, metadata)
        dump = self.serde.dumps_typed
        # Only a new step of a graph shares its parent's values. A checkpoint that is copied or edited may
        # have other values under the same versions.
        is_new_step = parent_id and new_versions
        channels: list[tuple[str, str | None, Serialized | None]] = []
        for name, value in values.items():
            version = versions.get(name)
            is_unchanged = is_new_step and version is not None and name not in new_versions
            serialized = None if is_unchanged and not _is_small(value) else dump(value)
            channels.append((name, None if version is None else str(version), serialized))
        new = NewCheckpoint(
            namespace,
            as_text(checkpoint["id"]),
            parent_id,
            dump(without_values),
            _metadata.dump(self.serde, metadata),
            channels,
            any(name in versions and name not in values for name in _metadata.delta_channels(metadata)),
        )
        owner = self._owner(config, metadata)
        while (outcome := (yield self.threads.put(thread_id, owner, new))) != "stored":
            if outcome == "removed":
                raise _removed_error(thread_id, parent_id)
            channels[:] = [
                (name, version, dump(values[name]) if name in outcome else serialized)
                for name, version, serialized in channels
            ]
        return config_of(config["configurable"]["thread_id"], namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Request[None]:
        thread_id, namespace = thread_and_namespace(config)
        task_path, task_id, dump = as_text(task_path), as_text(task_id), self.serde.dumps_typed
        numbered = [
            (task_path, task_id, WRITES_IDX_MAP.get(channel, index), as_text(channel), dump(value))
            for index, (channel, value) in enumerate(writes)
        ]
        owner = self._owner(config, config.get("metadata"))
        return self.threads.put_writes(
            thread_id, owner, namespace, as_text(get_checkpoint_id(config)), numbered
        )

    def get(self, config: RunnableConfig) -> Request[LoadedCheckpoint | None]:
        """Reads the checkpoint that `config` names, or the latest one."""
        return self.threads.get(*thread_and_namespace(config), checkpoint_id_in(config))

    def tuple_for(self, config: RunnableConfig, loaded: LoadedCheckpoint | None) -> CheckpointTuple | None:
        """Decodes the result of `get`."""
        if loaded is None:
            return None
        found = self.to_tuple(str(config["configurable"]["thread_id"]), loaded)
        return found._replace(config=config) if get_checkpoint_id(config) else found

    def load_metadata(self, serialized: Serialized, handover: tuple[list[str], str] | None) -> Any:
        """In a thread that was forked to another user, the metadata names that user."""
        metadata: Any = _metadata.load(self.serde, serialized)
        if handover is not None:
            former_owners, owner = handover
            if self.user_key in metadata and fit_id(str(metadata[self.user_key])) in former_owners:
                metadata[self.user_key] = owner
        return metadata

    def to_tuple(self, thread_id: str, loaded: LoadedCheckpoint) -> CheckpointTuple:
        namespace, id, parent_id, serialized, metadata, values, writes = loaded.parts()
        load = self.serde.loads_typed
        checkpoint = load(serialized)
        checkpoint.setdefault("channel_values", {name: load(value) for name, value in values})
        return CheckpointTuple(
            config_of(thread_id, namespace, id),
            checkpoint,
            self.load_metadata(metadata, loaded.handover),
            config_of(thread_id, namespace, parent_id) if parent_id else None,
            [(task_id, channel, load(value)) for task_id, channel, value in writes],
        )

    def delta_history(
        self, config: RunnableConfig, channels: Sequence[str]
    ) -> Steps[dict[str, DeltaChannelHistory] | None]:
        """Returns each channel's value at the nearest ancestor that has one, and the writes since then.

        Returns `None` if only a walk that decodes each ancestor can tell.
        """
        if not channels:
            return {}
        thread_id, namespace = thread_and_namespace(config)
        id = checkpoint_id_in(config)
        found = yield self.threads.delta_history(thread_id, namespace, id, list(channels))
        if found == "removed":
            raise _removed_error(thread_id, id)
        if found == "needs serializer":
            return None
        load = self.serde.loads_typed
        histories: dict[str, DeltaChannelHistory] = {}
        for name, (seed, writes) in zip(channels, found, strict=True):
            histories[name] = {"writes": [(task_id, name, load(value)) for task_id, _, value in writes]}
            if seed is not None:
                histories[name]["seed"] = load(seed)
        return histories
