"""Finds secrets in what a command printed, and by their place in a well-known format.

Every client ties a result to its call by an id, so that is all that must be kept between the two.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from khipumaq.model import Json
from khipumaq.redaction import values
from khipumaq.redaction.finder import (
    MARGIN,
    RAW_BLANK,
    RAW_QUOTE,
    VALUE,
    Finder,
    plain_view,
    value_of,
)
from khipumaq.redaction.names import is_secret_file
from khipumaq.redaction.spans import Span, replaced
from khipumaq.text import regex

# The kind of a span that is no secret, but may be a command that prints one.
COMMAND = "command"
# How a command prints a secret: as all of its output, or among that of other commands.
ALONE, MIXED = "call-alone", "call-mixed"

_TOOLS = (
    r"auth (?:print-[a-z-]*)?token|auth:token|get-(?:login-password|secret-value|access-token)"
    r"|--with-decryption|secrets? (?:versions access|get|show)|get secrets? [\w-]|create token"
    r"|vault (?:kv get|read|print token)|op (?:read|item get)|(?:go)?pass (?:show|[\w-]+/)|bw get"
    r"|find-(?:generic|internet)-password|secret-tool lookup|keyring get|openssl rand|wg gen[kp]"
    r"|pwgen|secrets\.token_|get_random_secret_key|(?:rails|rake) secret|gpg (?:-d|--decrypt)"
    r"|sops (?:-d|--decrypt)|keys list|initial-password|/dev/urandom|randomBytes\("
    r"|print-access-token|join-token|token create|key:generate|gen\.secret|lpass show"
)
# These print other things too, so only a word that stands out counts.
_SOMETIMES = r"base64 (?:-[dD]|--decode)"
_MAY_PRINT = regex(_SOMETIMES)
_READERS = r"cat|head|echo|printf|printenv|grep|jq|yq|get|--get|output|--query"
_FROM_CODE = r"""(?:print|log)\((?:os\.environ|os\.getenv|process\.env)[\[(.][\\"']*"""
_TRIGGER = (
    rf"""{_TOOLS}|{_SOMETIMES}|printenv |config:get |{_FROM_CODE}"""
    rf"""|(?:echo|printf [^ ]+) [\\"]*(?:[\w:=]+ ?)*\$\{{?[A-Z_]*(?:PASS|PW|SECRET|TOKEN|KEY)"""
    r"""|(?:(?i:pass(?:word|wd|phrase)?|secret|token|_key|apikey)(?:\.txt)?|\.key|secrets/[\w.-]+)"""
    r"""(?:(?:\\*["'])?(?: \|| &&| 2>| -o| --output| [\w.]*\.(?:env|json|ya?ml))"""
    r"""|'?\\*"(?:}|, ?\\*"[a-z_]+\\*":|\]|\)\))|</bash)"""
)
_BY_TOOL = regex(rf"\b(?:{_TOOLS})|--with-decryption|/dev/urandom")
_BY_NAME = regex(
    rf"""(?<![^ :'">\n])(?P<reader>{_READERS}) (?:-[\w-]+ |'%s[\\n]*' )*"""
    r"""["']?(?P<sign>(?:(?<=")[\w :=]{1,40})?\$\{?)?\^?(?P<name>[\w./~-]{1,300}+)"""
)
_FILE_READ = regex(r'ile_?[pP]ath": ?"([^"]{1,300})"')
_STATEMENT_END = regex(r"&&|\|\||[;\n]")
_IS_FILTER = regex(r"\s*(?:base64|cut|tr|head|tail|jq|yq|awk|sed|xargs|cat|tee|grep)\b")
_IS_SILENT = regex(r"\s*(?:(?:cd|export|source|set|\.)\s|\w+=|(?:echo|true)?\s*$)")
_CAPTURED = regex(r"\$\([^()]*\)|\d>\S+|\{\{[^{}]*\}\}")
_IN_CALL = regex(
    r"""\b(?:cmd|command)"?: ?(?:\[(?:"[^"]*", ?){0,3})?"((?>(?:[^"\\]|\\.)*))"""
    r"|<bash-input>([^<]*)"
)

_IDS = ("call_id", "callID", "tool_use_id", "parentToolUseID", "id")
_OUTPUTS = frozenset(
    (
        *("content", "text", "output", "stdout", "aggregated_output", "formatted_output"),
        *("fullOutput", "resultDisplay", "toolUseResult", "preview"),
    )
)
# What clients put around an output.
_WRAPPER = regex(
    r"""\A(?:(?:Chunk ID|Wall time|Process|Original token|Exit code|Script)\b.*\n)*"""
    r"""(?:<untrusted_context>\n)?Output:\s|\A<bash-stdout>"""
    r"""|\A\{[^\n]{0,300}?"output": ?"|\A<file>\n"""
)
_LONE_WORD = regex(
    r"""(?m)^(?:[ ]*\d+(?:→|\t|\|[ ]))?"?(?!\w+=[^=\s])"""
    r"""(?P<word>(?>(?:(?!</)[^\s"]){4,}))"?(?=[ \t]*$|</|[,}])"""
)
# The value of an entry, in whatever layout the tool prints it.
_LAST_WORD = regex(
    r"""(?P<label>[\w.-]{1,40}+)"?(?::[ ]?|[ ]{1,40}+|=)"?"""
    r"""(?P<word>[^\s",]{8,}+)(?=[ \t]*(?:\n|\Z)|")"""
)
_LABELS_ANOTHER = regex(
    r"(?i)(?:id|name|arn|version|hash|sha\d*|accessor|commit|user|host)s?\Z|cert|pub"
)
_TRAILER = regex(rf"""\s*(?:{MARGIN}\s*)?(?:\Z|["<,}}]|Process Group|\(End of file)""")

_COOKIES = regex(r"""(?:(?i:cookie)["']?(?::|[ ]=|,)|--cookie|[ ]-b)[ ]?["']?([^\n]{1,8000})""")
_COOKIE = regex(r"""[ ]?([\w.%$-]{1,80})=([^\s;"'\\]*)(;?)|[ ]?\w{1,20};""")
_COOKIE_IN_JAR = regex(r"\t(?:TRUE|FALSE)\t\d+\t([\w.%$-]+)\t([^\s\"]+)")
# In a browser's saved state, or as an entry of a mapping.
_COOKIE_IN_CODE = regex(
    r"""(?i)(?:"name": ?|cookies?\W{1,8})["']([\w.-]{1,80})["'][:,] ?"""
    r"""(?:"value": ?)?["']([^\s"']+)"""
)
_IS_SESSION = regex(r"(?i)sess|sid|auth|token|jwt|remember|login")

_IS_SECRET_KIND = regex(r"""\bkind"?: ?"?Secret\b""")
_DOCUMENT_BREAK = regex(rf"\n{MARGIN}--+\n|\bapiVersion\b")
_DATA = regex(rf"""(?m)^{MARGIN}([ ]*)(?:data|stringData):[ ]*$|"(?:data|stringData)": ?\{{""")
_YAML_ENTRY = regex(rf"""\n{MARGIN}([ ]+)(?:[\w.-]+: +(?:[|>]-?|{VALUE})|#)?[^\n]*""")
_JSON_ENTRY = regex(rf"""\s*{MARGIN}\s*"[\w.-]+": ?{VALUE},?""")


def _commands_in(text: str) -> Iterator[Span]:
    named = (_reads_a_secret(found) for found in _BY_NAME.finditer(_as_shell(text)))
    files = map(is_secret_file, _FILE_READ.findall(text))
    if _BY_TOOL.search(text) or _MAY_PRINT.search(text) or any(named) or any(files):
        yield Span(0, len(text), COMMAND)


FINDER = Finder(_TRIGGER, _commands_in)


def how_it_prints(command: str) -> str | None:
    """Return `ALONE` or `MIXED` if the command prints a secret."""
    statements = _STATEMENT_END.split(_CAPTURED.sub("", _as_shell(command[:4000])))
    others = [statement for statement in statements if not _prints(statement)]
    if len(others) == len(statements):
        return MIXED if _MAY_PRINT.search(command[:4000]) else None
    return ALONE if all(map(_IS_SILENT.match, others)) else MIXED


def _as_shell(command: str) -> str:
    """Reword a program given with `-c`, whose statements are not the shell's."""
    return re.sub(_FROM_CODE, " printenv ", re.sub(r"; ?print\(", " print(", command))


def _prints(statement: str) -> bool:
    first, *rest = statement.split("|")
    if ">" in statement or not all(map(_IS_FILTER.match, rest)):
        return False
    if _BY_TOOL.search(first):
        return not re.search(r"-o[= ]?(?:name|wide)|--help|\b(?:grep|rg|git) ", first)
    return any(map(_reads_a_secret, filter(None, map(_BY_NAME.search, (first, *rest)))))


def _reads_a_secret(found: re.Match[str]) -> bool:
    name = found["name"]
    if (found["reader"] in ("echo", "printf")) != bool(found["sign"]):
        return False
    if found["reader"] == "grep" and "cut" not in found.string and ".env" not in found.string:
        return False
    return is_secret_file(name)


def printing_calls(value: Any, call_id: str = "") -> Iterator[tuple[str, str | None]]:
    """Yield the id of each call in this record, and how it prints a secret if it does."""
    if isinstance(value, list):
        for item in value:
            yield from printing_calls(item, call_id)
    elif isinstance(value, dict):
        call_id = _id_of(value, (*_IDS, "uuid")) or call_id
        if call_id and not {"input", "arguments", "args"}.isdisjoint(value):
            yield call_id, None
        for name, item in value.items():
            for command in _commands(name, item):
                if call_id and (how := how_it_prints(command)):
                    yield call_id, how
            yield from printing_calls(item, call_id)


def _commands(name: str, item: Any) -> list[str]:
    if name == "command" and isinstance(item, list) and item:
        item = item[-1] if str(item[0]).endswith("sh") else " ".join(map(str, item))
    if not isinstance(item, str):
        return []
    if name in ("command", "cmd"):
        return [item]
    if name in ("file_path", "filePath"):
        return [f"cat {item}"]
    if name in ("arguments", "input") or (name == "content" and item.startswith("<bash-input>")):
        return [plain_view(call or typed).text for call, typed in _IN_CALL.findall(item)]
    return []


def _id_of(value: Json, names: tuple[str, ...]) -> str:
    return next((value[name] for name in names if isinstance(value.get(name), str)), "")


def printed_secrets(output: str, how: str) -> list[Span]:
    """Return the words of the output that can be the secret: alone on a line, or an
    entry's value.
    """
    view = plain_view(output)
    wrapper = _WRAPPER.search(view.text)
    start = wrapper.end() if wrapper else 0
    text, spans = view.text[start:], []
    for found in _LONE_WORD.finditer(text):
        word = found["word"]
        if how == ALONE and found.start() == 0 and _TRAILER.match(text, found.end()):
            is_secret = len(word) >= 6 and values.is_password(word)
        elif how == ALONE:
            is_secret = values.looks_chosen(word)
        else:
            is_telling = values.looks_generated(word) or values.is_typical_password(word)
            is_secret = is_telling and values.is_password(word)
        if is_secret:
            spans.append(Span(start + found.start("word"), start + found.end("word"), "secret"))
    for found in _LAST_WORD.finditer(text) if how == ALONE else ():
        if _is_printed_value(found["word"]) and not _LABELS_ANOTHER.search(found["label"]):
            spans.append(Span(start + found.start("word"), start + found.end("word"), "secret"))
    return list(map(view.original, spans))


def _is_printed_value(word: str) -> bool:
    word = values.from_base64(word).strip() or word
    is_random = re.fullmatch(r"[\w+/=-]+", word) and values.is_random_throughout(word)
    return bool(is_random or values.is_typical_password(word)) and values.is_password(word)


def secrets_in_results(
    value: Any, how_of: Callable[[str], str | None], how: str | None = None, name: str = ""
) -> Iterator[str]:
    """Yield what the results in this record print, where `how_of` knows the id of their call."""
    if isinstance(value, str) and how and name in _OUTPUTS:
        yield from (value[span.start : span.end] for span in printed_secrets(value, how))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in_results(item, how_of, how, name)
    elif isinstance(value, dict):
        if call_id := _id_of(value, (*_IDS, "parentUuid")):
            how = how_of(call_id)
        for key, item in value.items():
            yield from secrets_in_results(item, how_of, how, key)


def without_secrets(value: Any, secrets: set[str], name: str = "") -> Any:
    """Return the record with a mark for these secrets in each of its copies of the output."""
    if isinstance(value, str) and name in _OUTPUTS:
        spans = [
            span
            for span in printed_secrets(value, ALONE)
            if value[span.start : span.end] in secrets
        ]
        return replaced(value, spans)
    if isinstance(value, list):
        return [without_secrets(item, secrets, name) for item in value]
    if isinstance(value, dict):
        return {key: without_secrets(item, secrets, key) for key, item in value.items()}
    return value


def _cookie_secrets(text: str) -> Iterator[Span]:
    cookies = list(_COOKIE_IN_JAR.finditer(text))
    cookies += (found for found in _COOKIE_IN_CODE.finditer(text) if _IS_SESSION.search(found[1]))
    for header in _COOKIES.finditer(text):
        at = header.start(1)
        while cookie := _COOKIE.match(text, at, header.end()):
            cookies += [cookie] if cookie[1] else []
            at = cookie.end()
    for cookie in cookies:
        name, value = cookie[1], cookie[2]
        if _IS_SESSION.search(name):
            is_secret = len(value) >= 10 and values.looks_chosen(value)
        else:
            is_secret = len(value) >= 20 and values.looks_generated(value)
        if is_secret and values.is_literal(value):
            yield Span(*cookie.span(2), "cookie")


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """Find every value in a Kubernetes Secret's `data`, whatever it is called."""
    breaks = [found.start() for found in _DOCUMENT_BREAK.finditer(text)]
    for start, end in zip([0, *breaks], [*breaks, len(text)], strict=True):
        if not _IS_SECRET_KIND.search(text, start, end):
            continue
        at = start
        while data := _DATA.search(text, at, end):
            is_yaml, at = data[1] is not None, data.end()
            while entry := (_YAML_ENTRY if is_yaml else _JSON_ENTRY).match(text, at, end):
                if is_yaml and len(entry[1]) <= len(data[1]):
                    break
                at = entry.end()
                if entry["quoted"] or entry["bare"]:
                    value, span = value_of(entry, "secret")
                    if _is_data(value, is_encoded="string" not in data[0]):
                        yield span


def _is_data(value: str, is_encoded: bool) -> bool:
    if is_encoded:
        return re.fullmatch(r"[A-Za-z0-9+/]{6,}={0,2}", value) is not None
    return values.stands_out(value)


FINDERS = (
    Finder(
        rf"""(?:(?i:cookie)(?:{RAW_QUOTE})?(?::| =|,)|--cookie| -b) ?(?:{RAW_QUOTE})?[\w.%$-]+="""
        rf"|(?i:cookies?)(?: = \{{|\(){RAW_QUOTE}|(?i:session|sid){RAW_QUOTE}, ?{RAW_QUOTE}value"
        rf"|(?:TRUE|FALSE){RAW_BLANK}\d+{RAW_BLANK}",
        _cookie_secrets,
    ),
    Finder(
        rf"kind(?:{RAW_QUOTE})?: ?(?:{RAW_QUOTE})?Secret\b",
        _kubernetes_secrets,
        after=2**15,
        before=2**15,
    ),
)
