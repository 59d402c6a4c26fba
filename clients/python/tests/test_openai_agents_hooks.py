"""The SDK's private hooks. A failure here after an upgrade means that the SDK has changed one."""

import asyncio
import inspect
import time
from types import SimpleNamespace

import agents
import pytest
from agents.extensions.memory.encrypt_session import EncryptedSession
from agents.testing import ScriptedModel, assistant_message
from cryptography.fernet import InvalidToken

from sessiondb.openai_agents import Session

SUMMARY = {"type": "compaction", "encrypted_content": "summary"}
HOOKS = {
    "_get_compaction_snapshot",
    "_pop_item_with_validation",
    "_preserves_history_on_append",
    "_validatable_pop",
    "_windowed_get_items",
}
SQLITES_OWN_PLUMBING = ("lock", "connection", "_abc_impl", "_check_not_closed", "_insert_items")


def notes(*texts):
    return [{"role": "user", "content": text} for text in texts]


def compacting(inner, meanwhile=None):
    async def compact(**_):
        if meanwhile:
            await meanwhile()
        return SimpleNamespace(output=[SUMMARY])

    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    return agents.OpenAIResponsesCompactionSession(
        "s", inner, client=client, compaction_mode="input", should_trigger_compaction=lambda _: True
    )


async def turn(session):
    agent = agents.Agent(name="agent", model=ScriptedModel([[assistant_message("answer")]]))
    await agents.Runner.run(agent, "question", session=session)


def test_we_have_every_hook_that_sqlite_session_has():
    private = {name for name in vars(agents.SQLiteSession) if name[0] == "_" and name[1] != "_"}
    assert {name for name in private if not any(word in name for word in SQLITES_OWN_PLUMBING)} == HOOKS
    for name in HOOKS:
        ours, theirs = vars(Session)[name], vars(agents.SQLiteSession)[name]
        if callable(theirs):
            assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
        else:
            assert ours == theirs


async def test_a_pop_with_the_wrong_key_removes_nothing(location):
    inner = Session("s", location)
    right = EncryptedSession("s", inner, "right")
    await right.add_items(notes("a", "b"))
    with pytest.raises(InvalidToken):
        await EncryptedSession("s", inner, "wrong").pop_item()
    assert await right.get_items() == notes("a", "b")


async def test_racing_encrypted_pops_each_get_an_item_of_their_own(location):
    session = EncryptedSession("s", Session("s", location), "key")
    await session.add_items(notes(*"abcd"))
    popped = await asyncio.gather(*(session.pop_item() for _ in range(4)))
    assert (sorted(popped, key=str), await session.pop_item()) == (notes(*"abcd"), None)


@pytest.mark.parametrize("is_automatic", [True, False])
async def test_compaction_never_empties_the_history_on_its_way(location, is_automatic):
    inner = Session("s", location)
    await inner.add_items(notes("a", "b"))
    inner.clear_session = lambda: pytest.fail("a crash here would lose the conversation")
    session = compacting(inner)
    await (turn(session) if is_automatic else session.run_compaction({"force": True}))
    assert await inner.get_items() == [SUMMARY]


async def test_compaction_gives_way_to_another_writer(location):
    inner = Session("s", location)
    await turn(compacting(inner, meanwhile=lambda: inner.add_items(notes("late"))))
    items = await inner.get_items()
    assert (len(items), items[-1:]) == (3, notes("late"))


async def test_compaction_keeps_what_the_model_was_not_shown_but_not_what_has_expired(location, monkeypatch):
    inner = Session("s", location, session_settings={"limit": 2})
    session = EncryptedSession("s", compacting(inner), "key", ttl=600)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1e9)
        await session.add_items(notes("expired", "expired"))
    await session.add_items(notes(*"abcd"))
    await turn(session)
    assert (await session.get_items(99), len(await inner.get_items(99))) == ([*notes("a", "b"), SUMMARY], 3)


async def test_compaction_goes_through_a_subclass_that_stores_items_its_own_way(tmp_path):
    class Stamping(Session):
        async def add_items(self, items):
            await super().add_items([{**item, "stamp": 1} for item in items])

    inner = Stamping("s", tmp_path)
    await inner.add_items(notes("a"))
    await compacting(inner).run_compaction({"force": True})
    assert await inner.get_items() == [{**SUMMARY, "stamp": 1}]
