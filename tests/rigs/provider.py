"""A strict model server on loopback, which speaks Chat Completions, OpenAI's Responses and Anthropic's Messages.

It runs in threads of the test process, so it keeps its count while a client process is killed.
"""

import json
import socket
import sys
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rigs.completions import Completion
from rigs.messages import Message
from rigs.prompts import Request, first_fault
from rigs.replies import Error, Hang, call, cut, default, error, hang, raw_call, report, resolve, think, unfinished
from rigs.responses import Response

__all__ = [
    "Provider",
    "Request",
    "call",
    "cut",
    "default",
    "error",
    "hang",
    "raw_call",
    "report",
    "think",
    "unfinished",
]

POLL_SECONDS = 0.02
FORMATS = {"/v1/chat/completions": Completion, "/v1/responses": Response, "/v1/messages": Message}


class Provider:
    """Answers valid requests from the script, then from `respond`, and refuses the rest as real providers do.

    `respond`, `window` (in tokens of four characters) and `key` can be set at any time. An exception in a
    reply function is raised again when the provider closes.
    """

    def __init__(self, respond=None, *, window=None, key=None):
        self.respond = default if respond is None else respond
        self.window, self.key = window, key
        self.requests = []
        self.refused = []
        self.open_streams = 0
        self.disconnects = 0
        self._script = deque()
        self._lock = threading.Lock()

    @property
    def environment(self):
        """Variables that lead "openai:…" and "anthropic:…" models here. Those two formats only stream."""
        key = self.key or "a-key-from-the-environment"
        urls = {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.url.removesuffix("/v1")}
        return urls | {"OPENAI_API_KEY": key, "ANTHROPIC_API_KEY": key}

    def script(self, *replies):
        """Queue replies for the next valid requests, one each. A refused request uses none."""
        self._script.extend(replies)

    def __enter__(self):
        self._server = _Server(self)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.close()
        if self._server.crashes:
            raise self._server.crashes[0]

    def _reply_to(self, request, format):
        with self._lock:
            self.requests.append(request)
            reply = self._refusal(request, format) or (self._script.popleft() if self._script else self.respond)
        return resolve(reply, request)

    def _refusal(self, request, format):
        if self.key is not None and request.key != self.key:
            return error(401, f"Incorrect API key provided: {request.key}.", "invalid_api_key")
        request.reason = first_fault(request, format.faults(request.raw))
        if not request.reason and self.window is not None and request.tokens > self.window:
            request.overflow = True
            request.reason = (
                f"This model's maximum context length is {self.window} tokens. However, your messages "
                f"resulted in {request.tokens} tokens. Please reduce the length of the messages."
            )
        if not request.reason:
            return None
        self.refused.append(request)
        return error(400, request.reason, "context_length_exceeded" if request.overflow else None)

    def _count(self, *, streams=0, disconnects=0):
        with self._lock:
            self.disconnects += disconnects
            self.open_streams += streams


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, provider):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.connections, self.crashes = provider, set(), []

    def process_request(self, connection, address):
        self.connections.add(connection)
        super().process_request(connection, address)

    def close_request(self, connection):
        self.connections.discard(connection)
        super().close_request(connection)

    def handle_error(self, connection, address):
        if not isinstance(sys.exception(), ConnectionError):
            self.crashes.append(sys.exception())

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        """Stay quiet: tests assert that nothing prints from the background."""

    def do_POST(self):
        path = self.path.partition("?")[0]
        self.format = FORMATS.get(path, Completion)
        request = self._read()
        if path not in FORMATS:
            return self._send_error(request, error(404, f"Unknown URL: {self.path}", "unknown_url"))
        provider = self.server.provider
        reply = provider._reply_to(request, self.format)
        if isinstance(reply, Error):
            return self._send_error(request, reply)
        request.status = 200
        provider._count(streams=1)
        try:
            (self._stream if request.body.get("stream") else self._send_whole)(request, reply)
        except ConnectionError:
            provider._count(disconnects=1)
            raise
        finally:
            provider._count(streams=-1)

    def _read(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError("The client left while sending its request.")
        raw = json.loads(body)
        return Request(self.format.as_chat(raw), self.headers, raw)

    def _stream(self, request, reply):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self._event(self.format.opening(request))
        reply = self._wait_out(reply, request)
        if isinstance(reply, Error):
            self._event(self.format.failure(reply))
        else:
            for frame in self.format(reply, request).frames():
                self._event(frame)
            if reply.dropped:
                self.close_connection = True
                return
        self.wfile.write(b"0\r\n\r\n")

    def _send_whole(self, request, reply):
        reply = self._wait_out(reply, request)
        if isinstance(reply, Error):
            self._send_error(request, reply)
        elif reply.finished:
            self._send_json(200, Completion(reply, request).whole(), {})
        else:
            self.close_connection = True

    def _wait_out(self, reply, request):
        while isinstance(reply, Hang):
            while not reply.until.wait(POLL_SECONDS):
                self._raise_if_client_left()
            reply = resolve(reply.then, request)
        return reply

    def _raise_if_client_left(self):
        self.connection.setblocking(False)
        with suppress(BlockingIOError):
            if not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionResetError("The client left during the response.")
        self.connection.setblocking(True)

    def _send_error(self, request, reply):
        request.status = reply.status
        self._send_json(reply.status, self.format.error_body(reply), reply.headers)

    def _send_json(self, status, body, headers):
        data = json.dumps(body).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": len(data), **headers})
        self.wfile.write(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _event(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
