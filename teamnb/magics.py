"""`%team` and `%%say`. Importing teamnb in IPython registers them."""

import argparse
import re
import shlex
from typing import Any, NoReturn

lazy from IPython.core.magic import no_var_expand

from teamnb.api.hub import default_hub
from teamnb.api.inside import seat_of
from teamnb.api.message import Message
from teamnb.api.notices import ipython, without_traceback
from teamnb.api.room import Room
from teamnb.domain import names
from teamnb.domain.errors import InvalidError, NotFoundError, TeamError
lazy from teamnb import commands

_ROOM_OPTION = re.compile(r"""\s*--room(?:=|\s+)("[^"]*"|'[^']*'|\S+)""")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidError(f"%%say: {message}. Write: %%say [MEMBER ...] [--room ROOM] [--attach FILE] [--wait]")


class Magics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        # The room that a command last opened, and what the variable `room` was at that time.
        self._opened: tuple[Room, object] | None = None

    def team(self, line: str) -> None:
        """Run a slash command: `%team status`, `%team --room "Release Lab" stop`. `%team help` lists them all.

        Without `--room` (a name or a variable), it acts on the room that `%team create` or `join` last opened, or on
        the variable `room`, whichever came later; or else on the only room there is.
        """
        option = _ROOM_OPTION.match(line)
        command, name = (line[option.end() :], option[1].strip("\"'")) if option else (line, None)
        room = self._room(name) if name or commands.needs_room(command) else self._current()
        reply = commands.run(command, room)
        if reply.room:
            self._opened = reply.room, self._shell.user_ns.get("room")
        print(reply)

    def say(self, line: str, cell: str) -> Message | None:
        """Send the cell's text: `%%say`, `%%say writer reviewer`, `%%say --room "Release Lab" --attach a.csv --wait`.

        With no member named, it goes where `room.say` would send it. `--wait` waits for the replies, and prints
        them. The room is chosen as for `%team`.
        """
        parser = _Parser(add_help=False)
        parser.add_argument("to", nargs="*")
        parser.add_argument("--room")
        parser.add_argument("--attach", action="append", default=[])
        parser.add_argument("--wait", action="store_true")
        try:
            words = shlex.split(line)
        except ValueError as error:
            parser.error(str(error))
        given = parser.parse_intermixed_args(words)
        message = self._room(given.room).say(cell.strip("\n"), to=given.to or None, attach=given.attach)
        if not given.wait:
            return message
        print("\n\n".join(f"{reply.sender}: {reply.text}" for reply in message.replies()))
        return None

    def _current(self) -> Room | None:
        variable = self._shell.user_ns.get("room")
        if self._opened and self._opened[1] is variable:
            return self._opened[0]
        return variable if isinstance(variable, Room) else self._opened and self._opened[0]

    def _room(self, name: str | None) -> Room:
        chosen = self._shell.user_ns.get(name) if name else self._current()
        if isinstance(chosen, Room):
            return chosen
        rooms = self._rooms_in_reach(name)
        found = [room for title, room in rooms.items() if not name or names.fold(title) == names.fold(name)]
        if len(found) == 1:
            return found[0]
        if not rooms:
            raise NotFoundError("There is no room yet. Make one with `%team create NAME`, or teamnb.room(name).")
        problem = f"No room {name!r}." if name else "Say which room, with --room."
        raise NotFoundError(f"{problem} {names.suggestion(name or '', rooms, 'Rooms')}")

    def _rooms_in_reach(self, name: str | None) -> dict[str, Room]:
        """The rooms in variables, and if they do not settle it, those of their hub or of the default one."""
        held = [each for each in self._shell.user_ns.values() if isinstance(each, Room)]
        held = [room for room in (*held, self._current()) if room and not seat_of(room).engine.store.closed]
        rooms = {room.name: room for room in held}
        if rooms and not name:
            return rooms
        return {room.name: room for room in (seat_of(held[-1]).engine.hub if held else default_hub()).rooms()} | rooms


def _magic(method: Any) -> Any:
    def call(*arguments: str) -> Any:
        try:
            return method(*arguments)
        except TeamError as error:
            without_traceback(error, f"{type(error).__name__}: {error}")
            raise

    call.__doc__ = method.__doc__
    # Braces and dollar signs in a command are text.
    return no_var_expand(call)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext teamnb` calls."""
    magics = Magics(shell)
    shell.register_magic_function(_magic(magics.team), "line", "team")
    shell.register_magic_function(_magic(magics.say), "cell", "say")


def register_if_in_ipython() -> None:
    if shell := ipython():
        load_ipython_extension(shell)
