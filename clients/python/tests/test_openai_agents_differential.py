"""Random operations and Runner turns give the same as on the SDK's SQLiteSession."""

import copy
import math
import random
from types import SimpleNamespace

import agents
import pytest
from agents.extensions.memory.encrypt_session import EncryptedSession
from agents.testing import ScriptedModel, assistant_message, function_call
from cryptography.fernet import InvalidToken
from support import cancelled

from sessiondb import AsyncStore
from sessiondb.openai_agents import Session

IDS = ["", "a\0b", "梅" * 400 + "a", "梅" * 400 + "b", 7, "7", " 7"]
TEXTS = ["", "caf\udce9", "a\0b", "梅", "NaN"]
ODD_ITEMS = [None, {}, 0, "text", [1], {1: (2**70, -0.0, math.nan)}, {"\ud83d": 1}]


async def assert_same(outcomes, location, tmp_path):
    """`outcomes` takes a function that makes a session."""

    def sqlite(id, **settings):
        return agents.SQLiteSession(id, tmp_path / "agents.db", **settings)

    expected = [outcome async for outcome in outcomes(sqlite)]
    async with AsyncStore(location) as store:
        found = [outcome async for outcome in outcomes(lambda id, **settings: Session(id, store, **settings))]
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ascii(ours) == ascii(theirs), index
    return found


@pytest.mark.parametrize("seed", range(2))
async def test_odd_ids_odd_items_limits_and_cancelled_writes_match(location, tmp_path, seed):
    async def outcomes(make):
        rng = random.Random(seed)
        sessions = [make(id, session_settings={"limit": rng.choice([None, 2])}) for id in IDS]
        for _ in range(250):
            session, choice = rng.choice(sessions), rng.randrange(10)
            if choice < 6:
                items = [{"role": "user", "content": text} for text in TEXTS] + ODD_ITEMS
                write = session.add_items(rng.sample(items, rng.randrange(4)))
            else:
                write = session.pop_item() if choice < 9 else session.clear_session()
            yield await (cancelled(write) if rng.random() < 0.4 else write)
            yield await session.get_items(rng.choice([None, -1, 0, 1, 3, 2**31]))

    await assert_same(outcomes, location, tmp_path)


@agents.function_tool
def look() -> str:
    return "seen"


def encrypted(inner, key, client):
    return EncryptedSession("s", inner, key)


def compacting(inner, key, client):
    def is_due(context):
        return len(context["session_items"]) > 7

    return agents.OpenAIResponsesCompactionSession(
        "s", inner, client=client, compaction_mode="input", should_trigger_compaction=is_due
    )


@pytest.mark.parametrize("limit", [None, 2, 6])
@pytest.mark.parametrize(
    "wrappers",
    [[], [encrypted], [compacting], [compacting, encrypted], [encrypted, compacting]],
    ids=lambda wrappers: "-".join(wrapper.__name__ for wrapper in wrappers) or "bare",
)
async def test_runner_turns_match_under_the_sdks_wrappers(tmp_path, wrappers, limit):
    async def outcomes(make):
        rng, requests = random.Random(len(wrappers) + (limit or 0)), []

        async def compact(**request):
            requests.append(copy.deepcopy(request["input"]))
            return SimpleNamespace(output=[{"type": "compaction", "encrypted_content": str(len(requests))}])

        def wrapped(key):
            session = make("s", session_settings={"limit": limit})
            for wrapper in wrappers:
                session = wrapper(session, key, SimpleNamespace(responses=SimpleNamespace(compact=compact)))
            return session

        session = wrapped("right")
        for step in range(40):
            choice = rng.randrange(12)
            if choice < 8:
                calls = [[function_call("look", {}, call_id=f"call-{step}")]] * rng.randrange(2)
                model = ScriptedModel([*calls, [assistant_message(f"answer {step}")]])
                agent = agents.Agent(name="agent", model=model, tools=[look])
                await agents.Runner.run(agent, f"question {step}", session=session)
                yield model.last_call.input
            elif choice == 8:
                yield await cancelled(session.add_items([{"role": "user", "content": f"note {step}"}]))
            elif choice == 9:
                yield await session.pop_item()
            elif choice == 10 and hasattr(session, "run_compaction"):
                yield await session.run_compaction({"force": True})
            elif wrappers[:1] == [encrypted]:
                try:
                    yield await wrapped("wrong").pop_item()
                except InvalidToken:
                    yield "refused"
            yield await session.get_items(1000), len(await make("s").get_items()), requests[:]
        assert bool(requests) == (compacting in wrappers)

    await assert_same(outcomes, tmp_path / "store", tmp_path)
