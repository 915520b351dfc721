"""As much of GitHub's REST API as a comment on pull request 7 of acme/shop needs."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

TOKEN = "ghs_" + "t0K1" * 9
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class GitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/v3"
        # Whose token it is.
        self.user = BOT
        self.files, self.comments, self.writes = [], [], []
        # By method, an answer to give in the place of the right one.
        self.faults = {}
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def touch(self, *paths):
        self.files = [{"filename": path} for path in paths]

    def say(self, body, user):
        self.comments.append({"id": 1000 + len(self.comments), "body": body, "user": user})
        return self.comments[-1]

    def answer(self, method, path, query, sent):
        size = min(100, int(query.get("per_page", ["30"])[0]))
        page = slice(start := size * (int(query.get("page", ["1"])[0]) - 1), start + size)
        if sent and len(sent["body"]) > 65_536:
            return 422, {}
        match method, path.removeprefix("/api/v3").removeprefix("/repos/acme/shop"):
            case "GET", "/user":
                return (403, {}) if self.user["type"] == "Bot" else (200, self.user)
            case "GET", "/pulls/7/files":
                return 200, self.files[page]
            case "GET", "/issues/7/comments":
                return 200, self.comments[page]
            case "POST", "/issues/7/comments":
                self.writes.append(method)
                return 201, self.say(sent["body"], self.user)
            case "PATCH", rest if found := re.fullmatch(r"/issues/comments/(\d+)", rest):
                self.writes.append(method)
                self.comments[int(found[1]) - 1000] |= sent
                return 200, self.comments[int(found[1]) - 1000]
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, data = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, answer = 401, {}
        else:
            status, answer = self.server.faults.get(self.command) or self.server.answer(
                self.command, url.path, parse_qs(url.query), json.loads(data or "null")
            )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass
