"""The methods of LangGraph's `BaseCheckpointSaver`. Each runs steps that other modules define."""

import secrets
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._connection import Connection
from .._location import Location
from .._native import Threads
from . import _listing, _upkeep
from ._checkpoints import Checkpoints


class Saver(BaseCheckpointSaver[str]):
    """A checkpoint saver for `invoke` and `ainvoke` alike. It stores only the channels that changed."""

    def __init__(
        self,
        location: Location,
        *,
        app: str = "langgraph",
        user_key: str = "user_id",
        serde: SerializerProtocol | None = None,
        memory_bytes: int | None = None,
        token: str | None = None,
        ca_file: Location | None = None,
    ) -> None:
        """Opens a directory or a server's URL, as `sessiondb.Store` does.

        A thread belongs to the first user whom a run's config names under `user_key`.
        """
        super().__init__(serde=serde)
        self._threads = Threads(app, user_key)
        self._user_key = user_key
        self._connection = Connection(location, memory_bytes=memory_bytes, token=token, ca_file=ca_file)

    @property
    def _checkpoints(self) -> Checkpoints:
        # This is made anew for each call, because LangGraph copies a saver and replaces its serializer.
        return Checkpoints(self._threads, self.serde, self._user_key)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        checkpoints = self._checkpoints
        return checkpoints.tuple_for(config, self._connection.call(checkpoints.get(config)))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        checkpoints = self._checkpoints
        return checkpoints.tuple_for(config, await self._connection.acall(checkpoints.get(config)))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self._connection.run(self._checkpoints.put(config, checkpoint, metadata, new_versions))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._connection.arun(self._checkpoints.put(config, checkpoint, metadata, new_versions))

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        return self._connection.call(self._checkpoints.put_writes(config, writes, task_id, task_path))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        return await self._connection.acall(self._checkpoints.put_writes(config, writes, task_id, task_path))

    def delete_thread(self, thread_id: str) -> None:
        return self._connection.call(self._threads.delete(str(thread_id)))

    async def adelete_thread(self, thread_id: str) -> None:
        return await self._connection.acall(self._threads.delete(str(thread_id)))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        return self._connection.run(_upkeep.delete_for_runs(self._checkpoints, run_ids))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        return await self._connection.arun(_upkeep.delete_for_runs(self._checkpoints, run_ids))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        return self._connection.run(_upkeep.copy(self._checkpoints, source_thread_id, target_thread_id))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        return await self._connection.arun(
            _upkeep.copy(self._checkpoints, source_thread_id, target_thread_id)
        )

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        return self._connection.run(_upkeep.prune(self._checkpoints, thread_ids, strategy))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        return await self._connection.arun(_upkeep.prune(self._checkpoints, thread_ids, strategy))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        yield from self._connection.run(_listing.search(self._checkpoints, config, filter, before, limit))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await self._connection.arun(
            _listing.search(self._checkpoints, config, filter, before, limit)
        ):
            yield found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories = self._connection.run(self._checkpoints.delta_history(config, channels))
        if histories is None:
            return super().get_delta_channel_history(config=config, channels=channels)
        return histories

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories = await self._connection.arun(self._checkpoints.delta_history(config, channels))
        if histories is None:
            return await super().aget_delta_channel_history(config=config, channels=channels)
        return histories

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Returns a counter and a random part, so that two branches never give two values one version."""
        number, _, _ = str(current or 0).partition(".")
        return f"{int(number) + 1:032}.{secrets.token_hex(8)}"

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
