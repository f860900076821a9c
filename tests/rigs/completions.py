"""An answer in the Chat Completions wire format, whole or as the chunks of a stream."""

import hashlib
import json

from rigs.prompts import CHARS_PER_TOKEN, count_tokens

PIECES = 3


class Completion:
    """An answer to one request, cut short where it passes the request's max_tokens. Other formats subclass it."""

    def __init__(self, answer, request):
        self.answer, self.request = answer, request
        texts = [answer.text, *(call.arguments for call in answer.calls)]
        wanted = sum(map(len, texts))
        room = min(wanted, request.max_tokens * CHARS_PER_TOKEN) if request.max_tokens else wanted
        self.reason = "length" if room < wanted else "tool_calls" if answer.calls else "stop"
        self.text, *self.arguments = _first_chars(texts, room)

    @staticmethod
    def as_chat(raw):
        return raw

    @staticmethod
    def faults(raw):
        """What this format refuses, besides what all do."""
        return ()

    @staticmethod
    def error_body(error):
        return error.body

    @staticmethod
    def opening(request):
        return frame(opening_chunk(request))

    @classmethod
    def failure(cls, error):
        """An error in a stream that has begun."""
        return frame(cls.error_body(error))

    def frames(self):
        """The server-sent events after the opening one."""
        yield from map(frame, self.chunks())
        if self.answer.finished:
            yield "data: [DONE]\n\n"

    def whole(self):
        message = {"role": "assistant", "content": self.text or None}
        if self.arguments:
            message["tool_calls"] = [self._call(index, text) for index, text in enumerate(self.arguments)]
        choice = {"index": 0, "message": message, "finish_reason": self.reason}
        return _envelope(self.request, "chat.completion", choices=[choice], usage=self._usage())

    def chunks(self):
        """Everything after the opening chunk."""
        for piece in pieces(self.answer.thought):
            yield _chunk(self.request, {"reasoning_content": piece})
        for piece in pieces(self.text):
            yield _chunk(self.request, {"content": piece})
        for index, arguments in enumerate(self.arguments):
            deltas = [self._call(index, ""), *({"function": {"arguments": p}} for p in pieces(arguments))]
            yield from (_chunk(self.request, {"tool_calls": [{"index": index, **d}]}) for d in deltas)
        if self.answer.finished:
            yield _chunk(self.request, {}, self.reason)
            if (self.request.body.get("stream_options") or {}).get("include_usage"):
                yield _envelope(self.request, "chat.completion.chunk", choices=[], usage=self._usage())

    def _call(self, index, arguments):
        return chat_call(self.call_id(index), self.answer.calls[index].name, arguments)

    def call_id(self, index):
        id = self.answer.calls[index].id
        return f"call_{index}" if id is None else id

    @property
    def output_tokens(self):
        return count_tokens(self.text + "".join(self.arguments))

    def _usage(self):
        prompt, output = self.request.tokens, self.output_tokens
        return {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}


def chat_call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def seal(thought):
    """What stands for a provider's signature on a piece of reasoning."""
    return hashlib.sha256(thought.encode()).hexdigest()[:24]


def frame(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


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


def pieces(text):
    size = len(text) // PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
