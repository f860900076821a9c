"""OpenAI's Responses wire format: its rules, and an answer as its stream."""

import itertools

from rigs.completions import Completion, chat_call, frame, pieces, seal

# An item's id names the reasoning that it followed, so the server can tell when that is not sent back with it.
AFTER = "_after_"
_ids = itertools.count()


class Response(Completion):
    @staticmethod
    def as_chat(raw):
        messages = [{"role": "system", "content": raw["instructions"]}] if raw.get("instructions") else []
        for item in raw["input"]:
            _add(messages, item)
        choice = raw.get("tool_choice")
        if isinstance(choice, dict):
            name = choice.get("name") or choice["tools"][0]["name"]
            choice = {"type": "function", "function": {"name": name}}
        tools = [{"function": tool} for tool in raw.get("tools", ())]
        return raw | {
            "messages": messages,
            "tools": tools,
            "tool_choice": choice,
            "max_tokens": raw.get("max_output_tokens"),
        }

    @staticmethod
    def faults(raw):
        ids = [item["id"] for item in raw["input"] if item.get("id")]
        if len(set(ids)) < len(ids):
            yield "Duplicate item found."
        for item, following in itertools.zip_longest(raw["input"], raw["input"][1:], fillvalue={}):
            id = item.get("id") or ""
            if AFTER in id and id.partition(AFTER)[2] not in ids:
                yield f"Item {id!r} was provided without its required 'reasoning' item."
            if item.get("type") == "reasoning":
                if item.get("encrypted_content") != seal("".join(part["text"] for part in item["summary"])):
                    yield f"The encrypted content for item {id!r} could not be verified."
                if not (following.get("id") or "").endswith(id):
                    yield f"Item {id!r} of type 'reasoning' was provided without its required following item."
        if raw.get("max_output_tokens", 16) < 16:
            yield "'max_output_tokens' must be at least 16."

    @staticmethod
    def opening(request):
        return _event("created", response=_envelope(request, "in_progress"))

    @classmethod
    def failure(cls, error):
        return frame(error.body["error"] | {"type": "error", "sequence_number": 1})

    def frames(self):
        output = []
        for index, (begun, events, done) in enumerate(self._items()):
            yield _event("output_item.added", output_index=index, item=done | begun)
            yield from (_event(kind, output_index=index, item_id=done["id"], **fields) for kind, fields in events)
            if self.answer.finished:
                yield _event("output_item.done", output_index=index, item=done)
            output.append(done)
        if self.answer.finished:
            status = "incomplete" if self.reason == "length" else "completed"
            details = {"reason": "max_output_tokens"} if self.reason == "length" else None
            fields = {"output": output, "incomplete_details": details, "usage": self._usage()}
            yield _event(status, response=_envelope(self.request, status) | fields)

    def _items(self):
        """Each item as its fields at the start, its events, and its final form."""
        after = ""
        if thought := self.answer.thought:
            part = {"type": "summary_text", "text": thought}
            done = {
                "type": "reasoning",
                "id": f"rs_{next(_ids)}",
                "summary": [part],
                "encrypted_content": seal(thought),
            }
            events = [("reasoning_summary_part.added", {"summary_index": 0, "part": part})]
            yield {"summary": [], "encrypted_content": None}, events, done
            after = AFTER + done["id"]
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            done = {"type": "message", "id": f"msg_{next(_ids)}{after}", "role": "assistant", "content": content}
            events = [("output_text.delta", {"content_index": 0, "delta": piece}) for piece in pieces(self.text)]
            yield {"content": [], "status": "in_progress"}, events, done | {"status": "completed"}
        for index, arguments in enumerate(self.arguments):
            call = {"call_id": self.call_id(index), "name": self.answer.calls[index].name, "arguments": arguments}
            events = [("function_call_arguments.delta", {"delta": piece}) for piece in pieces(arguments)]
            yield {"arguments": ""}, events, {"type": "function_call", "id": f"fc_{next(_ids)}{after}", **call}

    def _usage(self):
        return {
            "input_tokens": self.request.tokens,
            "output_tokens": self.output_tokens,
            "total_tokens": self.request.tokens + self.output_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }


def _event(kind, **fields):
    return frame({"type": f"response.{kind}", "sequence_number": next(_ids), **fields})


def _envelope(request, status):
    fields = {"object": "response", "created_at": 1_800_000_000, "model": request.raw["model"], "output": []}
    return {"id": "resp_scripted", "status": status, **fields}


def _add(messages, item):
    kind = item.get("type", "message")
    if kind == "function_call":
        if messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant"})
        messages[-1].setdefault("tool_calls", []).append(chat_call(item["call_id"], item["name"], item["arguments"]))
    elif kind == "function_call_output":
        messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
    elif kind == "message":
        content = item["content"]
        if isinstance(content, list):
            content = [{"type": "image_url"} if part["type"] == "input_image" else part for part in content]
        messages.append({"role": item["role"], "content": content})
