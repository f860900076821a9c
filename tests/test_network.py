"""Serving a hub: letters, certificates, and connections that fail or misbehave."""

import json
import threading
import time

import pandas
import pytest
from rigs.invariants import query
from rigs.parties import done
from rigs.processes import until
from websockets.exceptions import ConnectionClosed

import teamnb
from teamnb.board.session import Session
from teamnb.domain import letters
from teamnb.domain.errors import InvalidError, LimitError, NetworkError, NotAllowedError, NotFoundError, SetupError
from teamnb.network import certificates, dialing, protocol


def test_a_letter_that_is_used_expired_revoked_or_foreign_says_so(room, parties):
    used, expired, revoked = room.invite(), room.invite(hours=1e-9), room.invite()
    parties.machine("first").join(used.letter, name="first")
    revoked.revoke()
    forged = letters.write(letters.read(used.letter)._replace(secret="guess"))
    token = letters.read(room.invite(reusable=True).letter).secret
    machine = parties.machine("second")
    for letter, error, why in [
        (used.letter, NotAllowedError, "has been used already"),
        (expired.letter, NotAllowedError, "has expired"),
        (revoked.letter, NotAllowedError, "was revoked"),
        (room.invite(name="carol").letter, NotAllowedError, "is for 'carol'"),
        (forged, NotFoundError, "not from this hub"),
        (letters.write(letters.read(used.letter)._replace(secret=token)), NotAllowedError, "A token works only"),
        (letters.write(letters.Letter(token)), NotFoundError, r"made after hub.serve\(\)"),
    ]:
        with pytest.raises(error, match=why):
            machine.join(letter, name="second")
    assert [each.name for each in room.status().members] == ["owner", "first"]
    assert not list((machine.home / "joined").iterdir())


def test_no_certificate_and_another_authoritys_are_refused_with_the_reason(room, parties, tmp_path):
    own = parties.guest("bob")._seat.engine.store.credentials
    with pytest.raises(NotAllowedError, match="No client certificate"):
        dialing.dial(own._replace(identity=None), protocol.ROOM_PATH)
    stranger, key = certificates.Authority(tmp_path), certificates.read_key(own.identity.read_bytes())
    (tmp_path / "id.pem").write_bytes(
        certificates.key_text(key) + stranger.member_certificate(key.public_key()).encode()
    )
    with pytest.raises(NotAllowedError, match="your certificate, which is from another authority"):
        dialing.dial(own._replace(identity=tmp_path / "id.pem"), protocol.ROOM_PATH)
    letter = letters.read(room.invite().letter)._replace(authority=stranger.pem)
    with pytest.raises(NotAllowedError, match="not the hub that wrote this letter"):
        parties.machine("carol").join(letters.write(letter), name="carol")


def test_a_membership_outlives_both_processes_and_its_key_stays_at_home(hub, room, parties):
    letter = room.invite(role="reviewer").letter
    with parties.machine("bob") as first:
        first.join(letter, name="bob")
    room.admit("bob")
    parties.server.close()
    assert hub.serve().port == parties.server.port
    assert parties.machine("bob").join(letter, name="bob").me == ("Lab", "bob", "reviewer", "active")
    (identity,) = first.home.glob("joined/*/identity.pem")
    assert identity.stat().st_mode & 0o077 == 0
    private = [identity.read_bytes().splitlines()[2], letters.read(letter).secret.encode()]
    assert not any(each in path.read_bytes() for path in hub.home.rglob("*") if path.is_file() for each in private)


@pytest.mark.parametrize(("end", "why"), [("revoke", "was revoked"), ("remove", "has ended"), ("destroy", "destroyed")])
def test_the_end_of_a_membership_closes_its_live_socket(room, parties, end, why):
    guest = parties.guest("bob")
    raw = parties.raw(guest)
    {"revoke": room.invitations()[0].revoke, "remove": lambda: room.remove("bob"), "destroy": room.destroy}[end]()
    with pytest.raises(ConnectionClosed) as closed:
        list(iter(lambda: raw.socket.recv(30), None))
    assert closed.value.rcvd.code == protocol.ENDED
    with pytest.raises(NotAllowedError, match=why):
        guest.status()


def test_the_owner_signs_in_from_elsewhere_and_the_hub_runs_their_model_agents(room, parties, provider, model):
    with parties.machine("laptop") as laptop:
        mine = laptop.join(room.invite(myself=True).letter, name="me")
        assert mine.me == ("Lab", "owner", "owner", "active")
        mine.add("a", "Secret orders.", **model)
        assert mine.frames.members().instructions.tolist()[1] == "Secret orders."
        mine.pause()
        id = mine.assign("Go", to="a").id
        mine.resume()
    assert done(room.task(id)) == "ok"


def test_after_a_hand_over_the_guest_owns_the_room_but_not_the_hub(hub, room, parties, model):
    room.add("a", "Secret orders.", **model)
    guest = parties.guest("bob")
    room.hand_over("bob")
    carol = parties.machine("carol").join(guest.invite().letter, name="carol")
    with pytest.raises(NotAllowedError, match="Only the owner"):
        room.admit("carol")
    guest.admit("carol")
    assert guest.frames.members().instructions.isna().all()
    for attempt in (
        lambda: guest.use_model(model["model"], base_url=model["base_url"]),
        lambda: guest.add("a", run=str),
    ):
        with pytest.raises(NotAllowedError):
            attempt()
    guest.destroy()
    assert hub.rooms() == []
    with pytest.raises(NotAllowedError, match="destroyed"):
        carol.status()


def test_a_hub_serves_with_certificate_files_of_its_own(hub, room, tmp_path):
    office = certificates.Authority(tmp_path)
    (tmp_path / "office.pem").write_text(office.pem)
    hub.settings.server_name, hub.settings.tls_certificate = "localhost", tmp_path / "missing.pem"
    with pytest.raises(SetupError, match=r"missing\.pem"):
        hub.serve()
    hub.settings.tls_certificate, hub.settings.tls_authority = (
        office.server_file(["localhost"]),
        tmp_path / "office.pem",
    )
    server, letter = hub.serve(), room.invite().letter
    assert letters.read(letter)[1:] == ("localhost", server.port, office.pem)
    with teamnb.Hub(tmp_path / "bob") as machine:
        assert machine.join(letter, name="bob", address=f"127.0.0.1:{server.port}").me.state == "pending"


def test_a_guest_has_the_same_frames_and_a_board_that_follows_and_acts(room, parties):
    guest = parties.guest("bob")
    room.add("twice", run=lambda turn: turn.inputs * 2 if turn.kind == "task" else "Heard.")
    table = pandas.DataFrame({"x": [1, 2]})
    assert done(guest.assign("Double", to="twice", inputs=table)).equals(table * 2)
    for name in ("messages", "runs", "events", "calls", "failures", "requests", "warnings"):
        pandas.testing.assert_frame_equal(getattr(guest.frames, name)(), getattr(room.frames, name)())
    board = Session(None, guest, "board")
    assert "twice" in json.dumps(board.picture())
    assert "error" not in board.answer("say", board.subject, {"text": "@twice Hello"})
    until(lambda: "Heard." in json.dumps(board.next(board.latest())))
    assert "Only a person who owns" in board.answer("pause", board.subject, {})["error"]
    guest.board().close()


def test_identical_assignments_stay_distinct_and_are_reused_in_order(room, parties):
    room.add("a", run=lambda turn: time.monotonic_ns())
    letter, rows = room.invite().letter, pandas.DataFrame({"x": [1, 1]})

    def cell(guest):
        same = [guest.assign("Sample", to=name) for name in ("a", "@A", "a")]
        with pytest.raises(NotFoundError):
            guest.plan([{"key": "k", "text": "Go", "to": "a"}, {"key": "l", "text": "Go", "to": "nobody"}])
        return [*map(done, same), *guest.map(rows, "{x}", to="a").frame().result]

    with parties.machine("bob") as machine:
        guest = machine.join(letter, name="bob")
        room.admit("bob")
        first = cell(guest)
    assert len(set(first)) == 5
    assert cell(parties.machine("bob").join(letter, name="bob")) == first
    assert done(room.assign("Sample", to="a")) not in first


def test_attachments_travel_both_ways(hub, room, parties):
    guest = parties.guest("bob")
    content = bytes(range(256)) * 4000

    def reader(turn):
        return " ".join(f"{path.name}:{path.read_bytes() == content}" for path in turn.attachments)

    room.add("here", run=reader)
    there = guest.add("there", run=reader)
    assert guest.say("Look", to="here", attach=[("../up.bin", content)]).replies()[0].text == "up.bin:True"
    assert room.say("Look", to="there", attach=[("down.bin", content)]).replies()[0].text == "down.bin:True"
    assert there.workspace.is_relative_to(parties.folder / "home-of-bob")
    for reading in (room, guest):
        assert [path.read_bytes() for each in reading.history() for path in each.attachments] == [content] * 2


def test_malformed_and_oversized_frames_harm_nobody_else(hub, room, parties):
    hub.settings.max_frame_bytes = 2**17
    good, bad = parties.guest("good"), parties.guest("bad")
    raw = parties.raw(bad)
    for frame, code in [
        *((each, -32600) for each in ("", "{", "[]", b"\xff\x00", "[" * 50_000, '{"jsonrpc":"2.0","id":-1}')),
        (raw.frame("__import__"), -32601),
        (raw.frame("message_post", text=["a list"]), -32000),
        (raw.frame("message_post"), -32000),
        (raw.frame("request_read", request=10**30), -32000),
    ]:
        assert raw.exchange(frame)["error"]["code"] == code
    with pytest.raises(LimitError, match="max_frame_bytes"):
        bad.say("x" * 2**17)
    for socket, size in ((raw, 2**17), (parties.raw(parties.knock("pending")), 2**16)):
        with pytest.raises(ConnectionClosed, match="1009"):
            socket.exchange(socket.frame("message_post", text="x" * size))
    bad.say("Sorry.")
    assert [each.text for each in good.history()] == ["Sorry."]


def test_a_call_that_the_hub_cannot_read_is_refused_and_not_waited_on_for_ever(room, parties):
    guest, nested = parties.guest("bob"), {}
    for _ in range(220):
        nested = {"in": nested}
    with pytest.raises(teamnb.TeamError, match="cannot read this"):
        guest.ask("owner", "Why?").approve(nested)
    assert guest.say("Still here").id


@pytest.mark.parametrize("host", [None, 7, "", "a..b"])
def test_serving_on_what_is_no_host_is_refused_by_name(hub, host):
    with pytest.raises(teamnb.TeamError, match=repr(host)):
        hub.serve(host)


def test_a_reader_that_stalls_holds_up_nobody_else(room, parties):
    proxy = parties.proxy()
    good, raw = parties.guest("good"), parties.raw(parties.guest("slow", address=proxy.address))
    for _ in range(10):
        room.say("x" * 200_000)
    proxy.stall()
    for _ in range(40):  # 80 MB of answers, far more than the sockets' buffers take.
        raw.socket.send(raw.frame("message_page"))
    raw.socket.send(raw.frame("message_post", text="Behind the reads."))
    good.sync()
    for number in range(100):
        room.say(f"m{number}")
        assert [each.data["text"] for each in good.sync(timeout=30).events] == [f"m{number}"]
    proxy.cut()


def test_a_call_gives_up_on_a_hub_that_stays_away_and_later_ones_work(hub, room, parties):
    guest = parties.machine("bob", reconnect_timeout=0.2).join(room.invite().letter, name="bob")
    parties.server.close()
    with pytest.raises(NetworkError, match="reconnect_timeout"):
        guest.leave()
    hub.serve()
    guest._seat.engine.store.settings.reconnect_timeout = 60
    assert guest.me.state == "pending"
    with pytest.raises(InvalidError, match="host:port"):
        parties.machine("carol").join(room.invite().letter, name="carol", address="nonsense")


def exchange_a_thousand(sender, reader, mishap):
    """One member sends while another follows. `mishap(number)` is called before each message."""
    heard, expected = [], [f"m{number}" for number in range(1000)]

    def follow():
        while expected[-1] not in heard and (events := reader.sync(timeout=60).events):
            heard.extend(each.data["text"] for each in events if each.kind == "message")

    following = threading.Thread(target=follow, daemon=True)
    following.start()
    for number, text in enumerate(expected):
        mishap(number)
        sender.say(text)
    following.join(60)
    assert heard == expected == [each.text for each in sender.history(limit=2000)]


def test_no_message_is_lost_doubled_or_reordered_when_the_link_is_cut(parties):
    sending, reading = parties.proxy(), parties.proxy()
    sender, reader = parties.guest("ann", address=sending.address), parties.guest("bob", address=reading.address)
    mishaps = {20: sending.lose_answers, 40: reading.lose_answers, 60: sending.cut, 80: reading.cut}
    exchange_a_thousand(sender, reader, lambda number: mishaps.get(number % 100, str)())
    assert sending.connections >= 20


SERVE = "import sys; from teamnb.cli import main; sys.argv[0] = 'teamnb'; main()"


def test_no_message_is_lost_doubled_or_reordered_when_the_server_is_killed(room, home, scripts, tmp_path):
    servers = [scripts.start(SERVE, "serve").wait_for("Serving")]

    def restart():
        servers[-1].kill()
        servers.append(scripts.start(SERVE, "serve"))

    with teamnb.Hub(tmp_path / "ann") as ann, teamnb.Hub(tmp_path / "bob") as bob:
        joined = [each.join(room.invite().letter, name=each.home.name) for each in (ann, bob)]
        for request in room.requests():
            request.approve()
        exchange_a_thousand(*joined, lambda number: number in (300, 600) and threading.Thread(target=restart).start())
    assert [each.returncode for each in servers] == [-9, -9, None]
    assert query(home, "SELECT count(*) FROM receipts")[0] < 10
