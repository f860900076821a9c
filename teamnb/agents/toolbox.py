"""Which tools a run is offered: the member's own, and only those built-in ones that it needs."""

from dataclasses import dataclass
from typing import Any, Literal

from teamnb.agents import offers
from teamnb.agents.live import LiveContext
from teamnb.agents.offers import Offer
from teamnb.agents.scene import Stage
from teamnb.domain import names
from teamnb.domain.records import Claim
from teamnb.operations import teams, tools
from teamnb.operations.contexts import Situation
from teamnb.operations.guide import guide_was_read
from teamnb.operations.toolcalls import Gate
lazy from teamnb.agents import servers, workspace


def task_report(
    _: object, outcome: Literal["completed", "needs_help", "temporary_failure", "progress"], result: Any = None
) -> None:
    """Report on your task."""


def question_ask(_: object, text: str, to: str | None = None) -> None:
    """Ask a member, or else the person, and wait for the answer."""


WORKSPACE = ("read_file", "write_file", "run_python")
_IN_THIS_ROOM_ONLY = ("task_wait", "room_create", "room_list", "guide_read", "team_propose", "message_send")
BUILT_IN = (*tools.TOOLS, "question_ask", *WORKSPACE)
# A user's own tool may take the name of any other built-in one.
RESERVED = ("task_report", "task_assign", "task_wait", "message_send", "question_ask")


def built_in_name(name: str) -> str:
    return names.one_of(name, BUILT_IN, "built-in tool")


def server_identity(server: Any) -> str:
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
        return list(WORKSPACE)
    leads = situation.leads or situation.leads_elsewhere
    if situation.agents == 1 and not leads and not needs.stage.channel_for(needs.claim).call(guide_was_read):
        # An agent on its own seldom needs the rest, and would pay for them in every call.
        return [*WORKSPACE, *["message_send"] * (task.kind != "task"), "guide_read"]
    operations = [*tools.TALKING, *tools.LEADING * leads, *[teams.team_propose] * situation.direct]
    return [*WORKSPACE, *(each.__name__ for each in operations), "question_ask"]


def _built_in(name: str, needs: Needs) -> Offer:
    if name in WORKSPACE:
        return workspace.offer(name, needs)
    if name == "question_ask":
        return offers.from_signature(question_ask)
    offer = offers.from_operation(tools.TOOLS[name], gate_of(name, needs.claim))
    # A leader has `room` from the start: its tools cannot change in the run that creates one.
    if (
        (needs.situation.leads or needs.situation.leads_elsewhere)
        and not needs.small
        and name not in _IN_THIS_ROOM_ONLY
    ):
        offer = offers.with_properties(offer, room={"type": "string"})
    return offer


def gate_of(name: str, claim: Claim) -> Gate:
    """What a call of a team tool waits for, whatever kind of agent makes it."""
    if name == "team_propose" or (name == "task_assign" and claim.task.review):
        return Gate("proposal", expires=name == "team_propose")
    return Gate()


def _report_offer(result_schema: dict[str, Any] | None) -> Offer:
    offer = offers.from_signature(task_report)
    if result_schema is None:
        return offer
    result = dict(result_schema)
    definitions = {"$defs": result.pop("$defs")} if "$defs" in result else {}
    return offers.with_schema(
        offers.with_properties(offer, result=result), required=["outcome", "result"], **definitions
    )
