"""What a member's permission makes of a call that an outside agent asks leave for."""

from teamnb.agents import workspace
from teamnb.agents.outside.conversation import Step
from teamnb.agents.toolbox import Needs
from teamnb.domain.errors import NotAllowedError
from teamnb.operations.toolcalls import Gate


def gate_for(step: Step, needs: Needs) -> Gate | None:
    """None if it is refused outright. A call that names no file, or one outside the workspace, counts as code."""
    assert needs.claim.member.spec
    like = step.like if step.paths and all(_is_inside(path, needs) for path in step.paths) else "run_python"
    if {like, step.like}.intersection(needs.claim.member.spec.denied_tools):
        return None
    return workspace.offer(like, needs).gate


def _is_inside(path: str, needs: Needs) -> bool:
    home = needs.stage.channel.store.home
    try:
        workspace.inside(workspace.folder_of(home, needs.claim.member), path, home)
    except NotAllowedError, ValueError:
        return False
    return not path.startswith("~") and "://" not in path
