"""Anthropic's Messages wire format: its rules, and an answer as its stream."""

import json
import re

from rigs.completions import Completion, chat_call, frame, pieces, seal

STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "stop": "end_turn"}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Message(Completion):
    @staticmethod
    def as_chat(raw):
        system = [{"role": "system", "content": raw["system"]}] if raw.get("system") else []
        choice = raw.get("tool_choice") or {}
        choices = {"any": "required", "tool": {"type": "function", "function": {"name": choice.get("name")}}}
        return raw | {
            "messages": system + [each for message in raw["messages"] for each in _as_chat(message)],
            "tools": [
                {"function": {"name": tool["name"], "parameters": tool["input_schema"]}}
                for tool in raw.get("tools", ())
            ],
            "tool_choice": choices.get(choice.get("type"), choice.get("type")),
        }

    @staticmethod
    def faults(raw):
        blocks = [block for message in raw["messages"] for block in _blocks(message["content"])]
        if raw["messages"][0]["role"] != "user" or raw["messages"][-1]["role"] != "user":
            yield "The conversation must begin and end with a user message."
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "Text content blocks must contain non-whitespace text."
        uses = [block for block in blocks if block["type"] == "tool_use"]
        if len({use["id"] for use in uses}) < len(uses):
            yield "`tool_use` ids must be unique."
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", use["id"]) and isinstance(use["input"], dict) for use in uses):
            yield "A `tool_use` block has an illegal id, or an input that is not an object."
        if any(block["type"] == "thinking" and block["signature"] != seal(block["thinking"]) for block in blocks):
            yield "Invalid `signature` in `thinking` block."
        if json.dumps(raw).count('"cache_control"') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        yield from _thinking_faults(raw)

    @staticmethod
    def error_body(error):
        details = error.body["error"]
        kind = (
            "billing_error" if details["code"] == "insufficient_quota" else ERROR_TYPES.get(error.status, "api_error")
        )
        prefix = "prompt is too long: " if details["code"] == "context_length_exceeded" else ""
        return {"type": "error", "error": {"type": kind, "message": prefix + details["message"]}}

    @staticmethod
    def opening(request):
        message = {"id": "msg_scripted", "type": "message", "role": "assistant", "content": []}
        usage = {"input_tokens": request.tokens, "output_tokens": 0}
        return frame({"type": "message_start", "message": message | {"model": request.raw["model"], "usage": usage}})

    def frames(self):
        for index, (block, deltas) in enumerate(self._content()):
            yield frame({"type": "content_block_start", "index": index, "content_block": block})
            yield from (frame({"type": "content_block_delta", "index": index, "delta": delta}) for delta in deltas)
            if self.answer.finished:
                yield frame({"type": "content_block_stop", "index": index})
        if self.answer.finished:
            delta = {"stop_reason": STOP_REASONS[self.reason], "stop_sequence": None}
            yield frame({"type": "message_delta", "delta": delta, "usage": {"output_tokens": self.output_tokens}})
            yield frame({"type": "message_stop"})

    def _content(self):
        if thought := self.answer.thought:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(thought)]
            signature = {"type": "signature_delta", "signature": seal(thought)}
            yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]
        if self.text:
            yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(self.text)]
        for index, arguments in enumerate(self.arguments):
            use = {"type": "tool_use", "id": self.call_id(index), "name": self.answer.calls[index].name, "input": {}}
            yield use, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]


def _thinking_faults(raw):
    thinking = raw.get("thinking") or {}
    if thinking.get("type") != "enabled":
        return
    # DeepSeek takes an effort in place of a budget.
    if not raw["model"].startswith("deepseek") and not 1024 <= thinking["budget_tokens"] < raw["max_tokens"]:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`, which must be at least 1024."
    if (raw.get("tool_choice") or {}).get("type") in ("any", "tool"):
        yield "Thinking may not be enabled when tool_choice forces tool use."


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_chat(message):
    blocks = _blocks(message["content"])
    if message["role"] == "assistant":
        calls = [chat_call(b["id"], b["name"], json.dumps(b["input"])) for b in blocks if b["type"] == "tool_use"]
        yield {"role": "assistant", "content": "".join(b.get("text", "") for b in blocks), "tool_calls": calls}
        return
    for block in blocks:
        if block["type"] == "tool_result":
            text = "".join(each["text"] for each in _blocks(block["content"]))
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
        else:
            yield {"role": "user", "content": [{"type": "image_url"}] if block["type"] == "image" else block["text"]}
