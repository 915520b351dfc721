"""A small MCP client over stdio that shares nothing with the server's SDK."""

import json
import subprocess


class ToolError(Exception):
    pass


class ProtocolError(Exception):
    pass


class Mcp:
    def __init__(self, home, *command):
        command = command or ["serve"]
        self.process = home.start(*command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._last_id = 0
        client = {"name": "test", "version": "0"}
        self.greeting = self.ask(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client
        )
        self._send({"method": "notifications/initialized"})

    def ask(self, method, **params):
        self._last_id += 1
        self._send({"id": self._last_id, "method": method, "params": params})
        for line in self.process.stdout:
            message = json.loads(line)
            if message.get("id") == self._last_id:
                if "error" in message:
                    raise ProtocolError("{code}: {message}".format(**message["error"]))
                return message["result"]
        raise AssertionError(f"the server ended before it answered {method}")

    def text(self, tool, _meta=None, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments, _meta=_meta or {})
        (content,) = result["content"]
        if result.get("isError"):
            raise ToolError(content["text"])
        return content["text"]

    def call(self, tool, **arguments):
        return json.loads(self.text(tool, **arguments))

    def _send(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.communicate(timeout=30)
