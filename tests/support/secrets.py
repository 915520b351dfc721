"""Made-up secrets, assembled when they are needed."""

import base64
import random
import re
import string
import uuid
from pathlib import Path
from typing import NamedTuple

_random = random.Random(2)
_HEX = "0123456789abcdef"


def _noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def _encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


_PEM = "PRIVATE " + "KEY-----"
# Text with a place for a secret, and the secret: each kind that detect-secrets knows.
KINDS = {
    "Artifactory": ("use {} here", "AKC" + "p8" + _noise(68)),
    "AWS id": ("use {} here", "AKIA" + _noise(16, string.ascii_uppercase)),
    "AWS secret": ('aws_secret_access_key = "{}"', _noise(40)),
    "Azure": ("AccountName=a;AccountKey={};EndpointSuffix=b", _noise(86) + "=="),
    "basic auth": ("https://ada:{}@example.com", _noise(12)),
    "Cloudant": ('cloudant_pw = "{}"', _noise(64, _HEX)),
    "Discord": ("use {} here", f"{_encoded(_noise(19, string.digits))}.{_noise(6)}.{_noise(38)}"),
    "GitHub": ("use {} here", "ghs" + "_" + _noise(36)),
    "GitLab": ("use {} here", "glpat" + "-" + _noise(20)),
    "GitLab feed": ("use {} here", "glft" + "-" + _noise(20)),
    "GitLab job": ("use {} here", "glcbt" + "-64_" + _noise(20)),
    "GitLab agent": ("use {} here", "glagent" + "-" + _noise(50)),
    "GitLab application": ("use {} here", "gloas" + "-" + _noise(64, _HEX)),
    "GitLab runner": ("use {} here", "GR134" + "8941" + _noise(20)),
    "IBM Cloud": ('ibm_cloud_iam_key = "{}"', _noise(44)),
    "IBM HMAC": ('cos_secret_access_key = "{}"', _noise(48, _HEX)),
    "JWT": ("use {} here", ".".join([*map(_encoded, ['{"alg":"HS256"}', '{"a":12}']), _noise(43)])),
    "keyword": ('db_pass = "{}"', _noise(12)),
    "Mailchimp": ("use {} here", _noise(32, _HEX) + "-us12"),
    "npm": ("//registry.example.com/:_authToken={}", "npm" + "_" + _noise(36)),
    "OpenAI": ("use {} here", f"sk-{_noise(20)}T3Blbk" + f"FJ{_noise(20)}"),
    "private key": ("{}", f"-----BEGIN {_PEM}\n{_noise(64)}\n-----END {_PEM}"),
    "PuTTY": ("PuTTY-User-Key-File-2: ssh-rsa\nPrivate-Lines: 1\n{}\nPrivate-MAC: 0", _noise(64)),
    "PyPI": ("use {} here", "pypi" + "-AgEIcHlwaS5vcmc" + _noise(80)),
    "SendGrid": ("use {} here", "SG" + f".{_noise(22)}.{_noise(43)}"),
    "Slack": ("use {} here", "xoxp" + "-123456789012-" + _noise(24, _HEX)),
    "SoftLayer": ('softlayer_api_key = "{}"', _noise(64, _HEX)),
    "Square": ("use {} here", "sq0" + "csp-" + _noise(43)),
    "Stripe": ("use {} here", "rk_" + "live_" + _noise(24)),
    "Telegram": ("{}", "123456789:" + "AA" + _noise(33)),
    "Twilio": ("use {} here", "SK" + _noise(32, _HEX)),
}


def _base64(text):
    return base64.b64encode(text.encode()).decode()


def _fillers(rng):
    """What each § stands for. Those that start with `id` and `begin` are no secret."""
    letters, lower = string.ascii_letters + string.digits, string.ascii_lowercase
    nouns = "amber badger cedar delta ember falcon garnet heron island juniper kettle lemon marble"

    def noise(length, alphabet=letters):
        return "".join(rng.choices(alphabet, k=length))

    def words(count):
        return rng.sample(nouns.split(), count)

    def chosen():
        return words(1)[0].title() + noise(rng.choice((2, 4)), "123456789") + rng.choice(("", "!"))

    def mixed(length):
        return noise(length - 3) + noise(1, "23456789") + noise(1, lower) + noise(1, lower.upper())

    return {
        "word": lambda: "".join(words(2)),
        "words": lambda: "-".join(words(3)),
        "snake": lambda: "_".join(words(2)),
        "camel": lambda: "".join(map(str.title, words(2))),
        "dotted": lambda: ".".join(map(str.title, words(2))) + "2024",
        "phrase": lambda: " ".join(words(12)),
        "groups": lambda: " ".join(noise(4, lower) for _ in range(4)),
        "chosen": chosen,
        "symbols": lambda: mixed(4) + noise(1, "([{#%&*^") + mixed(6) + noise(1, "!@+") + noise(3),
        "digits": lambda: noise(8, string.digits),
        "random": lambda: mixed(16),
        "token": lambda: mixed(32),
        "token0": lambda: mixed(40),
        "lower": lambda: noise(32, lower + string.digits),
        "hex": lambda: noise(32, _HEX),
        "HEX": lambda: noise(32, _HEX).upper(),
        "hex40": lambda: noise(40, _HEX),
        "hex64": lambda: noise(64, _HEX),
        "uuid": lambda: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
        "azure": lambda: f"{noise(3)}8Q~{noise(12)}.{noise(10)}-{noise(10)}",
        "base32": lambda: base64.b32encode(rng.randbytes(20)).decode(),
        "base64": lambda: base64.b64encode(rng.randbytes(32)).decode(),
        "base64url": lambda: base64.urlsafe_b64encode(rng.randbytes(39)).decode(),
        "basic": lambda: _base64(f"ada:{chosen()}"),
        "b64word": lambda: _base64("".join(words(2))),
        "b64chosen": lambda: _base64(chosen()),
        "b64url": lambda: _base64(f"redis://app:{mixed(12)}@cache/0"),
        "b64pem": lambda: _base64(f"-----BEGIN {_PEM}\n{noise(64)}\n-----END {_PEM}"),
        "b64docker": lambda: _base64(f'{{"auths":{{"r.example":{{"password":"{mixed(12)}"}}}}}}'),
        "pem": lambda: noise(64),
        "begin": lambda: f"-----BEGIN {_PEM}",
        **{f"id{length}": lambda length=length: noise(length) for length in range(10, 30)},
    }


class Form(NamedTuple):
    written: str
    command: str
    text: str
    # What its last § became.
    secret: str


def forms(name, seed=0):
    """The lines of a list in tests/benchmarks, with each § filled in."""
    lines = (Path(__file__).parents[1] / f"benchmarks/{name}.txt").read_text().split("\n")
    return [_form(line, seed) for line in lines if line and not re.match(r"# [^p]", line)]


def _form(line, seed):
    fillers, made = _fillers(random.Random(f"{seed}{line}")), [""]

    def fill(found):
        made.append(fillers[found[1]]())
        return made[-1]

    filled = re.sub(r"§([A-Za-z0-9]+)", fill, line).replace("⏎", "\n").replace("⇥", "\t")
    command, _, text = filled.rpartition(" ⇒ ")
    return Form(line, command or "cat notes", text, made[-1])
