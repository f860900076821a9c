"""Templates over a row's columns."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamnb.domain.errors import InvalidError
from teamnb.domain.templates import Template

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
names = st.text(st.characters(exclude_characters="{}"), max_size=6)
awkward = st.text("{}ab:!r.[]0 ", max_size=12)


def render(text, /, **row):
    return Template(text, list(row), "?").render(list(row.values()))


@seeded
@given(st.dictionaries(names, awkward, min_size=1, max_size=4), awkward)
def test_any_name_is_a_field_and_any_cell_is_only_text(row, between):
    escaped = between.replace("{", "{{").replace("}", "}}")
    template = Template("".join(f"{{{name}}}{escaped}" for name in row), list(row), "?")
    assert template.render(list(row.values())) == "".join(cell + between for cell in row.values())
    assert template.used == list(range(len(row)))


@seeded
@given(
    st.lists(st.sampled_from(["{a}", "{a!r}", "{a!r:>9}", "{b:.2f}", "{b:,}", "{{", "}}", "x"])),
    awkward,
    st.floats().filter(lambda number: not number.is_integer()),
)
def test_ordinary_templates_agree_with_str_format(parts, a, b):
    assert render("".join(parts), a=a, b=b) == "".join(parts).format(a=a, b=b)


@seeded
@given(awkward)
def test_no_template_crashes_or_shows_a_column_that_it_does_not_name(text):
    with suppress(InvalidError):
        assert "SECRET" not in render(text, a="x", label="SECRET")


def test_a_whole_float_reads_as_an_integer_unless_decimals_are_asked_for():
    assert render("{a} {a!r} {a:,} {a:05d} {a:.1f} {a:.5}", a=1200.0) == "1200 1200 1,200 01200 1200.0 1200.0"
    assert render("{a} {b}", a=1e300, b=float("inf")) == "1e+300 inf"


def test_a_date_has_no_time_of_day_unless_it_has_a_zone_or_a_format():
    day = datetime(2026, 3, 1)
    cells = {"day": day, "noon": day.replace(hour=12), "zoned": day.replace(tzinfo=UTC)}
    assert render("{day}|{day:%d %B}|{noon}|{zoned}", **cells).split("|") == [
        *("2026-03-01", "01 March", "2026-03-01 12:00:00", "2026-03-01 00:00:00+00:00")
    ]
    assert render("{day:%H:%M} {a:b}", day=day, **{"a:b": 1}) == "00:00 1"


def test_a_missing_value_ignores_its_format():
    assert render("{a:.2f} and { a }", a=None) == "? and ?"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{txt}", "Did you mean 'text'"),
        ("{text.__class__}", "not a column"),
        ("{text[0]}", "not a column"),
        ("{}", "not a column"),
        ('Answer as {"label": 1}', "double it"),
        ("a { b", "lone '{' at character 3"),
        ("{text:.2f}", "does not suit the str in column 'text'"),
        ("{text:>999999999}", "smaller format"),
    ],
)
def test_a_bad_template_is_refused_with_the_fix(text, message):
    with pytest.raises(InvalidError, match=message):
        render(text, text="hello")
