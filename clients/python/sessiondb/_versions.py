"""Reads the parts of a session's version, which is the text `INCARNATION.REVISION`."""


def incarnation_of(version: str) -> str:
    """The incarnation changes when a session is replaced, or is deleted and created again."""
    incarnation, _, _ = version.partition(".")
    return incarnation


def revision_of(version: str) -> int:
    """The revision rises with each append. No event of this version has a later position."""
    _, _, revision = version.partition(".")
    return int(revision)
