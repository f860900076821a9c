"""The controller's own cost, beside LangGraph and DBOS, on members that do nothing."""

from benchmarks import workloads as work
from benchmarks.harness import Case, Figures, case_in, compare, table, verdict

JOBS = {
    "chain": f"Chain of {work.CHAIN}",
    "fan_out": f"Fan-out of {work.FAN_OUT:,} over {work.WIDTH}",
    "chat": f"{work.MESSAGES:,} chat messages",
}
PEERS = ("LangGraph", "DBOS, steps", "DBOS, workflows")
# How many times as fast as a peer each kind of member should be.
TARGETS = {"async def": {"LangGraph": 2, "DBOS, workflows": 5}, "def": {"LangGraph": 1}}


def contenders(job: str) -> dict[str, Case]:
    return {kind: case_in("ours", job, kind=kind) for kind in TARGETS} | {
        "LangGraph": case_in("peer_langgraph", job),
        "DBOS, steps": case_in("peer_dbos", job, steps=True),
        "DBOS, workflows": case_in("peer_dbos", job, steps=False),
    }


def _row(job: str, kind: str, found: dict[str, Figures]) -> list[str]:
    lead = {peer: found[peer]["ms"] / found[kind]["ms"] for peer in PEERS}
    return [
        f"{JOBS[job]}, `{kind}`",
        f"{found[kind]['ms']:.3f}",
        *(f"{found[peer]['ms']:.3f} ({lead[peer]:.2f}x)" for peer in PEERS),
        "; ".join(verdict(f"{least}x {peer}", lead[peer] >= least) for peer, least in TARGETS[kind].items()),
    ]


def main() -> None:
    measured = {job: compare(contenders(job)) for job in JOBS}
    print("Milliseconds for each task or message. In brackets: how many times as fast teamnb is.\n")
    table(["Work", "teamnb", *PEERS, "Target"], [_row(job, kind, measured[job]) for kind in TARGETS for job in JOBS])
    disk = [measured["chat"][name]["MB"] for name in ("async def", *PEERS)]
    uneven = [each["ratio"] for each in compare({n: case_in(n, "uneven") for n in ("ours", "peer_langgraph")}).values()]
    table(
        ["Work", "teamnb", *PEERS, "Target"],
        [
            [
                f"Disk for {work.MESSAGES:,} messages of {work.MESSAGE_CHARS} characters",
                *(f"{each:.2f} MB" for each in disk),
                f"{verdict('2.6 MB', disk[0] < 2.6)}; {verdict('the least', disk[0] == min(disk))}",
            ],
            [
                "Uneven graph, against its critical path",
                *(f"{each:.3f}x" for each in uneven),
                *("", "", verdict("1.02x", uneven[0] <= 1.02)),
            ],
        ],
    )
