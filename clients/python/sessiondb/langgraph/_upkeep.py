"""Removes checkpoints and threads."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from .. import _wire
from .._connection import Steps
from ..errors import ConflictError, InvalidInputError, NotFoundError
from . import _layout, _threads
from ._ancestry import Ancestry, Summary
from ._checkpoints import Checkpoints
from ._layout import GREATEST_REMOVED, LATEST, WRITES_TO_REMOVE, Place, state_of

Choose = Callable[[Mapping[str, Summary]], Iterable[str]]
"""Picks the ids of the checkpoints to keep, out of those of one namespace."""


def delete_thread(store: Checkpoints, thread_id: object) -> Steps[None]:
    yield _wire.request("erase_user", app=store.app, user=_layout.stored_id(str(thread_id)))


def prune(store: Checkpoints, thread_ids: Sequence[str], strategy: str) -> Steps[None]:
    if strategy not in ("keep_latest", "delete"):
        raise InvalidInputError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")
    for thread_id in map(str, _wire.keys(thread_ids)):
        if strategy == "delete":
            yield from delete_thread(store, thread_id)
            continue
        root = Place(store.app, thread_id, "")
        root_ids = yield from _keep(store, root, partial(_latest, set()))
        for place in (yield from _threads.places(store.app, thread_id)):
            if place != root:
                yield from _keep(store, place, partial(_latest, root_ids))


def _latest(root_ids: set[str], checkpoints: Mapping[str, Summary]) -> list[str]:
    """The latest checkpoint, and the latest before each of `root_ids`.

    A replay from a checkpoint of the root graph starts each subgraph from the latter.
    """
    ids = sorted(checkpoints)
    counts = {len(ids), *(bisect_left(ids, root_id) for root_id in root_ids)}
    return [ids[count - 1] for count in counts if count]


def delete_for_runs(store: Checkpoints, run_ids: Sequence[str]) -> Steps[None]:
    doomed = {str(run_id) for run_id in _wire.keys(run_ids)}

    def of_other_runs(checkpoints: Mapping[str, Summary]) -> Iterable[str]:
        for id, summary in checkpoints.items():
            run_id = summary.metadata.get("run_id")
            if run_id is None or str(run_id) not in doomed:
                yield id

    for place in (yield from _threads.places(store.app, None)) if doomed else ():
        yield from _keep(store, place, of_other_runs)


def _keep(store: Checkpoints, place: Place, choose: Choose) -> Steps[set[str]]:
    """Removes the checkpoints that the chosen do not need, and then their writes. Returns the ids kept.

    The first step notes whose writes are to go, so that the next upkeep finishes one that was cut short.
    """
    raw, ancestry = (yield _wire.get(place.checkpoints_key)), Ancestry(store)
    while raw is not None:
        ancestry.add(raw)
        state, kept = state_of(raw), ancestry.with_ancestors(choose(ancestry.checkpoints))
        removed = {*state.get(WRITES_TO_REMOVE, ()), *ancestry.checkpoints} - kept
        if len(kept) < len(ancestry.checkpoints):
            state[LATEST] = max(kept, default="")
            state[GREATEST_REMOVED] = max(state.get(GREATEST_REMOVED, ""), *removed)
            state[WRITES_TO_REMOVE] = list(removed)
            replaced = yield from _replace(raw, state, ancestry.events_of(kept))
            if replaced is None:
                if (raw := (yield from _read_newer(raw))) is None:
                    raw, ancestry = (yield _wire.get(place.checkpoints_key)), Ancestry(store)
                continue
            raw = replaced
        if removed:
            yield from _remove_writes(place, raw, removed)
        return kept
    return set()


def _remove_writes(place: Place, checkpoints: _wire.RawSession, removed: set[str]) -> Steps[None]:
    """Other writes stay even if they have no checkpoint, since a run may store them before it."""
    kept: list[_wire.RawEvent] = []
    raw = None
    while True:
        if raw is None:
            raw, kept = (yield _wire.get(place.writes_key)), []
            if (yield from _read_newer(checkpoints)) is None:
                return  # Other upkeep has taken over, or the thread has been deleted and perhaps restored.
        if raw is None:
            break
        kept += (event for event in raw[6] if _layout.batch_in(event).checkpoint_id not in removed)
        if (yield from _replace(raw, {}, kept)):
            break
        raw = yield from _read_newer(raw)
    with suppress(NotFoundError):
        yield _wire.request("patch", key=_wire.key(place.checkpoints_key), remove=[WRITES_TO_REMOVE])


def _replace(
    raw: _wire.RawSession, state: object, events: list[_wire.RawEvent]
) -> Steps[_wire.RawSession | None]:
    """Replaces a session. Returns the new one, or `None` if the old one has changed since it was read."""
    try:
        replaced: _wire.RawSession = yield _wire.put(
            raw[:3], state, _layout.parts_of(events), raw[4], expected=raw[3]
        )
    except (ConflictError, NotFoundError):
        return None
    return replaced


def _read_newer(raw: _wire.RawSession) -> Steps[_wire.RawSession | None]:
    """The session with only the events appended since, or `None` if it has been replaced or deleted.

    Reading no more than that lets upkeep catch up with a run that is writing.
    """
    newer: _wire.RawSession | None = yield _wire.get(raw[:3], after=_layout.revision_of(raw))
    return newer if newer and _wire.incarnation(newer) == _wire.incarnation(raw) else None
