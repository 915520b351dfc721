"""A real git repository, and khipumaq's commands and server run inside it."""

import json
import subprocess
from contextlib import chdir
from pathlib import Path

from tests.support.mcp_client import Mcp

REMOTE = "git@git.example:acme/shop.git"


class Clone:
    def __init__(self, home, path):
        self.home, self.path = home, Path(path)

    @classmethod
    def new(cls, home, name="shop", remote=REMOTE):
        checkout = cls(home, home.path / "code" / name)
        checkout.path.mkdir(parents=True)
        checkout.git("init", "--quiet", "--initial-branch=main")
        if remote:
            checkout.git("remote", "add", "origin", remote)
        return checkout

    def clone(self, home, name):
        self.git("clone", "--quiet", ".", home.path / "code" / name)
        return Clone(home, home.path / "code" / name)

    def inside(self, folder):
        return Clone(self.home, self.path / folder)

    def git(self, *words, **options):
        identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid"]
        command = ["git", *identity, *map(str, words)]
        done = subprocess.run(
            command, cwd=self.path, env=self.home.env, capture_output=True, check=True, **options
        )
        return done.stdout.decode().strip()

    def write(self, name, content):
        return self.home.write(self.path / name, content)

    def commit(self, message, files=()):
        for name, content in dict(files).items():
            self.write(name, content)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "--short=12", "HEAD")

    def run(self, *args, **options):
        with chdir(self.path):
            return self.home.run(*args, **options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def start(self, *args, **options):
        return self.home.start(*args, cwd=self.path, **options)

    def about(self, subject, *options):
        return self.json("about", subject, *options)

    def serve(self, *flags):
        return Mcp(self, "serve", *flags)


def sources(items):
    return [item["source"] for item in items]


def texts(items):
    return [item["text"] for item in items]


def is_empty(brief):
    return not any(brief[name] for name in ("rules", "decisions", "notes", "commits", "episodes"))
