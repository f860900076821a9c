"""Settings are validated at once, and a limit is a refusal that names itself."""

import pytest
from rigs.members import echo

import teamnb
from teamnb import TeamError


def test_arguments_win_over_variables_which_win_over_defaults(home, monkeypatch):
    monkeypatch.setenv("TEAMNB_MAX_ATTEMPTS", "5")
    monkeypatch.setenv("TEAMNB_LEASE", "not even a number")
    with teamnb.Hub(home, lease=7) as hub:
        assert (hub.settings.max_attempts, hub.settings.lease, hub.settings.max_concurrent_runs) == (5, 7, 32)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"max_atempts": 3}, "Did you mean 'max_attempts'"),
        ({"max_attempts": 0}, "max_attempts=0.*greater than or equal to 1"),
        ({"max_attempts": 1.5}, "integer"),
        ({"max_attempts": True}, "integer"),
        ({"max_attempts": None}, "integer"),
        ({"keep_events": 10**30}, "less than"),
        ({"lease": 0}, "greater than 0"),
        ({"run_timeout": float("nan")}, "finite"),
        ({"on_lost": "ignore"}, "'retry' or 'fail'"),
    ],
)
def test_a_bad_setting_is_refused_at_once(hub, tmp_path, setting, message):
    with pytest.raises(TeamError, match=message):
        teamnb.Hub(tmp_path / "new", **setting)
    assert not (tmp_path / "new").exists()
    with pytest.raises(TeamError, match=message):
        setattr(hub.settings, *next(iter(setting.items())))


def test_a_bad_variable_is_named(home, monkeypatch):
    monkeypatch.setenv("TEAMNB_MAX_STEPS", "many")
    with pytest.raises(TeamError, match="TEAMNB_MAX_STEPS='many'"):
        teamnb.Hub(home)


@pytest.mark.parametrize(
    ("setting", "one_more"),
    [
        ("max_tasks", lambda hub, room: room.assign("more", to="echo")),
        ("max_message_chars", lambda hub, room: room.assign("more", to="echo")),
        ("max_members", lambda hub, room: room.add("more", run=echo)),
        ("max_agents", lambda hub, room: hub.agent("more", run=echo)),
        ("max_rooms", lambda hub, room: hub.room("More")),
    ],
)
def test_past_a_limit_comes_a_refusal_until_it_is_raised(hub, room, setting, one_more):
    room.add("echo", run=echo)
    room.assign("a", to="echo")
    setattr(hub.settings, setting, 1)
    with pytest.raises(TeamError, match=setting):
        one_more(hub, room)
    setattr(hub.settings, setting, 4)
    one_more(hub, room)


def test_a_result_past_its_limit_is_refused_and_never_cut(hub, room):
    hub.settings.max_result_chars = 5
    room.add("echo", run=echo)
    fits, long = room.assign("12345", to="echo"), room.assign("123456", to="echo")
    assert "max_result_chars" in room.wait().message
    assert (fits.result, long.state) == ("12345", "needs_help")
