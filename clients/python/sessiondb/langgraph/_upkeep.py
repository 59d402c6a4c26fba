"""Copies threads, and chooses the checkpoints that `prune` and `delete_for_runs` remove."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from .._connection import Steps
from .._encoding import list_of_names
from .._native import FoundCheckpoint
from ..errors import AlreadyExistsError, InvalidInputError
from ._ancestry import Ancestry, Summary
from ._checkpoints import Checkpoints

type Choose = Callable[[Mapping[str, Summary], set[str]], Iterable[str]]
"""Picks the ids of the checkpoints to keep, out of those of one namespace. It is also given the ids that
the root graph keeps, unless it is picking those."""


def copy(store: Checkpoints, source_id: object, target_id: object) -> Steps[None]:
    try:
        yield store.threads.copy(str(source_id), str(target_id))
    except AlreadyExistsError as error:
        message = f"thread {str(target_id)!r} already exists; to replace it, call delete_thread first"
        raise AlreadyExistsError(message) from error


def prune(store: Checkpoints, thread_ids: Sequence[str], strategy: str) -> Steps[None]:
    if strategy not in ("keep_latest", "delete"):
        raise InvalidInputError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")
    for thread_id in map(str, list_of_names(thread_ids)):
        if strategy == "delete":
            yield store.threads.delete(thread_id)
        else:
            yield from _keep_only(store, thread_id, _latest)


def _latest(checkpoints: Mapping[str, Summary], root_ids: set[str]) -> list[str]:
    """Chooses the latest checkpoint, and the latest one before each of `root_ids`.

    A replay from one of the root graph's checkpoints starts each subgraph from that subgraph's latest
    checkpoint before it.
    """
    ids = sorted(checkpoints)
    ends = {len(ids), *(bisect_left(ids, root_id) for root_id in root_ids)}
    return [ids[end - 1] for end in ends if end > 0]


def delete_for_runs(store: Checkpoints, run_ids: Sequence[str]) -> Steps[None]:
    run_ids_to_delete = {str(run_id) for run_id in list_of_names(run_ids)}

    def of_other_runs(checkpoints: Mapping[str, Summary], _root_ids: set[str]) -> Iterable[str]:
        for id, summary in checkpoints.items():
            run_id = summary.metadata.get("run_id")
            if run_id is None or str(run_id) not in run_ids_to_delete:
                yield id

    if run_ids_to_delete:
        for thread_id in (yield store.threads.ids()):
            yield from _keep_only(store, thread_id, of_other_runs)


def _keep_only(store: Checkpoints, thread_id: str, choose: Choose) -> Steps[None]:
    """Keeps the chosen checkpoints and the ancestors they need, and removes the rest in one write."""
    while True:
        by_namespace: dict[str, list[FoundCheckpoint]] = defaultdict(list)
        for found in (yield store.threads.find(thread_id)):
            by_namespace[found.namespace].append(found)
        root_ids: set[str] = set()
        removed: list[FoundCheckpoint] = []
        # The root graph's namespace is empty, and so comes first.
        for namespace in sorted(by_namespace):
            ancestry = Ancestry(store.serde, by_namespace[namespace])
            kept = ancestry.with_ancestors(choose(ancestry.checkpoints, root_ids))
            removed += (found for found in by_namespace[namespace] if found.id not in kept)
            if not namespace:
                root_ids = kept
        if (yield store.threads.remove(thread_id, removed)):
            return
