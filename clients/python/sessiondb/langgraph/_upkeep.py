"""Copies, prunes and deletes threads."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence

from .. import _wire
from .._connection import Steps
from ..errors import ConflictError, InvalidInputError, NotFoundError
from ._checkpoints import Checkpoints
from ._layout import LATEST, Namespace, is_checkpoint, unpack, writes_key

Choose = Callable[[Namespace], set[str]]
"""Picks the ids of the checkpoints to keep."""


def _parts(events: Iterable[_wire.RawEvent]) -> list[_wire.EventParts]:
    return [(event[2], None, event[3]) for event in events]


def delete_thread(store: Checkpoints, thread_id: str) -> Steps[None]:
    yield _wire.request("erase_user", app=store.app, user=str(thread_id))


def copy_thread(store: Checkpoints, source: str, target: str) -> Steps[None]:
    for key in (yield from store.keys(source)):
        # The writes go first, so that no checkpoint is ever seen without its own.
        raws = (yield _wire.get(key)), (yield _wire.get(writes_key(key)))
        for raw in filter(None, reversed(raws)):
            yield _wire.put((store.app, str(target), raw[2]), json.loads(raw[5]), _parts(raw[6]), raw[4])


def prune(store: Checkpoints, thread_ids: Sequence[str], strategy: str) -> Steps[None]:
    if strategy not in ("keep_latest", "delete"):
        raise InvalidInputError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")

    def latest_with_ancestors(namespace: Namespace) -> set[str]:
        """A delta channel is rebuilt from the writes since the last ancestor that has its value."""
        checkpoints = namespace.checkpoints
        stored = checkpoints[max(checkpoints)]
        kept, needed = (
            {stored.id},
            set(store.load(stored.metadata).get("counters_since_delta_snapshot") or ()),
        )
        while True:
            needed -= {value.channel for value in namespace.contents.values_of(stored)}
            if not needed or stored.parent_id not in checkpoints or stored.parent_id in kept:
                return kept
            stored = checkpoints[stored.parent_id]
            kept.add(stored.id)

    for thread_id in _wire.keys(thread_ids):
        if strategy == "delete":
            yield from delete_thread(store, thread_id)
        for key in (yield from store.keys(thread_id)):
            yield from _keep(key, latest_with_ancestors)


def delete_for_runs(store: Checkpoints, run_ids: Sequence[str]) -> Steps[None]:
    doomed = {str(run_id) for run_id in _wire.keys(run_ids)}

    def of_other_runs(namespace: Namespace) -> set[str]:
        return {
            id
            for id, stored in namespace.checkpoints.items()
            if str(store.load(stored.metadata).get("run_id")) not in doomed
        }

    for key in (yield from store.keys(None)) if doomed else ():
        yield from _keep(key, of_other_runs)


def _keep(key: _wire.Key, choose: Choose) -> Steps[None]:
    """Removes the other checkpoints, the values that only they have, and then their writes."""
    removed: set[str] = set()

    def without_checkpoints(raw: _wire.RawSession) -> tuple[dict[str, str], list[_wire.RawEvent]]:
        namespace = Namespace(raw)
        checkpoints = namespace.checkpoints
        kept = choose(namespace) if checkpoints else set()
        removed.clear()
        removed.update(checkpoints.keys() - kept)
        used = {value_id for id in kept for value_id in checkpoints[id].value_ids}
        for id in kept:
            used.update(*(value.piece_ids for value in namespace.contents.values_of(checkpoints[id])))
        events = [e for e in raw[6] if (unpack(e[3])[0] in kept if is_checkpoint(e) else e[1] in used)]
        return {LATEST: max(kept, default="")}, events if removed else raw[6]

    yield from _rewrite(key, without_checkpoints)
    if removed:
        yield from _rewrite(
            writes_key(key), lambda raw: ({}, [e for e in raw[6] if unpack(e[3])[0] not in removed])
        )


def _rewrite(
    key: _wire.Key, select: Callable[[_wire.RawSession], tuple[dict[str, str], list[_wire.RawEvent]]]
) -> Steps[None]:
    """Replaces a session by some of its events, starting over if somebody writes to it meanwhile."""
    while (raw := (yield _wire.get(key))) is not None:
        state, events = select(raw)
        try:
            if len(events) < len(raw[6]):
                yield _wire.put(key, state, _parts(events), raw[4], expected=raw[3])
            return
        except (ConflictError, NotFoundError):
            continue
