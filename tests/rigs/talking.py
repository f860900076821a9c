"""Model members with a script each, and a look at what they left in the store."""

import json
import re
import sqlite3
from collections import defaultdict, deque
from contextlib import closing

from rigs.replies import default


class Cast:
    """Gives each member its own replies, so that a test does not depend on the order in which members run."""

    def __init__(self, provider):
        self.provider, self._scripts, self._then = provider, defaultdict(deque), {}
        self.model = {"model": "scripted", "base_url": provider.url}
        provider.respond = self._respond

    def add(self, room, name, *replies, then=None, instructions="", **options):
        self.script(name, *replies, then=then)
        return room.add(name, instructions, **self.model, **options)

    def script(self, name, *replies, then=None):
        self._scripts[name].extend(replies)
        if then is not None:
            self._then[name] = then

    def _respond(self, request):
        name = speaker(request)
        return self._scripts[name].popleft() if self._scripts[name] else self._then.get(name, default)

    def requests(self, name):
        return [request for request in self.provider.requests if speaker(request) == name]

    def told(self, name):
        """Everything in a member's latest request."""
        return self.requests(name)[-1].text

    def results(self, name):
        """The results of a member's tool calls, in order."""
        return [each["content"] for each in self.requests(name)[-1].messages if each["role"] == "tool"]


def speaker(request):
    found = re.match(r"You are (.+?), in a team", request.system)
    return found and found[1]


def step(key, to, *after):
    return {"key": key, "text": f"Do {key}", "to": to, "after": list(after)}


def query(hub, sql, *parameters):
    with closing(sqlite3.connect(hub._engine.store.path)) as connection:
        return connection.execute(sql, parameters).fetchall()


def relays_stopped(hub):
    """The reasons on the timeline for which an agent's words woke nobody."""
    return [
        json.loads(data)["reason"] for (data,) in query(hub, "SELECT data FROM events WHERE kind = 'relay_stopped'")
    ]


def texts(messages):
    return [message.text for message in messages]
