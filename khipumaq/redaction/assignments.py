"""Finds secrets by the name that they are given: `DB_PASSWORD=…`, `"api_key": "…"`.

The hard part is to leave code alone, where the same names are given variables, calls and types.
"""

import re
import string
from collections.abc import Iterator

from khipumaq.redaction import values
from khipumaq.redaction.finder import (
    LINE_END,
    LINE_START,
    NEXT_LINE,
    QUOTED,
    RAW_BLANK,
    RAW_JUMBLE,
    RAW_NEWLINE,
    RAW_QUOTE,
    VALUE,
    Finder,
    value_of,
)
from khipumaq.redaction.names import MAX_LENGTH, VAGUE_END, Holds, holds, is_secret, kind_of
from khipumaq.redaction.spans import MARK, Span
from khipumaq.text import regex

_STEM = regex(r"pass|pw|psk|secret|token|key|auth|cred|salt|sess|mnem|seed|_pin")
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_REST_OF_NAME = regex(r"[\w.-]*+")
_CLOSE = r"""["'`]?(?:\[\d*\]|\])?\*{0,2}"""
# Between the operator and the value: a list's bracket, YAML's anchor or tag, a plan's old value.
_LEAD = r"""(?:\[(?=["'])|(?:&[a-z][\w-]{0,30}|!!str|"[^"\n]{0,80}"[ ]->)[ ](?=[^\s#]))?"""
_TYPE = (
    r"""(?::[ ]?&?(?:'static[ ])?[\w\[\].]{1,24}(?:[ ]\|[ ]\w+)?\??(?=[ ]=[ ])|[ ]string"""
    r"|[ ]\{[ ]get;[ ](?:set|init);[ ]\})?"
)
_OPERATOR = (
    r"""(?P<operator>[ \t]{0,40}(?::=|=>|\?=|<-(?=[ ])|=(?!=(?!\S{30}))|:(?!:))(?:\*\*(?=[ ]))?"""
)


def _form(pattern: str) -> re.Pattern[str]:
    return regex(pattern, re.VERBOSE)


# What may follow a name, each with the value that the name is then given.
_ASSIGNED = _form(rf"""{_CLOSE} {_TYPE} {_OPERATOR} [ \t]{{0,40}}+) {_LEAD} {VALUE}""")
_SPACED = _form(rf"""(?:[ \t]{{1,40}}+(?:\d[ ])?|",[ ]?(?=")) {VALUE}""")
_ELEMENT = _form(
    rf"""(?:["']|</key>(?:{NEXT_LINE})?\s{{0,40}}<string)? >
    (?P<bare>[^<\n]{{1,4000}}+) (?P<quoted>)</"""
)
_PAIRED = _form(
    rf"""["']? (?: :?[ ]?\{{? | , )
    (?:{NEXT_LINE} [ ]{{0,40}} "?(?i:\#|type|description|sensitive|noecho|sync|value(?=:[ ]""))
       [^\n]{{0,200}}+ ){{0,4}}
    (?:{NEXT_LINE})? [ ]{{0,40}} ["']? (?i:(?:parameter)?value|default) ["']?
    [ ]{{0,20}} [:=] [ ]? {VALUE}"""
)
_PAIRED_ELEMENT = _form(
    rf"""</name> (?:{NEXT_LINE})? \s{{0,40}} <value> (?P<bare>[^<\n]{{1,4000}}+) (?P<quoted>)</"""
)
_BELOW = _form(
    rf"""["']? [ ]? (?::(?:[ ][|>][+-]?)?|=(?:[ ]\()?) {NEXT_LINE} [ \t]{{1,40}} (?:-[ ])?
    {VALUE} [,;]? {LINE_END} (?P<more>(?:{NEXT_LINE} [ \t]{{1,40}} [\w+/=]{{16,}}+ {LINE_END})*)"""
)
# Calls that only give a literal another type.
_WRAPPER = r"(?:new[ ])?(?:\w{0,10}(?:Str|String|Field)|(?:String::|Buffer\.)from|\[\]byte|Some)"
_DEFAULT = _form(
    rf"""(?: (?:["'][)\]])? [ ]? (?:\|\||\?\?|\?:|or(?=[ ])|\{{|\.unwrap_or\w{{0,5}}\((?:\|_?\|)?)
           | ["':] [^\n]{{0,80}}? (?:[dD]efault|fallback|unset)[ ]?(?:[=:]|\()
           | {_TYPE} [ ]:?=[ ] (?:\w{{1,20}}\(default= | {_WRAPPER}\() )
    [ ]? {QUOTED}"""
)
_ARGUMENT = _form(rf"""["'] \)? (?:,[ ]?|\.(?:fill|type|send_?[kK]eys)\() {QUOTED}""")
_SETTER = _form(rf"""\( {QUOTED} \)""")
_COMPARED = _form(rf"""["']?\]? [ ]?[!=]==?[ ]? {QUOTED}""")

_NEXT_SETTING = regex(r"[&;,][A-Za-z][\w.-]{1,40}=|</|&amp;|\\{2}|\)\]\(")
_GROUPS = regex(rf"(?:[a-z]{{4}}|{MARK.pattern})(?: [a-z]{{4}}){{3}}(?![\w ])")
_MORE_WORDS = regex(rf"(?: [a-z]+){{2,23}}{LINE_END}")
_AT_LINE_START = regex(rf"{LINE_START}[ \t#-]*\Z")
_AT_LINE_END = regex(rf"""{LINE_END}|[ \t]+#|["'`]""")
_SETS_WITH_SPACE = regex(
    r"(?:\b(?:ENV|ARG|define|set(?: -\w+)?|setx|setenv|enable|login \S+|connect \S+)"
    r"\s+(?:\S*[:/])?)\Z"
)
# One of the results in `ok ? "pass" : "fail"`, or a part of a URN or an AWS name.
_IS_NO_NAME = regex(r"""\? ?["']\Z|\b[au]rn:\S*\Z|AWS::\w+::\Z""")
_IS_REMOVED_LINE = regex(r'(?<![^\n"])-(?!-)')
_IS_FIRST_ARGUMENT = regex(r"""\(\s*["'][#\w:-]{0,20}\Z""")


def _assigned_secrets(text: str) -> Iterator[Span]:
    examined_to = name_end = 0
    # Lowering only ASCII keeps every place, and a search without IGNORECASE is much quicker.
    for stem in _STEM.finditer(text.lower() if text.isascii() else text.translate(_LOWER)):
        if (at := stem.start()) < max(examined_to, name_end):
            continue
        start = at - _name_length(text[max(0, at - MAX_LENGTH) : at][::-1], 0)
        name_end = at + _name_length(text, at)
        if _IS_REMOVED_LINE.match(text, start):
            start += 1
        if holds(name := text[start:name_end]) is Holds.NOTHING:
            continue
        before = text[max(0, start - MAX_LENGTH) : start]
        assigned = _ASSIGNED.match(text, name_end)
        span = _from_operator(name, before, assigned) if assigned else None
        if span := span or _from_other_forms(name, before, text, name_end):
            examined_to = span.end
            is_digest = values.IS_HEX.fullmatch(text, *span[:2]) and holds(name) is Holds.MAYBE
            yield span._replace(teaches=not is_digest)
        elif assigned and assigned["bare"]:
            # Trying every name inside a long run again would take quadratic time.
            examined_to = assigned.end() - 4 * MAX_LENGTH


def _name_length(text: str, start: int) -> int:
    found = _REST_OF_NAME.match(text, start)
    return found.end() - start if found else 0


def _from_operator(name: str, before: str, found: re.Match[str]) -> Span | None:
    text, operator = found.string, found["operator"]
    is_substitution = found["quote"] == "`" and operator == "="
    if is_substitution or _IS_NO_NAME.search(before) or _is_verdict(name, before, operator):
        return None
    value, span = value_of(found, kind_of(name))
    if found["quoted"]:
        return span if is_secret(name, _without_mark(value)) else None
    if before.endswith("${"):
        # The default in `${NAME:-value}`.
        start = span.start + value.startswith("-")
        value = text[start : span.end].partition("}")[0]
        is_given = not value.startswith(("?", "+")) and not value.replace(":", "").isdigit()
        span = Span(start, start + len(value), span.kind)
        return (
            span
            if is_given and is_secret(name, value) and not values.is_well_known(value)
            else None
        )
    if MARK.match(found["bare"]):
        value = found["bare"].rstrip(",;.:)}\\")
    if not (name.isupper() and _AT_LINE_START.search(before) and values.is_jumbled(value)):
        value = _NEXT_SETTING.split(value, 1)[0]
    span = span._replace(end=span.start + len(value))
    if holds(name) is Holds.PASSWORD and (groups := _GROUPS.match(text, span.start)):
        return span._replace(end=groups.end())
    if (more := _MORE_WORDS.match(text, span.end)) and holds(name) is Holds.PASSWORD:
        phrase = text[span.start : more.end()]
        is_setting = operator == ": " and name.islower() and _AT_LINE_START.search(before)
        is_expected = re.search(r"(?i)phrase|mnemonic", name) is not None
        if is_secret(name, phrase) and (is_expected or (is_setting and _is_no_sentence(phrase))):
            return span._replace(end=more.end())
    value = _without_mark(value)
    return span if _is_bare_secret(name, value, before, operator, text, span.end) else None


def _is_no_sentence(phrase: str) -> bool:
    return all(len(word) > 3 for word in phrase.split()) and not values.reads_as_code(phrase)


def _without_mark(value: str) -> str:
    """Return what an earlier rule left of a value whose start it took, or else the value."""
    mark = MARK.match(value)
    return value[mark.end() :] if mark and " " not in value else value


def _is_verdict(name: str, before: str, operator: str) -> bool:
    """Whether `pass` means success here, as in `PASS: TestName` or `all tests pass: …`."""
    is_in_sentence = re.search(r"\w \Z", before) is not None
    return name.lower() == "pass" and "=" not in operator and (name != "pass" or is_in_sentence)


def _is_bare_secret(name: str, value: str, before: str, operator: str, text: str, end: int) -> bool:
    """Whether a value without quotes is a secret, and not a variable, a call, a type or prose."""
    if not is_secret(name, value):
        return False
    following = text[end : end + 1]
    # As in a shell or an .env file, where a value is never a variable.
    is_setting = operator == "=" and (name.isupper() or name.startswith("-"))
    if values.is_expression(value + following if following in ")]" else value):
        stands_alone = is_setting or _AT_LINE_END.match(text, end + (following in ")]}.:"))
        return bool(stands_alone) and values.is_jumbled(value)
    if not is_setting and re.match(r"(?:!\d|[A-Za-z_$][\w.]*)[,;][A-Za-z_$]", value):
        # In minified code, the next statement follows at once.
        return len(value) < 40 and values.is_jumbled(value)
    if not values.IS_VARIABLE.fullmatch(value):
        is_password = holds(name) is Holds.PASSWORD and name.lower() != "pass"
        stands_out = values.looks_random(value) or values.looks_chosen(value)
        ends_line = _AT_LINE_END.match(text, end) is not None
        is_entry = ends_line and bool(_AT_LINE_START.search(before)) and values.is_plain_word(value)
        return (
            is_setting or stands_out or is_entry or (is_password and (ends_line or operator == "="))
        )
    if re.search(r"\.|::|->", value):
        is_numbered = value[-2:].isdigit() and (is_setting or not values.reads_as_code(value))
        return is_numbered or any(map(values.looks_generated, value.split(".")))
    if is_setting and following not in (",", ")"):
        return not re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value)
    if values.looks_generated(value) or (value.isalnum() and values.IS_HEX.fullmatch(value)):
        return True
    if name.startswith(("self.", "this.")) or "._" in name or len(value) < 6:
        return False
    if values.has_digit(value):
        return _is_numbered_secret(name, value)
    return _is_plain_word_secret(name, value, before, operator, text, end)


def _is_numbered_secret(name: str, value: str) -> bool:
    """Whether the value is like `password = hunter2`, and not `password2` or
    `rsa2048PrivateKey`.
    """
    if holds(name) is Holds.PASSWORD:
        is_variable = re.fullmatch(r"(?i)(?:\w+_|new|old)?(?:pass(?:word|wd)?|pwd?)_?\d", value)
        return not is_variable and not re.fullmatch(r"(?i)(?:bytes|u?int|string)\d+", value)
    return not values.reads_as_code(value) and (values.looks_random(value) or value[-3:].isdigit())


def _is_plain_word_secret(
    name: str, value: str, before: str, operator: str, text: str, end: int
) -> bool:
    """Whether the value is like `password: swordfish` in settings, and not `password =
    user_password` in code.
    """
    is_entry = bool(
        operator == ": " and _AT_LINE_START.search(before) and _AT_LINE_END.match(text, end)
    )
    if name.lower() in ("pass", "pw"):
        return is_entry and values.is_uncommon(value)
    if not (holds(name) is Holds.PASSWORD or name.isupper()):
        return is_entry and (value.islower() or name == "secret") and values.is_plain_word(value)
    is_joined = operator == "=" and text[end : end + 1] in ("&", ";", " ")
    is_option = (
        operator == "=" and "(" not in before and bool(re.match(r",\w", text[end : end + 2]))
    )
    is_aside = before.endswith("(") and text.startswith(")", end) and values.is_plain_word(value)
    if not (
        is_joined or is_option or (is_aside and operator == ": ") or _AT_LINE_END.match(text, end)
    ):
        return False
    if value.isalpha() and value.islower():
        return not (operator.startswith(" ") and re.search("pass|pwd|secret|hash", value))
    is_variable = operator.startswith(" ") and (
        value.isupper() or (value[0].islower() and "." not in name)
    )
    return not values.reads_as_code(value) and not is_variable


def _from_other_forms(name: str, before: str, text: str, at: int) -> Span | None:
    """Try the ways of giving a name its value other than by `=` or `:`."""
    for form, accepts in _OTHER_FORMS:
        if found := form.match(text, at):
            value, span = value_of(found, kind_of(name))
            is_own = is_secret(name, value) and not values.is_well_known(value)
            if is_own and accepts(name, value, before, found):
                return span._replace(end=found.end()) if found.groupdict().get("more") else span
    return None


def _is_no_code(name: str, value: str, before: str, found: re.Match[str]) -> bool:
    if found["quoted"] or values.looks_chosen(value):
        return True
    return not (values.is_expression(value) or values.reads_as_code(value) or "." in value)


def _is_below(name: str, value: str, before: str, found: re.Match[str]) -> bool:
    is_block = re.match(r": [|>]", found[0]) is not None
    is_key = found[0].endswith(":")
    is_word = (found["quoted"] or found[0].startswith(":")) and values.is_uncommon(value)
    return not is_key and bool(is_block or values.looks_chosen(value) or is_word)


def _stands_out(name: str, value: str, before: str, found: re.Match[str]) -> bool:
    return values.looks_chosen(value)


def _is_set(name: str, value: str, before: str, found: re.Match[str]) -> bool:
    is_setter = re.search(r"(?:set|with|^\.)[pP]assword\Z", name) is not None
    return values.looks_chosen(value) or (is_setter and values.is_plain_word(value))


def _is_set_by_space(name: str, value: str, before: str, found: re.Match[str]) -> bool:
    """Whether a space assigns here: only after a flag, in a few commands, and on a line of
    its own.
    """
    if found[0].startswith('"'):
        return name.startswith("--") and not value.startswith("-")
    if name.startswith("-"):
        is_help = value.isupper() and value.isalpha()
        is_word = (
            value.isalpha() and not found["quoted"] and (len(value) < 8 or before.endswith('"'))
        )
        is_sentence = re.search(r"\b(?:the|an|or|and|use|with|via) \Z", before) and value.isalpha()
        is_none = is_help or is_word or is_sentence or value.startswith("-")
        return not is_none and _is_no_code(name, value, before, found)
    if _SETS_WITH_SPACE.search(before):
        is_telling = (name.isupper() and len(value) > 5) or name.endswith(("password", "secret"))
        return is_telling or values.looks_chosen(value)
    if not _AT_LINE_END.match(found.string, found.end()):
        return False
    # Prose has neither such names nor columns, and seldom ends in a quotation.
    is_setting = re.search("[a-z][A-Z]|[_.-]|PSK", name) or found[0].startswith(("  ", "\t"))
    if is_setting and holds(name) is Holds.PASSWORD and values.is_uncommon(value):
        return bool(found["quoted"] or _AT_LINE_START.search(before) or "set-" in name)
    if not _AT_LINE_START.search(before):
        # As in `git config github.token …`.
        is_key = re.search(r"\b(?:config|set)\b", before, re.IGNORECASE) is not None
        return is_key and (name == "requirepass" or values.looks_chosen(value))
    is_netrc = name == "password" and re.search(r"\b(?:login|machine) \S+\s", before)
    is_directive = is_netrc or name in ("requirepass", "masterauth", "bindpw", "rootpw")
    return bool(is_directive) or values.looks_chosen(value)


def _is_next_argument(name: str, value: str, before: str, found: re.Match[str]) -> bool:
    """Whether the value is a default, as in `getenv("DB_PASSWORD", "…")`, and not the next name in
    a list.
    """
    if not _IS_FIRST_ARGUMENT.search(before) or re.fullmatch(r"[A-Z_]+", value):
        return False
    is_call = re.search(r"""[\w>]\(\s*["']\Z""", before) is not None
    is_lookup = (
        re.search(r"""(?i)(?:get\w*|put|fetch|default|property|fill|string)\(\s*["']#?\Z""", before)
        is not None
    )
    if name.isupper() and is_call:
        return True
    return values.looks_chosen(value) or (is_lookup and values.is_plain_word(value))


_OTHER_FORMS = (
    (_ELEMENT, lambda *_: True),
    (_PAIRED_ELEMENT, lambda *_: True),
    (_PAIRED, _is_no_code),
    (_BELOW, _is_below),
    (_DEFAULT, lambda _, value, *__: " " not in value),
    (_ARGUMENT, _is_next_argument),
    (_SETTER, _is_set),
    (_COMPARED, _stands_out),
    (_SPACED, _is_set_by_space),
)

_CLOSED = r"""[\\"'`\[\]*)]*"""
# The start of a value that is not plainly a variable: quoted, with a digit or a sign, or jumbled.
_LITERAL = (
    rf"""(?:[\[brufNL@]?{RAW_QUOTE}[^\s,)]|[^\s"'\\(]*(?:[0-9!@#%^]|[A-Z][a-z]?[A-Z][a-z]))"""
)
_IS_GIVEN = rf"{_CLOSED}{RAW_BLANK}*(?::=?|=>?|\?=|<-)\**{RAW_BLANK}*"
_AFTER_NAME = (
    rf"{_IS_GIVEN}{_LITERAL}|: [A-Za-z_-]+(?:{RAW_NEWLINE}|\\*\"|$)"
    rf"|{_CLOSED} ?(?:[!=]==?|\?[?:]|\|\||or|\{{|\.[ufts]\w+\([|_ ]*) ?{RAW_QUOTE}[^\s,)\\]"
    rf"|(?:{RAW_QUOTE}\)?, ?(?:default ?[=:] ?)?|\(| string += |{RAW_QUOTE} (?i:value)=)"
    rf"{RAW_QUOTE}[^\s,)\\]"
    rf"|{RAW_QUOTE}, ?(?:{RAW_QUOTE})?(?i:value|parameterv|type|help)"
    rf"|(?:{RAW_QUOTE})?>[^\s<\\]|</(?:key|name)"
    rf"|(?:: ?[&\w.\[\]' |]+\??|\[\d+\]| \{{[ a-z;]+\}})? :?= "
    rf"(?:(?:new )?[\w.:\[\]]+\((?:default=)?)?{RAW_QUOTE}"
    rf"""|{RAW_BLANK}+(?:\d )?(?:{RAW_QUOTE}[^\s,)]|[^\s"\\]*[0-9])"""
)
_ON_ITS_OWN = (
    # These may be given a plain word.
    rf"(?:(?i:pass(?:wor[dt]|wd|phrase)|pwd|[_.]pass|mnemonic)(?:\d|_\w+)?"
    rf"|PW|SECRET|TOKEN|_KEY|_AUTH)"
    rf"""{_IS_GIVEN}[^\s"'\\]"""
    r"|P(?:ASS|ass)=\w|(?i:-pass(?:word|phrase)?|(?:re|ey)pass|masterauth|[dt]pw|-secret|-token) \w"
    r"|(?:PASSWORD|_PASS|[_.]pass(?:word)?|password ) +\w"
    rf"|{VAGUE_END}(?:{_IS_GIVEN}| )\[?(?:{RAW_QUOTE})?[\w+/:#%^@&*!-]*{RAW_JUMBLE}"
    rf"|(?i:credentials?|auth)[:=] ?[\w.@-]+[:/]\w"
    rf"|(?:[.| ]default\(|fallback=|unset = |Default:){RAW_QUOTE}\w"
)
_ON_LATER_LINES = (
    rf"""(?:(?:{RAW_QUOTE})?(?: ?[:=])(?: [{{(|>][+-]?)?"""
    rf"""|{RAW_QUOTE} \{{|</key>|</name>|(?: ?= ?| )\\) ?{RAW_NEWLINE}"""
    rf"""|(?:{RAW_QUOTE},?)?(?:{RAW_NEWLINE}|",")(?:[^a-zA-Z]|\\t|[\w./-]+[:-]\d+[:-])*"""
    r"(?:#|sync|(?:Parameter)?[vV]alue)"
)

FINDERS = (
    Finder(_ON_ITS_OWN, _assigned_secrets, after_name=_AFTER_NAME),
    Finder(
        rf"(?:tokens|_keys):{RAW_NEWLINE}", _assigned_secrets, after=300, after_name=_ON_LATER_LINES
    ),
    Finder(
        rf"""(?:login|machine) [^\s"\\]+(?: |{RAW_NEWLINE}[^a-z]*(?:\\t)? *)password """,
        _assigned_secrets,
        after=100,
    ),
)
