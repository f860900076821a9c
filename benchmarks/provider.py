"""A scripted Chat Completions server in a process of its own, cheap enough that the client is what gets measured.

It answers a user's message with a call of `lookup`, and that call's result with a few words. Asked for the model
`after-2`, it streams the words at once, over two seconds, and calls nothing. `GET /open` counts streams in flight.
"""

import asyncio
import json
import multiprocessing
import re
import socket
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

WORDS = ["It ", "is ", "raining ", "in ", "Oslo ", "today, ", "so ", "take ", "a ", "coat."]
ANSWER = "".join(WORDS)
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_call_ids = count()
_open: set[asyncio.StreamWriter] = set()


def _chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _event(delta: dict[str, object], finish: str | None = None) -> bytes:
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110} if finish else None
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "usage": usage}
    return _chunk(json.dumps(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))


_PROSE = [_event({"content": word}) for word in WORDS]
_END = {finish: _event({}, finish) + _chunk("[DONE]") + b"0\r\n\r\n" for finish in ("stop", "tool_calls")}


def _tool_call() -> bytes:
    function = {"name": "lookup", "arguments": '{"city": "Oslo"}'}
    call = {"index": 0, "id": f"call_{next(_call_ids)}", "type": "function", "function": function}
    return _event({"role": "assistant", "tool_calls": [call]}) + _END["tool_calls"]


async def _slowly(writer: asyncio.StreamWriter, seconds: float) -> None:
    writer.write(_HEAD)
    for event in _PROSE:
        writer.write(event)
        await asyncio.sleep(seconds / len(_PROSE))
    _open.discard(writer)
    writer.write(_END["stop"])


async def _talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    streaming = None
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            if head.startswith(b"GET"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n%9d" % len(_open))
                continue
            body = await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
            if slow := re.search(rb'"model":"after-(\d+)"', body):
                _open.add(writer)
                streaming = asyncio.create_task(_slowly(writer, int(slow[1])))
            elif body.rfind(b'"role":"tool"') > body.rfind(b'"role":"user"'):
                writer.write(b"".join([_HEAD, *_PROSE, _END["stop"]]))
            else:
                writer.write(_HEAD + _tool_call())
    if streaming:
        streaming.cancel()
    _open.discard(writer)
    writer.close()


def _serve(listener: socket.socket) -> None:
    async def serve() -> None:
        await (await asyncio.start_server(_talk, sock=listener, backlog=4096)).serve_forever()

    asyncio.run(serve())


@contextmanager
def running() -> Iterator[str]:
    """The server's base URL."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=[listener])
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()
            process.join()


def open_streams(url: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/open") as answer:
        return int(answer.read())
