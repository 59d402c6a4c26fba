"""Reads whole threads, each as it was at one moment, to list their checkpoints or to copy them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from .. import _decoding, _operations
from .._connection import Steps
from .._ids import Key
from .._native import RawEvent, RawPage, RawSession
from .._versions import revision_of
from ..errors import AlreadyExistsError
from . import _layout, _metadata
from ._checkpoints import Checkpoints, as_text, checkpoint_id_in
from ._layout import CHECKPOINTS_PREFIX, LATEST, Namespace, Payloads, StoredCheckpoint, WriteBatch, state_of


class _ListedSession(NamedTuple):
    """A session as a list showed it, and the events that it had then."""

    listed: RawSession
    events: list[RawEvent]


class _NamespaceSessions(NamedTuple):
    """The two sessions of a namespace."""

    namespace: Namespace
    checkpoints: _ListedSession
    writes: _ListedSession | None


class _FoundCheckpoint(NamedTuple):
    """All that a `CheckpointTuple` is made from, with its values still serialized."""

    namespace: Namespace
    stored: StoredCheckpoint
    payloads: Payloads
    batches: list[WriteBatch]


def _list_sessions(app: str, thread_id: str | None) -> Steps[dict[Key, RawSession]]:
    """Returns the sessions of one thread or of all threads, without their events."""
    user = None if thread_id is None else _layout.stored_id(thread_id)
    page: RawPage = yield _operations.list_sessions(app, user)
    return {_layout.key_of(raw): raw for raw in page.sessions}


def _namespaces_of(sessions: Iterable[RawSession]) -> list[Namespace]:
    return [Namespace.of_session(raw) for raw in sessions if raw.id.startswith(CHECKPOINTS_PREFIX)]


def list_namespaces(app: str, thread_id: str | None) -> Steps[list[Namespace]]:
    """Returns the namespaces of one thread or of all threads."""
    sessions = yield from _list_sessions(app, thread_id)
    return _namespaces_of(sessions.values())


def _read_as_listed(sessions: Iterable[RawSession]) -> Steps[dict[Key, _ListedSession] | None]:
    """Reads each session's events up to its listed version. Returns `None` if one was replaced or deleted."""
    read = {}
    for listed in sessions:
        key = _layout.key_of(listed)
        raw: RawSession | None = yield _operations.get(*key, before=revision_of(listed.version) + 1)
        if raw is None or not _layout.is_same_incarnation(raw, listed):
            return None
        read[key] = _ListedSession(listed, raw.events)
    return read


def _read_thread(app: str, thread_id: str, name: str | None = None) -> Steps[list[_NamespaceSessions]]:
    """Reads the namespace with this name, or all of the thread's namespaces.

    One list gives the versions of all the sessions, so a graph that is still running changes nothing.
    """
    while True:
        listed = yield from _list_sessions(app, thread_id)
        wanted = [
            namespace for namespace in _namespaces_of(listed.values()) if name in (None, namespace.name)
        ]
        keys = [key for namespace in wanted for key in (namespace.checkpoints_key, namespace.writes_key)]
        read = yield from _read_as_listed(listed[key] for key in keys if key in listed)
        if read is not None:
            return [
                _NamespaceSessions(namespace, read[namespace.checkpoints_key], read.get(namespace.writes_key))
                for namespace in wanted
                if namespace.checkpoints_key in read
            ]


def _checkpoints_in(sessions: _NamespaceSessions) -> Iterator[_FoundCheckpoint]:
    payloads = Payloads()
    payloads.add(sessions.checkpoints.events)
    batches_by_checkpoint_id = defaultdict(list)
    for event in sessions.writes.events if sessions.writes else ():
        batch = _layout.decode_batch(event.payload)
        batches_by_checkpoint_id[batch.checkpoint_id].append(batch)
    # A checkpoint that was put again has several events, and the last one counts.
    events = filter(_layout.is_checkpoint, sessions.checkpoints.events)
    stored_by_id = {stored.id: stored for stored in map(_layout.decode_checkpoint, events)}
    for id, stored in stored_by_id.items():
        yield _FoundCheckpoint(sessions.namespace, stored, payloads, batches_by_checkpoint_id[id])


def search(
    store: Checkpoints,
    config: RunnableConfig | None,
    filter: dict[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> Steps[Iterable[CheckpointTuple]]:
    """Finds the checkpoints for `Saver.list`, newest first. Each is decoded when the caller reaches it."""
    configurable = config["configurable"] if config else {}
    wanted_id = checkpoint_id_in(config) if config else None
    before_id = (checkpoint_id_in(before) or "") if before else None
    name = configurable.get("checkpoint_ns")
    wanted_name = None if name is None else as_text(name)

    def is_wanted(stored: StoredCheckpoint) -> bool:
        if wanted_id not in (None, stored.id) or (before_id is not None and stored.id >= before_id):
            return False
        return not filter or _metadata.matches(_metadata.load(store.serde, stored.metadata), filter)

    if "thread_id" in configurable:
        thread_ids = {str(configurable["thread_id"])}
    else:
        thread_ids = {namespace.thread_id for namespace in (yield from list_namespaces(store.app, None))}
    found: list[_FoundCheckpoint] = []
    for thread_id in sorted(thread_ids):
        for sessions in (yield from _read_thread(store.app, thread_id, wanted_name)):
            found += (checkpoint for checkpoint in _checkpoints_in(sessions) if is_wanted(checkpoint.stored))
    found.sort(key=lambda checkpoint: checkpoint.stored.id, reverse=True)
    # As in SQLite, a negative limit means no limit.
    if limit is not None and limit >= 0:
        del found[limit:]
    return (
        store.to_tuple(namespace, stored, payloads.values_of(stored), payloads, batches)
        for namespace, stored, payloads, batches in found
    )


def copy(store: Checkpoints, source_id: object, target_id: object) -> Steps[None]:
    """Copies a thread into one that has no checkpoints in its root namespace.

    The root namespace's checkpoints are copied last, so a copy that was interrupted can be repeated.
    """
    root = Namespace(store.app, str(target_id), "")
    existing = yield from _list_sessions(store.app, root.thread_id)
    if (found := existing.get(root.checkpoints_key)) and state_of(found).get(LATEST):
        raise AlreadyExistsError(
            f"thread {root.thread_id!r} already has checkpoints; to replace them, call delete_thread first"
        )

    def put(key: Key, state: dict[str, Any], source: _ListedSession) -> Steps[None]:
        # The conditions keep the copy from replacing what a graph has stored in the target meanwhile.
        yield _operations.put_encoded(
            *key,
            state=state,
            events=[_decoding.for_storing_again(event) for event in source.events],
            updated=source.listed.updated,
            if_version=existing[key].version if key in existing else None,
            only_if_missing=key not in existing,
        )

    sources = yield from _read_thread(store.app, str(source_id))
    sources.sort(key=lambda source: source.namespace.name, reverse=True)
    for namespace, checkpoints, writes in sources:
        target = root._replace(name=namespace.name)
        # The writes go first, so that no checkpoint is ever seen without its writes.
        if writes:
            yield from put(target.writes_key, {}, writes)
        state = target.with_full_names(state_of(checkpoints.listed))
        yield from put(target.checkpoints_key, state, checkpoints)
