"""Reads whole threads, each as it was at one moment, to list their checkpoints or to copy them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from .. import _wire
from .._connection import Steps
from ..errors import AlreadyExistsError
from . import _layout, _metadata
from ._checkpoints import Checkpoints, as_text, checkpoint_id_in
from ._layout import CHECKPOINTS, LATEST, Batch, Contents, Place, Stored, state_of


class _Namespace(NamedTuple):
    """The two sessions of a place, with their events."""

    place: Place
    checkpoints: _wire.RawSession
    writes: _wire.RawSession | None


class _Undecoded(NamedTuple):
    """All that a `CheckpointTuple` is made from."""

    place: Place
    stored: Stored
    contents: Contents
    batches: list[Batch]


def _sessions(app: str, thread_id: str | None) -> Steps[dict[_wire.Key, _wire.RawSession]]:
    """The sessions of one thread or of all threads, without their events."""
    user = None if thread_id is None else _layout.stored_id(thread_id)
    raws, _ = yield _wire.request("list", app=app, user=user)
    return {raw[:3]: raw for raw in raws}


def _places_of(sessions: Iterable[_wire.RawSession]) -> list[Place]:
    return [Place.of_session(raw) for raw in sessions if raw[2].startswith(CHECKPOINTS)]


def places(app: str, thread_id: str | None) -> Steps[list[Place]]:
    """The namespaces of one thread, or of all threads."""
    return _places_of((yield from _sessions(app, thread_id)).values())


def _read(app: str, thread_id: str, namespace: str | None = None) -> Steps[list[_Namespace]]:
    """Reads each session up to the version that one listing gave, so a run that goes on changes nothing."""
    while True:
        sessions = yield from _sessions(app, thread_id)
        wanted = [place for place in _places_of(sessions.values()) if namespace in (None, place.namespace)]
        keys = [key for place in wanted for key in (place.checkpoints_key, place.writes_key)]
        for listed in filter(None, map(sessions.get, keys)):
            raw = yield _wire.get(listed[:3], before=_layout.revision_of(listed) + 1)
            if raw is None or _wire.incarnation(raw) != _wire.incarnation(listed):
                break  # Upkeep has replaced or deleted it.
            listed[6].extend(raw[6])
        else:
            return [
                _Namespace(place, sessions[place.checkpoints_key], sessions.get(place.writes_key))
                for place in wanted
                if place.checkpoints_key in sessions
            ]


def _checkpoints_in(namespace: _Namespace) -> Iterator[_Undecoded]:
    contents, batches = Contents(), defaultdict(list)
    contents.add(namespace.checkpoints)
    for batch in map(_layout.batch_in, namespace.writes[6] if namespace.writes else ()):
        batches[batch.checkpoint_id].append(batch)
    # A checkpoint that was put again has several events, and the last counts.
    events = filter(_layout.is_checkpoint, namespace.checkpoints[6])
    for stored in {stored.id: stored for stored in map(_layout.stored_in, events)}.values():
        yield _Undecoded(namespace.place, stored, contents, batches[stored.id])


def search(
    store: Checkpoints,
    config: RunnableConfig | None,
    filter: dict[str, Any] | None,
    before: RunnableConfig | None,
    limit: int | None,
) -> Steps[Iterable[CheckpointTuple]]:
    configurable = config["configurable"] if config else {}
    wanted_id = checkpoint_id_in(config) if config else None
    below_id = (checkpoint_id_in(before) or "") if before else None
    name = configurable.get("checkpoint_ns")

    def is_wanted(stored: Stored) -> bool:
        if wanted_id not in (None, stored.id) or (below_id is not None and stored.id >= below_id):
            return False
        return not filter or _metadata.matches(_metadata.load(store.serde, stored.metadata), filter)

    if "thread_id" in configurable:
        thread_ids = {str(configurable["thread_id"])}
    else:
        thread_ids = {place.thread_id for place in (yield from places(store.app, None))}
    found: list[_Undecoded] = []
    for thread_id in sorted(thread_ids):
        for namespace in (yield from _read(store.app, thread_id, None if name is None else as_text(name))):
            found += (one for one in _checkpoints_in(namespace) if is_wanted(one.stored))
    found.sort(key=lambda one: one.stored.id, reverse=True)
    # As in SQLite, a negative limit is no limit.
    if limit is not None and limit >= 0:
        del found[limit:]
    return (
        store.to_tuple(place, stored, contents.values_of(stored), contents, batches)
        for place, stored, contents, batches in found
    )


def copy(store: Checkpoints, source_id: object, target_id: object) -> Steps[None]:
    """The target has no root checkpoint until the last request, so an unfinished copy can be repeated."""
    root = Place(store.app, str(target_id), "")
    existing = yield from _sessions(store.app, root.thread_id)
    if (found := existing.get(root.checkpoints_key)) and state_of(found).get(LATEST):
        raise AlreadyExistsError(
            f"thread {root.thread_id!r} already has checkpoints; to replace them, call delete_thread first"
        )

    def put(key: _wire.Key, state: dict[str, Any], source: _wire.RawSession) -> Steps[None]:
        # The condition keeps the copy from replacing what a run has stored in the target meanwhile.
        condition = {"expected": existing[key][3]} if key in existing else {"only_if_missing": True}
        yield _wire.put(key, state, _layout.parts_of(source[6]), source[4], **condition)

    namespaces = yield from _read(store.app, str(source_id))
    for place, checkpoints, writes in sorted(namespaces, key=lambda one: one.place.namespace, reverse=True):
        target = root._replace(namespace=place.namespace)
        # The writes go first, so that no checkpoint is ever seen without its own.
        if writes:
            yield from put(target.writes_key, {}, writes)
        yield from put(target.checkpoints_key, target.named_in(state_of(checkpoints)), checkpoints)
