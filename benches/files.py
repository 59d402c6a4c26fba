"""Times an import from ADK's SQLite file and an export, and compares the space that both stores take."""

import asyncio
import itertools
import subprocess
import time

from common import PROGRAM, conversation, output, sample, scratch
from google.adk.sessions.sqlite_session_service import SqliteSessionService

TIME_TABLE = "Moving 500 sessions of 200 events: ms"
SPACE_TABLE = "500 sessions of 200 events on disk: MB"


async def main() -> None:
    with scratch() as folder:
        service = SqliteSessionService(str(database := folder / "adk.db"))
        sessions = [await service.create_session(app_name="bench", user_id=str(n // 5)) for n in range(500)]
        # Sessions grow side by side, as live ones do.
        for session in sessions * 10:
            await service.append_events(session, conversation(20))

        async def read() -> None:
            for session in (await service.list_sessions(app_name="bench")).sessions:
                await service.get_session(app_name="bench", user_id=session.user_id, session_id=session.id)

        for store in folder / "a", folder / "b", folder / "c":
            times = [time.perf_counter()]
            await read()
            times.append(time.perf_counter())
            output(PROGRAM, "import", store, database)
            times.append(time.perf_counter())
            with open(folder / "export.jsonl", "w") as file:
                subprocess.run([PROGRAM, "export", store], stdout=file, check=True)
            times.append(time.perf_counter())
            names = "reading the file through ADK", "sessiondb import", "sessiondb export"
            for name, (start, end) in zip(names, itertools.pairwise(times), strict=True):
                sample(TIME_TABLE, name, "", (end - start) * 1e3)
        output(PROGRAM, "compact", store)
        sample(
            SPACE_TABLE,
            "sessiondb, compacted",
            "",
            sum(file.stat().st_size for file in store.iterdir()) / 1e6,
        )
        sample(SPACE_TABLE, "ADK's SQLite file", "", database.stat().st_size / 1e6)


asyncio.run(main())
