"""`teamnb.load`, on our own files and on a stranger's."""

import base64
import copy
import gc
import gzip
import io
import json
import random
import tempfile
import zlib
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rigs.sharing import FRAMES, RAIN, TABLE, rewrite, seal, tables_of

import teamnb
from teamnb import board
from teamnb.domain import values
from teamnb.domain.errors import ConflictError, InvalidError, LimitError, NotFoundError
from teamnb.exports import archive

DATA = Path(__file__).with_name("data")
CURRENT = DATA / f"room-{archive.VERSION}.teamnb"


def doctored(tmp_path, table, column, value, row=0):
    header, tables = tables_of(CURRENT)
    tables[table][row][column] = value
    return rewrite(tmp_path / f"{table}-{column}.teamnb", header, tables)


@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
def test_a_file_of_each_released_format_opens(version):
    room = teamnb.load(DATA / f"room-{version}.teamnb")
    assert (room.name, room.task("weather").result) == ("Weather", "Rain 🌧 in Oslo")
    pd.testing.assert_frame_equal(room.task("table").result, TABLE.assign(note="Rain 🌧 in Oslo"))
    assert room.history()[-1].attachments[0].read_bytes() == RAIN
    assert "Bring a coat" in board.snapshot_of(room)
    room.board().close()


def test_a_loaded_room_is_read_only_and_contacts_nobody(room, provider, model):
    room.add("agent", **model)
    room.pause()
    task = room.assign("Still to do", to="agent")
    loaded = teamnb.load(room.export("lab.teamnb"))
    for act in (
        *(loaded.resume, loaded.wait, loaded.clear, loaded.destroy, loaded.invite, loaded.task(task.id).wait),
        *(lambda: loaded.say("hi"), lambda: loaded.add("new", **model), lambda: loaded.fork("copy")),
        lambda: loaded.assign("Still to do", to="agent"),
    ):
        with pytest.raises(ConflictError, match="read-only"):
            act()
    assert loaded.export("again.teamnb").stat().st_size
    assert (len(loaded.frames.events()), provider.requests) == (len(room.frames.events()), [])


def test_loading_leaves_nothing_behind(tmp_path, home, scripts, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    scripts.run(
        "import sys, teamnb; room = teamnb.load(sys.argv[1]); room.board()", CURRENT, env={"TMPDIR": str(scratch)}
    )
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(InvalidError):
        teamnb.load(doctored(tmp_path, "tasks", "state", "odd"))
    frames = teamnb.load(CURRENT).frames
    gc.collect()
    assert len(frames.tasks()) == 3
    del frames
    gc.collect()
    assert (list(scratch.iterdir()), home.exists()) == ([], False)


def test_what_is_not_a_whole_file_is_refused_by_name(tmp_path, room, home):
    whole = CURRENT.read_bytes()
    for content, why in (
        (b"", "not a .teamnb file"),
        (gzip.compress(whole), "not a .teamnb file"),
        (b"SQLite format 3\0" + bytes(4000), "not a .teamnb file"),
        (whole.replace(b'"version":1,', b'"version":99,"new":1,', 1), "Upgrade teamnb"),
        (whole.replace(b"Oslo", b"Oslu"), "checksum"),
        (whole + whole, "checksum"),
        *((whole[:cut], "cut short") for cut in range(60, len(whole) - 2, 997)),
    ):
        (tmp_path / "odd.teamnb").write_bytes(content)
        with pytest.raises(InvalidError, match=f"odd.teamnb.*{why}"):
            teamnb.load("odd.teamnb")
    with pytest.raises(NotFoundError, match="no file"):
        teamnb.load("missing.teamnb")
    with pytest.raises(InvalidError, match="not a file"):
        teamnb.load(tmp_path)
    with pytest.raises(LimitError, match="max_bytes"):
        teamnb.load(CURRENT, max_bytes=1000)


def test_changed_line_endings_do_not_matter(tmp_path):
    (tmp_path / "dos.teamnb").write_bytes(CURRENT.read_bytes().replace(b"\n", b" \r\n"))
    assert teamnb.load("dos.teamnb").name == "Weather"


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("entries", "data", '{"images":["/etc/hostname"]}'),
        ("entries", "data", '{"images":["attachments/../../secret.png"]}'),
        ("messages", "attachments", '["../secret"]'),
        ("attachments", "path", "../outside"),
        ("attachments", "path", None),
        ("attachments", "piece", "b3RoZXI="),
        ("attachments", "piece", "not base 64 é"),
        ("attachments", "piece", 5),
        ("messages", "sender", 999_999),
        ("rooms", "parent", 1),
        ("events", "cause", 999),
        ("events", "data", "{},{}"),
        ("events", "time", 1e300),
        ("tasks", "after", "[999]"),
        ("tasks", "result", None),
        ("tasks", "id", "one"),
        ("agents", "spec", '{"model":null,"tools":[],"denied_tools":[],"instructions":5}'),
        ("tasks", "text) VALUES (1); DROP TABLE rooms; --", 1),
    ],
)
def test_an_inconsistent_file_is_refused(tmp_path, table, column, value):
    with pytest.raises(InvalidError, match="damaged"):
        teamnb.load(doctored(tmp_path, table, column, value))


@pytest.mark.parametrize("name", ["../../../escaped", ".hidden", "a/b", "a b", "x" * 300])
def test_an_attachment_is_written_only_under_a_plain_name(tmp_path, name, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    lines = CURRENT.read_text(encoding="utf-8").replace("rain.csv", name).split("\n")[:-2]
    with pytest.raises(InvalidError, match="damaged"):
        teamnb.load(seal(tmp_path / "odd.teamnb", lines))
    assert list(scratch.iterdir()) == []


def test_attachments_count_against_the_limits_however_small(room):
    room.say("Large.", attach=[("large", bytes(1_200_000))])
    with pytest.raises(LimitError, match="one of its attachments"):
        teamnb.load(room.export("lab.teamnb"), max_bytes=4_000_000)
    room.clear()
    room.say("Small.", attach=[(f"file{number}", b"") for number in range(20)])
    with pytest.raises(LimitError, match="max_bytes"):
        teamnb.load(room.export("lab.teamnb"), max_bytes=100_000)


def test_any_one_changed_cell_is_refused_or_can_be_read(tmp_path):
    header, tables = tables_of(CURRENT)
    chance, opened = random.Random(5), 0
    cells = [(name, column) for name, rows in tables.items() if rows for column in rows[0]]
    for name, column in chance.sample(cells, 60):
        changed = copy.deepcopy(tables)
        chance.choice(changed[name])[column] = chance.choice([None, 0, -1, 7, 10**14, 1.5, "", "x", "[]", "{}", "[1]"])
        with suppress(teamnb.TeamError):
            room = teamnb.load(rewrite(tmp_path / "changed.teamnb", header, changed))
            for frame in FRAMES:
                getattr(room.frames, frame)()
            board.snapshot_of(room)
            room.export("changed.html")
            opened += 1
    assert 10 < opened < 60


def table_of(column, rows, spec):
    file = io.BytesIO()
    pq.write_table(pa.table({"0": column}), file, compression="zstd", store_schema=False, write_statistics=False)
    node = {"$kind": "series", "rows": rows, "index": {"names": [None]}, "name": None, "columns": [{"at": 0} | spec]}
    return json.dumps(node | {"value": base64.b64encode(file.getvalue()).decode()})


def array_of(shape, megabytes):
    file, stream = io.BytesIO(), zlib.compressobj(1)
    np.lib.format.write_array_header_1_0(file, {"shape": shape, "fortran_order": False, "descr": "|u1"})
    data = stream.compress(file.getvalue()) + b"".join(stream.compress(bytes(2**20)) for _ in range(megabytes))
    return json.dumps({"$kind": "array", "value": base64.b64encode(data + stream.flush()).decode()})


def test_huge_deep_and_inflating_files_are_refused_in_little_memory(tmp_path, scripts):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(50_000, "int32"), ["x" * 100_000])
    bombs = {
        "deep": "[" * 100_000 + "]" * 100_000,
        "wide": "[" + "[]," * 4_000_000 + "[]]",
        "zeros": array_of((1,), 300),
        "shape": array_of((10**12,), 0),
        "repeated": table_of(repeated, 50_000, {"dtype": "object"}),
        "rows": table_of(pa.array([1]), 10**12, {"dtype": "int64"}),
        "dtype": table_of(pa.array(["1"] * 100), 100, {"dtype": "S1000000000", "json": True}),
        "inner": table_of(pa.array([array_of((10**12,), 0)]), 1, {"dtype": "object", "json": True}),
    }
    for name, stored in bombs.items():
        doctored(tmp_path, "tasks", "result", stored).rename(f"{name}.bomb")
    start = CURRENT.read_text(encoding="utf-8").split("\n")[:2]
    seal(tmp_path / "nested-row.bomb", [*start, "[" * 5_000_000 + "]" * 5_000_000])
    seal(tmp_path / "long-row.bomb", [*start, '["' + "x" * 40 * 2**20 + '"]'])
    with open("huge.bomb", "wb") as file:
        file.truncate(2**33)
    script = scripts.run("""
        import glob, threading, time, psutil, teamnb
        peak = 0
        def watch():
            global peak
            while True:
                peak = max(peak, psutil.Process().memory_info().rss)
                time.sleep(0.002)
        threading.Thread(target=watch, daemon=True).start()
        for path in glob.glob("*.bomb"):
            try:
                teamnb.load(path)
                print("opened", path)
            except teamnb.TeamError as error:
                print("refused", path)
        print(peak // 2**20)
    """)
    *lines, megabytes = script.stdout.splitlines()
    assert sorted(lines) == sorted(f"refused {path.name}" for path in tmp_path.glob("*.bomb"))
    assert len(lines) == len(bombs) + 3
    assert int(megabytes) < 500


def test_large_and_unusual_values_of_our_own_still_load(room):
    count = 200_000
    large = pd.DataFrame({"n": range(count), "word": ["a", "b" * 50] * (count // 2), "x": np.linspace(0, 1, count)})
    unusual = pd.DataFrame(
        {
            "kind": pd.Categorical(["a", "b"]),
            "mixed": [Decimal(1), {"inner": TABLE}],
            "span": pd.interval_range(0, 2),
            "flag": [True, False],
            "lists": pd.array([["a"], []], dtype=pd.ArrowDtype(pa.list_(pa.string()))),
            "none": pd.array([None, None], dtype="string"),
        },
        index=pd.MultiIndex.from_tuples([(1, "a"), (2, "b")]),
    )
    deep = "core"
    for _ in range(95):
        deep = {1: deep}
    inputs = [large, unusual, large.iloc[:0], pd.DataFrame(), np.zeros((1000, 1000)), np.array(["a", None]), deep]
    room.add("worker", run=lambda turn: None)
    room.assign("Keep", to="worker", inputs=inputs).wait()
    assert values.encode(teamnb.load(room.export("lab.teamnb")).frames.tasks().inputs[0]) == values.encode(inputs)
