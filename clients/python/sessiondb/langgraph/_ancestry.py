"""Works out which ancestors and values a checkpoint needs for its state.

A checkpoint has no value for a `DeltaChannel`. LangGraph rebuilds it from the ancestors' writes, back to
an ancestor that has a value. It does the same for any channel with a reducer that has a version and no value.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from langgraph.checkpoint.base import ChannelVersions, CheckpointMetadata

from .. import _wire
from . import _layout, _metadata
from ._checkpoints import Checkpoints


class Summary(NamedTuple):
    """What upkeep needs to know of a checkpoint."""

    parent_id: str | None
    metadata: CheckpointMetadata
    versions: ChannelVersions
    empty_channels: set[str]
    """The channels that have a version and no value."""
    events: list[_wire.RawEvent]
    """Its own event, and those of its values and their pieces."""


class Ancestry:
    """The checkpoints of one namespace."""

    def __init__(self, store: Checkpoints) -> None:
        self.checkpoints: dict[str, Summary] = {}
        self._store = store
        self._contents = _layout.Contents()
        self._events: dict[str, _wire.RawEvent] = {}
        self._rebuilt_channels: set[str] = set()

    def add(self, raw: _wire.RawSession) -> None:
        """Takes in the events that follow those added so far. Raises if the serializer cannot read them."""
        self._contents.add(raw)
        self._events.update((event[1], event) for event in raw[6])
        added = dict(self._summarize(event) for event in raw[6] if _layout.is_checkpoint(event))
        self.checkpoints.update(added)
        for summary in added.values():
            self._rebuilt_channels |= _metadata.delta_channels(summary.metadata) | self._left_out(summary)

    def _summarize(self, event: _wire.RawEvent) -> tuple[str, Summary]:
        stored = _layout.stored_in(event)
        values = self._contents.values_of(stored)
        versions = self._store.load(stored.checkpoint)["channel_versions"]
        used_ids = [*stored.value_ids, *(id for value in values for id in value.piece_ids)]
        return stored.id, Summary(
            stored.parent_id,
            _metadata.load(self._store.serde, stored.metadata),
            versions,
            versions.keys() - {value.channel for value in values},
            [event, *(self._events[id] for id in used_ids if id in self._events)],
        )

    def _left_out(self, summary: Summary) -> set[str]:
        """The channels that lost their value with no new version, as when a graph without them has run.

        A channel that is cleared, such as a node's trigger, gets a new version.
        """
        if summary.parent_id not in self.checkpoints:
            return set()
        parent = self.checkpoints[summary.parent_id]
        emptied = summary.empty_channels - parent.empty_channels
        return {channel for channel in emptied if parent.versions.get(channel) == summary.versions[channel]}

    def with_ancestors(self, ids: Iterable[str]) -> set[str]:
        """These checkpoints, and the ancestors without which the state of any that is kept would change."""
        kept: set[str] = set()
        for id in ids:
            while id not in kept:
                kept.add(id)
                summary = self.checkpoints[id]
                if summary.empty_channels & self._rebuilt_channels and summary.parent_id in self.checkpoints:
                    id = summary.parent_id
        return kept

    def events_of(self, ids: Iterable[str]) -> list[_wire.RawEvent]:
        """The events that hold these checkpoints, in the order in which they were appended."""
        by_position = {event[0]: event for id in ids for event in self.checkpoints[id].events}
        return [by_position[position] for position in sorted(by_position)]
