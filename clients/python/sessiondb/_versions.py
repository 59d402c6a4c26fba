"""Reads a session's version, which is the text `INCARNATION.REVISION`."""


def revision_of(version: str) -> int:
    """The revision rises with each append. No event of this version has a later position."""
    _, _, revision = version.partition(".")
    return int(revision)
