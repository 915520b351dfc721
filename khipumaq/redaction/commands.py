"""Finds secrets among the words of a command, and among the arguments of a call that logs in."""

import re
from collections.abc import Iterator
from functools import cache

from khipumaq.patterns import regex
from khipumaq.redaction import values
from khipumaq.redaction.finder import QUOTED, RAW_QUOTE, VALUE, Finder, value_of
from khipumaq.redaction.spans import Span

_USER = r"""["']?[^\s:"'%/]{1,80}"""
_WORD = r"[^\s-]\S{0,200} "
# Each tool, and what stands right before a password among its arguments.
_TOOLS = {
    "curl": rf"(?:-[a-zA-Z]{{0,6}}[uU] ?|--(?:proxy-)?user[ =]){_USER}:",
    "https?|xh": rf"(?:-a|--auth)[ =]{_USER}:",
    r"(?:mysql|mariadb)(?:-?(?:dump|admin|import|check|sh))?": "-p|password ",
    "7z[az]?|unrar|rar": "-p",
    "sshpass": "-p ?",
    r"mongo(?:sh|dump|restore|export|import)?|cqlsh|cypher-shell|twine|jupyter|influx|vncdo"
    r"|(?:docker|podman|buildah|skopeo|nerdctl|registry|oras|az|oc|cf|argocd) login": "-p ",
    "(?:redis|valkey|keydb)-cli": "-a |(?i:auth) ",
    r"sqlcmd|bcp|[it]sql|mosquitto_[ps]ub|ipmitool": "-P ?",
    "zip|unzip": "-P ",
    "ldap(?:search|add|modify|delete|passwd|whoami)": "-w ",
    "smbclient|rpcclient|smbget": rf"(?:-U ?|--user[ =]){_USER}%",
    "lftp": r"""-u ["']?[^\s,]{1,80},""",
    "sqlplus|expdp|impdp|rman": rf"{_USER}/",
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
    "vault login|add-authtoken|ConvertTo-SecureString": r"(?<=[ng] )(?:-String )?",
    "create secret": r"""--from-literal[= ]["']?(?![\w-]*(?i:user|name|host|port))[\w.-]{1,80}=""",
    "secrets? set|put-parameter|create-secret|put-secret-value": (
        "(?:--body|-b|--value|--secret-string)[ =]"
    ),
    "user-secrets set": rf"(?<=set ){_WORD}",
}
# Between the words of a command, also where they are the items of a list.
_SPACE = r"""(?:[ ]+|",[ ]?")"""
_RAW_SPACE = r"""(?: |\\*", ?\\*")"""
_TOOL = regex(rf"(?<![\w-])(?=\w)(?:({')|('.join(_TOOLS).replace(' ', _SPACE)}))(?={_SPACE})")
# These run often and seldom with a password, so their option is the trigger.
_COMMON = ("curl", "https?|xh", "zip|unzip")
_USER_OPTION = (
    rf"""-(?:[uU]|(?:[a-zA-Z]*[uU]|user|a|auth)(?:{_RAW_SPACE}|=))[\\"']*[\w.@+$-]+:[^\s/:]| -P """
)
_ARGUMENTS = regex(r"""(?:'[^'\n]{0,200}'|[^\n|;&`]|&(?![& ])|(?<=\S)[|;](?=\S)){0,600}""")

_READERS = r"sudo (?:-\w+ )*-[a-z]*S|chpasswd|passwd|kinit|secret (?:set|create|put)|vault login"
_STDIN = r"--password-stdin|--with-token|--passphrase-fd|--data-file=-"
_PIPED = regex(
    rf"""\b(?:echo|printf)(?: -[ne]+| ["']%s\n?["'])? {VALUE} ?\|"""
    rf"(?= ?[^\n|;&]{{0,200}}?(?P<reader>{_READERS}|{_STDIN}))"
)
_FED = regex(rf"(?P<reader>{_READERS}|{_STDIN})[^\n|;&<]{{0,200}}<<< ?{VALUE}")

_LOGS_IN = (
    r"(?:[lL]ogin|[aA]uth(?:enticate)?|Credentials?|[cC]onnect(?:ion)?|WiFi\.begin|PDO|simple_bind_s"
    r"|[sS]ignIn\w*|create_(?:super)?user|jwt\.(?:sign|verify|encode|decode)|auth ?= ?)\("
)
_CALL = regex(rf"{_LOGS_IN}(?=([^\n]{{1,300}}))")
_LATER_ARGUMENT = regex(rf",\s?{QUOTED}(?=\s?[,)])")


@cache
def _option(index: int) -> re.Pattern[str]:
    lead = list(_TOOLS.values())[index]
    spaced = re.sub(r" (?![?=)])", lambda _: _SPACE, lead) if lead.startswith("-p") else lead
    spaced = spaced.replace("[uU] ?", f"[uU]{_SPACE}?")
    return re.compile(rf"""(?<=[ "])(?:{spaced}){VALUE}""")


def _given_secrets(text: str) -> Iterator[Span]:
    examined_to: dict[int, int] = {}
    for tool in _TOOL.finditer(text):
        index, arguments = (tool.lastindex or 1) - 1, _ARGUMENTS.match(text, tool.end())
        at, end = max(tool.end(), examined_to.get(index, 0)), arguments.end() if arguments else 0
        examined_to[index] = end - 100
        for found in _option(index).finditer(text, at, end + 1):
            value, span = value_of(found, "password")
            if tool[0] in ("sqlplus", "expdp", "impdp", "rman"):
                value = value.rpartition("@")[0] or value
            if _is_argument(value):
                yield span._replace(end=span.start + len(value))
                if "--from-literal" not in found[0]:
                    break


def _is_argument(value: str) -> bool:
    is_ports = re.fullmatch(r"[\d.]+:[\d:]+", value)
    return values.is_password(value) and not is_ports and not re.match(r"-|\w+=\w*$|[<>]", value)


def _piped_secrets(text: str) -> Iterator[Span]:
    for found in (*_PIPED.finditer(text), *_FED.finditer(text)):
        value, span = value_of(found, "password")
        if found["reader"] == "chpasswd":
            user, _, value = value.partition(":")
            span = span._replace(start=span.start + len(user) + 1)
        if values.is_password(value):
            yield span


def _passed_secrets(text: str) -> Iterator[Span]:
    """The first argument is a user or a host, and any later one that stands out is the password."""
    for call in _CALL.finditer(text):
        end = text.find(")", *call.span(1))
        for found in _LATER_ARGUMENT.finditer(
            text, call.end(), end + 1 if end > 0 else call.end(1)
        ):
            value, span = value_of(found, "password")
            is_address = re.fullmatch(r"[a-z][\w.-]*:\d+|[a-z]+\d", value) and "onnect" in call[0]
            is_last_of_two = re.fullmatch(r"auth ?= ?\(", call[0]) and len(value) >= 8
            if (values.looks_chosen(value) and not is_address) or (
                is_last_of_two and values.is_password(value) and not values.reads_as_code(value)
            ):
                yield span


FINDERS = (
    Finder(
        "|".join(f"(?:{tool}) " for tool in _TOOLS if tool not in _COMMON).replace(" ", _RAW_SPACE),
        _given_secrets,
        after=600,
    ),
    Finder(_USER_OPTION, _given_secrets, before=600),
    Finder(rf"\| ?(?:{_READERS})|{_STDIN}|secret (?:set|create|put)|<<<", _piped_secrets),
    Finder(rf"{_LOGS_IN}[^\n(),]*, ?(?:\w+, ?)*{RAW_QUOTE}", _passed_secrets),
)
