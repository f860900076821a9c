"""What the small model is asked at each step: one thing at a time.

It never reports unprompted, and fills in a plan badly, but it picks well among a few tools. So it works with its own
tools only, a leader gets one tool for each member, and the report is a form that comes after the answer.
"""

import json
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from teamnb.agents.history import response_of
from teamnb.agents.requesting import Prompt
from teamnb.agents.scene import Halt
from teamnb.agents.small import grammar, view
from teamnb.domain.records import Entry, MemberRow
from teamnb.operations.channel import Channel
from teamnb.operations.small import small_footing

CLOSING = "Now call task_report."
CLOSING_WITH_OUTPUT = "Now give the result as JSON."

# Given a name or a part to play, it sometimes refuses the task.
_WORKER = "You are a helpful assistant."
_LEADER = "You lead a team. Ask its members."
_QUESTION = {"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]}
_NO_TEAM = (
    "The embedded model can lead only members that are already there. Add them with room.add(...) and retry the "
    "task, or give the leader a larger model."
)


def instructions(member: MemberRow, leader: bool) -> str:
    own = member.spec.instructions if member.spec else ""
    return " ".join(filter(None, [_LEADER if leader else _WORKER, own]))


def next_prompt(channel: Channel, usual: Prompt, entries: list[Entry], output: grammar.Schema | None) -> Prompt:
    """The prompt for the next step, given the one that any other model would get and this task's entries."""
    offered = [tool.name for tool in usual.tools]
    footing = channel.call(small_footing, "task_assign" in offered)
    tools = [tool for tool in usual.tools if tool.name not in ("task_assign", "task_report")]
    prompt = replace(usual, plain=True)
    if "task_assign" in offered:
        members = {tool: name for name in footing.colleagues if (tool := view.tool_for(name)) not in offered}
        tools += [_member_tool(tool, footing.colleagues[name] or f"Ask {name}.") for tool, name in members.items()]
        prompt = replace(prompt, read=lambda response: _as_plan(response, members, footing.assigned))
        if not tools and "task_report" in offered:
            raise Halt("needs_help", _NO_TEAM)
    prompt = replace(prompt, tools=[] if _repeats_itself(entries) else tools)
    if entries and entries[-1].data.get("closing"):
        prompt = replace(prompt, purpose="closing")
        if footing.fell_short:
            # It would call anything a success, a made-up answer included.
            return grammar.reporting(prompt, grammar.form_for(None, ("needs_help",)))
        return grammar.reporting(prompt, grammar.form_for(output))
    if output and not tools:
        form = grammar.form_for(output)
        told = f"{prompt.instructions}\n\nAnswer in JSON, by this schema:\n{json.dumps(form, ensure_ascii=False)}"
        return grammar.reporting(replace(prompt, instructions=told), form)
    return prompt


def fell_short(channel: Channel) -> bool:
    """Whether a tool or a member failed it, so that no answer of its can stand."""
    return channel.call(small_footing, False).fell_short


def _member_tool(name: str, about: str) -> ToolDefinition:
    return ToolDefinition(name=name, description=about, parameters_json_schema=_QUESTION, strict=False)


def _as_plan(response: ModelResponse, members: dict[str, str], assigned: int) -> ModelResponse:
    """Calls of members, as the one `task_assign` that they amount to."""
    asked = [call for call in response.tool_calls if call.tool_name in members]
    if not asked:
        return response
    distinct = dict.fromkeys((members[call.tool_name], str(call.args_as_dict().get("question", ""))) for call in asked)
    steps = [
        {"key": f"step {number}", "text": text, "to": name}
        for number, (name, text) in enumerate(distinct, assigned + 1)
    ]
    plan = ToolCallPart("task_assign", json.dumps({"tasks": steps}, ensure_ascii=False))
    return replace(response, parts=[*(part for part in response.parts if part not in asked), plan])


def _repeats_itself(entries: list[Entry]) -> bool:
    """At temperature 0, a model that has made the same calls twice running goes on making them."""
    turns = [
        [(call.tool_name, call.args) for call in response_of(entry).tool_calls]
        for entry in view.plain(entries)
        if entry.role == "assistant"
    ]
    return len(turns) > 1 and bool(turns[-1]) and turns[-1] == turns[-2]
