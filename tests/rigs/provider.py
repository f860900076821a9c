"""A strict OpenAI-compatible server on loopback.

It runs in threads of the test process, so it keeps its count while a client process is killed.
"""

import json
import socket
import sys
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rigs.completions import Completion, opening_chunk
from rigs.prompts import Request, first_fault
from rigs.replies import Error, Hang, call, cut, default, error, hang, raw_call, report, resolve, unfinished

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
    "unfinished",
]

POLL_SECONDS = 0.02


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

    def script(self, *replies):
        """Queue replies for the next valid requests, one each. A refused request uses none."""
        self._script.extend(replies)

    def __enter__(self):
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.close()
        if self._server.crashes:
            raise self._server.crashes[0]

    def _reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._refusal(request) or (self._script.popleft() if self._script else self.respond)
        return resolve(reply, request)

    def _refusal(self, request):
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.key is not None and key != self.key:
            return error(401, f"Incorrect API key provided: {key}.", "invalid_api_key")
        request.reason = first_fault(request)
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
        request = self._read()
        if self.path != "/v1/chat/completions":
            return self._send_error(request, error(404, f"Unknown URL: {self.path}", "unknown_url"))
        provider = self.server.provider
        reply = provider._reply_to(request)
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
        return Request(json.loads(body), self.headers)

    def _stream(self, request, reply):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self._event(json.dumps(opening_chunk(request)))
        reply = self._wait_out(reply, request)
        if isinstance(reply, Error):
            self._event(json.dumps(reply.body))
        else:
            for chunk in Completion(reply, request).chunks():
                self._event(json.dumps(chunk))
            if reply.dropped:
                self.close_connection = True
                return
            if reply.finished:
                self._event("[DONE]")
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
        self._send_json(reply.status, reply.body, reply.headers)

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
        data = f"data: {text}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
