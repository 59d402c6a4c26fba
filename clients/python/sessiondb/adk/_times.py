"""The times of a whole session that is restored or copied.

An append refuses a time that looks like milliseconds, so that its caller can correct it. A session that
exists already cannot be corrected. If sessiondb returned it, its times are kept exactly. Otherwise they
are converted to seconds, by the rule that `sessiondb import` follows.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from google.adk.events import Event
from google.adk.sessions import Session

from .. import _wire
from ._codec import encode_event, marker_of

_UNITS_PER_SECOND = 1, 1e3, 1e6, 1e9
_MOST_SECONDS = 10**18
"""The store can read this many as nanoseconds."""


def _is_in_calendar(seconds: float) -> bool:
    """Whether the time lies in the years 0 to 9999."""
    return -62_167_219_200 <= seconds < 253_402_300_801


def _in_seconds(time: float) -> float:
    """A number that is no time in any unit stays as it is, for the store to refuse."""
    return next(filter(_is_in_calendar, (time / units for units in _UNITS_PER_SECOND)), time)


def encode_in_seconds(event: Event) -> _wire.EventParts:
    compaction = event.actions.compaction if event.actions else None
    if compaction is None and _is_in_calendar(event.timestamp):
        return encode_event(event)
    event = event.model_copy(update={"timestamp": _in_seconds(event.timestamp)})
    if compaction is not None:
        # ADK compares this range with the events' timestamps.
        start, end = _in_seconds(compaction.start_timestamp), _in_seconds(compaction.end_timestamp)
        compaction = compaction.model_copy(update={"start_timestamp": start, "end_timestamp": end})
        event.actions = event.actions.model_copy(update={"compaction": compaction})
    return encode_event(event)


def _encode_exactly(event: Event) -> _wire.EventParts:
    text, delta, payload = encode_event(event)
    if math.isfinite(event.timestamp) and not _is_in_calendar(event.timestamp):
        # This field tells the store that the timestamp really is in seconds.
        seconds = max(-_MOST_SECONDS, min(math.floor(event.timestamp), _MOST_SECONDS))
        text = b'%b,"sessiondb_nanos":"%d"}' % (text.removesuffix(b"}"), seconds * 10**9)
    return text, delta, payload


def encoder_for(session: Session) -> Callable[[Event], _wire.EventParts]:
    return _encode_exactly if marker_of(session) else encode_in_seconds
