"""Durable teams of AI agents, driven from Jupyter cells. Start with `teamnb.room(name)`."""

from teamnb.agents.code import tool
from teamnb.agents.functions import Turn
from teamnb.api.agent import Agent, Member
from teamnb.api.batch import Batch
from teamnb.api.hub import Hub, default_hub, join, room
from teamnb.api.invitation import Invitation
from teamnb.api.message import Message
from teamnb.api.outcome import Outcome
from teamnb.api.request import Request
from teamnb.api.room import Room
from teamnb.api.task import Task
from teamnb.api.transcripts import read_transcript
from teamnb.domain.budget import Budget
from teamnb.domain.errors import NeedsHelp, TeamError, TemporaryError
from teamnb.domain.settings import Settings
from teamnb.magics import load_ipython_extension as load_ipython_extension
from teamnb.magics import register_if_in_ipython as _register_magics
lazy from teamnb.agents.outside.kinds import acp, deepseek_harness, mcp_client
lazy from teamnb.experiments import trials
lazy from teamnb.exports.loading import load

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "Batch",
    "Budget",
    "Hub",
    "Invitation",
    "Member",
    "Message",
    "NeedsHelp",
    "Outcome",
    "Request",
    "Room",
    "Settings",
    "Task",
    "TeamError",
    "TemporaryError",
    "Turn",
    "acp",
    "deepseek_harness",
    "default_hub",
    "join",
    "load",
    "mcp_client",
    "read_transcript",
    "room",
    "tool",
    "trials",
]

_register_magics()
