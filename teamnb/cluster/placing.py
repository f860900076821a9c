"""Choosing a worker for each run, and offering it to others until one has started it."""

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Client

from teamnb.agents import threads
from teamnb.agents.scene import Halt, describe
from teamnb.cluster.clients import CLOSED
from teamnb.cluster.desk import Handout, Office
from teamnb.cluster.outpost import carry_out
from teamnb.cluster.protocol import NEEDS_SETUP, Ticket

_TICK = 0.1
_LIST_SECONDS = 0.5
# A worker that let an offer lapse is passed over for this many leases, unless it is heard from.
_SHUNNED_LEASES = 5


class Placer:
    def __init__(self, office: Office, client: Client) -> None:
        self._office, self._client, self._settings = office, client, office.engine.store.settings
        self._threads: dict[str, int] = {}
        self.has_scheduler = True
        self._listed, self._listing = -math.inf, asyncio.Lock()
        self._offers: dict[int, str] = {}
        self._lapsed: dict[str, float] = {}
        # Where each member's continuing context is, with its kernel and its files.
        self._homes: dict[int, str] = {}

    async def workers(self) -> dict[str, int]:
        """The threads of each worker that the scheduler had a moment ago. Without a scheduler, there are none."""
        async with self._listing:
            if time.monotonic() - self._listed > _LIST_SECONDS:
                self._threads = await threads.in_thread(self._list)
                self._listed = time.monotonic()
        return self._threads

    def _list(self) -> dict[str, int]:
        try:
            found = dict(self._client.nthreads(callback_timeout=self._settings.worker_timeout))
        except Exception:  # Dask has many errors for a scheduler that has gone.
            self.has_scheduler = False
            return {}
        self.has_scheduler = True
        return found

    async def place(self, handout: Handout, ticket: Ticket, keep: Callable[[object], None]) -> None:
        """Returns once a worker has started the run. Every offer stands, since only one can be taken up."""
        claim, refused = handout.claim, set[str | None]()
        deadline = time.monotonic() + self._settings.worker_timeout
        try:
            while not handout.desk:
                workers = {each: count for each, count in (await self.workers()).items() if each not in refused}
                home = None if claim.task.isolated else self._homes.get(claim.member.id)
                worker = self._choose(workers, home)
                self._offers[claim.run] = worker or ""
                keep(future := self._submit(ticket, worker, strictly=worker == home))
                await self._await_start(handout, worker, future, deadline)
                if not handout.desk and future.status == "error":
                    refused.add(worker)
                    if refused.issuperset(await self.workers()):
                        problem = describe(await threads.in_thread(future.exception))
                        raise Halt(NEEDS_SETUP, f"No worker could start a run. {problem}")
        finally:
            self._offers.pop(claim.run, None)
        if not claim.task.isolated:
            self._homes[claim.member.id] = handout.desk.address

    def _choose(self, workers: dict[str, int], home: str | None) -> str | None:
        now, lease = time.monotonic(), self._settings.lease
        # A worker that was out of touch for a whole lease has enrolled again, and only its newest desk speaks for it.
        desks = {desk.address: desk for desk in self._office.desks.values()}.values()
        heard = {desk.address: desk.heard for desk in desks}
        silent = {desk.address for desk in desks if now - desk.heard > desk.lease * 0.75}
        load = Counter(self._offers.values()) + Counter({desk.address: len(desk.runs) for desk in desks})

        def rank(worker: str) -> tuple[bool, float, bool, float]:
            lapsed = self._lapsed.get(worker, -math.inf)
            shunned = heard.get(worker, -math.inf) < lapsed and now < lapsed + lease * _SHUNNED_LEASES
            doubtful = shunned or worker in silent
            return doubtful, lapsed if shunned else -math.inf, worker != home, load[worker] / workers[worker]

        return min(workers, key=rank, default=None)

    def _submit(self, ticket: Ticket, worker: str | None, strictly: bool) -> Any:
        if self._client.status != "running":
            raise Halt(NEEDS_SETUP, f"{CLOSED} Open the hub again with a new one.")
        # Unless a context is waiting there, Dask may move it from a worker whose threads are all taken.
        where: dict[str, Any] = {"workers": [worker], "allow_other_workers": not strictly} if worker else {}
        return self._client.submit(carry_out, ticket, key=f"teamnb-run-{os.urandom(16).hex()}", retries=0, **where)

    async def _await_start(self, handout: Handout, worker: str | None, future: Any, deadline: float) -> None:
        """Returns early if the offer is not going to be taken up."""
        lapses = time.monotonic() + self._settings.lease
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK):
                    await handout.started.wait()
            is_gone = not handout.desk and worker is not None and worker not in await self.workers()
            if handout.desk or is_gone or future.done() or self._client.status != "running":
                return
            if time.monotonic() > deadline:
                raise Halt(
                    NEEDS_SETUP,
                    f"No worker took a run within worker_timeout ({self._settings.worker_timeout:g} s). "
                    "Add workers to the cluster, or free some of their threads.",
                )
            if worker and time.monotonic() > lapses:
                self._lapsed[worker] = time.monotonic()
                return
