"""A served hub and those who connect to it, all on loopback: guests, raw sockets and a proxy that can be cut."""

import itertools
import json
import socket
import threading
from contextlib import ExitStack, suppress

import teamnb
from rigs.processes import until
from teamnb.network import dialing, protocol
from teamnb.operations import dispatch, leases


class Parties(ExitStack):
    """Serves `hub`. Each guest has a home folder of its own, which is closed on exit."""

    def __init__(self, hub, room, folder):
        super().__init__()
        self.hub, self.room, self.folder = hub, room, folder
        self.server = hub.serve()

    def machine(self, name, **settings):
        return self.enter_context(teamnb.Hub(self.folder / f"home-of-{name}", **settings))

    def knock(self, name, role=None, address=None):
        return self.machine(name).join(self.room.invite(role=role).letter, name=name, address=address)

    def guest(self, name, role=None, address=None):
        joined = self.knock(name, role, address)
        self.room.admit(name)
        assert joined.admitted(30)
        return joined

    def raw(self, joined):
        return self.enter_context(Raw(joined))

    def proxy(self):
        return self.enter_context(Proxy(self.server.port))


def run_of(guest, room, name="puppet"):
    """Give a guest an agent with a task, and return a channel that acts as its run, which nothing else drives."""
    guest._seat.engine.controller.keeper.passive = True
    agent, channel = guest.add(name, run=str), guest._seat.channel
    task = room.assign(f"Work for {name}", to=name)
    channel.call(leases.holder_hold, [agent.id])
    (claim,) = channel.call(dispatch.runs_dispatch, [], [(agent.id, False)], 1).claims
    return channel.acting_as(channel.actor._replace(member=agent.id, run=claim.run)), task


def done(task):
    """Wait for a task that another process runs, which may not have said yet that it holds the member."""
    until(lambda: task.state not in ("waiting", "queued", "running"), explain=lambda: repr(task))
    return task.result


class Raw:
    """A member's own second socket, which sends whatever a test gives it."""

    def __init__(self, joined):
        self.socket = dialing.dial(joined._seat.engine.store.credentials, protocol.ROOM_PATH)
        self.hello, self._ids = json.loads(self.socket.recv(30)), itertools.count(1)

    def frame(self, method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})

    def exchange(self, frame):
        self.socket.send(frame)
        while "id" not in (answer := json.loads(self.socket.recv(30))):
            pass
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()


class Proxy:
    """Forwards to a port. `lose_answers()` drops the next bytes that come back, and the connection with them."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections, self._sockets, self._losing = 0, [], False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                self.connections += 1
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink, source is far), daemon=True).start()

    def _pump(self, source, sink, back):
        with suppress(OSError):
            while data := source.recv(2**16):
                if back and self._losing:
                    self._losing = False
                    break
                if back:
                    self._flowing.wait()
                sink.sendall(data)
        _hang_up(source, sink)

    def lose_answers(self):
        self._losing = True

    def stall(self):
        """Stop reading what the server sends."""
        self._flowing.clear()

    def cut(self):
        _hang_up(*self._sockets)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._flowing.set()
        _hang_up(self._listener, *self._sockets)
        for each in (self._listener, *self._sockets):
            each.close()


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
