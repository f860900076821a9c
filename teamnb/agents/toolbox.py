"""Which tools a run is offered: the member's own, and only those built-in ones that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from teamnb.agents import guide, offers
from teamnb.agents.live import LiveContext
from teamnb.agents.offers import Offer
from teamnb.agents.scene import Stage
from teamnb.domain import names
from teamnb.domain.records import Claim
from teamnb.operations import departures, messages, plans, rooms, tasks, teams
from teamnb.operations.contexts import Situation
from teamnb.operations.declare import Access, operation
from teamnb.operations.toolcalls import Gate
from teamnb.store.transaction import Tx


def task_report(
    _: object,
    outcome: Literal["completed", "needs_help", "temporary_failure", "progress"],
    result: Any = None,
) -> None:
    """Report on your task."""


def question_ask(_: object, text: str, to: str | None = None) -> None:
    """Ask a member, or else the person, and wait for the answer."""


@operation(Access.RUN)
def guide_read(tx: Tx) -> str:
    """Get the guide and all team tools."""
    tx.write("UPDATE marks SET guided = 1 WHERE member = ?", tx.actor.member)
    return guide.LONG_FORM


@operation(Access.RUN, writes=False)
def guide_was_read(tx: Tx) -> bool:
    return bool(tx.value("SELECT guided FROM marks WHERE member = ?", tx.actor.member))


_TALKING: list[Callable[..., Any]] = [messages.message_send, teams.history_read, teams.room_list, guide_read]
_LEADING: list[Callable[..., Any]] = [
    *(plans.task_assign, plans.task_wait, plans.task_read, tasks.task_retry, tasks.task_cancel),
    *(teams.member_add, teams.member_attach, teams.member_update, departures.member_remove),
    *(teams.room_read, teams.room_create, rooms.room_close),
]
_OPERATIONS = {each.__name__: each for each in (*_TALKING, *_LEADING, teams.team_propose)}
_WORKSPACE = ("read_file", "write_file", "run_python")
_IN_THIS_ROOM_ONLY = ("task_wait", "room_create", "room_list", "guide_read", "team_propose", "message_send")
BUILT_IN = (*_OPERATIONS, "question_ask", *_WORKSPACE)
# A user's own tool may take the name of any other built-in one.
RESERVED = ("task_report", "task_assign", "task_wait", "message_send", "question_ask")


def built_in_name(name: str) -> str:
    return names.one_of(name, BUILT_IN, "built-in tool")


def server_identity(server: Any) -> str:
    from teamnb.agents import servers

    return servers.identity(server)


@dataclass
class Needs:
    """What decides a run's tools."""

    stage: Stage
    claim: Claim
    context: LiveContext
    situation: Situation
    small: bool
    # The characters that a model may be shown of one value.
    limit: int


async def for_run(needs: Needs, result_schema: dict[str, Any] | None) -> dict[str, Offer]:
    claim, spec = needs.claim, needs.claim.member.spec
    assert spec
    code = needs.stage.outfit.code(claim.member)
    found = dict(code.offers)
    if code.servers:
        from teamnb.agents import servers

        found = await servers.offers_of(needs, code.servers) | found
    for name in (*_usual(needs), *spec.tools):
        if name in BUILT_IN and name not in found:
            found[name] = _built_in(name, needs)
    found = {name: offer for name, offer in found.items() if name not in spec.denied_tools}
    if claim.task.kind == "task":
        found["task_report"] = _report_offer(result_schema)
    return found


def _usual(needs: Needs) -> list[str]:
    situation, task, spec = needs.situation, needs.claim.task, needs.claim.member.spec
    assert spec
    if needs.small:
        # Its choices get worse with every tool, so anything else has to be asked for by name.
        files = ["read_file"] * bool(spec.workspace or situation.attachments) + ["write_file"] * bool(spec.workspace)
        return ["task_assign"] * situation.leads + files
    if task.isolated and not situation.leads:
        return list(_WORKSPACE)
    leads = situation.leads or situation.leads_elsewhere
    if situation.agents == 1 and not leads and not needs.stage.channel_for(needs.claim).call(guide_was_read):
        # An agent on its own seldom needs the rest, and would pay for them in every call.
        return [*_WORKSPACE, *["message_send"] * (task.kind != "task"), "guide_read"]
    operations = [*_TALKING, *_LEADING * leads, *[teams.team_propose] * situation.direct]
    return [*_WORKSPACE, *(each.__name__ for each in operations), "question_ask"]


def _built_in(name: str, needs: Needs) -> Offer:
    if name in _WORKSPACE:
        from teamnb.agents import workspace

        return workspace.offer(name, needs)
    if name == "question_ask":
        return offers.from_signature(question_ask)
    gate = Gate()
    if name == "team_propose" or (name == "task_assign" and needs.claim.task.review):
        gate = Gate("proposal", expires=name == "team_propose")
    offer = offers.from_operation(_OPERATIONS[name], gate)
    # A leader has `room` from the start: its tools cannot change in the run that creates one.
    if (
        (needs.situation.leads or needs.situation.leads_elsewhere)
        and not needs.small
        and name not in _IN_THIS_ROOM_ONLY
    ):
        offer = offers.with_properties(offer, room={"type": "string"})
    return offer


def _report_offer(result_schema: dict[str, Any] | None) -> Offer:
    offer = offers.from_signature(task_report)
    if result_schema is None:
        return offer
    result = dict(result_schema)
    definitions = {"$defs": result.pop("$defs")} if "$defs" in result else {}
    return offers.with_schema(
        offers.with_properties(offer, result=result), required=["outcome", "result"], **definitions
    )
