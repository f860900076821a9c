"""What storing every step adds to model calls, beside pydantic-ai, against a scripted provider in another process."""

from benchmarks import provider
from benchmarks import workloads as work
from benchmarks.harness import case_in, compare, table, verdict

SHAPES = {"Empty history, 1 tool": work.EMPTY, "100 messages, 25 tools": work.LONG}


def _turns(url: str, label: str) -> list[list[str]]:
    options = {"url": url, "shape": SHAPES[label]}
    found = compare(
        {
            "the same tools as the peers": case_in("ours_models", "turns", built_in=False, **options),
            "plus teamnb's 5 default tools": case_in("ours_models", "turns", built_in=True, **options),
            "agent": case_in("peer_pydantic_ai", "turns", agent=True, **options),
            "direct": case_in("peer_pydantic_ai", "turns", agent=False, **options),
        }
    )
    ms = {name: figures["ms"] for name, figures in found.items()}
    agent, direct = ms.pop("agent"), ms.pop("direct")
    return [
        [
            f"{label}; {tools}",
            *(
                f"{ours:.1f}",
                f"{agent:.1f} ({agent / ours:.2f}x as fast)",
                f"{direct:.1f} ({ours / direct:.2f}x as long)",
            ),
            f"{verdict('2x as fast', agent >= 2 * ours)}; {verdict('1.3x as long', ours <= 1.3 * direct)}",
        ]
        for tools, ours in ms.items()
    ]


def _streams(url: str) -> list[list[str]]:
    ours, direct, stop = compare(
        {
            "ours": case_in("ours_models", "streams", url=url),
            "direct": case_in("peer_pydantic_ai", "streams", url=url),
            "stop": case_in("ours_models", "stop", url=url),
        }
    ).values()
    ratio = ours["seconds"] / direct["seconds"]
    return [
        [
            "Time",
            f"{ours['seconds']:.2f} s ({ratio:.2f}x)",
            f"{direct['seconds']:.2f} s",
            verdict("1.3x", ratio <= 1.3),
        ],
        ["Peak memory", f"{ours['MB']:.0f} MB", f"{direct['MB']:.0f} MB", verdict("500 MB", ours["MB"] < 500)],
        ["From Stop until all are closed", f"{stop['seconds']:.2f} s", "", verdict("1 s", stop["seconds"] <= 1)],
    ]


def main() -> None:
    with provider.running() as url:
        print("Milliseconds for a streamed turn with one tool call. Only teamnb stores anything.\n")
        table(
            ["Turn", "teamnb", "pydantic-ai `Agent`", "`pydantic_ai.direct`", "Target"],
            [row for label in SHAPES for row in _turns(url, label)],
        )
        work_done = f"{work.STREAMS:,} runs at once, each streaming for {work.STREAM_SECONDS} s"
        table([work_done, "teamnb", "`pydantic_ai.direct`", "Target"], _streams(url))
