"""A model on loopback that speaks three vendors' APIs, and follows a script.

To a prompt with `look up: WORDS` it calls khipumaq's `search` for them and replies with the
result. To any other it replies with `reply`, after `thought` and the `calls` if there are any.

Like the vendors' APIs, it refuses a request with reasoning that is not as a model signed or
encrypted it, or with an image whose data is not base64.
"""

import hashlib
import itertools
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from khipumaq.marks import RECORD_NOTE

SEARCH = "mcp__khipumaq__search"
# A client asks the model before a slow server has started, so the model has to try again.
_PAUSE_SECONDS = 1
_numbers = itertools.count(1)
_SIGNED_HERE = "Scripted"
_SUMMARY_REQUEST = re.compile("Do NOT call any tools|CHECKPOINT COMPACTION")
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = "Noted."
        # What Claude Code calls the tool.
        self.search = SEARCH
        self.thought = ""
        # For Codex: what the thought is encrypted to.
        self.sealed = "c2VhbGVk"
        # The tools to call first, each a name and its input.
        self.calls = []
        # The sizes of the conversation that the next answers report. A large one has it compacted.
        self.sizes = []
        # If set, every request is refused with this message.
        self.error = ""
        self.requests = []
        self.refusals = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    def next_call(self, conversation):
        wants_summary = _SUMMARY_REQUEST.search(json.dumps(conversation[-2:]))
        return self.calls.pop(0) if self.calls and not wants_summary else None

    def next_size(self):
        return self.sizes.pop(0) if self.sizes else 10

    def next_step(self, conversation):
        """The words to search for and None, or None and the reply."""
        texts = list(strings(conversation))
        wanted = [found[1] for text in texts if (found := re.search(r"look up: ([\w ]+)", text))]
        if not wanted:
            return None, self.reply
        # The brief has that note too.
        outputs = strings(list(_tool_results(conversation)))
        if results := [text for text in outputs if RECORD_NOTE in text]:
            return None, f"Found: {results[-1]}"
        time.sleep(_PAUSE_SECONDS)
        return wanted[-1], None


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def _tool_results(conversation):
    for item in conversation:
        blocks = item["content"] if isinstance(item.get("content"), list) else [item]
        yield from (
            b for b in blocks if b.get("type") in ("tool_result", "custom_tool_call_output")
        )


def _signature(thought):
    return _SIGNED_HERE + hashlib.sha256(thought.encode()).hexdigest()


def _faults(value):
    """What a vendor's API would refuse in a conversation."""
    if isinstance(value, dict):
        if fault := _fault(value):
            yield fault
        value = [] if value.get("type") == "tool_use" else list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _faults(inner)


def _fault(block):
    kind, source = block.get("type"), block.get("source")
    if kind == "thinking" and not _is_as_signed(block["thinking"], block.get("signature", "")):
        return "Invalid `signature` in `thinking` block"
    if kind == "redacted_thinking" and not _BASE64.fullmatch(block["data"]):
        return "Invalid `data` in `redacted_thinking` block"
    is_inline = kind in ("image", "document") and source["type"] == "base64"
    if is_inline and not _BASE64.fullmatch(source["data"]):
        return "invalid base64 data in an image"
    if kind == "input_image" and not re.match(r"data:image/|https?://", block["image_url"]):
        return "Invalid 'image_url': expected a URL"
    if "[redacted:" in str(block.get("encrypted_content")):
        return "The encrypted content could not be verified"
    if block.get("role") == "assistant" and block.get("content") == []:
        return "all messages must have non-empty content"
    return None


def _is_as_signed(thought, signature):
    if signature.startswith(_SIGNED_HERE):
        return signature == _signature(thought)
    # Another model's signature cannot be checked, but it was not made over one of our marks.
    return bool(_BASE64.fullmatch(signature)) and "[redacted:" not in thought


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(body.decode())
        if self.path.startswith("/v1beta/"):
            answer = json.dumps(_google(self.server, json.loads(body)))
            if self.path.endswith("alt=sse"):
                self._answer(200, "text/event-stream", f"data: {answer}\n\n")
            else:
                self._answer(200, "application/json", answer)
            return
        api = {"/v1/messages": _anthropic, "/v1/responses": _openai}.get(self.path.split("?")[0])
        if api is None:
            self.send_error(404)
            return
        request = json.loads(body)
        faults = list(_faults(request.get("messages") or request.get("input")))
        if faults := [self.server.error] if self.server.error else faults:
            self.server.refusals += faults
            error = {"type": "invalid_request_error", "message": faults[0]}
            self._answer(400, "application/json", json.dumps({"type": "error", "error": error}))
            return
        events = api(self.server, request)
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        self._answer(200, "text/event-stream", stream)

    def _answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def _anthropic(model, request):
    number = next(_numbers)
    tools = {tool["name"] for tool in request.get("tools", [])}
    query, reply = model.next_step(request["messages"]) if tools else (None, "A title")
    call = model.next_call(request["messages"]) if tools else None
    if query:
        call = model.search, {"query": query}
        if model.search not in tools and "ToolSearch" in tools:
            call = "ToolSearch", {"query": f"select:{model.search}"}
    if call:
        name, given = call
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    usage = {"input_tokens": model.next_size() if tools else 10, "output_tokens": 10}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    blocks = [(block, [delta])]
    if tools and model.thought:
        deltas = [
            {"type": "thinking_delta", "thinking": model.thought},
            {"type": "signature_delta", "signature": _signature(model.thought)},
        ]
        blocks.insert(0, ({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    return [
        {"type": "message_start", "message": message | {"model": request["model"], "usage": usage}},
        *(event for index, each in enumerate(blocks) for event in _block_events(index, *each)),
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _block_events(index, block, deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _openai(model, request):
    number = next(_numbers)
    query, reply = model.next_step(request["input"])
    if asked := (SEARCH, {"query": query}) if query else model.next_call(request["input"]):
        name, given = asked
        call = f"await tools.{name}({json.dumps(given)})"
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec"}
        item["input"] = f"text(({call}).content[0].text)" if query else f"text({call})"
    else:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        item |= {"phase": "final_answer", "content": [{"type": "output_text", "text": reply}]}
    size = model.next_size()
    usage = {"input_tokens": size, "output_tokens": 10, "total_tokens": size + 10}
    items = [item]
    if model.thought:
        thought = {"type": "reasoning", "id": f"rs_{number}", "encrypted_content": model.sealed}
        items.insert(0, thought | {"summary": [{"type": "summary_text", "text": model.thought}]})
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        *(
            {"type": f"response.output_item.{stage}", "item": each}
            for each in items
            for stage in ("added", "done")
        ),
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _google(model, request):
    part, size = {"text": "<state_snapshot>Some work was done.</state_snapshot>"}, 10
    if request.get("tools"):
        part, size = {"text": model.reply}, model.next_size()
        if call := model.next_call(request["contents"]):
            name, given = call
            part = {"functionCall": {"name": name, "args": given}}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": size, "candidatesTokenCount": 10},
    }
