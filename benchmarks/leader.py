"""How often a leader on the embedded model plans, delegates and reports a right answer.

Run `python -m benchmarks.leader`, or add `tuning` for the jobs that the prompts were shaped on.
"""

import re
import sys
import tempfile
import time
from collections.abc import Iterable

import teamnb
from benchmarks.leader_jobs import HELD_OUT, TUNING, Job


def states(texts: Iterable[object], fact: str) -> bool:
    """Whether a fact is in any of the texts, and not as part of a longer number."""
    return any(re.search(rf"(?<![1-9]){re.escape(fact)}(?!\d)", str(text), re.IGNORECASE) for text in texts)


def attempt(room: teamnb.Room, job: Job) -> tuple[bool, str]:
    """Whether the leader's answer is right, and what it was. Each fact must have come from a tool by way of a task."""
    room.add("leader", model="local", leader=True)
    for worker in job.team:
        room.add(worker.name, "Use your tool.", model="local", tools=[worker.tool], description=worker.description)
    task = room.lead(job.text)
    outcome = room.wait(task, timeout=300)
    if not outcome:
        room.stop()
        return False, f"{outcome.reason}: {outcome.message}"
    tasks, calls = room.frames.tasks(), room.frames.tool_calls()
    delegated = tasks[(tasks["assignee"] != "leader") & (tasks["state"] == "completed")]
    looked_up = calls[calls["tool"].isin([worker.tool.__name__ for worker in job.team])]
    stages = (looked_up["result"], delegated["result"], [task.result])
    return all(states(stage, fact) for stage in stages for fact in job.facts), task.result


def main(jobs: list[Job] = HELD_OUT) -> None:
    right, began = 0, time.perf_counter()
    with tempfile.TemporaryDirectory() as home, teamnb.Hub(home) as hub:
        for number, job in enumerate(jobs, 1):
            is_right, answer = attempt(hub.room(f"Job {number}"), job)
            right += is_right
            print(f"{'right' if is_right else 'WRONG'}  {job.text}\n       {' '.join(answer.split())}", flush=True)
    print(f"{right} of {len(jobs)} right, in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main(TUNING if sys.argv[1:] == ["tuning"] else HELD_OUT)
