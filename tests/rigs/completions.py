"""An answer in the Chat Completions wire format, whole or as the chunks of a stream."""

from rigs.prompts import CHARS_PER_TOKEN, count_tokens

PIECES = 3


class Completion:
    """An answer to one request, cut short where it passes the request's max_tokens."""

    def __init__(self, answer, request):
        self.answer, self.request = answer, request
        texts = [answer.text, *(call.arguments for call in answer.calls)]
        wanted = sum(map(len, texts))
        room = min(wanted, request.max_tokens * CHARS_PER_TOKEN) if request.max_tokens else wanted
        self.reason = "length" if room < wanted else "tool_calls" if answer.calls else "stop"
        self.text, *self.arguments = _first_chars(texts, room)

    def whole(self):
        message = {"role": "assistant", "content": self.text or None}
        if self.arguments:
            message["tool_calls"] = [self._call(index, text) for index, text in enumerate(self.arguments)]
        choice = {"index": 0, "message": message, "finish_reason": self.reason}
        return _envelope(self.request, "chat.completion", choices=[choice], usage=self._usage())

    def chunks(self):
        """Everything after the opening chunk."""
        for piece in _pieces(self.text):
            yield _chunk(self.request, {"content": piece})
        for index, arguments in enumerate(self.arguments):
            deltas = [self._call(index, ""), *({"function": {"arguments": p}} for p in _pieces(arguments))]
            yield from (_chunk(self.request, {"tool_calls": [{"index": index, **d}]}) for d in deltas)
        if self.answer.finished:
            yield _chunk(self.request, {}, self.reason)
            if (self.request.body.get("stream_options") or {}).get("include_usage"):
                yield _envelope(self.request, "chat.completion.chunk", choices=[], usage=self._usage())

    def _call(self, index, arguments):
        call = self.answer.calls[index]
        function = {"name": call.name, "arguments": arguments}
        return {
            "id": f"call_{index}" if call.id is None else call.id,
            "type": "function",
            "function": function,
        }

    def _usage(self):
        prompt, output = self.request.tokens, count_tokens(self.text + "".join(self.arguments))
        return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def opening_chunk(request):
    return _chunk(request, {"role": "assistant", "content": ""})


def _chunk(request, delta, reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": reason}
    return _envelope(request, "chat.completion.chunk", choices=[choice])


def _envelope(request, kind, **fields):
    model = request.body.get("model")
    return {"id": "chatcmpl-scripted", "object": kind, "created": 1_800_000_000, "model": model, **fields}


def _first_chars(texts, room):
    for text in texts:
        yield text[:room]
        room -= len(text)
        if room < 0:
            return


def _pieces(text):
    size = len(text) // PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
