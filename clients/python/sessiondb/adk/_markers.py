"""Marks each `Session` that the service returns with the version that it was read at.

A *handle* is such a `Session` object in a caller's hands. An append through a handle must expect the
handle's version, so that it fails if the handle is stale. ADK gives a `Session` a private attribute for
this purpose, and the service stores the text `KIND:VERSION` in it.
"""

from typing import NamedTuple

from google.adk.sessions import Session

MARKER_ATTRIBUTE = "_storage_update_marker"

WHOLE = "sessiondb"
"""The kind of a handle that has all of the session's events."""
PARTIAL = "sessiondb-partial"
"""The kind of a handle that was read without some of the session's events."""


class Marker(NamedTuple):
    kind: str
    """`WHOLE` or `PARTIAL`."""
    version: str


def marker_text(kind: str, version: str) -> str:
    return f"{kind}:{version}"


def marker_of(session: Session) -> Marker | None:
    """Returns `None` if the handle did not come from sessiondb, or was rebuilt from JSON."""
    private_attributes = session.__pydantic_private__ or {}
    kind, _, version = (private_attributes.get(MARKER_ATTRIBUTE) or "").partition(":")
    return Marker(kind, version) if kind in (WHOLE, PARTIAL) else None
