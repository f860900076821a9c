"""Summarising the older part of a context with the member's own model."""

from teamnb.agents import guide
from teamnb.agents.history import History, estimate, response_of, text_of, tokens_in
from teamnb.agents.refusals import Overflow
from teamnb.agents.requesting import Requester
from teamnb.agents.scene import Halt
from teamnb.domain.previews import excerpt
from teamnb.domain.records import Entry
from teamnb.operations import contexts
from teamnb.operations.channel import Channel

_SMALLEST_PIECE = 300


async def compact(channel: Channel, requester: Requester, history: History, task: int, window: int, keep: int) -> bool:
    """Retire all but about `keep` tokens of the newest entries. False if there is nothing to gain.

    Nothing changes until the whole summary is there.
    """
    cut = first_kept(history.entries, keep)
    older = history.entries[:cut]
    if all(_would_stay(entry, task) for entry in older):
        return False
    summary = await _summarise(requester, "\n\n".join(map(_in_words, older)), window)
    keeps = history.entries[cut].id if cut < len(history.entries) else history.loaded + 1
    channel.call(contexts.context_compact, summary, keeps)
    return True


def _would_stay(entry: Entry, task: int) -> bool:
    """A summary cannot be made shorter, and the task in hand is kept word for word."""
    if entry.role == "summary":
        return entry.task == task or not entry.data.get("task")
    return entry.task == task and bool(entry.data.get("opening"))


def first_kept(entries: list[Entry], keep: int) -> int:
    """Where the kept part begins: never between a tool call and its result."""
    cut, size = len(entries), 0
    for index in range(len(entries) - 1, 0, -1):
        size += tokens_in(entries[index])
        # A prompt that has not been answered yet is kept, whatever its size.
        if size > keep and not (index == len(entries) - 1 and entries[index].role == "user"):
            break
        if entries[index].role != "tool":
            cut = index
    return cut


def _in_words(entry: Entry) -> str:
    if entry.role == "assistant":
        calls = [f"[You called {call.tool_name}({call.args_as_json_str()})]" for call in response_of(entry).tool_calls]
        return "\n".join([f"You: {entry.text}"] * bool(entry.text) + calls)
    if entry.role == "tool":
        return f"[{entry.data['tool']} returned] {entry.text}"
    return text_of(entry._replace(data=entry.data | {"digest": None}))


async def _summarise(requester: Requester, record: str, window: int) -> str:
    """Fold the record into a summary, in pieces that fit the window."""
    summary, at = "", 0
    size = max(int(window * 0.55 * len(record) / estimate(record)), _SMALLEST_PIECE)
    while at < len(record):
        so_far = f"Your summary so far, to carry over:\n{summary}\n\n" if summary else ""
        text = f"{so_far}The record:\n{record[at : at + size]}\n\nWrite the summary now."
        try:
            said = await requester.summary(guide.SUMMARISE, text)
        except Overflow as error:
            if size <= _SMALLEST_PIECE:
                raise Halt("context_overflow", str(error)) from None
            size = max(min(size, len(record) - at) // 2, _SMALLEST_PIECE)
            summary = excerpt(summary, max(size, 1000))
            continue
        if not said:
            raise Halt("provider_error", "The model gave no summary, so the context was left as it was.")
        summary, at = excerpt(said, max(window // 2, 500)), at + size
    return summary
