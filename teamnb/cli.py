"""The `teamnb` command."""

import runpy
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from teamnb import __version__
from teamnb.api.hub import default_hub, resolve_home
from teamnb.api.inside import engine_of
from teamnb.api.lookup import find_room, passive_hub
from teamnb.domain.errors import TeamError
from teamnb.domain.extras import require_extra
lazy from teamnb import commands
lazy from teamnb.dashboard import start, until_stopped
lazy from teamnb.demo import run as run_demo
lazy from teamnb.mcp import as_member, process

app = typer.Typer(
    help="Durable teams of AI agents. Slash commands work here too: teamnb /team-status --room NAME.",
    add_completion=False,
    no_args_is_help=True,
    # A traceback's locals could show a key.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Home = Annotated[Path | None, typer.Option(help="The home folder. Unset: TEAMNB_HOME, or else ./.teamnb.")]
RoomName = Annotated[str | None, typer.Option("--room", envvar="TEAMNB_ROOM", help="Needed if there are several.")]
As = Annotated[str | None, typer.Option("--as", envvar="TEAMNB_AS", help="The name you joined the room with.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"teamnb {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def demo() -> None:
    """Run three agents on the embedded model, with no key."""
    raise typer.Exit(0 if run_demo() else 1)


@app.command()
def rooms(home: Home = None) -> None:
    """List the rooms."""
    with passive_hub(home) as hub:
        for room in hub.rooms():
            status = room.status()
            tasks = ", ".join(f"{count:,} {state}" for state, count in status.tasks.items()) or "no tasks"
            print(
                f"{status.room}\t{'paused' if status.paused else status.state}\t{len(status.members)} members\t{tasks}"
            )


@app.command()
def export(room: str, path: Path, home: Home = None) -> None:
    """Write a room to a file, by suffix: .teamnb, .html, .md, .ipynb or .jsonl."""
    with passive_hub(home) as hub:
        find_room(hub, room).export(path)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="With 0, the port it had before, or else a free one.")] = 0,
    load: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="A Python file that adds members with tools. It gets `hub`."),
    ] = None,
    home: Home = None,
) -> None:
    """Run every room's work, and let members connect, until interrupted."""
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    with default_hub(home) as hub:
        for file in load or ():
            sys.path.insert(0, str(file.resolve().parent))
            # Under the name of a notebook's own module, so that its tasks keep their identity.
            runpy.run_path(str(file), {"hub": hub}, run_name="__main__")
        server = hub.serve(host, port)
        print(f"Serving {hub.home} at {server.url}. Make a letter with: teamnb /team-invite --room NAME", flush=True)
        while not stopped.wait(0.2):
            try:
                engine_of(hub).run_every_room()
            except TeamError as error:
                print(f"teamnb: {error}", file=sys.stderr, flush=True)
                stopped.wait(5)


@app.command()
def dashboard(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="With 0, a free one.")] = 0,
    prefix: Annotated[str, typer.Option(help="The path that a proxy serves it under.")] = "/",
    allow_remote: Annotated[bool, typer.Option("--allow-remote", help="Allow a --host that is not loopback.")] = False,
    token: Annotated[str | None, typer.Option(envvar="TEAMNB_DASHBOARD_TOKEN", help="Unset, a random one.")] = None,
    home: Home = None,
) -> None:
    """Show every room in a browser, until interrupted. It starts no run."""
    with start(home, host=host, port=port, prefix=prefix, allow_remote=allow_remote, token=token) as served:
        until_stopped(f"The rooms in {resolve_home(home)}: {served.url}\nA sample room: {served.url}&demo=1")


@app.command()
def mcp(
    as_: Annotated[str, typer.Option("--as", envvar="TEAMNB_AS", help="The member to act as: an agent or a person.")],
    room: RoomName = None,
    add: Annotated[bool, typer.Option("--add", help="Add the agent to the room if it is not there.")] = False,
    joined_as: Annotated[str | None, typer.Option(help="Whose agent it is, if you joined under several names.")] = None,
    patience: Annotated[float, typer.Option(help="Seconds a client with work in hand may call no tool.")] = 900,
    http: Annotated[bool, typer.Option("--http", help="Serve HTTP with a bearer token, not stdio.")] = False,
    host: Annotated[str, typer.Option(help="With --http, the address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="With --http, the port. With 0, a free one.")] = 0,
    allow_host: Annotated[list[str] | None, typer.Option(help="Another name that clients reach it by.")] = None,
    home: Home = None,
) -> None:
    """Offer a room's tools over MCP, acting as one member. It runs no other member's work."""
    require_extra("mcp", "teamnb mcp", "mcp")
    with passive_hub(home) as hub:
        member = as_member(hub, room, as_, joined_as, add, patience)
        if http:
            process.serve_http(hub.home, member, host, port, allow_host or [])
        else:
            process.serve_stdio(member)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def command(context: typer.Context, room: RoomName = None, as_: As = None, home: Home = None) -> None:
    """Run a slash command; /team-help lists them. It starts no run: a kernel or `teamnb serve` does the work."""
    word, *words = context.args or ["help"]
    word, _, line = word.partition(" ")
    found = commands.find(word)
    arguments = found.parse(line) if line else found.parse_words(words)
    if found.subject not in ("room", "hub"):
        print(commands.call(found, arguments))
        return
    with passive_hub(home, create=found.subject == "hub") as hub:
        print(commands.call(found, arguments, find_room(hub, room, as_) if found.subject == "room" else None, hub))


def main() -> None:
    arguments = sys.argv[1:]
    if arguments and arguments[0].startswith(("/", "team-")):
        arguments.insert(0, "command")
    try:
        app(arguments, prog_name="teamnb")
    except TeamError as error:
        sys.exit(f"teamnb: {error}")
