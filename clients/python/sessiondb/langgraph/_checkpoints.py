"""Stores and reads checkpoints, as steps that blocking and async callers share."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
from ._layout import CHECKPOINTS, LATEST, Stored, Write, unpack, writes_key


def _config(key: _wire.Key, checkpoint_id: str) -> RunnableConfig:
    namespace = key[2].removeprefix(CHECKPOINTS)
    return {"configurable": {"thread_id": key[1], "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


def _latest(raw: _wire.RawSession) -> str:
    return str(json.loads(raw[5]).get(LATEST, ""))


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
        events = {ids[c]: _layout.value_event(ids[c], c, dump(values[c])) for c in ids if c in new_versions}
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
                yield _wire.append(key, [*events.values(), event], expected=raw[3])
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
            raw = yield _wire.get(key, last=1, invocation_id=wanted)
            if raw is None or not raw[6]:
                return None
            stored = Stored(*unpack(raw[6][0][3]))
            if not wanted and stored.id != _latest(raw):
                raw = yield _wire.get(key, last=1, invocation_id=_latest(raw))
                if raw is None or not raw[6]:
                    continue
                stored = Stored(*unpack(raw[6][0][3]))
            values = yield _wire.get(key, ids=stored.value_ids)
            # A prune or a delete in between could have taken some of the values.
            if values is not None and values[3].partition(".")[0] == raw[3].partition(".")[0]:
                batches = yield _wire.get(writes_key(key), invocation_id=stored.id).for_payloads()
                return self._tuple(key, stored, (e[3] for e in values[6]), (unpack(b)[1] for b in batches))

    def _tuple(
        self, key: _wire.Key, stored: Stored, values: Iterable[bytes | None], batches: Iterable[list[Any]]
    ) -> CheckpointTuple:
        checkpoint = self.load(stored.checkpoint)
        checkpoint["channel_values"] = {channel: self.load(value) for channel, *value in map(unpack, values)}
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
            whole, batches = _layout.Namespace(key, raw), defaultdict(list)
            for checkpoint_id, batch in map(unpack, (yield _wire.get(writes_key(key)).for_payloads())):
                batches[checkpoint_id].append(batch)
            values = whole.values()
            for stored in whole.checkpoints().values():
                if (wanted and stored.id != wanted) or (below and stored.id >= below):
                    continue
                metadata = self.load(stored.metadata) if filter else {}
                if all(metadata.get(name) == value for name, value in (filter or {}).items()):
                    found.append(
                        (
                            key,
                            stored,
                            [values[i] for i in stored.value_ids if i in values],
                            batches[stored.id],
                        )
                    )
        found.sort(key=lambda entry: entry[1].id, reverse=True)
        return (self._tuple(*entry) for entry in found[:limit])
