import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from teamnb.domain.fingerprints import Fingerprint

PRELUDE = """
import dataclasses, enum, functools, json, operator, pathlib, re, types, typing
import numpy, pydantic
"""


def define(source):
    space = {"__name__": "__main__"}
    exec(PRELUDE + source, space)
    return space


def digest(source):
    return Fingerprint(define(source)["f"]).current()


# Each source is run with 1 and then 2 in place of the `?`.
EDITS = [
    "def f(): return ?",
    "def f(x=?): pass",
    "def f(*, x=['a?']): return x",
    "def f(): 'Doc ?'",
    "def g?(): pass\nf = g?",
    "def f(x: typing.Literal[?] | None): pass",
    "def f(x: typing.Annotated[int, pydantic.Field(gt=?)]): pass",
    "def f(): return dict(a?=0)",
    "N = ?\nasync def f(): return [(lambda: N)() for _ in 'a']",
    "N = ('a', frozenset({?}))\nf = lambda: N",
    "N = frozendict(a=frozendict(b=?))\nf = lambda: N",
    "N = t'Say {?}'\nf = lambda: N",
    "N = sentinel('A?')\nf = lambda: N",
    "type N = typing.Literal[?]\ndef f(x: N): pass",
    "def f(x: NotYetDefined?): pass",
    "N = typing.Literal[?]\nclass f(typing.TypedDict): n: N",
    "N = typing.Literal[?]\n@dataclasses.dataclass\nclass f: n: N; later: NotYetDefined",
    "type N = list[NotYetDefined?]\ndef f(x: N): pass",
    "N = typing.Literal[?]\ndef f[T: N](x: T): pass",
    "N = ?\ndef f():\n class M(pydantic.BaseModel): n: typing.Literal[N]",
    "def f(x=[?]):\n class C: n: int",
    "class B:\n def g(self): return self.n\nclass C(B):\n def m(self): return super().g()\nc = C(); c.n = ?\nf = c.m",
    "N = pathlib.Path('?')\nf = lambda: N",
    "N = numpy.int64(?)\nf = lambda: N",
    "N = numpy.int64(?) > 1\nf = lambda: N",
    "import string\nN = string.Template('Say ? $words')\nf = lambda: N.substitute(words='')",
    "import uuid\nN = uuid.UUID(int=?)\nf = lambda: N",
    "N = numpy.datetime64('202?')\nf = lambda: N",
    "import pandas\nN = pandas.Period('202?')\nf = lambda: N",
    "N = re.compile('?')\nf = N.match",
    "class E(enum.Enum): A1 = 1; A2 = 2\nN = E.A?\nf = lambda: N",
    "f = (lambda n: lambda: n)(?)",
    "class C: N = ?\nf = lambda: C.N",
    "c = types.SimpleNamespace(a=types.SimpleNamespace(n=?))\nf = lambda: c.a.n",
    "c = types.ModuleType('mine'); c.N = ?\nf = lambda: c.N",
    "c = types.SimpleNamespace(n=?)\ng = lambda x: x.n\nf = lambda: g(c)",
    "c = types.SimpleNamespace(n=?)\nd = types.SimpleNamespace()\ndef f(): d.n = c.n",
    "@dataclasses.dataclass(slots=True)\nclass C: n: int\nc = C(?)\nf = lambda: c.n",
    "class C(pydantic.BaseModel): n: int\nc = C(n=?)\nf = lambda: c.n",
    "class C:\n def __init__(self, n): self.n = n\n def set(self, n): self.n = n\n"
    " def __call__(self): return self.n\nf = C(?)",
    "class B:\n def g(self): return ?\nclass C(B):\n def m(self): return self.g()\nf = C().m",
    "def f(): return g()\ndef g(): return f() + ?",
    "f = functools.partial(max, default=?)",
    "f = operator.itemgetter(?)",
    "f = [len, max][? - 1]",
    "@functools.cache\ndef f(): return ?",
    "def deco(g): return lambda: g()\n@deco\ndef f(): return ?",
    "class f(pydantic.BaseModel): n: int = pydantic.Field(gt=?)",
    "N = ?\nclass f(pydantic.BaseModel):\n n: int\n @pydantic.field_validator('n')\n def v(cls, n): return n + N",
    "class M(pydantic.BaseModel): n: typing.Annotated[int, pydantic.AfterValidator(lambda n: ?)]\n"
    "class f(pydantic.BaseModel): m: list[M]",
    "class M(pydantic.BaseModel): n: int = ?\ndef f(m: 'M'): pass",
]


@pytest.mark.parametrize("source", EDITS)
def test_an_edit_changes_the_fingerprint_and_a_rerun_does_not(source):
    one = source.replace("?", "1")
    assert digest(one) == digest("\n# moved\n" + one.replace("\n", "  # note\n\n"))
    assert digest(one) != digest(source.replace("?", "2"))


STATEFUL = [
    "def f(log=[]): log[len(log):] = [1]",
    "class B:\n n = 0\n def set(self): self.n = 1\nclass C(B):\n def m(self): super().set(); return self.n\nf = C().m",
    "lazy import colorsys\nlazy from math import pi\ndef f(): return colorsys.ONE_THIRD, pi",
    "log = []\ndef f(): log.append(1)",
    "def f(log=[]): log.append(1)",
    "log = []\nf = functools.partial(lambda log: log.append(1), log)",
    "n = 0\ndef f():\n global n\n n += 1",
    "n = 0\ndef g():\n global n\n n += 1\ndef f(): g(); return n",
    "def make():\n n = 0\n def f():\n  nonlocal n\n  n += 1\n return f\nf = make()",
    "class C:\n n = 0\n def __call__(self): self.n += 1\nf = C()",
    "class C:\n n = 0\n def __init__(self): C.n += 1\ndef f(): C()",
    "class C:\n last = None\n def m(self): self.last = 1\nc = C()\ndef f(): c.m(); return c.last",
    "s = types.SimpleNamespace(n=0)\ndef f(): s.n = s.n + 1",
    "s = types.SimpleNamespace(n=0)\ndef f():\n t = s\n t.n += 1",
    "def f(): f.n += 1\nf.n = 0",
    "class C:\n @functools.cached_property\n def n(self): return 1\nc = C()\nf = lambda: c.n",
]


@pytest.mark.parametrize("source", STATEFUL)
def test_what_the_code_itself_changes_does_not_count(source):
    f = define(source)["f"]
    fingerprint = Fingerprint(f)
    before = fingerprint.current()
    f()
    assert fingerprint.current() == Fingerprint(f).current() == before


def test_current_follows_values_as_they_change():
    space = define("class C: pass\nc = C()\ndef f(): return N, c.n, g()")
    fingerprint = Fingerprint(space["f"])
    seen = [fingerprint.current()]
    for change in (
        "N = 1",
        "N = True",
        "C.n = 1",
        "c.n = 2",
        "g = lambda: 1",
        "g.__code__ = (lambda: 2).__code__",
    ):
        exec(change, space)
        seen.append(fingerprint.current())
    assert len(set(seen)) == len(seen)
    exec("N = 5", space)
    assert fingerprint.current() not in seen
    exec("N = True", space)
    assert fingerprint.current() == seen[-1]


def test_threads_see_the_value_of_their_moment():
    space = define("N = 0\nf = lambda: N")
    fingerprint = Fingerprint(space["f"])
    with ThreadPoolExecutor(4) as pool:
        for n in range(50):
            space["N"] = n
            assert set(pool.map(Fingerprint.current, [fingerprint] * 8)) == {Fingerprint(space["f"]).current()}


def test_plain_parts_are_told_apart():
    parts = [("a", "b"), ("ab",), (1,), ("1",), (1.0,), (None,), (), (int,), (functools.reduce,)]
    assert len({Fingerprint(*part).current() for part in parts}) == len(parts)


def python(folder, script, seed=0):
    (folder / f"script{seed}.py").write_text(script)
    env = os.environ | {"PYTHONHASHSEED": str(seed), "IPYTHONDIR": str(folder)}
    command = [sys.executable, "-B", f"script{seed}.py"]
    return subprocess.run(command, cwd=folder, env=env, stdout=-1, text=True, check=True).stdout.split()


CELL = """
import json, dataclasses, pydantic
from teamnb.domain.fingerprints import Fingerprint
KINDS = frozenset("abcdef")
@dataclasses.dataclass
class Row:
    tags: list = dataclasses.field(default_factory=list)
class Answer(pydantic.BaseModel):
    n: int = pydantic.Field(default_factory=lambda: 1)
def tool(x: Answer):
    try:
        return json.dumps(Row()) if x in {"p", "q", "r"} else KINDS
    except ValueError:
        pass
print(Fingerprint(tool).current())
"""


def test_scripts_and_rerun_cells_agree_whatever_the_hash_seed(tmp_path):
    cells = [CELL, "# again\n\n" + CELL, "KINDS = 'z'\nprint(Fingerprint(tool).current())"]
    shell = f"from IPython import InteractiveShell\nfor c in {cells!r}: InteractiveShell.instance().run_cell(c)"
    first, rerun, edited = python(tmp_path, shell, seed=1)
    assert [first] == [rerun] == python(tmp_path, CELL, seed=2)
    assert edited != first


def test_the_users_modules_count_and_installed_ones_do_not(tmp_path):
    (tmp_path / "site-packages").mkdir()
    script = """
import sys; sys.path.append("site-packages")
import mine, theirs
from teamnb.domain.fingerprints import Fingerprint
def late():
    from other import g
for f in lambda: mine.g(), late, lambda: theirs.g(), theirs.g:
    print(Fingerprint(f).current())
"""
    runs = []
    for n in 1, 2:
        for name in "mine.py", "other.py", "site-packages/theirs.py":
            (tmp_path / name).write_text(f"def g(): return {n}")
        runs.append(python(tmp_path, script))
    assert [a == b for a, b in zip(*runs, strict=True)] == [False, False, True, True]


def test_first_use_of_a_model_with_a_forward_reference_changes_nothing(tmp_path):
    script = """
from pydantic import BaseModel
from teamnb.domain.fingerprints import Fingerprint
class Outer(BaseModel): inner: "Inner"
class Inner(BaseModel): n: int
print(Fingerprint(Outer).current())
Outer(inner={"n": 1})
print(Fingerprint(Outer).current())
"""
    before, after = python(tmp_path, script)
    assert before == after
