"""Slash commands and letters: reading what people type or paste, in a room and on the command line."""

import string
import sys
import textwrap
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import teamnb
from teamnb import cli, commands
from teamnb.domain import letters
from teamnb.domain.errors import InvalidError, NotFoundError

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
THE_21 = """create join status sync goal-set goal-share goal-close approve deny invite import publish role-set
    role-propose role-approve role-deny role-update state ask respond help""".split()  # noqa: SIM905


@pytest.fixture
def shell(monkeypatch, capsys):
    """Runs `teamnb ...` and returns what it printed, or else its error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["teamnb", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return exit.value.code or capsys.readouterr().out.strip()

    return run


@pytest.fixture(params=["room.command", "command line"])
def type_as(request, hub, parties, shell):
    """`type_as(name, line)` runs a command as the owner, as bob in the same home folder, or as carol elsewhere."""
    elsewhere, rooms = parties.machine("carol"), {}

    def in_a_room(name, line):
        reply = (
            rooms[name].command(line)
            if name in rooms
            else commands.run(line, hub=elsewhere if name == "carol" else hub)
        )
        rooms.setdefault(name, reply.room)
        return reply

    def in_a_shell(name, line):
        where = {"owner": [], "bob": ["--as", "bob"], "carol": ["--home", elsewhere.home]}[name]
        return shell(*line.split(), "--room", "Launch", *where)

    return in_a_room if request.param == "room.command" else in_a_shell


def test_all_21_commands_take_a_room_from_start_to_finish(hub, type_as):
    typed = set()

    def says(name, line, expected):
        typed.add(line.split()[0].removeprefix("/team-"))
        answer = type_as(name, line)
        assert expected in answer
        return answer

    says("owner", "/team-create Launch", "'Launch', which is active")
    says("owner", "/team-goal-set Ship the beta", "proposed, and the room is forming")
    says("owner", "/team-goal-share", "shared, and the room is active")
    token = says("owner", "/team-invite --token", "do not publish it").split()[-1]
    letter = says("owner", "/team-invite reviewer --name carol", "do not publish it").split()[-1]
    says("bob", f"/team-join {token} bob", "has yet to admit you")
    says("carol", f"/team-import {letter} carol", "as reviewer")
    hub.join(token, name="dan")
    says("owner", "/team-approve bob", "bob is admitted")
    says("owner", f"/team-approve {hub.room('Launch').requests()[0].id}", "is approved")
    says("owner", "/team-deny dan Not now", "dan is denied")
    says("bob", "/team-role-set reviewer", "bob has the role reviewer")
    says("carol", "/team-role-propose scribe Takes notes", "asks the owner")
    says("bob", "/team-role-propose jester", "asks the owner")
    says("owner", "/team-role-approve scribe", "approved")
    says("owner", "/team-role-deny jester", "denied")
    says("owner", "/team-role-update scribe Keeps the minutes", "updated")
    says("bob", "/team-state idle", "You are idle")
    question = says("bob", "/team-ask carol Which day?", "put to carol").split()[1]
    says("owner", "/team-status", "bob (reviewer, idle), carol (scribe, waiting)")
    says("carol", f"/team-respond {question} Friday, I think", "is answered")
    says("bob", "/team-sync", "text: Friday, I think")
    says("carol", "/team-publish achieved It is out", "The goal is achieved")
    says("owner", "/team-goal-close Well done", "closed, and the room is completed")
    for name in THE_21:
        says("owner", "/team-help", f"/team-{name}")
    assert typed == set(THE_21)


def test_the_other_commands(room):
    room.say("Hello")
    invitation = room.invite()
    assert "open letter" in room.command("/team-invitations")
    room.command(f"/team-revoke #{invitation.id}")
    assert invitation.state == "revoked"
    assert "observer (built in)" in room.command("/team-roles")
    for line, paused in (("/pause", True), ("/resume", False), ("/stop", True), ("/compact", False)):
        room.command(line)
        assert room.paused == paused
    room.command("/clear")
    assert room.history() == []
    with pytest.raises(InvalidError, match="Nothing was destroyed"):
        room.command("/team-destroy Lob")
    room.command("/team-destroy lab")
    assert room._seat.engine.hub.rooms() == []


def test_the_command_line_creates_nothing_and_says_what_is_missing(shell, home):
    assert "no teamnb home folder" in shell("/team-status")
    assert not home.exists()
    shell("/team-create", "One")
    assert shell("/team-status").startswith("One: active")
    shell("/team-create Two --goal 'Ship it'")
    assert "Say which room" in shell("/team-status")
    assert "Goal (proposed): Ship it" in shell("/team-status", "--room", "two")
    assert "No room 'Tree'" in shell("/team-status", "--room", "Tree")
    assert "Nobody joined 'One' as 'bob'" in shell("/team-status", "--room", "One", "--as", "bob")


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("/team-stauts", NotFoundError, "Did you mean '/team-status'"),
        ("/team-ask bob", InvalidError, "It needs QUESTION. Usage: /team-ask MEMBER QUESTION"),
        ("/team-ask 'bob Well?", InvalidError, "closing quote"),
        ("/team-respond first Yes", InvalidError, "must be a number"),
        (f"/team-respond {10**30} Yes", InvalidError, "must be a number"),
        ("/team-invite --hours nan", InvalidError, "hours"),
        ("/team-invite --forever", InvalidError, "no option --forever"),
        ("/team-status now", InvalidError, "more than it takes"),
        ("/team-publish finished", InvalidError, "kind of publication"),
    ],
)
def test_a_mistyped_command_says_how_to_put_it_right(room, line, error, words):
    with pytest.raises(error, match=words):
        room.command(line)


@seeded
@given(
    st.sampled_from(commands.COMMANDS),
    st.lists(st.sampled_from([*"'\" =#1\n\u201c\u2014", "--to", "--hours"]) | st.text()),
)
def test_any_line_is_parsed_or_refused_with_the_usage(command, pieces):
    for parse, given_ in ((command.parse, "".join(pieces)), (command.parse_words, pieces)):
        try:
            assert parse(given_).keys() <= {each.name for each in command.parameters}
        except InvalidError as error:
            assert str(error).endswith(command.usage)  # noqa: PT017


@seeded
@given(st.text(string.ascii_letters + " ", min_size=1), st.text(string.printable + "名é"))
def test_free_text_arrives_as_it_was_typed(name, text):
    text = f"Is it {text}?"
    assert commands.find("ask").parse(f'"{name}" {text}') == {"member": name, "question": text}
    assert commands.find("ask").parse_words([name, text]) == {"member": name, "question": text}


LETTERS = st.text().map(letters.Letter) | st.builds(
    letters.Letter, st.text(), st.sampled_from(["::1", "hub.example"]), st.integers(1, 65535), st.none() | st.text()
)


@seeded
@given(LETTERS, st.integers(10, 90))
def test_a_letter_survives_being_wrapped_and_quoted_in_mail(letter, width):
    wrapped = "\r\n> ".join(textwrap.wrap(letters.write(letter), width))
    assert letters.read(f"Hello, here it is:\n> {wrapped} See you.") == letter


@seeded
@given(LETTERS, st.integers(0), st.text(max_size=2))
def test_a_damaged_letter_is_refused_and_never_read_as_another(letter, position, damage):
    text = letters.write(letter)
    at = position % len(text)
    for damaged in (text[:at] + damage + text[at + 1 :], text[:at]):
        with suppress(InvalidError):
            assert letters.read(damaged) == letter
    with pytest.raises(teamnb.TeamError):
        letters.read(text[: at // 2])
