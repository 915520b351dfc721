"""Redaction against an independent scanner, and how much it takes that is no secret.

    pip install detect-secrets
    python -m tests.benchmarks.redaction DATA_FOLDER [--show]

The scanner's patterns are called directly, so it verifies nothing and sends nothing. The labels
name each value by its digest. `--show` prints the values that have no label yet, and one
random-looking value for each field that has any.
"""

import hashlib
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters.heuristic import is_potential_uuid, is_sequential_string

from khipumaq.clients.fields import embedded_json
from khipumaq.clients.images import without_images
from khipumaq.config import Settings
from khipumaq.redaction import Redactor
from khipumaq.store import archive
from khipumaq.system.paths import Dirs
from tests.support import isolation
from tests.support.client_homes import unpack
from tests.support.home import Home
from tests.support.secrets import KINDS
from tests.support.transcripts import Claude, Codex

LABELS = json.loads(Path(__file__).with_name("public_secrets.json").read_bytes())
# An address is no secret.
DETECTORS = [
    detector()
    for name, detector in get_mapping_from_secret_type_to_class().items()
    if "Public IP" not in name
]


class Recording(Redactor):
    def __init__(self):
        super().__init__(Settings(Dirs({})))
        self.taken = {}

    def _spans(self, text):
        spans = super()._spans(text)
        for start, end, *_ in spans:
            self.taken[text[start:end]] = text[max(0, start - 50) : end + 20]
        return spans

    def _named(self, name, item):
        redacted = super()._named(name, item)
        if redacted != item and not isinstance(item, list):
            self.taken[str(item)] = f"{name}: {item}"
        return redacted


def lines_in(value, name=""):
    """Of every string, decoded as deep as it goes, and with the name that it has."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from lines_in(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from lines_in(item, name)
    elif isinstance(value, str):
        if value.startswith("{") and (inner := embedded_json(value)):
            yield from lines_in(inner)
        else:
            yield from value.split("\n") if "\n" in value else [f'"{name}": "{value}"']


def stored(home):
    home.sweep()
    records = [record for plain in home.archived() for record in archive.records(plain)]
    return set(lines_in([records, home.dump()]))


def flagged(lines):
    """Each value that the scanner takes for a secret, with its detector and its surroundings."""
    found = {}
    for line in sorted(lines):
        for detector in DETECTORS:
            for value in detector.analyze_string(line):
                limit = getattr(detector, "entropy_limit", None)
                if limit and detector.calculate_shannon_entropy(value) <= limit:
                    continue
                if not (is_potential_uuid(value) or is_sequential_string(value)):
                    at = line.find(value)
                    found[value] = detector.secret_type, line[max(0, at - 50) : at + 70]
    return {value: about for value, about in found.items() if "[redacted:" not in value}


def tally(title, values):
    labels = {digest: label for label, digests in LABELS.items() for digest in digests.split()}
    counts = Counter()
    for value, context in values.items():
        digest = hashlib.sha256(value.encode()).hexdigest()[:8]
        counts[labels.get(digest, "no label")] += 1
        if "--show" in sys.argv and digest not in labels:
            print(f"  {digest} {value[:40]!r} in {context[:150]!r}")
    print(f"{title}: {len(values)} distinct values, {dict(counts)}")


def planted(home):
    texts = [context.format(secret) for context, secret in KINDS.values()]
    for builder in (Claude, Codex):
        for text in texts:
            home.save(builder().user(text).bash(f"echo {text}", text, failed=True).reply(text))
    known = sum(bool(flagged(text.split("\n"))) for text in texts)
    print(f"made-up secrets: {len(texts)} kinds, of which the scanner knows {known}")
    lines = stored(home)
    left = [kind for kind, (_, secret) in KINDS.items() if any(secret in line for line in lines)]
    print(f"  stored: {left}")


def main(data, scratch):
    isolation.enforce(str(scratch))
    planted(Home(scratch / "planted"))
    unpack(data / "public-home.tar.xz", public := scratch / "public")
    unpack(data / "client-homes.tar.xz", scratch / "clients")
    redactor = Recording()
    for file in sorted(public.glob(".*/**/*.jsonl")):
        for record in archive.records(file.read_bytes()):
            redactor.record(without_images(record))
    tally("redacted in public-home", redactor.taken)
    homes = [public, *sorted(scratch.glob("clients/homes/*"))]
    lines = {line for home in homes for line in stored(Home(home))}
    print(f"  marks in its archive: {b''.join(Home(public).archived()).count(b'[redacted:')}")
    found = flagged(lines)
    random = {value: found.pop(value)[1] for value in list(found) if "Entropy" in found[value][0]}
    tally(f"flagged in {len(lines):,} stored lines", {v: text for v, (_, text) in found.items()})
    print(f"flagged only for looking random: {len(random)}")
    if "--show" in sys.argv:
        by_lead = {text.partition(value[:20])[0][-24:]: text for value, text in random.items()}
        print(*map(repr, by_lead.values()), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
