"""What every model member is told about how a room works."""

from teamnb.domain.records import MemberRow

_WORKER = (
    "You are {name}, in a team. Read the digest, work, and end a task with task_report. Answer a message in prose."
)
_LEADER = (
    " You lead the team: split a job into tasks with task_assign, wait for the results, then report the final "
    "answer. If a task needs help, retry it with advice, reassign it, or ask the person."
)

CLOSING = "Now call task_report. Leave out `result` if your last message is the result."
CLOSING_WITH_OUTPUT = "Now call task_report with the result."

SUMMARISE = (
    "You are shortening the record of your own work so that you can go on with it. Write a summary that keeps "
    "every fact, name, number, decision, result and open point, and who said it. Answer with the summary alone."
)


def instructions(member: MemberRow, leader: bool) -> str:
    """The same text in every call of a member, so that providers' caches hit."""
    own = member.spec.instructions if member.spec else ""
    return "\n\n".join(filter(None, [_WORKER.format(name=member.name) + _LEADER * leader, own]))
