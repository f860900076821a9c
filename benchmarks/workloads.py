"""The sizes and shapes that every contender is given."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

CHAIN = 500
FAN_OUT, WIDTH = 1000, 8
MESSAGES, MESSAGE_CHARS = 2000, 500

# Four chains of three steps, in seconds. Each has one slow step, at a different depth, so that an engine which
# waits for a whole layer takes three times as long as one that starts each step when it can.
UNEVEN = [[0.5, 0.05, 0.05], [0.05, 0.5, 0.05], [0.05, 0.05, 0.5], [0.2, 0.2, 0.2]]
CRITICAL_PATH = max(map(sum, UNEVEN))


def message(number: int) -> str:
    return f"{number} ".ljust(MESSAGE_CHARS, "x")


ROWS, EVENTS = 100_000, 1_000_000

STREAMS, STREAM_SECONDS = 1000, 2
INSTRUCTIONS, QUESTION = "Answer briefly.", "What is the weather in Oslo?"


class Conversations(NamedTuple):
    """A turn adds four messages: the question, a tool call, its result and the answer. Only `turns` are timed."""

    conversations: int
    turns_before: int
    turns: int
    tools: int


EMPTY = Conversations(60, 0, 1, 1)
# From 80 messages to 120, so 100 on average.
LONG = Conversations(3, 20, 10, 25)


async def lookup(city: str) -> str:
    """Look up a city's weather."""
    return f"Rain in {city}"


def tools(count: int) -> list[Callable[..., Awaitable[str]]]:
    def another(number: int) -> Callable[..., Awaitable[str]]:
        async def search(query: str, limit: int = 10) -> str:
            """Search one of the archives."""
            return query[:limit]

        search.__name__ = f"search_{number}"
        return search

    return [lookup, *map(another, range(1, count))]
