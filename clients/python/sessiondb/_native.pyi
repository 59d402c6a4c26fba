"""The types of the native module, whose source and documentation are in clients/python/src."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Literal, final

from ._encoding import EncodedEvent
from .values import Deleted, Rewound

@final
class RawEvent:
    """A stored event whose JSON has not been decoded."""

    position: int
    id: str
    json: bytes
    payload: bytes | None

@final
class RawSession:
    """A session whose state and events have not been decoded."""

    app: str
    user: str
    id: str
    version: str
    updated: float
    state_json: str
    events: list[RawEvent]
    omitted_events: int
    expires: float | None

@final
class RawPage:
    sessions: list[RawSession]
    next: str | None

@final
class RawHit:
    app: str
    user: str
    id: str
    author: str
    snippet: str
    snippet_parts: list[str]
    event: RawEvent

@final
class Request[T]:
    """A request whose result is a `T`."""

    def __new__(cls, name: str, json: str, events: Sequence[EncodedEvent] | None) -> Request[T]: ...
    @staticmethod
    def append(
        app: str,
        user: str,
        id: str,
        events: Sequence[EncodedEvent],
        expected: str | None,
        create_if_missing: bool,
    ) -> Request[str]: ...
    def only_payloads(self: Request[RawSession | None]) -> Request[list[bytes]]: ...

@final
class Notifier:
    def fileno(self) -> int: ...
    def take_ready(self) -> list[int]: ...

@final
class Pending[T]:
    """A call that may not have its result yet."""

    @property
    def is_write(self) -> bool: ...
    def wait(self, seconds: float) -> bool: ...
    def abandon(self) -> None: ...
    def poll(self, notifier: Notifier, wait_id: int) -> bool: ...
    def result(self) -> T: ...

@final
class Follow:
    def next(self) -> Pending[RawEvent | Rewound | Deleted | None]: ...

@final
class Feed:
    def next_page(self) -> Pending[list[tuple[str, RawEvent | None]]]: ...

@final
class Store:
    @staticmethod
    def open(
        location: str | None,
        *,
        buffered: bool,
        memory_bytes: int | None,
        token: str | None,
        ca_file: str | PathLike[str] | None,
    ) -> Pending[Store]: ...
    def runs_engine(self) -> bool: ...
    def is_quick(self, request: Request[object]) -> bool: ...
    def run[T](self, request: Request[T]) -> T: ...
    def start[T](self, request: Request[T]) -> Pending[T]: ...
    def follow(self, app: str, user: str, id: str, position: int, version: str | None) -> Follow: ...
    def changes(self, app: str | None, after: str | None, consumer: str | None, follow: bool) -> Feed: ...
    def backup(self, directory: str | PathLike[str]) -> Pending[None]: ...

@final
class Plan:
    """Says what Python object each part of an event's JSON becomes."""

    @staticmethod
    def plain(schema_type: str) -> Plan | None: ...
    def or_none(self) -> Plan: ...
    def in_list(self) -> Plan: ...
    def in_dict(self) -> Plan: ...
    def then(self, function: Callable[[Any], object]) -> Plan: ...
    @staticmethod
    def model(
        model: type,
        fields: Sequence[object],
        defaults: dict[str, object],
        /,
        *,
        ignored_keys: list[str],
        refuses_null: bool,
        has_post_init: bool,
    ) -> Plan: ...

type _Serialized = tuple[str, bytes]
type _PendingWrite = tuple[str, str, _Serialized]

@final
class FoundCheckpoint:
    """A LangGraph checkpoint whose values have not been read."""

    namespace: str
    id: str
    parent_id: str | None
    checkpoint: _Serialized
    metadata: _Serialized
    channels: list[str]
    handover: tuple[list[str], str] | None
    """If its thread was forked to another user, the former owners and the present one."""

@final
class LoadedCheckpoint:
    handover: tuple[list[str], str] | None

    def parts(
        self,
    ) -> tuple[
        str, str, str | None, _Serialized, _Serialized, list[tuple[str, _Serialized]], list[_PendingWrite]
    ]: ...

@final
class Threads:
    """Makes the requests about the LangGraph threads of one app."""

    def __new__(cls, app: str, user_key: str) -> Threads: ...
    def ids(self) -> Request[list[str]]: ...
    def get(self, thread_id: str, namespace: str, id: str | None) -> Request[LoadedCheckpoint | None]: ...
    def find(
        self,
        thread_id: str,
        namespace: str | None = None,
        id: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> Request[list[FoundCheckpoint]]: ...
    def load(
        self, thread_id: str, found: list[FoundCheckpoint]
    ) -> Request[list[LoadedCheckpoint] | None]: ...
    def delta_history(
        self, thread_id: str, namespace: str, id: str | None, channels: list[str]
    ) -> Request[
        Literal["removed", "needs serializer"] | list[tuple[_Serialized | None, list[_PendingWrite]]]
    ]: ...
    def put(
        self, thread_id: str, owner: str, checkpoint: object
    ) -> Request[Literal["stored", "removed"] | list[str]]: ...
    def put_writes(
        self,
        thread_id: str,
        owner: str,
        namespace: str,
        checkpoint_id: str,
        writes: list[tuple[str, str, int, str, _Serialized]],
    ) -> Request[None]: ...
    def delete(self, thread_id: str) -> Request[None]: ...
    def copy(self, thread_id: str, target_id: str) -> Request[None]: ...
    def remove(self, thread_id: str, found: list[FoundCheckpoint]) -> Request[bool]: ...

def build_events[T](plan: Plan, session: RawSession, fallback: Callable[[RawEvent], T]) -> list[T]: ...
def main(arguments: Sequence[str], program: Sequence[str]) -> int: ...
def ctrl_c_count() -> int: ...
def take_warning() -> tuple[bool, str] | None: ...
def check_directory(path: str) -> None: ...
def saved_time(number: float) -> float | None: ...
