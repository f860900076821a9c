"""The operations that are tools over MCP, and who is offered which."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from teamnb.domain import names
from teamnb.domain.errors import NotAllowedError
from teamnb.domain.records import Actor, plain
from teamnb.operations import departures, guide, membership, messages, plans, requests, rows, runs, teams, tools, wire
from teamnb.operations.declare import OPERATIONS, Access, allowed, authorise, operation
from teamnb.store.transaction import Tx

_PAGE = 20


@operation(Access.SPEAK)
def question_open(tx: Tx, text: str, to: str | None = None) -> int:
    """Ask a member, or else the room's owner. The answer comes later."""
    return messages.question_put(tx, to or rows.member(tx, rows.room(tx).owner).name, text)


# These create or copy model members, or need a model's loop.
_FOR_MODELS = (
    guide.guide_read, plans.task_wait, teams.room_read, teams.room_list, teams.room_create,
    teams.member_add, teams.member_attach, teams.member_update, teams.team_propose,
)  # fmt: skip
_FOR_PEOPLE: list[Callable[..., Any]] = [
    membership.membership_read, departures.room_leave, membership.room_archive, membership.room_destroy,
    requests.request_list, requests.request_answer, requests.request_approve, requests.request_deny,
]  # fmt: skip
TOOLS: dict[str, Callable[..., Any]] = {"question_ask": question_open} | {
    each.__name__: each for each in (*tools.TOOLS.values(), *_FOR_PEOPLE) if each not in _FOR_MODELS
}


def tool_named(name: str) -> Callable[..., Any]:
    return TOOLS[names.one_of(name, tuple(TOOLS), "tool")]


def _act_as(tx: Tx, agent: int) -> None:
    member = rows.member(tx, agent)
    if member.room != tx.actor.room or not runs.is_kept(tx, agent):
        raise NotAllowedError(f"Member {agent} is not an agent of yours.")
    tx.actor = Actor(member.room, agent)


@operation(Access.ANYONE, writes=False)
def tools_offered(tx: Tx, agent: int | None = None) -> list[str]:
    """The tools that the role of the caller, or of an agent of theirs, allows."""
    if agent:
        _act_as(tx, agent)
    member = rows.caller(tx)
    left_out = {*member.spec.denied_tools, *(each.__name__ for each in _FOR_PEOPLE)} if member.spec else set()
    # A client asks for its tools once, so they depend neither on admission nor on the authority of one run.
    seated = member._replace(agent=None, state="active" if member.state == "pending" else member.state)
    return [name for name in TOOLS if name not in left_out and allowed(tx, seated, OPERATIONS[TOOLS[name]].access)]


@operation(Access.HOLDER)
def agent_operate(tx: Tx, agent: int, tool: str, arguments: dict[str, Any]) -> str:
    """Use a tool as an agent of the caller's that is between runs. Returns the result as JSON."""
    caller, function = tx.actor, tool_named(tool)
    _act_as(tx, agent)
    spec = rows.caller(tx).spec
    if spec and tool in spec.denied_tools:
        raise NotAllowedError(f"{tool} is among the denied_tools of {rows.caller(tx).name!r}.")
    parsed = wire.form_of(function).read_arguments(arguments)
    authorise(tx, OPERATIONS[function])
    result = function(tx, **parsed)
    tx.actor = caller
    return json.dumps(plain(result))


class Mail(NamedTuple):
    messages: list[messages.MessageRow]
    questions: list[requests.RequestRow]


@operation(Access.READ, when_closed=True)
def mail_take(tx: Tx) -> Mail:
    """A person's oldest unread messages, which now count as read, and the questions that wait for their answer."""
    unread = "room = ?1 AND id > (SELECT read FROM marks WHERE member = ?2) AND sender != ?2 ORDER BY id LIMIT ?3"
    found = messages.read(tx, unread, tx.actor.room, tx.actor.member, _PAGE)
    if found:
        messages.unread_clear(tx, found[-1].id)
    return Mail(found, [each for each in requests.request_list(tx) if each.to == rows.caller(tx).name])
