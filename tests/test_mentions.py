"""Matching names, and finding them after an @."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamnb.domain import mentions as parser
from teamnb.domain.mentions import mentions
from teamnb.domain.names import fold

MEMBERS = ["ann", "Anna Lee", "dev", "devops", "code-reviewer", "Zoë", "小明", "R2.D2"]
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
words = st.text("abcXYZéÅñßøΩжİ", min_size=1, max_size=8)
names = st.lists(words, min_size=1, max_size=3).map(" ".join)


@st.composite
def spellings(draw, name):
    cased = draw(st.sampled_from([str, str.upper, str.lower, str.title]))(name)
    formed = unicodedata.normalize(draw(st.sampled_from(["NFC", "NFD", "NFKC"])), cased)
    spaced = formed.replace(" ", draw(st.sampled_from(["", " ", "  ", "\u00a0"])))
    return draw(st.sampled_from(["{}", "'{}'", '"{}"', "\u201c{}\u201d"])).format(spaced)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("@ann and @ANN, then @anna lee.", ["ann", "Anna Lee"]),
        ("@annalee's turn (@dev)", ["Anna Lee", "dev"]),
        ("@dev ops are down", ["dev"]),
        ("cc:@devops -@code-reviewer", ["devops", "code-reviewer"]),
        ("@Zoe\u0308: @r2.d2!", ["Zoë", "R2.D2"]),
        ("你好@小明请看", ["小明"]),
        ("\uff20ann", ["ann"]),
        ("@annie @dev-team", ["annie", "dev-team"]),
        ('@dev/bob @"Release Lab/bob"', ["dev/bob", "Release Lab/bob"]),
        ("ann@dev.org josé@ann.es https://x.org/@ann", []),
        ("a @ b, @5pm, 3 @€5, @", []),
        ("`@ann` and\n```\n@dev\n```", []),
    ],
)
def test_mentions_are_told_from_other_uses_of_the_sign(text, found):
    assert mentions(text, MEMBERS) == found


@seeded
@given(st.data(), names, st.sampled_from(["", "@", " @"]))
def test_every_spelling_of_a_name_folds_alike(data, name, prefix):
    assert fold(prefix + data.draw(spellings(name))) == fold(name)


@seeded
@given(
    st.data(), names, st.sampled_from(["", "Hi ", "(", "x\n"]), st.sampled_from(["", ", go", ".", "?", " go", "\nx"])
)
def test_a_member_is_found_however_it_is_spelt(data, name, before, after):
    assert mentions(f"{before}@{data.draw(spellings(name))}{after}", [name]) == [name]


@seeded
@given(st.text(st.sampled_from("@@@ \n`'\"/-.andev小\uff20") | st.characters(), max_size=60))
def test_any_text_gives_only_members_or_words_that_it_holds(text):
    found = mentions(text, MEMBERS)
    assert len(set(found)) == len(found)
    assert all(name in MEMBERS or name.split()[0] in text for name in found)


def test_a_text_full_of_mentions_costs_a_few_comparisons_for_each(monkeypatch):
    folded = []
    monkeypatch.setattr(parser, "fold", lambda name: folded.append(name) or fold(name))
    assert mentions(" ".join(f"@ann {number}" for number in range(2000)), MEMBERS) == ["ann"]
    assert len(folded) < 2000 * 10
