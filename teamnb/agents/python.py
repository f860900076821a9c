"""The `run_python` tool, and how a DataFrame that it makes becomes a task's result."""

import keyword
from typing import Any

from teamnb.agents import threads, workspace
from teamnb.agents.contracts import Contract
from teamnb.agents.kernel import RESULT
from teamnb.domain import values
from teamnb.domain.previews import excerpt
from teamnb.domain.records import Claim
from teamnb.domain.tags import TAG
from teamnb.operations import kernels, toolcalls
from teamnb.operations.channel import Channel
lazy from teamnb.agents.dispatching import Shown
lazy from teamnb.agents.kernel.output import Output
lazy from teamnb.agents.kernel.process import Kernel
lazy from teamnb.agents.toolbox import Needs

_TOOL = "run_python"
_HOW_TO_REPORT = f'call task_report with result="{RESULT}"'


def run_python(_: object, code: str) -> None:
    """Run Python in your own kernel."""


async def invoke(needs: Needs, arguments: dict[str, Any]) -> Shown:
    claim, kernel, notes = needs.claim, await _kernel(needs), []
    async with kernel.turn:
        if not kernel.alive:
            await kernel.start()
            if needs.stage.channel_for(claim).call(kernels.code_has_run):
                notes.append("[This is a new kernel: the variables of earlier calls are gone.]")
        if claim.task.kind == "task" and kernel.task != claim.task.id:
            kernel.load(claim.task.id, claim.inputs, _input_names(claim), claim.results)
            if variables := _variables(claim):
                notes.append(f"[Loaded for this task: {variables}]")
        output = await kernel.execute(arguments["code"], needs.stage.channel.store.settings.python_timeout)
    record = await threads.in_thread(output.record)
    notes += await _keep_result(needs, output, record)
    words = output.in_words(needs.limit - sum(len(note) + 1 for note in notes))
    return Shown("\n".join([*notes, words or "It ran, and printed nothing."]), record, failed=bool(output.error))


async def _kernel(needs: Needs) -> Kernel:
    member, contexts = needs.claim.member, needs.stage.contexts
    assert member.spec
    # Where code needs approval, a module that the agent wrote must not come in with an approved `import`.
    setup = (workspace.folder_of(needs.stage.channel.store.home, member), member.spec.permission == "full")
    for name, child in list(needs.context.children.items()):
        if isinstance(child, Kernel) and name != setup:
            contexts.release(needs.context, name)
    return await contexts.child(needs, setup, lambda: Kernel(*setup))


def _input_names(claim: Claim) -> list[str]:
    """The keys of a dict of inputs that can be variables."""
    node = values.parse(claim.inputs or "null")
    if not isinstance(node, dict) or node.get(TAG, "dict") != "dict":
        return []
    keys = [key for key, _ in node["value"]] if TAG in node else node
    return [key for key in keys if isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)]


def _variables(claim: Claim) -> str:
    names = ["inputs"] * bool(claim.inputs) + ["results (a list, in the order given)"] * bool(claim.results)
    return excerpt(", ".join([*_input_names(claim), *names]), 300)


def _wants_frame(contract: Contract) -> bool:
    return contract.stored is not None and contract.schema is None


async def _keep_result(needs: Needs, output: Output, record: dict[str, Any]) -> list[str]:
    """Put a changed result variable in the call's record, where it outlasts the kernel, and say so."""
    contract, most = needs.stage.outfit.contract(needs.claim), needs.stage.channel.store.settings.max_result_chars
    stored = output.result
    if stored is None or needs.claim.task.kind != "task" or (contract.stored and not _wants_frame(contract)):
        return []
    record[RESULT] = None
    if len(stored) > most:
        return [f"[`{RESULT}` is too large to report: {len(stored):,} characters, and max_result_chars is {most:,}.]"]
    if not stored:
        return []
    frame = record[RESULT] = await threads.in_thread(lambda: values.decode(stored))
    return [f"[`{RESULT}` is saved: {len(frame):,} rows. To make that table your answer, {_HOW_TO_REPORT}.]"]


def briefing(needs: Needs) -> str:
    """What a task's opening says about the kernel: nothing, unless the prompt alone cannot do the job."""
    claim, spec = needs.claim, needs.claim.member.spec
    assert spec
    given = [each for each in (claim.inputs, *claim.results) if each]
    if not (given or claim.output) or _TOOL in spec.denied_tools or (needs.small and _TOOL not in spec.tools):
        return ""
    if _TOOL in needs.stage.outfit.code(claim.member).offers:
        return ""
    lines = []
    if sum(map(len, given)) > needs.limit or any(f'"{TAG}":"frame"' in each for each in given):
        lines.append(f"In {_TOOL}, these variables hold the whole values: {_variables(claim)}.")
    if _wants_frame(needs.stage.outfit.contract(claim)):
        lines.append(f"Answer with a table: assign a DataFrame to `{RESULT}` in {_TOOL}, then {_HOW_TO_REPORT}.")
    return "\n".join(lines)


def reported(channel: Channel, contract: Contract, result: Any) -> Any:
    """The task's saved DataFrame, if that is what the model's report means. Otherwise the report as it is."""
    if not isinstance(result, str | None):
        return result
    said = (result or "").strip("` \n")
    if _wants_frame(contract):
        means_frame = not said.removeprefix("json").lstrip().startswith("[")
    else:
        # Models use this name for all sorts of things, so with no `output=` only naming it counts.
        means_frame = said == RESULT and not contract.stored
    if means_frame:
        for tool, _, stored in reversed(channel.call(toolcalls.tool_history)):
            if tool == _TOOL and isinstance(node := values.parse(stored), dict) and RESULT in node:
                return result if node[RESULT] is None else values.decode(stored)[RESULT]
    return result
