"""Templates over a row's columns."""

from contextlib import suppress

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
    st.lists(st.sampled_from(["{a}", "{a!r}", "{a!r:>9}", "{b:.2f}", "{b:,}", "{{", "}}", "x"])), awkward, st.floats()
)
def test_ordinary_templates_agree_with_str_format(parts, a, b):
    assert render("".join(parts), a=a, b=b) == "".join(parts).format(a=a, b=b)


@seeded
@given(awkward)
def test_no_template_crashes_or_shows_a_column_that_it_does_not_name(text):
    with suppress(InvalidError):
        assert "SECRET" not in render(text, a="x", label="SECRET")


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
