import dataclasses
import datetime as dt
import enum
import json
import math
import os
import sqlite3
import subprocess
import sys
import threading
from collections import Counter, deque, namedtuple
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import pytest
import tzdata
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy
from pydantic import BaseModel, Field

from teamnb.domain.classes import class_name, remember
from teamnb.domain.errors import InvalidError
from teamnb.domain.previews import plain, preview
from teamnb.domain.values import canonical, decode, encode, encode_as

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
T = TypeVar("T")
Pair = namedtuple("Pair", "left right")


class Colour(enum.Enum):
    RED = (1, 0)


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: int

    def __post_init__(self):
        object.__setattr__(self, "x", self.x + 1)


class Item(BaseModel):
    item_name: str = Field(alias="itemName")
    anything: Any = None


class Box[T](BaseModel):
    content: T


class Awkward(BaseModel, extra="allow"):
    words: list[str]
    link: pydantic.HttpUrl
    note: str = Field("", exclude=True)
    _seen: int = 0

    @pydantic.field_validator("words", mode="before")
    @classmethod
    def split(cls, text):
        return text.split()


def again(value):
    text = encode(value)
    assert sqlite3.connect(":memory:").execute("select ?, json_valid(?)", (text, text)).fetchone() == (
        text,
        1,
    )
    json.dumps(plain(text), allow_nan=False, ensure_ascii=False).encode()
    assert len(preview(text, 300).encode().decode()) <= 300
    return decode(text)


def run(script, seed=0):
    env = os.environ | {"PYTHONHASHSEED": str(seed)}
    script = f"from teamnb.domain.classes import *\nfrom teamnb.domain.values import *\n{script}"
    return subprocess.run([sys.executable, "-c", script], env=env, stdout=-1, text=True, check=True).stdout


texts = st.text(st.characters() | st.sampled_from("\ud83d\ude00\\"), max_size=6) | st.just("$kind")
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    texts,
    st.binary(),
    st.dates(),
    st.times(),
    st.datetimes(timezones=st.none() | st.just(dt.UTC)),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner), st.tuples(inner, inner), st.sets(scalars), st.dictionaries(texts | scalars, inner)
    ),
    max_leaves=10,
)


@seeded
@given(values)
def test_any_nested_value_comes_back_equal(value):
    back = again(value)
    assert back == value
    assert type(back) is type(value)
    assert encode(back) == encode(value)


def test_plain_values_are_stored_as_plain_json():
    assert encode({"b": [1, 2.5, None, True], "a": "é"}) == '{"b":[1,2.5,null,true],"a":"é"}'


SPECIAL = {
    "huge int": -(10**5000),
    "two surrogates": "\ud83d\ude00",
    "lookalike": {"$kind": "tuple", "value": [1]},
    "collections": [deque([1]), Counter("aab"), Pair(1, (2,)), frozenset({Point(1)}), {Colour.RED: 1j}],
    "path": Path("a/b"),
    "numpy": [np.int8(3), np.float32(0.5), np.bool_(True), np.str_("a"), np.datetime64("2020-01-01", "ns")],
    "pandas": [
        pd.Timestamp("2020-01-01 00:00:00.000000001", tz="Asia/Tokyo"),
        pd.Timedelta(1),
        pd.NA,
        pd.NaT,
    ],
    "spans": [pd.Period("2020Q1"), pd.Interval(0, 1), pd.Timestamp("2020-01-01T00:00+02:00")],
    "alias": Item(itemName="a", anything=(Point(1), {2})),
    "generic": Box[Item](content=Item(itemName="a")),
    "root": pydantic.RootModel[list[int]]([1]),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_values_come_back_equal(name):
    back = again(SPECIAL[name])
    assert back == SPECIAL[name]
    assert type(back) is type(SPECIAL[name])


def test_nan_and_time_zones_are_kept():
    moment = dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    nan, back = again([math.nan, moment])
    assert math.isnan(nan)
    assert (back, back.tzinfo, back.fold) == (moment, moment.tzinfo, 1)


def test_times_in_a_zone_that_is_known_only_by_its_file_come_back(tmp_path):
    rules = Path(tzdata.__file__).with_name("zoneinfo") / "Europe" / "Oslo"
    (tmp_path / "linked").symlink_to(rules)
    (tmp_path / "copied").write_bytes(rules.read_bytes())
    for file, kept in ("linked", "Europe/Oslo"), ("copied", "UTC"):
        days = pd.date_range("2026-07-01", periods=2, tz=tz.tzfile(str(tmp_path / file)))
        first, back = again([days[0], days])
        assert (first, list(back), str(back.tz)) == (days[0], list(days), kept)


def test_a_model_is_not_validated_twice_and_keeps_its_hidden_parts():
    model = Awkward(words="a b", link="https://example.org", note="unseen", more=(1,))
    model._seen = 3
    assert again(model) == model
    assert plain(encode(model)) == {"words": ["a", "b"], "link": "https://example.org/", "more": [1]}


@seeded
@given(st_numpy.arrays(st_numpy.scalar_dtypes() | st.just(np.dtype("U3")), st_numpy.array_shapes(min_dims=0)))
def test_arrays_come_back_equal(array):
    back = again(array)
    np.testing.assert_array_equal(back, array)
    assert (back.shape, back.dtype.name) == (array.shape, array.dtype.name)


DAYS = pd.date_range("2020-01-01", periods=3)
COLUMNS = {
    "int": [1, 2, 3],
    "float32": np.array([0.1, np.nan, np.inf], "float32"),
    "bool": [True, False, True],
    "complex": [1j, 2, 3],
    "text": ["é", None, ""],
    "surrogate": pd.Series(["\ud800", "a", None], dtype=object),
    "object text": pd.Series(["a", None, "b"], dtype=object),
    "string": pd.array(["a", None, "b"], dtype="string[python]"),
    "nullable": pd.array([2**60 + 1, None, 3], dtype="Int64"),
    "boolean": pd.array([True, None, False]),
    "mixed": [1, "a", None],
    "nested": [[1, 2], {"a": (1,)}, Item(itemName="a")],
    "lists": [[1], [2], [3]],
    "object dates": pd.Series([dt.datetime(2020, 1, 1)] * 3, dtype=object),
    "category": pd.Categorical(["b", None, "a"], ["b", "a", "z"], ordered=True),
    "bins": pd.cut([1, 5, 9], 2),
    "intervals": pd.interval_range(0, 3),
    "days": DAYS,
    "seconds": pd.to_datetime(["2020-01-01", None, "2021-01-01"]).as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "utc": DAYS.tz_localize("UTC"),
    "offset": DAYS.tz_localize("+05:30"),
    "durations": pd.to_timedelta([1, None, 3]),
    "periods": DAYS.to_period("M"),
    "sparse": pd.arrays.SparseArray([0, 0, 1]),
    "arrow": pd.array([[1], None, []], dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
}
WHOLE = pd.DataFrame(COLUMNS)
FRAMES = {
    "every dtype": WHOLE,
    "no rows": WHOLE.iloc[:0],
    "reversed": WHOLE.iloc[::-1],
    "nothing": pd.DataFrame(),
    "no columns": pd.DataFrame(index=range(3)),
    "odd labels": pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a", 1, (2, 3)]),
    "numbered": pd.DataFrame(np.eye(3), index=DAYS),
    "multi": WHOLE.set_index(["text", "zoned", "category"]),
    "missing level": pd.DataFrame({"a": [1, 2]}, pd.MultiIndex([[1], ["x"]], [[0, -1], [0, 0]])),
    "aggregated": WHOLE.groupby("bool").agg({"int": ["min", "max"]}),
    "pivoted": WHOLE.pivot(index="int", columns="days", values="bool"),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames_come_back_equal(name):
    back = again({"in": [FRAMES[name]]})["in"][0]
    pd.testing.assert_frame_equal(back, FRAMES[name], check_exact=True)
    assert encode(back) == encode(FRAMES[name])


@pytest.mark.parametrize("name", COLUMNS)
def test_series_and_indexes_come_back_equal(name):
    series = WHOLE[name].set_axis(pd.Index(WHOLE[name]))
    pd.testing.assert_series_equal(again(series), series, check_exact=True)


def test_a_decoded_frame_can_be_edited():
    back = again(WHOLE.drop(columns=["sparse", "nested", "lists", "arrow"]))
    back.iloc[0] = back.iloc[2]
    assert back["int"].tolist() == [3, 2, 3]


def test_equal_frames_give_equal_text_whatever_their_layout():
    numbers = np.arange(6000.0).reshape(-1, 2)
    frame = pd.DataFrame(numbers).assign(text="x", gap=np.nan, n=pd.array([None, 1] * 1500))
    other = pd.DataFrame(np.asfortranarray(numbers)).assign(text="x", gap=-np.nan, n=pd.array([7, 1] * 1500))
    other["n"] = other["n"].mask(other["n"] == 7)
    assert encode(pd.concat([other[:7], other[7:]]).loc[list(range(3000))]) == encode(frame)


def test_only_the_canonical_text_ignores_the_order_of_keys():
    one, other = encode({"a": {1: 0, 2: 0}, "b": 2}), encode({"b": 2, "a": {2: 0, 1: 0}})
    assert list(decode(other)) == ["b", "a"]
    assert canonical(one) == canonical(other) != canonical(encode({"a": {1: 0, 2: 1}, "b": 2}))


def test_another_process_writes_the_same_text_and_reads_it_back():
    script = """
import pandas, pydantic, typing
class Note(pydantic.BaseModel):
    tags: set[typing.Literal["a", "b", "c"]] = {"a", "b"}
    @pydantic.field_validator("tags")
    def known(cls, tags): return {tag for tag in tags if tag in {"a", "b", "c"}}
value = [Note(tags={*"abc"}), {*"abcdef"}]
"""
    write = script + "print(encode([value, pandas.DataFrame({'a': value})]))"
    text = run(write, seed=1)
    assert run(write, seed=2) == text
    assert run(script + f"print(decode({text!r})[0] == value)") == "True\n"
    assert decode(text)[0][0] == {"tags": {*"abc"}}


def test_plain_values_load_no_heavy_library_and_data_imports_nothing():
    script = """
import sys
assert decode(encode({1: (b"a", {2.5})})) == {1: (b"a", {2.5})}
for kind in "model", "enum", "dataclass":
    assert decode('{"$kind":"%s","value":{},"class":"this:X"}' % kind) == {}
print({"pandas", "numpy", "pyarrow", "pydantic", "this"} & {*sys.modules})
"""
    assert run(script) == "set()\n"


def test_data_cannot_import_through_a_class():
    class Plugin(BaseModel):
        module: pydantic.ImportString

    assert decode(encode_as(class_name(Plugin), {"module": "this"})) == {"module": "this"}


def test_the_newest_definition_wins_unless_one_is_remembered():
    def define(kind):
        class Local(BaseModel):
            n: kind

        return Local

    first = define(int)
    text = encode(first(n=1))
    second = define(float)
    assert type(decode(text)) is second
    refusing = define(str)
    assert decode(text) == {"n": 1}
    remember(first)
    assert decode(text) == first(n=1) != refusing(n="1")


def test_a_class_that_a_cell_defines_again_replaces_the_remembered_one():
    cell = "@dataclasses.dataclass\nclass P:\n    x: int\n"
    script = f"import dataclasses\n{cell}remember(P)\ntext = encode(P(1))\n"
    script += f"{cell}    y: int = 2\nprint(decode(text))"
    assert run(script) == "P(x=1, y=2)\n"


def test_json_data_is_stored_as_an_instance_of_a_named_class():
    data = {"content": {"itemName": "a"}}
    assert decode(encode_as(class_name(Box[Item]), data)) == Box[Item](content=Item(itemName="a"))
    assert decode(encode_as("gone:Box", data)) == data


def test_a_value_with_no_stored_form_is_named_and_located():
    value = {"a": [0, Item(itemName="a", anything=pd.DataFrame({"c": [threading.Lock()]}))]}
    with pytest.raises(InvalidError, match=r"_thread.lock.*value\['a'\]\[1\].anything\['c'\]\[0\].*DataFrames"):
        encode(value)


@pytest.mark.parametrize("value", [pydantic.SecretStr("key"), np.ma.array([1]), np.clongdouble(1), len, Point])
def test_what_would_leak_or_lose_detail_is_refused(value):
    with pytest.raises(InvalidError, match="Cannot store"):
        encode(value)


def test_a_cycle_is_refused():
    cycle = []
    cycle += [cycle, cycle]
    with pytest.raises(InvalidError, match="holds itself"):
        encode(cycle)


@pytest.mark.parametrize("text", ["{", '{"$kind":"new","value":1}', '{"$kind":"array","value":"AAAA"}'])
def test_damaged_text_is_reported(text):
    with pytest.raises(InvalidError, match="damaged"):
        decode(text)
