"""Slash commands, as `room.command`, `%team`, the board's composer and the command line take them."""

from typing import Any

from teamnb.api.hub import Hub, default_hub
from teamnb.api.inside import seat_of
from teamnb.api.room import Room
from teamnb.commands import team
from teamnb.commands.parsing import Command
from teamnb.commands.team import Reply
from teamnb.domain import names
from teamnb.domain.errors import InvalidError, NotFoundError

__all__ = ["COMMANDS", "Command", "Reply", "call", "find", "needs_room", "run"]

_LONGEST = 1_000_000


def team_help(_: object, command: str | None = None) -> str:
    """List the commands, or explain one."""
    return "\n".join(f"{each.usage}\n    {each.help}" for each in ([find(command)] if command else COMMANDS))


COMMANDS = [Command("/" + each.__name__.replace("_", "-"), each) for each in (*team.ALL, team_help)]
_BY_NAME = {each.name: each for each in COMMANDS}


def find(word: str) -> Command:
    """A command, whatever its case, with or without its `/` and `team-`."""
    bare = word.strip().lower().removeprefix("/").replace("_", "-").removeprefix("team-")
    found = _BY_NAME.get(f"/{bare}") or _BY_NAME.get(f"/team-{bare}")
    if found is None:
        guess = names.suggestion(f"/team-{bare}", _BY_NAME, "Commands").partition("Commands:")[0]
        raise NotFoundError(f"No command {word[:60]!r}. {guess}/team-help lists them.")
    return found


def needs_room(line: str) -> bool:
    return find((line.split() or ["help"])[0]).subject == "room"


def run(line: str, room: Room | None = None, hub: Hub | None = None) -> Reply:
    """Run one command. Creating and joining need only a hub: the room's, or else the default one."""
    if not isinstance(line, str) or len(line) > _LONGEST:
        raise InvalidError(f"A command is a line of text, such as '/team-status', of at most {_LONGEST:,} characters.")
    word, rest = [*line.split(maxsplit=1), "", ""][:2]
    command = find(word or "help")
    return call(command, command.parse(rest), room, hub)


def call(command: Command, arguments: dict[str, Any], room: Room | None = None, hub: Hub | None = None) -> Reply:
    subject: object = room
    if command.subject == "hub":
        subject = hub or (seat_of(room).engine.hub if room else default_hub())
    elif command.subject == "room" and room is None:
        raise InvalidError(f"{command.name} needs a room. Open one with /team-create NAME.")
    answer = command.function(subject, **arguments)
    return answer if isinstance(answer, Reply) else Reply(answer)
