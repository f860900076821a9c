"""Charts of a room, drawn from its frames."""

import heapq
from collections.abc import Iterable
from typing import Any, Literal

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from teamnb.domain.names import one_of
from teamnb.frames.reading import RoomFrames

# Okabe and Ito's colours, which stay distinct with colour blindness.
_STATES = {
    "completed": "#009E73",
    "running": "#56B4E9",
    "suspended": "#E69F00",
    "failed": "#D55E00",
    "cancelled": "#999999",
}
_KINDS = {"technical": "#56B4E9", "work": "#E69F00", "error": "#D55E00", "provider": "#CC79A7", "tool": "#0072B2"}
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))
# Left to itself, matplotlib reads what lies between two dollar signs as a formula.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_LABEL = 40


class Plots:
    """Each method draws on `ax`, or on a new figure, and returns the Axes."""

    def __init__(self, frames: RoomFrames, name: str) -> None:
        self._frames, self._name = frames, name

    def timeline(self, *, ax: Axes | None = None, **filters: Any) -> Axes:
        """Who worked when: a bar for each run, coloured by its state. Filters are those of `frames.runs`."""
        runs = self._frames.runs(**filters)
        names = list(runs["member"].dropna().unique())
        ax = self._axes(ax, "runs", names, "No runs yet")
        if runs.empty:
            return ax
        first = runs["started"].min()
        start = (runs["started"] - first).dt.total_seconds()
        end = (runs["finished"].fillna(pd.Timestamp.now("UTC").floor("us")) - first).dt.total_seconds()
        unit, size = next((each for each in _UNITS if end.max() > 3 * each[1]), ("seconds", 1))
        boxes: dict[str, list[Any]] = {state: [] for state in _STATES}
        for row, (_, own) in enumerate(runs.groupby("member", observed=True, sort=False)):
            spans = list(zip(start[own.index] / size, end[own.index] / size, strict=True))
            lanes = _lanes(spans)
            height = 0.8 / (max(lanes) + 1)
            for (left, right), lane, state in zip(spans, lanes, own["state"], strict=True):
                top, bottom = row - 0.4 + lane * height, row - 0.4 + (lane + 0.9) * height
                boxes[state].append([(left, top), (right, top), (right, bottom), (left, bottom)])
        for state in filter(boxes.get, boxes):
            # The edge keeps a very short run visible.
            ax.add_collection(PolyCollection(boxes[state], color=_STATES[state], linewidth=0.6, label=state))
        ax.autoscale(axis="x")
        ax.set_xlabel(f"{unit} since {first:%Y-%m-%d %H:%M:%S} UTC")
        return _with_legend(ax)

    def cost(
        self, by: Literal["member", "model", "purpose"] = "member", *, ax: Axes | None = None, **filters: Any
    ) -> Axes:
        """Dollars, or tokens if no call is known to have cost any. A bar says how many of its calls are unknown.

        Replayed calls, and those that a fork copied, count at their `live_cost`. Filters are those of `frames.calls`.
        """
        one_of(by, ("member", "model", "purpose"), "grouping")
        filters.setdefault("state", ["running", "completed", "lost"])  # The others were not billed.
        calls = self._frames.calls(**filters)
        priced = bool(calls["live_cost"].sum())
        amounts = calls["live_cost"] if priced else calls["input_tokens"] + calls["output_tokens"]
        totals = amounts.groupby(calls[by], observed=True).agg(["sum", "count", "size"])
        totals = totals.sort_values("sum", ascending=False, kind="stable")
        ax = self._axes(ax, f"{'cost' if priced else 'tokens'} by {by}", totals.index, "No model calls yet")
        if calls.empty:
            return ax
        bars = ax.barh(range(len(totals)), totals["sum"].astype(float), color="#0072B2")
        labels = [_amount(total, known, count, priced) for total, known, count in totals.itertuples(index=False)]
        ax.bar_label(bars, labels, padding=4, **_AS_TEXT)
        ax.set_xlim(0, float(totals["sum"].max() or 1) * 1.4)
        ax.set_xlabel(_cost_axis(calls, priced))
        if not priced:
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        return ax

    def failures(self, *, ax: Axes | None = None, **filters: Any) -> Axes:
        """Each member's failures by kind, retried ones included. Filters are those of `frames.failures`."""
        failures = self._frames.failures(**filters)
        counts = pd.crosstab(failures["member"], failures["kind"])
        counts = counts.loc[counts.sum(axis=1).sort_values(ascending=False, kind="stable").index]
        ax = self._axes(ax, "failures", counts.index, "No failures")
        if failures.empty:
            return ax
        for kind, right in counts.cumsum(axis=1).items():
            left = right - counts[kind]
            ax.barh(range(len(counts)), counts[kind], left=left, color=_KINDS.get(str(kind)), label=kind)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlim(0, counts.sum(axis=1).max() * 1.05)
        ax.set_xlabel("failures")
        return _with_legend(ax)

    def _axes(self, ax: Axes | None, title: str, rows: Iterable[str], if_empty: str) -> Axes:
        labels = [each if len(each) <= _LONGEST_LABEL else each[: _LONGEST_LABEL - 1] + "…" for each in rows]
        if ax is None:
            _, ax = plt.subplots(figsize=(9, min(1.6 + 0.45 * max(len(labels), 1), 40)), layout="constrained")
        ax.set_title(f"{self._name}: {title}", loc="left", **_AS_TEXT)
        ax.set_yticks(range(len(labels)), labels, **_AS_TEXT)
        ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
        ax.spines[["top", "right"]].set_visible(False)
        if not labels:
            ax.set_xticks([])
            ax.text(0.5, 0.5, if_empty, ha="center", va="center", transform=ax.transAxes)
        return ax

    def __repr__(self) -> str:
        return "<Plots: timeline(), cost(), failures()>"


def _with_legend(ax: Axes) -> Axes:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _lanes(spans: list[tuple[float, float]]) -> list[int]:
    """A lane for each span, in order of start, so that those which overlap lie side by side."""
    busy: list[tuple[float, int]] = []
    lanes = []
    for start, end in spans:
        lanes.append(heapq.heappop(busy)[1] if busy and busy[0][0] <= start else len(busy))
        heapq.heappush(busy, (end, lanes[-1]))
    return lanes


def _cost_axis(calls: pd.DataFrame, priced: bool) -> str:
    if priced:
        return "US dollars" + ", when the calls were first made" * bool((calls["live_cost"] > calls["cost"]).any())
    return (
        "tokens (no price is known)" if calls["live_cost"].isna().all() else "tokens (no call is known to cost money)"
    )


def _amount(total: float, known: int, count: int, priced: bool) -> str:
    if not known:
        return "unknown"
    figure = f"${total:,.{2 if total >= 1 else 4}f}" if priced else f"{total:,.0f}"
    return figure if known == count else f"{figure} + {count - known:,} unknown"
