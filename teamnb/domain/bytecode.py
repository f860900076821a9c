"""What a piece of compiled code does and which names it touches, whatever its layout and comments."""

import dis
import re
import sys
import sysconfig
import types
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

_PADDING = {"NOP", "EXTENDED_ARG", "RESUME", "PUSH_NULL", "NOT_TAKEN"}
_MUTATORS = {"append", "appendleft", "add", "extend", "insert", "update", "setdefault", "pop", "remove"}


def digest_of(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


@lru_cache(maxsize=4096)
def is_users(module: object, file: str | None) -> bool:
    package = str(module).partition(".")[0]
    if package in ("__main__", "teamnb"):
        return package == "__main__"
    if not file:
        return package not in sys.stdlib_module_names
    installed = {"site-packages", "dist-packages"} & {*Path(file).parts}
    return not (installed or Path(file).is_relative_to(sysconfig.get_path("stdlib")))


class Facts(NamedTuple):
    """What a code object does, with the functions and comprehensions inside it."""

    digest: str
    globals: dict[str, None]
    imports: dict[str, None]
    loads: set[str]
    mutated: set[str]  # Variables whose methods change a container; "" if any item is assigned.
    stores: set[tuple[str, str, str]]  # (scope, variable, attribute or "")


def _steps(code: types.CodeType) -> Iterator[tuple[int, str, Any]]:
    """Yield instructions without what depends on line breaks or on the imports compiled beside them."""
    for step in dis.get_instructions(code):
        name = step.opname.replace("_BORROW", "").replace("_CHECK", "")
        if name.count("_FAST") == 2:
            yield from zip([step.offset] * 2, re.findall("[A-Z]+_FAST", name), step.argval, strict=True)
        elif step.opcode in dis.hasjump:
            yield step.offset, f"@{name}", step.argval
        elif name not in _PADDING:
            yield step.offset, name, step.argval


@lru_cache(maxsize=4096)
def read(code: types.CodeType) -> Facts:
    steps = list(_steps(code))
    offsets = [offset for offset, _, _ in steps]
    facts = Facts("", {}, {}, set(), set(), set())
    tokens: list[Any] = [code.co_name, code.co_flags & 0x3AC, code.co_varnames, code.co_argcount]
    tokens += code.co_posonlyargcount, code.co_kwonlyargcount
    tokens += [text for text in code.co_consts[:1] if isinstance(text, str) and "<locals>" not in text]
    for at, (_, name, value) in enumerate(steps):
        _note(facts, code, [step[1:] for step in steps[max(at - 2, 0) : at]], name, value)
        if name == "STORE_NAME" and value in ("__firstlineno__", "__qualname__"):
            tokens.pop()
        tokens.append((name, bisect_left(offsets, value) if name[0] == "@" else constant(value)))
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        tokens.append([bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)])
    for inner in (read(item) for item in code.co_consts if isinstance(item, types.CodeType)):
        facts.globals.update(inner.globals)
        facts.imports.update(inner.imports)
        facts.loads.update(inner.loads)
        facts.mutated.update(inner.mutated)
        facts.stores.update((_scope(code, "DEREF", n) if s == "cell" else s, n, a) for s, n, a in inner.stores)
    return facts._replace(digest=digest_of(repr(tokens)))


def constant(value: Any) -> str:
    if isinstance(value, types.CodeType):
        return read(value).digest
    if isinstance(value, tuple | frozenset):
        return repr((tuple if isinstance(value, tuple) else sorted)(map(constant, value)))
    return hex(value) if type(value) is int else repr(value)


def _scope(code: types.CodeType, operation: str, variable: Any) -> str:
    if operation.endswith(("GLOBAL", "NAME")):
        return "global"
    if not operation.endswith(("FAST", "DEREF")):
        return "any"
    if variable in code.co_freevars:
        return "cell"
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return "local" if variable not in parameters else "self" if variable in ("self", "cls") else "any"


def _note(facts: Facts, code: types.CodeType, before: list[tuple[str, Any]], name: str, value: Any) -> None:
    if name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
        facts.globals[value] = None
    elif name == "IMPORT_NAME":
        facts.imports[value] = None
    elif name in ("STORE_GLOBAL", "STORE_DEREF"):
        facts.stores.add((_scope(code, name, value), value, ""))
    elif name in ("STORE_SUBSCR", "STORE_SLICE") and code.co_name != "__annotate__":
        facts.mutated.add("")
    elif name == "STORE_ATTR" and before[-1][0] != "SWAP":
        facts.stores.add((_scope(code, *before[-1]), str(before[-1][1]), value))
    elif name in ("LOAD_ATTR", "LOAD_SUPER_ATTR"):
        facts.loads.add(value)
        if before[-1] == ("COPY", 1):  # `x.n += 1`: a counter, even through a local alias.
            facts.stores.add((_scope(code, *before[0]).replace("local", "any"), str(before[0][1]), value))
        elif value in _MUTATORS:
            facts.mutated.add(str(before[-1][1]))
    elif name == "LOAD_CONST" and isinstance(value, str) and value.isidentifier() and "getattr" in code.co_names:
        facts.loads.add(value)


def imported(name: str) -> str:
    """Digest a user's module that a function imports as it runs. It may not be loaded yet."""
    if not name or name.partition(".")[0] in sys.stdlib_module_names:
        return ""
    spec: Any = None
    with suppress(ImportError, SyntaxError, OSError, AttributeError, KeyError):
        for part in name.split("."):
            spec = PathFinder.find_spec(part, spec and list(spec.submodule_search_locations or ()))
            if not spec or not is_users(name, spec.origin):
                return ""
        return read(spec.loader.get_code(spec.name)).digest
    return ""
