"""Removes checkpoints and threads."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from .. import _decoding, _operations
from .._connection import Steps
from .._encoding import list_of_names
from .._native import RawEvent, RawSession
from .._versions import revision_of
from ..errors import ConflictError, InvalidInputError, NotFoundError
from . import _layout, _threads
from ._ancestry import Ancestry, Summary
from ._checkpoints import Checkpoints
from ._layout import GREATEST_REMOVED, LATEST, WRITES_TO_REMOVE, Namespace, key_of, state_of

type Choose = Callable[[Mapping[str, Summary]], Iterable[str]]
"""Picks the ids of the checkpoints to keep, out of those of one namespace."""


def delete_thread(store: Checkpoints, thread_id: object) -> Steps[None]:
    yield _operations.erase_user(store.app, _layout.stored_id(str(thread_id)))


def prune(store: Checkpoints, thread_ids: Sequence[str], strategy: str) -> Steps[None]:
    if strategy not in ("keep_latest", "delete"):
        raise InvalidInputError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")
    for thread_id in map(str, list_of_names(thread_ids)):
        if strategy == "delete":
            yield from delete_thread(store, thread_id)
            continue
        root = Namespace(store.app, thread_id, "")
        root_ids = yield from _keep_only(store, root, partial(_latest, set()))
        for namespace in (yield from _threads.list_namespaces(store.app, thread_id)):
            if namespace != root:
                yield from _keep_only(store, namespace, partial(_latest, root_ids))


def _latest(root_ids: set[str], checkpoints: Mapping[str, Summary]) -> list[str]:
    """Chooses the latest checkpoint, and the latest one before each of `root_ids`.

    `root_ids` are the root graph's remaining checkpoints. A replay from one of them starts each subgraph
    from that subgraph's latest checkpoint before it.
    """
    ids = sorted(checkpoints)
    ends = {len(ids), *(bisect_left(ids, root_id) for root_id in root_ids)}
    return [ids[end - 1] for end in ends if end > 0]


def delete_for_runs(store: Checkpoints, run_ids: Sequence[str]) -> Steps[None]:
    run_ids_to_delete = {str(run_id) for run_id in list_of_names(run_ids)}

    def of_other_runs(checkpoints: Mapping[str, Summary]) -> Iterable[str]:
        for id, summary in checkpoints.items():
            run_id = summary.metadata.get("run_id")
            if run_id is None or str(run_id) not in run_ids_to_delete:
                yield id

    if not run_ids_to_delete:
        return
    for namespace in (yield from _threads.list_namespaces(store.app, None)):
        yield from _keep_only(store, namespace, of_other_runs)


def _keep_only(store: Checkpoints, namespace: Namespace, choose: Choose) -> Steps[set[str]]:
    """Keeps the chosen checkpoints and the ancestors they need, removes the rest, and returns the kept ids.

    The checkpoints are removed first and their writes second. The first write notes in the state whose
    writes are to be removed, so that if this is interrupted, the next removal finishes the work.
    """
    read_all = _operations.get(*namespace.checkpoints_key)
    raw: RawSession | None = yield read_all
    ancestry = Ancestry(store)
    while raw is not None:
        ancestry.add(raw.events)
        state = state_of(raw)
        kept = ancestry.with_ancestors(choose(ancestry.checkpoints))
        removed = {*state.get(WRITES_TO_REMOVE, ()), *ancestry.checkpoints} - kept
        if len(kept) < len(ancestry.checkpoints):
            state[LATEST] = max(kept, default="")
            state[GREATEST_REMOVED] = max(state.get(GREATEST_REMOVED, ""), *removed)
            state[WRITES_TO_REMOVE] = list(removed)
            replaced = yield from _replace(raw, state, ancestry.events_of(kept))
            if replaced is None:
                # The session has changed. Add its new events, or start again if it was replaced.
                raw = yield from _read_newer(raw)
                if raw is None:
                    raw = yield read_all
                    ancestry = Ancestry(store)
                continue
            raw = replaced
        if removed:
            yield from _remove_writes(namespace, raw, removed)
        return kept
    return set()


def _remove_writes(namespace: Namespace, checkpoints: RawSession, removed: set[str]) -> Steps[None]:
    """Removes the writes of the `removed` checkpoints, and then the note that they are to be removed.

    Other writes stay even if they have no checkpoint, because a graph may store them before it.
    """
    kept: list[RawEvent] = []
    raw: RawSession | None = None
    while True:
        if raw is None:
            raw = yield _operations.get(*namespace.writes_key)
            kept = []
            if (yield from _read_newer(checkpoints)) is None:
                return  # Another removal has taken over, or the thread was deleted and perhaps restored.
        if raw is None:
            break
        kept += (
            event for event in raw.events if _layout.decode_batch(event.payload).checkpoint_id not in removed
        )
        if (yield from _replace(raw, {}, kept)):
            break
        raw = yield from _read_newer(raw)
    with suppress(NotFoundError):
        yield _operations.patch(*namespace.checkpoints_key, remove=[WRITES_TO_REMOVE])


def _replace(raw: RawSession, state: Mapping[str, Any], events: list[RawEvent]) -> Steps[RawSession | None]:
    """Replaces a session. Returns the new one, or `None` if the old one has changed since it was read."""
    try:
        replaced: RawSession = yield _operations.put_encoded(
            *key_of(raw),
            state=state,
            events=[_decoding.for_storing_again(event) for event in events],
            updated=raw.updated,
            if_version=raw.version,
        )
    except ConflictError, NotFoundError:
        return None
    return replaced


def _read_newer(raw: RawSession) -> Steps[RawSession | None]:
    """Reads the session again with only its new events. Returns `None` if it was replaced or deleted.

    Reading so little is quick, which lets a removal catch up with a graph that keeps writing.
    """
    newer: RawSession | None = yield _operations.get(*key_of(raw), after=revision_of(raw.version))
    return newer if newer and _layout.is_same_incarnation(newer, raw) else None
