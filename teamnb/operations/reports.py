"""A member's word on its own task: only that settles it."""

from typing import Literal

from teamnb.domain import names
from teamnb.domain.errors import ConflictError
from teamnb.domain.records import Actor, Ending, RunRow
from teamnb.operations import rows, runs, vetting
from teamnb.operations.declare import Access, live_run, operation
from teamnb.store.transaction import Tx

Reported = Literal["completed", "needs_help", "temporary_failure"]
REPORTED: tuple[Reported, ...] = ("completed", "needs_help", "temporary_failure")


def settle(tx: Tx, run_id: int, ending: Ending) -> None:
    """Record how a run ended, as that run. If it was stopped or reclaimed meanwhile, its late result is refused."""
    run, caller = rows.run(tx, run_id), tx.actor
    if run is None:
        return
    tx.actor = Actor(run.room, run.member, run.id)
    ending = vetting.ending(tx, run, ending)
    if run.state == "running":
        runs.finish(tx, run, ending)
    elif ending.reason == "error" and run.stop_reason in REPORTED and _has_task(tx, run):
        runs.record_failure(tx, run, "error", ending._replace(detail=f"After its report: {ending.detail}"))
    tx.actor = caller


def _has_task(tx: Tx, run: RunRow) -> bool:
    return bool(tx.one("SELECT 1 FROM tasks WHERE id = ?", run.task))


@operation(Access.RUN, leased=False)
def run_report(tx: Tx, outcome: Reported, detail: str = "") -> None:
    """Settle the caller's own task, with its result in stored form or else the reason. A repeat changes nothing."""
    names.one_of(outcome, REPORTED, "outcome")
    run = rows.run(tx)
    if run and run.stop_reason in REPORTED:
        if run.stop_reason != outcome or not _said(tx, run, detail):
            raise ConflictError(f"Task {run.task} was already reported as {run.stop_reason}, and this report differs.")
        return
    run = live_run(tx)
    if outcome != "completed":
        rows.check_length(tx, detail, "The reason")
    runs.finish(tx, run, vetting.ending(tx, run, Ending(outcome, detail)))


def _said(tx: Tx, run: RunRow, detail: str) -> bool:
    if run.stop_reason != "completed":
        said = "SELECT 1 FROM failures WHERE room = ? AND task = ? AND run = ? AND message = ?"
        return bool(tx.one(said, run.room, run.task, run.id, detail))
    if (result := tx.value("SELECT result FROM tasks WHERE id = ?", run.task)) is not None:
        return bool(result == detail)
    # A reply in text is stored as a message, and an empty one not at all.
    reply = tx.one("SELECT text = json_extract(?, '$') FROM messages WHERE id > ?2 AND run = ?2", detail, run.id)
    return bool(reply[0]) if reply else detail in ("null", '""')
