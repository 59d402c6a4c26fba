import asyncio
import sys

import pytest
from agents import SQLiteSession
from support import EXAMPLES, run

import sessiondb
from sessiondb.openai_agents import Session

ITEMS = [{"role": "user", "content": str(number)} for number in range(5)]


def test_the_runner_continues_a_conversation_after_a_restart(tmp_path):
    for count in 1, 3:
        assert (
            run(sys.executable, EXAMPLES / "openai_agents_chat.py", cwd=tmp_path)
            == f"I was shown {count} messages.\n"
        )


async def test_items_are_added_whole_and_popped_once(location):
    session = Session("s", location, session_settings={"limit": 2})
    assert (await session.get_items(), await session.pop_item()) == ([], None)
    await session.add_items(ITEMS)
    with pytest.raises(sessiondb.InvalidInputError):
        await session.add_items([ITEMS[0], {"content": object()}])
    assert (await session.get_items(), await session.get_items(9)) == (ITEMS[-2:], ITEMS)
    popped = await asyncio.gather(*(session.pop_item() for _ in range(4)))
    assert sorted(popped, key=str) == ITEMS[1:]
    await session.clear_session()
    assert await session.get_items() == []
    session.close()


async def test_a_closed_session_raises_what_the_sdks_own_does(tmp_path):
    for session in SQLiteSession("s"), Session("s", tmp_path):
        session.close()
        with pytest.raises(RuntimeError, match="is closed"):
            await session.get_items()
