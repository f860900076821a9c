"""`teamnb demo`: three agents on the embedded model report on a table of sales."""

import re
import tempfile
import time

import pandas as pd

import teamnb

SALES = pd.DataFrame(
    {
        "region": ["North", "South", "East", "North", "South", "East", "North", "South"],
        "product": ["lamp", "desk", "chair", "desk", "chair", "lamp", "chair", "lamp"],
        "units": [12, 3, 7, 1, 14, 5, 9, 4],
        "revenue": [300, 540, 280, 180, 560, 125, 360, 100],
    }
)
_RUN_COLUMNS = ["id", "member", "task", "state", "input_tokens", "output_tokens", "seconds"]


def top_region() -> dict[str, object]:
    """Find the region with the highest revenue."""
    revenue = SALES.groupby("region")["revenue"].sum()
    return {"region": revenue.idxmax(), "revenue": int(revenue.max())}


def units_sold(product: str) -> dict[str, object]:
    """Count the units sold of one product: lamp, desk or chair."""
    return {"product": product, "units_sold": int(SALES.groupby("product")["units"].sum()[product])}


def assign(room: teamnb.Room) -> list[teamnb.Task]:
    """Two look-ups side by side, then the report that needs both."""
    room.add("analyst", "Use your tool to answer.", model="local", tools=[top_region])
    room.add("counter", "Use your tool to answer.", model="local", tools=[units_sold])
    room.add("writer", "Write short reports from the results you are given.", model="local")
    region = room.assign("Which region has the highest revenue, and how much?", to="analyst")
    chairs = room.assign("How many units of the chair were sold?", to="counter")
    report = room.assign("Write a sales report of two sentences.", to="writer", after=[region, chairs])
    return [region, chairs, report]


def follow(room: teamnb.Room, tasks: list[teamnb.Task]) -> teamnb.Outcome:
    """Wait, and print each task's state as it changes."""
    began, shown = time.monotonic(), dict.fromkeys(tasks, "")
    while True:
        outcome = room.wait(timeout=0.1)
        for task in tasks:
            if (state := task.state) != shown[task]:
                shown[task] = state
                detail = task.result if state == "completed" else task.reason or task.text
                print(
                    f"{time.monotonic() - began:5.1f} s  {task.assignee:8} {state:10} {' '.join(detail.split())}",
                    flush=True,
                )
        if outcome.reason != "timeout":
            return outcome


def missing_from(report: str) -> list[str]:
    """The facts, worked out with pandas, that a report does not state."""
    facts = [*top_region().values(), units_sold("chair")["units_sold"]]
    words = re.findall(r"\w+", report.replace(",", "").lower())
    return [str(fact) for fact in facts if str(fact).lower() not in words]


def run() -> bool:
    """Run the demo afresh in a temporary home. True if every task completed and the report has the right facts."""
    print(f"Three agents on the embedded 350M model will report on this table.\n\n{SALES.to_string(index=False)}\n")
    with tempfile.TemporaryDirectory(prefix="teamnb-demo-") as home, teamnb.Hub(home) as hub:
        room = hub.room("Sales report")
        tasks = assign(room)
        outcome = follow(room, tasks)
        report = tasks[-1].result if outcome else None
        runs = room.frames.runs()
    runs["seconds"] = runs["duration"].dt.total_seconds().round(1)
    print(f"\nResult\n{report or outcome}\n\nRuns\n{runs[_RUN_COLUMNS].to_string(index=False)}\n")
    if report is None:
        return False
    missing = missing_from(report)
    print(
        f"The report leaves out: {', '.join(missing)}." if missing else "The report has the figures that pandas gives."
    )
    return not missing
