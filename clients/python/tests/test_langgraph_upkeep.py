"""No upkeep changes the state of a checkpoint that it keeps."""

import itertools
import random
from typing import Annotated

import pytest
from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.types import Command
from langgraph_support import (
    LIST_TYPES,
    PLAIN_LIST,
    Caller,
    act,
    delta_list,
    encrypted,
    name_of,
    office,
    one_step,
    states,
    thread,
)

from sessiondb import AlreadyExistsError, ConflictError
from sessiondb.langgraph import Saver


def count(saver, thread_id="t"):
    return len(list(saver.list(thread(thread_id))))


def in_run(run_id):
    return thread() | {"metadata": {"run_id": run_id}}


@pytest.mark.parametrize("seed", range(6))
async def test_random_upkeep_leaves_every_kept_checkpoint_as_it_was(seed):
    rng, saver = random.Random(seed), Saver(":memory:", serde=encrypted("key") if seed == 5 else None)
    graph, upkeep = office(saver, list(LIST_TYPES)[seed % 3]), Caller(saver, is_async=seed % 2 == 1)
    turns, removed_count = itertools.count(), 0
    for _ in range(5):
        if rng.random() < 0.3:
            graph = office(saver, rng.choice(list(LIST_TYPES)))
        for turn in itertools.islice(turns, 4):
            await act(Caller(graph, is_async=False), rng, turn)
        before, latest = states(saver, graph), name_of(saver.get_tuple(thread()))

        await upkeep("copy_thread", "t", "copy")
        assert states(saver, graph, "copy") == before
        if rng.random() < 0.5:
            await upkeep("prune", ["t"])
            wanted = {latest}
        else:
            runs = [f"run {number}" for number in range(turn + 1) if rng.random() < 0.5]
            await upkeep("delete_for_runs", runs)
            wanted = {name for name, seen in before.items() if seen["metadata"].get("run_id") not in runs}
        await upkeep("delete_thread", "copy")

        after = states(saver, graph)
        assert wanted <= after.keys()
        assert after == {name: before[name] for name in after}
        removed_count += len(before) - len(after)
    assert removed_count > 0


@pytest.mark.parametrize(
    ("extra", "written"),
    [
        (delta_list(), {}),
        (Annotated[int, EphemeralValue], {"extra": 1}),
        (Annotated[int, UntrackedValue], {"extra": 1}),
    ],
    ids=["delta that is never written", "ephemeral", "untracked"],
)
def test_channels_that_are_not_rebuilt_do_not_hold_up_pruning(extra, written):
    saver = Saver(":memory:")
    graph = one_step(saver, lambda state: {"n": state["n"] + 1}, n=int, extra=extra)
    for n in range(3):
        graph.invoke({"n": n} | written, thread())
    before = graph.get_state(thread()).values
    saver.prune(["t"])
    assert count(saver) == 1
    assert graph.get_state(thread()).values == before


def test_a_former_delta_channel_keeps_its_value_and_needs_no_ancestors_after_a_run():
    saver = Saver(":memory:")
    for n in range(3):
        one_step(saver, lambda state: {"log": [state["n"]]}, n=int, log=delta_list()).invoke(
            {"n": n}, thread()
        )
    changed = one_step(saver, lambda state: {}, n=int, log=PLAIN_LIST)
    saver.prune(["t"])
    assert changed.invoke({"n": 9}, thread()) == {"n": 9, "log": [0, 1, 2]}
    saver.prune(["t"])
    assert count(saver) == 1
    assert changed.get_state(thread()).values == {"n": 9, "log": [0, 1, 2]}


@pytest.mark.parametrize("log", [PLAIN_LIST, delta_list()], ids=["plain", "delta"])
def test_a_channel_that_the_last_graph_lacked_keeps_its_value(log):
    saver = Saver(":memory:")
    whole = one_step(saver, lambda state: {"log": [state["n"]]}, n=int, log=log)
    whole.invoke({"n": 1}, thread())
    one_step(saver, lambda state: {}, n=int).invoke({"n": 2}, thread())
    for _ in range(2):
        saver.prune(["t"])
        assert whole.get_state(thread()).values == {"n": 2, "log": [1]}


def test_a_deleted_run_stays_only_while_a_later_checkpoint_is_rebuilt_from_it():
    saver = Saver(":memory:")
    graph = one_step(saver, lambda state: {"log": [state["n"]]}, n=int, log=delta_list())
    for n in range(3):
        graph.invoke({"n": n}, in_run(f"run {n}"))
    saver.delete_for_runs(["run 0", "run 2"])
    assert graph.get_state(thread()).values == {"n": 1, "log": [0, 1]}
    saver.delete_for_runs(["run 0", "run 1"])
    assert count(saver) == 0


def test_none_is_not_taken_for_every_thread_or_run():
    saver = Saver(":memory:")
    office(saver, "plain").invoke({"turn": 1}, thread())
    before = list(saver.list(None))
    saver.prune([None])
    saver.delete_for_runs([None])
    saver.copy_thread(None, "copy")
    assert list(saver.list(thread(None))) == []
    assert list(saver.list(None)) == before


@pytest.mark.parametrize("kind", LIST_TYPES)
def test_an_interrupted_subgraph_resumes_and_replays_as_it_would_have_without_pruning(kind):
    def outcomes(prunes):
        saver = Saver(":memory:")
        graph = office(saver, kind)
        for turn in 2, 4, 5:
            graph.invoke({"job": "expert", "turn": turn}, thread())
        waiting = graph.get_state(thread()).config
        saver.prune(["t"] if prunes else [])
        resumed = graph.invoke(Command(resume="yes"), thread())
        graph.invoke(None, waiting)
        return resumed, graph.invoke(Command(resume="again"), thread())

    resumed, replayed = outcomes(prunes=True)
    assert resumed["visits"] == replayed["visits"] == 3
    assert (resumed, replayed) == outcomes(prunes=False)


def test_a_branch_whose_ancestors_are_pruned_under_it_fails_and_leaves_the_thread_whole():
    saver = Saver(":memory:")

    def step(state):
        if state["n"] == 9:
            graph.invoke({"n": 3, "log": []}, latest)
            graph.update_state(thread(), {"log": [4]})
            saver.prune(["t"])
        return {"log": [state["n"]]}

    graph = one_step(saver, step, n=int, log=delta_list())
    graph.invoke({"n": 1}, thread())
    old = graph.get_state(thread()).config
    graph.invoke({"n": 2}, thread())
    latest = graph.get_state(thread()).config
    with pytest.raises(ConflictError, match="has removed checkpoint"):
        graph.invoke({"n": 9}, old, durability="sync")
    assert graph.get_state(thread()).values == {"n": 3, "log": [1, 2, 3, 4]}


def test_a_copy_does_not_replace_a_thread():
    saver = Saver(":memory:")
    graph = office(saver, "plain")
    for turn, thread_id in enumerate("tu"):
        graph.invoke({"turn": turn}, thread(thread_id))
    before = list(saver.list(None))
    for target in "tu":
        with pytest.raises(AlreadyExistsError, match="delete_thread"):
            saver.copy_thread("t", target)
    assert list(saver.list(None)) == before


def test_upkeep_takes_long_ids_and_numbers(location):
    saver, long_a, long_b = Saver(location), "x" * 3000 + "a", "x" * 3000 + "b"
    graph = office(saver, "plain")
    graph.invoke({"job": "expert", "turn": 2}, thread(long_a))
    before = states(saver, graph, long_a)
    for source, target in itertools.pairwise([long_a, long_b, 7, long_a]):
        saver.copy_thread(source, target)
        saver.delete_thread(source)
        assert states(saver, graph, target) == before
        assert {found.config["configurable"]["thread_id"] for found in saver.list(None)} == {str(target)}
    saver.prune([long_a])
    assert [found.config["configurable"]["thread_id"] for found in saver.list(None)] == [long_a] * 2
