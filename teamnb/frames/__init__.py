"""A room's records, or a hub's, as DataFrames."""

import pandas as pd

from teamnb.frames.records import Records
from teamnb.operations.channel import Channel

RoomFrames = HubFrames = Records


def story(channel: Channel, task: int) -> pd.DataFrame:
    return Records(channel).events(task=task)
