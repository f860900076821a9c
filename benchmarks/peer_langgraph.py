"""LangGraph in its fastest setting that commits every step: durability="sync", SQLite in WAL with NORMAL."""

import operator
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks import workloads as work
from benchmarks.harness import Figures, megabytes_in, timed, usual_ms


@contextmanager
def saver_in(folder: Path) -> Iterator[SqliteSaver]:
    with closing(sqlite3.connect(folder / "langgraph.db", check_same_thread=False)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        yield SqliteSaver(connection)


def invoke(graph: Any, state: object, thread: str) -> Any:
    config = {"configurable": {"thread_id": thread}, "recursion_limit": 10**6, "max_concurrency": work.WIDTH}
    return graph.invoke(state, config, durability="sync")


class Counting(TypedDict):
    count: int
    until: int


def looping(state_type: Any, node: Any, saver: SqliteSaver) -> Any:
    """One node that loops, which is quicker than a node for each step."""
    builder = StateGraph(state_type).add_node("step", node, input_schema=Counting).add_edge(START, "step")
    builder.add_conditional_edges("step", _again)
    return builder.compile(checkpointer=saver)


def _again(state: Counting) -> str:
    return "step" if state["count"] < state["until"] else END


def chain(folder: Path) -> Figures:
    with saver_in(folder) as saver:
        graph = looping(Counting, lambda state: {"count": state["count"] + 1}, saver)
        invoke(graph, {"count": 0, "until": 2}, "warm")
        with timed() as clock:
            final = invoke(graph, {"count": 0, "until": work.CHAIN}, "chain")
    assert final["count"] == work.CHAIN
    return {"ms": clock.seconds * 1000 / work.CHAIN}


class Fanning(TypedDict):
    done: Annotated[int, operator.add]
    until: int


def fan_out(folder: Path) -> Figures:
    """Waves of eight Sends, which is quicker than sending them all at once."""

    def wave(state: Fanning) -> Any:
        numbers = range(state["done"], min(state["done"] + work.WIDTH, state["until"]))
        return [Send("work", number) for number in numbers] or END

    builder = StateGraph(Fanning).add_node("gather", lambda state: {}).add_node("work", lambda number: {"done": 1})
    builder.add_edge(START, "gather").add_conditional_edges("gather", wave).add_edge("work", "gather")
    with saver_in(folder) as saver:
        graph = builder.compile(checkpointer=saver)
        invoke(graph, {"done": 0, "until": work.WIDTH}, "warm")
        with timed() as clock:
            final = invoke(graph, {"done": 0, "until": work.FAN_OUT}, "fan")
    assert final["done"] == work.FAN_OUT
    return {"ms": clock.seconds * 1000 / work.FAN_OUT}


def _append(state: list[Any], writes: Sequence[list[Any]]) -> list[Any]:
    return state + [message for write in writes for message in write]


def _attributed(number: int) -> AIMessage:
    return AIMessage(work.message(number), name="ab"[number % 2], id=str(number))


def chat_graph(saver: SqliteSaver, snapshots: bool = False, senders: bool = False) -> Any:
    """Without snapshots of all the messages so far, it writes more quickly and far less, but reads back slowly.

    Without `senders`, a message is its text alone, which is quicker both ways than LangGraph's usual message objects.
    """
    channel = DeltaChannel(_append) if snapshots else DeltaChannel(_append, snapshot_frequency=10**6)
    message = _attributed if senders else work.message

    class Chatting(Counting):
        messages: Annotated[list[Any], channel]

    return looping(Chatting, lambda state: {"count": state["count"] + 1, "messages": [message(state["count"])]}, saver)


def chat(folder: Path) -> Figures:
    with saver_in(folder) as saver:
        graph = chat_graph(saver)
        invoke(graph, {"count": 0, "until": 2}, "warm")
        with timed() as clock:
            final = invoke(graph, {"count": 0, "until": work.MESSAGES}, "chat")
    assert final["messages"] == list(map(work.message, range(work.MESSAGES)))
    return {"ms": clock.seconds * 1000 / work.MESSAGES, "MB": megabytes_in(folder)}


def write_chat(folder: Path, **setting: bool) -> Figures:
    with saver_in(folder) as saver:
        invoke(chat_graph(saver, **setting), {"count": 0, "until": work.MESSAGES}, "chat")
    return {}


def chat_frame(_: Path, home: Path, **setting: bool) -> Figures:
    import pandas

    def read(_: int) -> None:
        with saver_in(home) as saver:
            state = chat_graph(saver, **setting).get_state({"configurable": {"thread_id": "chat"}})
            said = state.values["messages"]
            if setting["senders"]:
                rows = [(each.id, each.name, each.content) for each in said]
                frames.append(pandas.DataFrame(rows, columns=["id", "sender", "text"]))
            else:
                frames.append(pandas.DataFrame({"text": said}))

    frames: list[Any] = []
    ms = usual_ms(read, 9)
    assert list(frames[-1].text) == list(map(work.message, range(work.MESSAGES)))
    return {"ms": ms}


def uneven(folder: Path) -> Figures:
    """The functional API, starting each step as its last ends. The graph API waits for each whole layer."""
    sleep = task(name="sleep")(lambda seconds: time.sleep(seconds))

    with saver_in(folder) as saver:

        @entrypoint(checkpointer=saver)
        def lines(chains: list[list[float]]) -> int:
            running, finished = {sleep(steps[0]): steps[1:] for steps in chains}, 0
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    finished += 1
                    if rest := running.pop(future):
                        running[sleep(rest[0])] = rest[1:]
            return finished

        invoke(lines, [[0.0]], "warm")
        with timed() as clock:
            finished = invoke(lines, work.UNEVEN, "uneven")
    assert finished == sum(map(len, work.UNEVEN))
    return {"ratio": clock.seconds / work.CRITICAL_PATH}
