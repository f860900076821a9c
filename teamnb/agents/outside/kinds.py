"""What `run=` takes for an outside agent. Nothing heavy is imported until one of them has work."""

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from teamnb.agents import threads
from teamnb.agents.code import Outside
from teamnb.domain import secrets
from teamnb.domain.errors import InvalidError, SetupError
from teamnb.domain.extras import require_extra
from teamnb.domain.fingerprints import MCP_CLIENT
from teamnb.domain.records import Claim, Ending
lazy from teamnb.agents.outside import acp_agent, harness, program
lazy from teamnb.agents.scene import Stage


async def _load(module: str) -> None:
    """The first import takes seconds, in which the loop has to go on with other runs and with a stop."""
    await threads.in_thread(lambda: import_module(f"{__package__}.{module}"))


@dataclass(frozen=True, repr=False)
class Acp(Outside):
    command: tuple[str, ...]
    env: dict[str, str] = field(hash=False)

    @property
    def identity(self) -> tuple[object, ...]:
        return ("acp", *self.command)

    async def perform(self, stage: Stage, claim: Claim) -> Ending | None:
        await _load("acp_agent")
        return await program.perform(stage, claim, self, acp_agent.AcpAgent)

    def __repr__(self) -> str:
        return f"<ACP agent {Path(self.command[0]).name}>"  # Its arguments could hold a key.


@dataclass(frozen=True, repr=False)
class Harness(Outside):
    model: str
    reasoning: str | None
    max_tokens: int | None
    patches: tuple[str, ...]
    env: dict[str, str] = field(hash=False)

    @property
    def identity(self) -> tuple[object, ...]:
        return ("dsh", self.model, self.env.get("DEEPSEEK_BASE_URL"), self.reasoning, self.max_tokens, *self.patches)

    async def perform(self, stage: Stage, claim: Claim) -> Ending | None:
        await _load("harness")
        return await program.perform(stage, claim, self, harness.HarnessAgent)

    def __repr__(self) -> str:
        return f"<DeepSeek Harness on {self.model}>"


class McpClient(Outside):
    identity = (MCP_CLIENT,)
    runs_here = False

    async def perform(self, stage: Stage, claim: Claim) -> Ending | None:
        raise SetupError(f"{claim.member.name!r} takes its work over MCP. Serve it with `teamnb mcp`.")

    def __repr__(self) -> str:
        return "<MCP client>"


def acp(command: str | Sequence[str | os.PathLike[str]], *, env: Mapping[str, str] | None = None) -> Outside:
    """A member that is any program speaking the Agent Client Protocol: `room.add("coder", run=teamnb.acp(...))`.

    It starts in the member's workspace when there is work. What it asks permission for, and the member's
    `permission=` does not allow, waits in `room.requests()`. It is not sandboxed.

    Args:
        command: Such as `"gemini --acp"`, or a list of words. No shell is involved.
        env: Variables to give it, such as its key. Of your own, it gets only a few, such as PATH and HOME.
    """
    require_extra("mcp", "teamnb.acp", "acp", "mcp")
    try:
        words = shlex.split(command) if isinstance(command, str) else [os.fsdecode(each) for each in command]
    except (TypeError, ValueError) as error:
        raise InvalidError(f"The command cannot be read ({error}). Give a line of text or a list of words.") from None
    given = _variables(env)
    if not words:
        raise InvalidError('The command is empty. Give one such as "gemini --acp".')
    if (program := shutil.which(os.path.expanduser(words[0]), path=given.get("PATH"))) is None:
        raise SetupError(f"There is no program {words[0]!r}. Install it, or give its path.")
    return Acp((os.path.abspath(program), *words[1:]), given)


def deepseek_harness(
    model: str = "deepseek-v4-flash",
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    reasoning: str | None = None,
    max_tokens: int | None = None,
    patches: Iterable[str | os.PathLike[str]] = (),
    env: Mapping[str, str] | None = None,
) -> Outside:
    """A member that is a DeepSeek Harness conversation: `room.add("analyst", run=teamnb.deepseek_harness())`.

    Its own shell, file tools and telemetry are off. It gets the room's tools, and `read_file`, `write_file` and
    `run_python` under the member's `permission=`.

    Args:
        model: The name that DeepSeek knows the model by.
        base_url: Another server that speaks Anthropic's Messages format, without `/v1`.
        api_key: Kept in memory only. Unset, and with no `base_url`, it is `DEEPSEEK_API_KEY`.
        reasoning: An effort that the Harness knows, such as `"off"` or `"high"`.
        max_tokens: The most that one answer may have.
        patches: Harness patch files, applied last. A tool that they turn on is outside `permission=`.
        env: More variables to give it. Of your own, it gets only a few, such as PATH and HOME.
    """
    require_extra("dsh", "teamnb.deepseek_harness", "deepseek_harness", "mcp")
    if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
        raise InvalidError(f"max_tokens={max_tokens!r}: give a whole number, 1 or more.")
    files = [Path(each).resolve() for each in ([patches] if isinstance(patches, str | os.PathLike) else patches)]
    if missing := [each for each in files if not each.is_file()]:
        raise InvalidError(f"There is no patch file {str(missing[0])!r}.")
    chosen = {"DEEPSEEK_BASE_URL": base_url, "DEEPSEEK_API_KEY": api_key}
    given = _variables(env) | _variables({name: value for name, value in chosen.items() if value})
    # A key from the environment goes only to the server that the environment names.
    if "DEEPSEEK_BASE_URL" in given:
        given = {"DEEPSEEK_API_KEY": "not-needed"} | given
    else:
        given = {name: os.environ[name] for name in chosen if os.environ.get(name)} | given
    if "DEEPSEEK_API_KEY" not in given:
        raise SetupError("DeepSeek Harness has no key. Set DEEPSEEK_API_KEY, or give api_key=.")
    return Harness(model, reasoning, max_tokens, tuple(map(str, files)), given)


def mcp_client() -> Outside:
    """A member that you start yourself, and that fetches its work from `teamnb mcp --as NAME`.

    `room.add("coder", run=teamnb.mcp_client())` makes the place. It is offline until a client takes it.
    """
    return McpClient()


def _variables(env: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(env, Mapping | None) or not all(
        isinstance(each, str) for pair in (env or {}).items() for each in pair
    ):
        raise InvalidError('env= takes names and values, all as text: env={"GEMINI_API_KEY": key}.')
    secrets.remember_environment(env or {})
    return dict(env or {})
