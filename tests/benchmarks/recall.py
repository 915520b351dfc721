"""Recall and MRR through the MCP server, beside plain BM25 on the same episodes.

    python -m tests.benchmarks.recall DATA_FOLDER [MODEL]... [--only SET] [--command KHIPUMAQ]

The folder holds locomo.tar.xz and bugs.tar.xz. Only the half of each that the ranking was not tuned
on is asked. Semantic search is measured with each model, given by its name or folder.
"""

import argparse
import json
import os
import re
import sqlite3
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

from tests.support import home as homes
from tests.support.client_homes import unpack
from tests.support.isolation import hub_variables
from tests.support.mcp_client import Mcp

SETS = ("locomo", "bugs")
UNTOUCHED_CONVERSATIONS = ("locomo42", "locomo43")


def labelled(folder, episodes):
    """Each question, with a set of keys for each piece of its evidence."""
    by_session = defaultdict(list)
    for episode in episodes:
        by_session[episode["session_id"]].append(episode)

    def holding(turn):
        field = "user_message" if turn["role"] == "user" else "response"
        found = (e for e in by_session[turn["session_id"]] if turn["text"].strip() in e[field])
        return frozenset(episode["key"] for episode in found)

    for number, line in enumerate((folder / "questions.jsonl").read_bytes().splitlines()):
        question = json.loads(line)
        is_bug = "ignore_session" in question
        if number % 2 if is_bug else question["project"] in UNTOUCHED_CONVERSATIONS:
            yield question, {holding(turn) for turn in question["evidence"]["turns"]}


def plain_bm25(episodes):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5 (text, tokenize = 'porter unicode61')")
    rows = ((n, f"{e['user_message']}\n{e['response']}") for n, e in enumerate(episodes))
    db.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", rows)

    def search(query, scope):
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        ranked = db.execute("SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank", [words])
        return [e for (n,) in ranked if scope in ("all", (e := episodes[n])["project"])][:11]

    return search


def score(search, questions):
    recalls, reciprocals, variety = [], [], []
    for question, evidence in questions:
        hits = search(question["question"], question.get("project", "all"))
        hits = [hit for hit in hits if hit["session_id"] != question.get("ignore_session")][:10]
        places = [[n for n, hit in enumerate(hits, 1) if hit["key"] in keys] for keys in evidence]
        found = [min(some) for some in places if some]
        recalls.append(len(found) / len(evidence))
        reciprocals.append(1 / min(found) if found else 0)
        variety.append(len({hit["session_id"] for hit in hits}))
    return (
        f"recall@10 {100 * mean(recalls):.1f}, MRR {100 * mean(reciprocals):.1f},"
        f" {mean(variety):.1f} sessions a page"
    )


def through_mcp(home, questions):
    with Mcp(home) as server:

        def search(query, scope):
            return server.call("search", query=query, scope=scope, limit=11)["hits"]

        return score(search, questions)


def measure(archive, folder, models):
    unpack(archive, folder)
    home = homes.Home(folder / "home")
    home.start("sweep").communicate()
    episodes = list(map(json.loads, home.start("dump").communicate()[0].splitlines()))
    questions = list(labelled(folder, episodes))
    print(f"{archive.name}, {len(questions)} questions")
    print(f"  plain BM25  {score(plain_bm25(episodes), questions)}")
    print(f"  khipumaq    {through_mcp(home, questions)}", flush=True)
    for model in models:
        home.configure(f"[khipumaq]\nsemantic = yes\nsemantic_model = {model}\n")
        began = time.process_time()
        rate = home.json("embed")["vectors"] / (time.process_time() - began)
        scores = through_mcp(home, questions)
        print(f"  {model}  {scores}; {rate:.0f} vectors a CPU second", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--only", choices=SETS)
    parser.add_argument("--command", help="another khipumaq to measure, without a model")
    given = parser.parse_args()
    if given.command:
        homes.COMMAND[:] = [given.command]
    for variable in os.environ.keys() - hub_variables(os.environ).keys():
        del os.environ[variable]
    for name in [given.only] if given.only else SETS:
        with tempfile.TemporaryDirectory() as scratch:
            measure(given.data / f"{name}.tar.xz", Path(scratch), given.models)
