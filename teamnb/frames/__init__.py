"""A room's records, or a hub's, as DataFrames."""

from teamnb.frames.reading import HubFrames, RoomFrames, story

__all__ = ["HubFrames", "RoomFrames", "story"]
