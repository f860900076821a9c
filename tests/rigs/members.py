"""Function members for tests."""

import asyncio

from rigs.processes import until
from rigs.signals import Flag, Log


def echo(turn):
    return turn.text


def raising(error):
    def member(turn):
        raise error

    return member


class Gate:
    """A member that blocks until `open()`, and then returns its task's text. `entered` lists the texts so far."""

    def __init__(self):
        self.entered, self._opened = Log(), Flag()

    def __call__(self, turn):
        self.entered.append(turn.text)
        assert self._opened.wait(120), "The gate was never opened."
        return turn.text

    def reached(self, count=1):
        until(lambda: len(self.entered) >= count)

    def open(self):
        self._opened.set()


class Sleeper:
    """`member` is an `async def` that sleeps until it is cancelled."""

    def __init__(self):
        self.began, self.cancelled = Flag(), Flag()

    async def member(self, turn):
        try:
            self.began.set()
            await asyncio.sleep(120)
        finally:
            self.cancelled.set()
