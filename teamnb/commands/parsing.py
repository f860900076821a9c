"""From a typed line to a function's arguments. A command's signature is its grammar."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, get_args, get_type_hints

from teamnb.domain.errors import InvalidError

_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
# Word processors turn two hyphens into a dash.
_OPTION = re.compile(r"(?:--|[\u2013\u2014])([a-z][a-z-]*)(=|\s+|$)")
_TRAILING_OPTION = re.compile(r"\s(?=(?:--|[\u2013\u2014])([a-z][a-z-]*)(?:=|\s|$))")
_WORD = re.compile(r"\S+")


class Command(NamedTuple):
    """Positional parameters are words, the last taking the rest of the line. Keyword-only ones are `--options`."""

    name: str
    function: Callable[..., str]

    @property
    def help(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @property
    def usage(self) -> str:
        return " ".join([self.name, *map(_shown, self.parameters)])

    @property
    def subject(self) -> str:
        """What it acts on: a `room`, a `hub`, or neither."""
        return next(iter(inspect.signature(self.function).parameters))

    def _grammar(self) -> tuple[list[inspect.Parameter], dict[str, inspect.Parameter]]:
        words = [each for each in self.parameters if each.kind is not each.KEYWORD_ONLY]
        return words, {each.name.replace("_", "-"): each for each in self.parameters if each not in words}

    def parse(self, line: str) -> dict[str, Any]:
        words, options = self._grammar()
        found: dict[str, Any] = {}
        while line := line.strip():
            if (option := _OPTION.match(line)) and (option[1] in options or line.startswith("--")):
                parameter, line = self._option(option[1], options), line[option.end() :]
                found[parameter.name], line = (
                    (True, line) if parameter.default is False else self._word(line, parameter)
                )
            elif words:
                parameter = words.pop(0)
                found[parameter.name], line = self._word(line, parameter) if words else _rest(line, options)
            else:
                raise self._misuse(f"{line[:60]!r} is more than it takes.")
        return self._complete(found)

    def parse_words(self, given: list[str]) -> dict[str, Any]:
        """The same, for words that a shell has already split and unquoted."""
        words, options = self._grammar()
        found: dict[str, Any] = {}
        plain, rest = [], iter(given)
        for word in rest:
            if word.startswith("--") and (option := _OPTION.match(word)) and option[2] in ("", "="):
                parameter = self._option(option[1], options)
                found[parameter.name] = parameter.default is False or word[option.end() :] or next(rest, "")
            else:
                plain.append(word)
        if plain and not words:
            raise self._misuse(f"{plain[0][:60]!r} is more than it takes.")
        if len(plain) > len(words):
            plain[len(words) - 1 :] = [" ".join(plain[len(words) - 1 :])]
        return self._complete(found | {each.name: word for each, word in zip(words, plain, strict=False)})

    def _option(self, name: str, options: dict[str, inspect.Parameter]) -> inspect.Parameter:
        if name not in options:
            raise self._misuse(f"There is no option --{name[:60]}.")
        return options[name]

    def _complete(self, found: dict[str, Any]) -> dict[str, Any]:
        if missing := [
            each.name.upper() for each in self.parameters if each.default is each.empty and each.name not in found
        ]:
            raise self._misuse(f"It needs {' and '.join(missing)}.")
        return {name: self._typed(name, value) for name, value in found.items()}

    def _word(self, line: str, parameter: inspect.Parameter) -> tuple[str, str]:
        if quoted := _quoted(line):
            return quoted
        word = _WORD.match(line)
        if word is None or line[0] in _QUOTES:
            raise self._misuse(f"{parameter.name.upper()} is missing, or its closing quote is.")
        return word[0], line[word.end() :]

    def _typed(self, name: str, value: Any) -> Any:
        hint = get_type_hints(self.function)[name]
        kind = next((each for each in (int, float) if each in (hint, *get_args(hint))), None)
        if kind is None:
            return value
        with suppress(ValueError):
            if abs(number := kind(value.removeprefix("#"))) < 2**63:
                return number
        raise self._misuse(f"{name.upper()} must be a number of up to 18 digits, not {value[:60]!r}.")

    def _misuse(self, problem: str) -> InvalidError:
        return InvalidError(f"{self.name}: {problem} Usage: {self.usage}")


def _shown(parameter: inspect.Parameter) -> str:
    word = parameter.name
    if parameter.kind is parameter.KEYWORD_ONLY:
        return f"[--{word.replace('_', '-')}{'' if parameter.default is False else ' ' + word.upper()}]"
    return word.upper() if parameter.default is parameter.empty else f"[{word.upper()}]"


def _quoted(line: str) -> tuple[str, str] | None:
    """The text inside an opening quote, up to a closing one that ends a word, and what follows."""
    if line[:1] in _QUOTES and (end := re.compile(f"{_QUOTES[line[0]]}(?=\\s|$)").search(line, 1)):
        return line[1 : end.start()], line[end.end() :]
    return None


def _rest(line: str, options: dict[str, inspect.Parameter]) -> tuple[str, str]:
    """Free text, as typed, up to any of the command's options. Quotes around all of it are taken off."""
    quoted = _quoted(line)
    if quoted and (not quoted[1].strip() or _OPTION.match(quoted[1].strip())):
        return quoted
    end = next((each.start() for each in _TRAILING_OPTION.finditer(line) if each[1] in options), len(line))
    return line[:end].rstrip(), line[end:]
