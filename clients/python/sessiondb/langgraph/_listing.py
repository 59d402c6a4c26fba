"""Finds the checkpoints that `Saver.list` asks for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from .._connection import Steps
from .._native import FoundCheckpoint, LoadedCheckpoint
from . import _metadata
from ._checkpoints import Checkpoints, as_text, checkpoint_id_in

_GROWTH = 4
"""If too few checkpoints pass a filter, this many times as many are read."""


class _Query(NamedTuple):
    namespace: str | None
    id: str | None
    before: str | None
    filter: dict[str, Any] | None
    limit: int | None


def search(
    store: Checkpoints,
    config: RunnableConfig | None,
    filter: dict[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> Steps[Iterator[CheckpointTuple]]:
    """Finds the checkpoints, newest first. Each is decoded when the caller reaches it."""
    configurable = config["configurable"] if config else {}
    namespace = configurable.get("checkpoint_ns")
    query = _Query(
        None if namespace is None else as_text(namespace),
        checkpoint_id_in(config) if config else None,
        (checkpoint_id_in(before) or "") if before else None,
        filter,
        # As in SQLite, a negative limit means no limit.
        None if limit is None or limit < 0 else limit,
    )
    is_one_thread = "thread_id" in configurable
    thread_ids = [str(configurable["thread_id"])] if is_one_thread else (yield store.threads.ids())
    if is_one_thread and query == _Query(query.namespace or "", None, None, None, limit=1):
        # The newest checkpoint of a namespace takes one request.
        newest = yield store.threads.get(thread_ids[0], query.namespace or "", None)
        return (store.to_tuple(thread_ids[0], one) for one in [newest] if one is not None)
    while True:
        found: list[tuple[str, FoundCheckpoint]] = []
        for thread_id in thread_ids:
            found += [(thread_id, one) for one in (yield from _find(store, thread_id, query))]
        if not is_one_thread:
            found = sorted(found, key=lambda pair: pair[1].id, reverse=True)[: query.limit]
        loaded = yield from _load(store, found)
        if loaded is not None:
            return (store.to_tuple(thread_id, next(loaded[thread_id])) for thread_id, _ in found)


def _find(store: Checkpoints, thread_id: str, query: _Query) -> Steps[list[FoundCheckpoint]]:
    count = query.limit
    while True:
        request = store.threads.find(thread_id, query.namespace, query.id, query.before, count)
        found: list[FoundCheckpoint] = yield request
        if not query.filter:
            return found
        # The filter is applied here, because only the serializer can read encrypted metadata.
        passed = [
            one
            for one in found
            if _metadata.matches(store.load_metadata(one.metadata, one.handover), query.filter)
        ][: query.limit]
        if count is None or len(found) < count or len(passed) == query.limit:
            return passed
        count *= _GROWTH


def _load(
    store: Checkpoints, found: list[tuple[str, FoundCheckpoint]]
) -> Steps[dict[str, Iterator[LoadedCheckpoint]] | None]:
    """Reads the checkpoints' values, by thread. Returns `None` if some have been removed meanwhile."""
    by_thread = defaultdict(list)
    for thread_id, one in found:
        by_thread[thread_id].append(one)
    loaded = {}
    for thread_id, checkpoints in by_thread.items():
        if (of_thread := (yield store.threads.load(thread_id, checkpoints))) is None:
            return None
        loaded[thread_id] = iter(of_thread)
    return loaded
