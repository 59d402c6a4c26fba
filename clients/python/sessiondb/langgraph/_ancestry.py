"""Works out which ancestors a checkpoint needs for its state.

A checkpoint has no value for a `DeltaChannel`. LangGraph rebuilds it from the ancestors' writes, back to
an ancestor that has a value. It does the same for any channel with a reducer that has a version and no value.
"""

from collections.abc import Iterable
from typing import NamedTuple

from langgraph.checkpoint.base import ChannelVersions, CheckpointMetadata
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._native import FoundCheckpoint
from . import _metadata


class Summary(NamedTuple):
    """What is needed to decide whether a checkpoint may be removed."""

    id: str
    parent_id: str | None
    metadata: CheckpointMetadata
    versions: ChannelVersions
    empty_channels: set[str]
    """The channels that have a version and no value."""


def _summarize(serde: SerializerProtocol, found: FoundCheckpoint) -> Summary:
    checkpoint = serde.loads_typed(found.checkpoint)
    versions = checkpoint["channel_versions"]
    empty_channels = versions.keys() - checkpoint.get("channel_values", found.channels)
    return Summary(found.id, found.parent_id, _metadata.load(serde, found.metadata), versions, empty_channels)


class Ancestry:
    """The checkpoints of one namespace."""

    def __init__(self, serde: SerializerProtocol, checkpoints: list[FoundCheckpoint]) -> None:
        """Raises if the serializer cannot read them."""
        self.checkpoints = {found.id: _summarize(serde, found) for found in checkpoints}
        self._rebuilt_channels: set[str] = set()
        """The channels that LangGraph rebuilds from the writes of ancestors."""
        for summary in self.checkpoints.values():
            self._rebuilt_channels |= _metadata.delta_channels(summary.metadata)
            self._rebuilt_channels |= self._dropped_channels(summary)

    def _dropped_channels(self, summary: Summary) -> set[str]:
        """Returns the channels that lost their value and kept their version.

        That happens when a graph without those channels runs. A channel that is cleared on purpose, such
        as a node's trigger, gets a new version.
        """
        if summary.parent_id not in self.checkpoints:
            return set()
        parent = self.checkpoints[summary.parent_id]
        emptied = summary.empty_channels - parent.empty_channels
        return {channel for channel in emptied if parent.versions.get(channel) == summary.versions[channel]}

    def with_ancestors(self, ids: Iterable[str]) -> set[str]:
        """Returns these ids, and those of all the ancestors that are needed to rebuild their state."""
        kept: set[str] = set()
        for id in ids:
            while id not in kept:
                kept.add(id)
                summary = self.checkpoints[id]
                if summary.empty_channels & self._rebuilt_channels and summary.parent_id in self.checkpoints:
                    id = summary.parent_id
        return kept
