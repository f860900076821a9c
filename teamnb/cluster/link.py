"""A worker's link to a hub: a key made here, certified for as long as that hub is open."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate

from teamnb.cluster.desk import Desk
from teamnb.cluster.protocol import Ticket
from teamnb.domain.settings import Settings
from teamnb.network import certificates
from teamnb.network.client import Link
from teamnb.network.dialing import Credentials, knock_on
from teamnb.operations import wire
from teamnb.operations.declare import Access, Operation
from teamnb.store.home import write_atomically


def enrol(ticket: Ticket, worker: str, folder: Path) -> Credentials | None:
    """None if the ticket's run no longer needs a worker."""
    credentials, key = Credentials(ticket.address, ticket.authority), certificates.new_key()
    knock = {"run": str(ticket.run), "secret": ticket.secret, "worker": worker}
    answer = knock_on(credentials, knock | {"request": certificates.signing_request(key)})
    if "certificate" not in answer:
        return None
    write_atomically(folder / "identity.pem", certificates.key_text(key) + answer["certificate"].encode())
    return credentials._replace(identity=folder / "identity.pem")


class WorkerLink(Link):
    """`heed(method, params)` is called, on the link's own thread, with whatever the hub pushes."""

    def __init__(self, credentials: Credentials, home: Path, heed: Callable[[str, dict[str, Any]], None]) -> None:
        self._heed = heed
        super().__init__(credentials, Settings())
        self.home = home
        # The hub is the user's own, so its approvals need not be given again on this machine.
        self.holder.remote = False

    def _receive(self, message: dict[str, Any]) -> None:
        if message.get("method") in (None, "ended"):
            super()._receive(message)
        else:
            self._heed(message["method"], message["params"])

    def _await(self, pending: Any, writes: bool, patient: bool) -> dict[str, Any]:
        """Every call here is for a run, so it outwaits an outage."""
        return super()._await(pending, writes, patient=True)

    def ask[**P, R](self, verb: Callable[Concatenate[Desk, P], R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a method of this worker's desk."""
        form, declared = wire.form_of(verb), Operation(verb, Access.RUN, True, True, False)
        answer: R = form.read_result(
            self.request(f"desk.{verb.__name__}", form.write_arguments(args, kwargs), None, declared)
        )
        return answer

    @property
    def is_over(self) -> bool:
        """After a whole lease with no hub, this worker's runs have been given to others."""
        lost = self._lost
        return not self.usable or bool(lost and time.monotonic() - lost[0] > self.settings.lease)
