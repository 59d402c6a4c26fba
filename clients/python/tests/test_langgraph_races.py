"""Each call is safe when it is cut short, or when something else happens, between two of its requests."""

import itertools
import sys

import pytest
from gate import Killed, kill
from langgraph_support import checkpoint, delta_list, office, one_step, states, thread
from support import spawn

from sessiondb import AlreadyExistsError, ConflictError, SessiondbError, Store
from sessiondb.langgraph import Saver

UPKEEP = {
    "prune": lambda saver: saver.prune(["t"]),
    "delete_for_runs": lambda saver: saver.delete_for_runs(["run 2"]),
    "copy_thread": lambda saver: saver.copy_thread("t", "copy"),
}


@pytest.fixture
def saver(gate):
    """The saver whose requests a test comes between."""
    return Saver(gate.url)


@pytest.fixture
def other(gate, tmp_path):
    """Another saver of the same store."""
    return Saver(tmp_path / "store")


def run(graph, turn, thread_id="t", job="expert note"):
    config = thread(thread_id) | {"metadata": {"run_id": f"run {turn}"}}
    return graph.invoke({"job": job, "turn": turn}, config)


@pytest.fixture
def at_each_request(gate, other):
    def each(prepare, call, action):
        """Makes the call anew with the action before each of its requests in turn.

        Yields what `prepare` returned, and what the call returned or raised.
        """
        for number in itertools.count():
            for thread_id in "t", "copy":
                other.delete_thread(thread_id)
            prepared = prepare()
            with gate.before_request(number, action) as outcomes:
                try:
                    result = call()
                except SessiondbError as error:
                    is_killed = any(isinstance(outcome, Killed) for outcome in outcomes)
                    assert is_killed or isinstance(error, ConflictError | AlreadyExistsError)
                    result = error
            if not outcomes:
                assert number > 0
                return
            yield prepared, result

    return each


def three_runs(saver):
    graph = office(saver, "mixed")
    for turn in 0, 2, 4:
        run(graph, turn)
    return states(saver, graph)


@pytest.mark.parametrize("name", UPKEEP)
def test_upkeep_that_is_cut_short_changes_no_state_and_is_finished_by_a_repeat(
    name, saver, other, at_each_request, tmp_path
):
    store, event_counts = Store(tmp_path / "store"), set()
    graph = office(other, "mixed")
    three_runs(other)
    UPKEEP[name](saver)
    event_counts.add(store.stats()["events"])
    for before, _ in at_each_request(lambda: three_runs(other), lambda: UPKEEP[name](saver), kill):
        after = states(other, graph)
        assert after == {kept: before[kept] for kept in after}
        assert saver.get_tuple(thread("copy")) is None
        UPKEEP[name](saver)
        assert states(other, graph, "copy") == (before if name == "copy_thread" else {})
        event_counts.add(store.stats()["events"])
    assert len(event_counts) == 1, "a repeat left something behind"


@pytest.mark.parametrize("name", UPKEEP)
def test_a_run_in_the_middle_of_upkeep_loses_nothing(name, saver, other, at_each_request):
    seen = {}
    graph = office(other, "mixed")

    def one_more_run():
        run(graph, 6)
        seen.update(states(other, graph))

    for before, _ in at_each_request(lambda: three_runs(other), lambda: UPKEEP[name](saver), one_more_run):
        after = states(other, graph)
        assert after == {kept: seen[kept] for kept in after}
        assert run(graph, 8)["visits"] == 5
        assert graph.get_state(thread()).values["log"] == [f"begin {turn}" for turn in range(0, 10, 2)]
        if name == "copy_thread":
            assert states(other, graph, "copy") in (before, after)


def test_pruning_in_the_middle_of_a_run_loses_nothing(saver, other, at_each_request):
    graph = office(saver, "mixed")
    expected = [run(graph, turn, "unpruned", "expert") for turn in (0, 2, 4)]
    for _, result in at_each_request(
        lambda: run(graph, 0, job="expert"),
        lambda: run(graph, 2, job="expert"),
        lambda: other.prune(["t"]),
    ):
        assert [result, run(graph, 4, job="expert")] == expected[1:]


@pytest.mark.parametrize("read", ["get_state", "list", "copy_thread"])
def test_a_read_that_pruning_overtakes_is_right_or_raises(read, saver, other, at_each_request):
    graph = one_step(saver, lambda state: {"log": [state["n"]]}, n=int, log=delta_list(3))
    old = {}

    def prepare():
        for n in range(4):
            graph.invoke({"n": n}, thread())
            if n == 1:
                old.update(graph.get_state(thread()).config)
        return list(saver.list(thread())), states(saver, graph)

    call = {
        "get_state": lambda: graph.get_state(old).values,
        "list": lambda: list(saver.list(thread())),
        "copy_thread": lambda: saver.copy_thread("t", "copy"),
    }[read]
    for (listed, before), result in at_each_request(prepare, call, lambda: other.prune(["t"])):
        if read == "get_state":
            assert isinstance(result, ConflictError) or result in ({}, {"n": 1, "log": [0, 1]})
        elif read == "list":
            assert result in (listed, list(saver.list(thread())))
        else:
            assert states(saver, graph, "copy") in (before, states(saver, graph))


def test_a_copy_does_not_replace_a_run_that_starts_in_its_target(saver, other, at_each_request):
    seen = {}
    graph = office(other, "mixed")

    def run_in_target():
        run(graph, 6, "copy")
        seen["target"] = states(other, graph, "copy")

    copy = UPKEEP["copy_thread"]
    for _, result in at_each_request(lambda: run(graph, 0), lambda: copy(saver), run_in_target):
        assert isinstance(result, AlreadyExistsError | ConflictError)
        assert states(other, graph, "copy") == seen["target"]


def test_pruning_leaves_the_writes_of_a_thread_that_is_restored_meanwhile(saver, other, at_each_request):
    graph, before = office(saver, "mixed"), three_runs(saver)
    saver.copy_thread("t", "backup")

    def restore():
        other.delete_thread("t")
        other.copy_thread("backup", "t")

    for _ in at_each_request(restore, lambda: saver.prune(["t"]), restore):
        after = states(saver, graph)
        assert after == {kept: before[kept] for kept in after}


@pytest.mark.parametrize("upkeep", ["delete_thread", "delete_for_runs"])
def test_a_put_keeps_its_unchanged_values_if_its_parent_is_removed_meanwhile(
    upkeep, saver, other, at_each_request
):
    values = {"same": "x" * 99_000, "new": 2}
    parent = checkpoint("1", values | {"new": 1}, {"same": 1, "new": 1})
    child = checkpoint("2", values, {"same": 1, "new": 2})
    for _ in at_each_request(
        lambda: saver.put(thread(), parent, {"run_id": "r"}, parent["channel_versions"]),
        lambda: saver.put(thread(checkpoint_id="1"), child, {}, {"new": 2}),
        lambda: other.delete_thread("t") if upkeep == "delete_thread" else other.delete_for_runs(["r"]),
    ):
        assert saver.get_tuple(thread()).checkpoint == child


KEEP_PRUNING = """
import sys
from sessiondb.langgraph import Saver
saver = Saver(sys.argv[1])
while True:
    saver.prune(["t"])
    print(flush=True)
"""


def test_runs_lose_nothing_while_another_process_prunes(location):
    saver, control = Saver(location), office(Saver(":memory:"), "mixed")
    graph = office(saver, "mixed")
    with spawn(sys.executable, "-c", KEEP_PRUNING, location) as pruner:
        assert pruner.stdout.readline() == "\n"
        for turn in range(0, 30, 2):
            assert run(graph, turn, job="expert write") == run(control, turn, job="expert write")
        assert pruner.poll() is None
    assert graph.get_state(thread()).values == control.get_state(thread()).values
    assert len(list(saver.list(thread()))) < len(list(control.checkpointer.list(thread())))
