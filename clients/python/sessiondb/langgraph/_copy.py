"""Copies threads from any LangGraph saver to any other."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple

from ..errors import AlreadyExistsError
from ._checkpoints import config_of, thread_and_namespace


def copy_threads(
    source: BaseCheckpointSaver[Any],
    target: BaseCheckpointSaver[Any],
    thread_ids: Iterable[str] | None = None,
) -> int:
    """Copies these threads, or all threads, with their history and pending writes. Returns how many.

    Running it again finishes an interrupted copy. If the target has a checkpoint in one of the threads that
    the source lacks, this raises `AlreadyExistsError` before it copies anything.
    """
    if isinstance(thread_ids, str):
        thread_ids = [thread_ids]
    wanted = [None] if thread_ids is None else [_thread(id) for id in thread_ids]
    # Only the names are kept, because every checkpoint may hold the whole conversation.
    names: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for config in wanted:
        for found in source.list(config):
            thread_id, namespace = thread_and_namespace(found.config)
            names[thread_id].add((found.checkpoint["id"], namespace))
    for thread_id, own_names in names.items():
        latest = target.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}})
        if latest is not None and (latest.checkpoint["id"], "") not in own_names:
            raise AlreadyExistsError(
                f"the target has other checkpoints in thread {thread_id!r}; delete it, or leave it out"
            )
    for thread_id, own_names in names.items():
        for id, namespace in sorted(own_names):
            config = config_of(thread_id, namespace, id)
            original, copied = source.get_tuple(config), target.get_tuple(config)
            if original and (copied is None or repr(copied.pending_writes) != repr(original.pending_writes)):
                _put(target, original)
    return len(names)


def _thread(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


def _put(target: BaseCheckpointSaver[Any], found: CheckpointTuple) -> None:
    thread_id, namespace = thread_and_namespace(found.config)
    parent = found.parent_config or {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
    config = target.put(parent, found.checkpoint, found.metadata, found.checkpoint["channel_versions"])

    by_task = defaultdict(list)
    for task_id, channel, value in found.pending_writes or ():
        by_task[task_id].append((channel, value))
    # A saver orders writes by their tasks' paths, but does not tell those. Numbers keep the order.
    for number, (task_id, writes) in enumerate(by_task.items()):
        # Ordinary writes are numbered by their place in the call, so they go ahead of the special ones.
        writes.sort(key=lambda write: write[0] in WRITES_IDX_MAP)
        target.put_writes(config, writes, task_id, f"{number:010}")
