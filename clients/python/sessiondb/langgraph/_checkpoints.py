"""Stores and reads checkpoints, as steps that blocking and async callers share."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .. import _wire
from .._connection import Steps
from ..errors import ConflictError, EventIdReusedError, NotFoundError
from . import _layout
from ._layout import (
    CHECKPOINTS,
    LATEST,
    Contents,
    Stored,
    Value,
    Write,
    read_of_checkpoint,
    unpack,
    writes_key,
)


def _config(key: _wire.Key, checkpoint_id: str) -> RunnableConfig:
    namespace = key[2].removeprefix(CHECKPOINTS)
    return {"configurable": {"thread_id": key[1], "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


def _latest(raw: _wire.RawSession) -> str:
    return str(json.loads(raw[5]).get(LATEST, ""))


def _read_into(contents: Contents, raw: _wire.RawSession, ids: list[str]) -> Steps[bool]:
    """Returns whether the session is still that of `raw`. A prune or a delete takes some events away."""
    if ids:
        more = yield _wire.get(raw[:3], ids=ids)
        if more is None or _wire.incarnation(more) != _wire.incarnation(raw):
            return False
        contents.add(more)
    return True


class Checkpoints:
    def __init__(self, app: str, serde: SerializerProtocol) -> None:
        self.app, self.serde = app, serde

    def _key(self, config: RunnableConfig) -> _wire.Key:
        configurable = config["configurable"]
        return self.app, str(configurable["thread_id"]), CHECKPOINTS + configurable.get("checkpoint_ns", "")

    def load(self, typed: Sequence[Any]) -> Any:
        return self.serde.loads_typed((typed[0], typed[1]))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Steps[RunnableConfig]:
        key, dump, rest = self._key(config), self.serde.dumps_typed, dict(checkpoint)
        values = checkpoint["channel_values"]
        del rest["channel_values"]
        ids = _layout.value_ids({c: v for c, v in checkpoint["channel_versions"].items() if c in values})
        events = {ids[c]: _layout.value_events(ids[c], c, dump(values[c])) for c in ids if c in new_versions}
        metadata = get_checkpoint_metadata(config, metadata)
        stored = Stored(
            checkpoint["id"], get_checkpoint_id(config), dump(rest), dump(metadata), list(ids.values())
        )
        while True:
            raw = yield _wire.get(key, last=0)
            if raw is None:
                yield _wire.append(key, [], create_if_missing=True)
                continue
            event = _layout.checkpoint_event(stored, is_latest=stored.id > _latest(raw))
            try:
                yield _wire.append(key, [*chain(*events.values()), event], expected=raw[3])
            except (ConflictError, NotFoundError):
                continue
            except EventIdReusedError:
                # As in LangGraph's PostgreSQL saver, a channel's version keeps its first value.
                raw = yield _wire.get(key, ids=list(events))
                for existing in raw[6] if raw else ():
                    del events[existing[1]]
            else:
                return _config(key, stored.id)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
    ) -> Steps[None]:
        numbered = (
            Write(
                task_path, task_id, WRITES_IDX_MAP.get(channel, index), channel, self.serde.dumps_typed(value)
            )
            for index, (channel, value) in enumerate(writes)
        )
        event = _layout.writes_event(str(get_checkpoint_id(config)), numbered)
        yield _wire.append(writes_key(self._key(config)), [event], create_if_missing=True)

    def get_tuple(self, config: RunnableConfig) -> Steps[CheckpointTuple | None]:
        key, wanted = self._key(config), get_checkpoint_id(config) or None
        while True:
            raw = yield read_of_checkpoint(key, wanted, last=1) if wanted else _wire.get(key, last=1)
            if raw is None or not raw[6]:
                return None
            stored = Stored(*unpack(raw[6][0][3]))
            if not wanted and stored.id != _latest(raw):
                raw = yield read_of_checkpoint(key, _latest(raw), last=1)
                if raw is None or not raw[6]:
                    continue
                stored = Stored(*unpack(raw[6][0][3]))
            contents = Contents()
            if not (yield from _read_into(contents, raw, stored.value_ids)):
                continue
            values = contents.values_of(stored)
            if (yield from _read_into(contents, raw, [id for value in values for id in value.piece_ids])):
                batches = yield read_of_checkpoint(writes_key(key), stored.id).for_payloads()
                return self._tuple(key, stored, values, contents, (unpack(batch)[1] for batch in batches))

    def _tuple(
        self,
        key: _wire.Key,
        stored: Stored,
        values: list[Value],
        contents: Contents,
        batches: Iterable[list[Any]],
    ) -> CheckpointTuple:
        checkpoint = self.load(stored.checkpoint)
        checkpoint["channel_values"] = {value.channel: self.load(value.typed(contents)) for value in values}
        return CheckpointTuple(
            _config(key, stored.id),
            checkpoint,
            self.load(stored.metadata),
            _config(key, stored.parent_id) if stored.parent_id else None,
            [
                (write.task_id, write.channel, self.load(write.value))
                for write in _layout.pending_writes(batches)
            ],
        )

    def keys(self, thread_id: str | None) -> Steps[list[_wire.Key]]:
        """The checkpoints session of each namespace of one thread, or of all threads."""
        raws, _ = yield _wire.request(
            "list", app=self.app, user=None if thread_id is None else str(thread_id)
        )
        return [raw[:3] for raw in raws if raw[2].startswith(CHECKPOINTS)]

    def search(
        self,
        config: RunnableConfig | None,
        filter: dict[str, Any] | None,
        before: RunnableConfig | None,
        limit: int | None,
    ) -> Steps[Iterable[CheckpointTuple]]:
        configurable = config["configurable"] if config else {}
        wanted, below = configurable.get("checkpoint_id"), get_checkpoint_id(before) if before else None
        namespace = configurable.get("checkpoint_ns")
        found = []
        for key in (yield from self.keys(configurable.get("thread_id"))):
            if namespace is not None and key[2] != CHECKPOINTS + namespace:
                continue
            if (raw := (yield _wire.get(key))) is None:
                continue
            whole, batches = _layout.Namespace(raw), defaultdict(list)
            for checkpoint_id, batch in map(unpack, (yield _wire.get(writes_key(key)).for_payloads())):
                batches[checkpoint_id].append(batch)
            for stored in whole.checkpoints.values():
                if (wanted and stored.id != wanted) or (below and stored.id >= below):
                    continue
                metadata = self.load(stored.metadata) if filter else {}
                if all(metadata.get(name) == value for name, value in (filter or {}).items()):
                    found.append((key, stored, whole.contents, batches[stored.id]))
        found.sort(key=lambda entry: entry[1].id, reverse=True)
        return (
            self._tuple(key, stored, contents.values_of(stored), contents, writes)
            for key, stored, contents, writes in found[:limit]
        )
