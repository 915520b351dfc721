"""Command lines and configuration files, as ArangoDB's programs read them."""

import configparser
import os
import re
from pathlib import Path

FAILED, UNKNOWN_OPTION, BAD_VALUE, NO_CONFIGURATION = 1, 3, 4, 6

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "0"), False)
_ENDPOINT = re.compile(r"(?:http\+)?(tcp|ssl)://([^:/]+):([0-9]+)")


class ProgramError(Exception):
    def __init__(self, message, status=FAILED):
        super().__init__(message)
        self.status = status


def parse(arguments, defaults):
    """The type of each default is the type of its option. A list means it may be repeated."""
    defaults = defaults | {"configuration": "none"}
    given = _typed(_from_command_line(list(arguments), defaults), defaults)
    configured = _typed(_from_file(given.get("configuration", "none")), defaults)
    return defaults | configured | given


def _from_command_line(arguments, defaults):
    while arguments:
        argument = arguments.pop(0)
        name, equals, value = argument.removeprefix("--").partition("=")
        if not argument.startswith("--") or name not in defaults:
            raise _unknown(name)
        if equals:
            yield name, value
        elif isinstance(defaults[name], bool):
            yield name, arguments.pop(0) if arguments and arguments[0] in _BOOLEANS else "true"
        elif arguments:
            yield name, arguments.pop(0)
        else:
            raise ProgramError(f"no value specified for option '--{name}'", BAD_VALUE)


def _from_file(path):
    if path == "none":
        return
    if not Path(path).is_file():
        raise ProgramError(f"cannot read config file '{path}'", NO_CONFIGURATION)
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string("[.]\n" + Path(path).read_text())
    for section in parser.sections():
        for name, value in parser[section].items():
            yield f"{section}.{name}".lstrip("."), value


def _typed(pairs, defaults):
    options = {}
    for name, text in pairs:
        if name not in defaults:
            raise _unknown(name)
        value = _expanded(text)
        try:
            match defaults[name]:
                case bool():
                    value = _BOOLEANS[value]
                case int():
                    value = int(value)
                case list():
                    value = [*options.get(name, ()), value]
        except (KeyError, ValueError):
            raise ProgramError(f"invalid value for option '--{name}'", BAD_VALUE) from None
        options[name] = value
    return options


def _expanded(text):
    """@NAME@ is a variable from the environment, empty if unset, and @@ is one @."""
    return re.sub(
        "@([^@]*)@", lambda found: os.environ.get(found[1], "") if found[1] else "@", text
    )


def _unknown(name):
    return ProgramError(
        f"unknown option '--{name}' (or one that the stand-in lacks)", UNKNOWN_OPTION
    )


def parse_endpoint(endpoint):
    """Returns whether it uses TLS, and its address."""
    if not (match := _ENDPOINT.fullmatch(endpoint)):
        raise ProgramError(f"invalid endpoint '{endpoint}'")
    return match[1] == "ssl", (match[2], int(match[3]))
