import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from teamnb.domain.previews import excerpt, plain, preview
from teamnb.domain.values import encode

SMALL = pd.DataFrame({"city": ["Oslo, NO", None], "share": [0.1 + 0.2, 1e-12], "n": [2**60 + 1, 2]})
LARGE = pd.DataFrame({"n": range(50_000), "text": "word"})


class Finding(BaseModel):
    day: dt.date
    tags: set[str]


@settings(derandomize=True, database=None)
@given(st.integers(0, 3000), st.integers(0, 200))
def test_an_excerpt_is_bounded_and_counts_what_it_leaves_out(length, limit):
    text = excerpt("#" * length, limit)
    assert len(text) <= limit
    if length <= limit:
        assert text == "#" * length
    elif limit > 25:
        assert f"{length - text.count('#'):,} of {length:,}" in text


def test_an_excerpt_keeps_head_and_tail():
    assert re.fullmatch(r"start.*left out.*end", excerpt(f"start{'-' * 999}end", 100), re.S)


def test_text_is_shown_as_it_is():
    assert preview(encode('say "$kind"\né'), 99) == 'say "$kind"\né'
    assert preview(encode("a\ud800"), 99) == "a\ufffd"


def test_a_model_is_plain_json_whether_or_not_its_class_is_defined():
    text = encode([Finding(day="2026-01-02", tags={"b", "a"})])
    assert preview(text, 99) == '[{"day":"2026-01-02","tags":["a","b"]}]'
    assert preview(text.replace("Finding", "Gone"), 99) == preview(text, 99)


def test_a_small_frame_is_whole_with_every_digit():
    assert preview(encode(SMALL), 200).splitlines() == [
        "DataFrame, 2 rows x 3 columns:",
        "city,share,n",
        '"Oslo, NO",0.30000000000000004,1152921504606846977',
        ",1e-12,2",
    ]


def test_an_index_that_means_something_is_shown():
    series = pd.Series([1.5], pd.Index(["a"], name="key"), name="mean")
    assert preview(encode(series), 99) == "Series, 1 rows:\nkey,mean\na,1.5"


def test_a_large_frame_shows_shape_dtypes_and_first_rows():
    text = preview(encode(LARGE), 300)
    assert text.startswith("DataFrame, 50000 rows x 2 columns (partial")
    assert "n (int64)" in text
    assert "n,text\n0,word\n1,word\n" in text


def test_a_long_cell_does_not_hide_the_rows():
    assert "\n2,xxx" in preview(encode(pd.DataFrame({"n": [1, 2], "text": "x" * 9999})), 600)


def test_nested_frames_share_the_room():
    text = preview(encode({"large": LARGE, "small": [SMALL], "note": "kept"}), 600)
    assert '"note":"kept"' in text
    assert preview(encode(SMALL), 200) in text
    assert "0,word" in text


def test_nested_frames_that_fit_are_whole():
    text = encode({"note": "x" * 500, "frame": SMALL})
    whole = preview(text, 9999)
    assert preview(text, len(whole)) == whole


@pytest.mark.parametrize(
    "value",
    [LARGE, pd.DataFrame(np.eye(60)), [SMALL] * 30, np.zeros((99, 99)), [(1,)] * 999, b"x" * 999],
    ids=["long", "wide", "many", "array", "tuples", "bytes"],
)
def test_a_preview_is_bounded_and_marked(value):
    text = encode(value)
    for limit in 0, 1, 10, 40, 100, 250, 1000:
        shown = preview(text, limit)
        assert len(shown) <= limit
        assert not limit or re.search("…|partial", shown)


def test_plain_data_has_no_tags_and_loses_no_key():
    frame = pd.DataFrame([[1, np.nan, pd.Timestamp("2026-01-02")]], columns=["a", "a", 3])
    assert plain(encode({1: (frame,), "1": np.array([0.1], "float32")})) == {
        "1": [[{"a": 1, "a.1": None, "3": "2026-01-02T00:00:00"}]],
        "1.1": [0.1],
    }
