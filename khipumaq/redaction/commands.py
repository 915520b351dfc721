"""Finds secrets among the words of a command, and among the arguments of a call that logs in."""

import re
from collections.abc import Iterator
from functools import lru_cache

from khipumaq.redaction import values
from khipumaq.redaction.finder import QUOTED, RAW_QUOTE, VALUE, Finder, value_of
from khipumaq.redaction.names import is_secret_file
from khipumaq.redaction.spans import Span
from khipumaq.text import regex

_USER = r"""["']?[^\s:"'%/]{1,80}"""
_WORD = r"[^\s-]\S{0,200} "
# Each tool, and what stands right before a password among its arguments.
_TOOLS = {
    "curl": rf"(?:-[a-zA-Z]{{0,6}}[uU] ?|--(?:proxy-)?user[ =]){_USER}:",
    "https?|xh": rf"(?:-a|--auth)[ =]{_USER}:",
    r"(?:mysql|mariadb)(?:-?(?:dump|admin|import|check|sh|binlog|pump|show))?": "-p|password ",
    "7z[az]?|unrar|rar": "-p",
    "sshpass": "-p ?",
    r"mongo(?:sh|dump|restore|export|import)?|cqlsh|cypher-shell|twine|jupyter|influx|vncdo"
    r"|(?:docker|podman|buildah|skopeo|nerdctl|registry|oras|az|oc|cf|argocd) login": "-p ?",
    "(?:redis|valkey|keydb)-cli": "-a |(?i:auth) ",
    r"sqlcmd|bcp|[it]sql|mosquitto_[ps]ub|ipmitool": "-P ?",
    "zip|unzip": "-P ",
    "ldap(?:search|add|modify|delete|passwd|whoami)": "-w ",
    "smbclient|rpcclient|smbget": rf"(?:-U ?|--user[ =]){_USER}%",
    "lftp": r"""-u ["']?[^\s,]{1,80},""",
    "sqlplus|expdp|impdp|rman": rf"{_USER}/",
    "openssl passwd": r"(?<=passwd )(?:-\w+ )?",
    "openssl": """["']?pass:|-k """,
    "ssh-keygen": "-[NP] ",
    "xfreerdp": "/p:",
    "snmp(?:bulk)?(?:walk|get|set)": "-[cAX] ",
    "nuget push": "-k ",
    "htpasswd": rf"-[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}} (?:{_WORD}){{1,2}}",
    "rabbitmqctl": rf"(?:add_user|change_password) {_WORD}",
    "mosquitto_passwd": rf"-b (?:{_WORD}){{2}}",
    "mc alias set": rf"https?://{_WORD}{_WORD}",
    "net user": rf"(?<=user ){_WORD}",
    "wpa_passphrase": rf"(?<=phrase ){_WORD}",
    "useradd|usermod|unlock-keychain|create-keychain|couchbase-cli": "-p ",
    "nmcli": "password |wifi-sec.psk ",
    "doctl|vercel": r"-t (?=\w{20})",
    "security add-(?:generic|internet)-password": "-w ",
    "ACL SETUSER": ">",
    "r[ow]community": "(?<=y )",
    "(?:wandb|vault|cargo) login|encrypt_string|add-authtoken|ConvertTo-SecureString": (
        r"(?<=[ng] )(?:-String )?"
    ),
    "create secret": r"""--from-literal[= ]["']?(?![\w-]*(?i:user|name|host|port))[\w.-]{1,80}=""",
    "secrets? set|put-parameter|create-secret|put-secret-value": (
        "(?:--body|-b|--value|--secret-string)[ =]"
    ),
    "secrets set": r"[A-Z_]{2,80}=",
    "user-secrets set": rf"(?<=set ){_WORD}",
}
# Between the words of a command, also where they are the items of a list.
_SPACE = r"""(?:[ ]+|",[ ]?")"""
_RAW_SPACE = r"""(?: |\\*", ?\\*")"""
_TOOL = regex(rf"(?<!\w)(?<!\w-)(?=\w)(?:{'|'.join(_TOOLS).replace(' ', _SPACE)})(?={_SPACE})")
# These run often and seldom with a password, so their option is the trigger.
_COMMON = ("curl", "https?|xh", "zip|unzip")
_USER_OPTION = (
    rf"""[ "]-(?:[uU]|(?:[a-zA-Z]*[uU]|-(?:proxy-)?user|a|-auth)(?:{_RAW_SPACE}|=))"""
    r"""[\\"']*[\w.@+$-]+:[^\s/:]| -P """
)
_ARGUMENTS = regex(
    r"""(?:[^\n|;&`']{1,30}+|'(?:[^'\n]{0,200}')?|&(?![& ])|(?<=\S)[|;](?=\S)){0,30}"""
)

_USER_THEN_PASSWORD = regex(
    rf" (?:-[uU]|--user(?:name)?)[ =]?[^\s:]{{1,80}}+(?: [^\s|;&]{{1,80}}+){{0,6}}? -[pP] {VALUE}"
)
_USER_WITH_PASSWORD = regex(rf" (?:-u|--user)[ =]{_USER}:{VALUE}")
_KEY_AS_USER = regex(r""" (?:-u|--user) ["']?([\w-]{16,200}):[Xx]?["' \n]""")

_READERS = (
    r"sudo (?:-\w+ )*-[a-z]*S|chpasswd|passwd|kinit|secret (?:set|create|put)|vault login"
    "|cryptsetup"
)
_STDIN = r"--password-stdin|--with-token|--passphrase-fd|--data-file=-"
_PIPED = regex(
    rf"""\b(?:echo|printf)(?: -[ne]+| ["']%s\n?["'])? """
    rf"{VALUE}"
    rf"(?= ?(?:\|[^\n|;&]{{0,200}}?(?P<reader>{_READERS}|{_STDIN}|base64(?P<decodes> -[dD]| --d)?)"
    r"|> ?(?P<file>[\w./~-]{1,200}+)))"
)
_FED = regex(rf"(?P<reader>{_READERS}|{_STDIN})[^\n|;&<]{{0,200}}<<< ?{VALUE}")

_LOGS_IN = (
    r"(?:[lL]ogin|[aA]uth(?:enticate)?|Credentials?|[cC]onnect(?:ion)?|WiFi\.begin|simple_bind_s"
    r"|PDO|mysqli|Sequelize|FTP"
    r"|[sS]ignIn\w*|create_(?:super)?user|jwt\.(?:sign|verify|encode|decode)|auth ?= ?)[(\[]"
)
_CALL = regex(rf"{_LOGS_IN}(?=([^\n]{{1,300}}))")
_TAKES_ONE = r"(?:bcrypt\.(?:hash|compare)\w*|hashpw|password_hash|btoa|hmac\.new|\.auth)\("
_FIRST_ARGUMENT = regex(rf"{_TAKES_ONE}{QUOTED}")
_FOLLOWS_ACCOUNT = regex(r"""(?:["'](?:root|admin|app|postgres|sa|user)|@[\w.-]+)["']\Z""")
# As in `read_auth(response, "realm_name")`.
_IS_FIELD = regex(r"""(?:req|res)\w*, ["']""")
_LATER_ARGUMENT = regex(rf",\s?{QUOTED}(?=\s?[,)\]])")


@lru_cache(maxsize=256)
def _option_of(tool: str) -> re.Pattern[str]:
    """Return the pattern of a password among this tool's arguments."""
    name = re.sub(_SPACE, " ", tool)
    leads = "|".join(lead for tools, lead in _TOOLS.items() if re.fullmatch(tools, name))
    leads = re.sub(r"(?:(?<=-[a-zA-Z])|(?<=U\])) ", _SPACE, leads)
    return re.compile(rf"""(?<=[ "])(?:{leads}){VALUE}""")


def _given_secrets(text: str) -> Iterator[Span]:
    examined_to: dict[re.Pattern[str], int] = {}
    for tool in _TOOL.finditer(text):
        option, arguments = _option_of(tool[0]), _ARGUMENTS.match(text, tool.end())
        at, end = max(tool.end(), examined_to.get(option, 0)), arguments.end() if arguments else 0
        examined_to[option] = max(at, end - 100)
        for found in option.finditer(text, at, end + 1):
            value, span = value_of(found, "password")
            examined_to[option] = max(examined_to[option], found.start() + 1)
            if found[0].partition(value)[0].endswith("/"):
                # Oracle's `user/password@database`.
                value = value.rpartition("@")[0] or value
            if _is_argument(value):
                yield span._replace(end=span.start + len(value))
                if "=" not in found[0]:
                    examined_to[option] = found.end()
                    break


def _logins(text: str) -> Iterator[Span]:
    """Find `-p` after a user's name, in any tool, where what follows looks like a password."""
    for found in _USER_WITH_PASSWORD.finditer(text):
        # It may as well be a user and a group.
        value, span = value_of(found, "password")
        if values.is_typical_password(value) or values.looks_generated(value):
            yield span
    for found in _USER_THEN_PASSWORD.finditer(text):
        value, span = value_of(found, "password")
        if values.looks_chosen(value) and _is_argument(value) and ":" not in value:
            yield span
    for found in _KEY_AS_USER.finditer(text):
        if values.looks_generated(found[1]):
            yield Span(*found.span(1), "secret")


def _is_argument(value: str) -> bool:
    is_ports = re.fullmatch(r"[\d.]+:[\d:]+", value)
    return values.is_password(value) and not is_ports and not re.match(r"-|\w+=\w*$|[<>]", value)


def _piped_secrets(text: str) -> Iterator[Span]:
    for found in (*_PIPED.finditer(text), *_FED.finditer(text)):
        value, span = value_of(found, "password")
        if found["reader"] == "chpasswd":
            user, _, value = value.partition(":")
            span = span._replace(start=span.start + len(user) + 1)
        if found["reader"] is None:
            is_secret = is_secret_file(found["file"]) and " " not in value and "=" not in value[:-2]
        elif found.groupdict().get("decodes"):
            is_secret = values.looks_chosen(values.from_base64(value).strip())
        else:
            is_secret = found["reader"] != "base64" or values.stands_out(value)
        if is_secret and values.is_password(value):
            yield span


def _passed_secrets(text: str) -> Iterator[Span]:
    """Find passwords among the arguments.

    The first is a user or a host, and a later one that stands out is the password.
    """
    end = 0
    for call in _CALL.finditer(text):
        if call.end() < end:
            continue
        end = text.find(")", *call.span(1)) + 1 or call.end(1)
        is_connection = re.search("onnect|PDO|mysqli|Sequelize|FTP", call[0]) is not None
        for found in _LATER_ARGUMENT.finditer(text, call.end(), end):
            value, span = value_of(found, "password")
            if is_connection and re.fullmatch(r"[\w.-]*:.*|[a-z]+\d", value):
                continue
            is_plain = values.is_plain_word(value) or re.fullmatch(r"[a-z]{4}( [a-z]{4}){3}", value)
            is_last = found.end() + 1 == end and text.count(",", call.end(), end) == 1
            is_own = values.is_uncommon(value) and (
                call[0].startswith("jwt")
                or _FOLLOWS_ACCOUNT.search(text, call.end(), found.start())
            )
            is_second = is_last and not is_connection and not _IS_FIELD.match(text, call.end())
            if values.looks_chosen(value) or is_own or (is_plain and is_second):
                yield span
    for found in _FIRST_ARGUMENT.finditer(text):
        value, span = value_of(found, "password")
        if values.looks_chosen(value):
            yield span


FINDERS = (
    Finder(
        "|".join(f"(?:{tool}) " for tool in _TOOLS if tool not in _COMMON).replace(" ", _RAW_SPACE),
        _given_secrets,
        after=600,
    ),
    Finder(
        rf" -[pP] (?:{RAW_QUOTE})?[A-Za-z][A-Za-z_-]*[0-9!@#%]|{_USER_OPTION}| -u [\w-]+: ",
        _logins,
        before=300,
    ),
    Finder(_USER_OPTION, _given_secrets, before=600),
    Finder(
        rf"\| ?(?:sudo )?(?:{_READERS})|{_STDIN}|secret (?:set|create|put)|<<<|\| ?base64"
        r"|[\w\"'] > [\w./~-]*(?:pass|secret|token|key)",
        _piped_secrets,
    ),
    Finder(rf"{_LOGS_IN}(?:{RAW_QUOTE}|[\w$]+, |\{{)|{_TAKES_ONE}", _passed_secrets),
)
