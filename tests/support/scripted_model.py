"""A model on loopback that speaks both vendors' streaming APIs, and follows a script.

To a prompt with `look up: WORDS` it calls khipumaq's `search` for them and replies with the
result. To any other it replies with `reply`.
"""

import itertools
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from khipumaq.model import RECORD_NOTE

SEARCH = "mcp__khipumaq__search"
# A client asks the model before a slow server has started, so the model has to try again.
_PAUSE_SECONDS = 1
_numbers = itertools.count(1)


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = "Noted."
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    def next_step(self, conversation):
        """The words to search for and None, or None and the reply."""
        texts = list(_strings(conversation))
        wanted = [found[1] for text in texts if (found := re.search(r"look up: ([\w ]+)", text))]
        if not wanted:
            return None, self.reply
        if results := [text for text in texts if RECORD_NOTE in text]:
            return None, f"Found: {results[-1]}"
        time.sleep(_PAUSE_SECONDS)
        return wanted[-1], None


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(body.decode())
        api = {"/v1/messages": _anthropic, "/v1/responses": _openai}.get(self.path.split("?")[0])
        if api is None:
            self.send_error(404)
            return
        events = api(self.server, json.loads(body))
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(stream)))
        self.end_headers()
        self.wfile.write(stream)

    def log_message(self, *arguments):
        pass


def _anthropic(model, request):
    number = next(_numbers)
    tools = {tool["name"] for tool in request.get("tools", [])}
    query, reply = model.next_step(request["messages"]) if tools else (None, "A title")
    if query:
        name, given = SEARCH, {"query": query}
        if SEARCH not in tools and "ToolSearch" in tools:
            name, given = "ToolSearch", {"query": f"select:{SEARCH}"}
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "tool_use" if query else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(model, request):
    number = next(_numbers)
    query, reply = model.next_step(request["input"])
    if query:
        call = f"await tools.{SEARCH}({json.dumps({'query': query})})"
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec"}
        item["input"] = f"text(({call}).content[0].text)"
    else:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        item |= {"phase": "final_answer", "content": [{"type": "output_text", "text": reply}]}
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.added", "item": item},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]
