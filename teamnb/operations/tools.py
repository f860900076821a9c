"""The operations that an agent can be given as tools. Their docstrings are what models are shown."""

from collections.abc import Callable
from typing import Any

from teamnb.operations import (
    departures,
    following,
    goals,
    guide,
    invitations,
    membership,
    messages,
    plans,
    requests,
    roles,
    rooms,
    tasks,
    teams,
)

TALKING: list[Callable[..., Any]] = [messages.message_send, teams.history_read, teams.room_list, guide.guide_read]
LEADING: list[Callable[..., Any]] = [
    plans.task_assign, plans.task_wait, plans.task_read, tasks.task_retry, tasks.task_cancel,
    teams.member_add, teams.member_attach, teams.member_update, departures.member_remove,
    teams.room_read, teams.room_create, rooms.room_close,
]  # fmt: skip
# An agent has these only if it is given them by name. Those that are the owner's wait for the owner's approval.
BY_NAME: list[Callable[..., Any]] = [
    following.status_read, following.room_sync, goals.goal_set, goals.goal_share, goals.goal_publish,
    membership.goal_close, membership.member_admit, membership.member_deny, membership.member_state,
    roles.role_list, roles.role_set, roles.role_propose, roles.role_approve, roles.role_deny, roles.role_update,
    invitations.invitation_create, invitations.invitation_list, invitations.invitation_revoke,
    requests.request_answer, departures.room_leave, membership.room_hand_over,
]  # fmt: skip
TOOLS = {each.__name__: each for each in (*TALKING, *LEADING, teams.team_propose, *BY_NAME)}
