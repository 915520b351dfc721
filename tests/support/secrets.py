"""Made-up secrets, assembled when they are needed."""

import base64
import random
import string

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
