"""Each way in which the server can fail, as a sentence with the next step."""

import socket
import ssl
from collections.abc import Iterator

import msgspec

from khipumaq.config import Database
from khipumaq.errors import FleetError, SilentError, SlowError, UnreachableError
from khipumaq.system.machine import network_advice
from khipumaq.text import printable_line

# ArangoDB's error numbers.
FORBIDDEN = 11
READ_ONLY = 1004
CONFLICT = 1200
NO_DOCUMENT = 1202
NO_COLLECTION = 1203
DUPLICATE_NAME = 1207
DUPLICATE_KEY = 1210
NO_DATABASE = 1228
QUERY_KILLED = 1500

INIT = "Run `khipumaq fleet init`."


class ServerError(FleetError):
    """The server answered, with an error. `reason` is its own account of it."""

    def __init__(self, message: str, status: int, number: int = 0, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.number, self.reason = status, number, reason


class DroppedError(UnreachableError):
    """The connection ended before the answer did."""


class NoConnectionError(UnreachableError):
    """Nothing takes connections at that address."""


class _Body(msgspec.Struct, rename="camel"):
    error_num: int
    error_message: str = ""


def named(database: Database) -> str:
    return f"The fleet store at {database.address}"


def reason_of(number: int, message: str) -> str:
    return f"{printable_line(message, 160)} (error {number})"


def check_ca_file(database: Database) -> None:
    try:
        if database.ca_file:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(database.ca_file)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise FleetError(
            f"The CA file {database.ca_file} cannot be used: {why}. Put the certificate of the"
            f" server's CA there, or correct `ca_file` in {database.set_in}."
        ) from None


def silent(database: Database) -> FleetError:
    return SilentError(
        f"{named(database)} is unreachable: it does not answer. Check the network and the server;"
        " `khipumaq sweep` tries again."
    )


def slow(database: Database) -> FleetError:
    return SlowError(
        f"{named(database)} is unreachable: it takes too long to answer. Check the server's load;"
        " `khipumaq sweep` tries again."
    )


def not_arangodb(database: Database) -> FleetError:
    return FleetError(
        f"What answers at {database.url} is not ArangoDB. Check `host`, `port` and `tls` in"
        f" {database.set_in}."
    )


def of_connection(database: Database, error: BaseException) -> FleetError:
    store, where = named(database), database.set_in
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return FleetError(
                f"{store} has a certificate that cannot be trusted:"
                f" {cause.verify_message.rstrip('.')}. In {where}, set `ca_file` to the CA that"
                " signed it and `host` to a name in it; renew it if it has expired."
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return FleetError(
                f"{store} does not speak TLS ({cause.reason}). Turn TLS on at the server, or"
                f" correct `port` or `tls` in {where}."
            )
        if isinstance(cause, socket.gaierror):
            return NoConnectionError(
                f"{store} is unreachable: its name is not known. Check the network, and `host` in"
                f" {where}."
            )
        if isinstance(cause, TimeoutError):
            return silent(database)
        is_drop = isinstance(cause, ConnectionResetError | BrokenPipeError | ssl.SSLError)
        if isinstance(cause, OSError) and cause.errno and not is_drop:
            return NoConnectionError(
                f"{store} is unreachable: {str(cause.strerror).lower()}. Check that the server"
                f" runs, and `host` and `port` in {where}.{network_advice(cause)}"
            )
    return DroppedError(
        f"{store} is unreachable: it dropped the connection. If that goes on, check that `tls` in"
        f" {where} is as the server has it."
    )


def of_login(database: Database, is_password_right: bool) -> FleetError:
    if is_password_right:
        return _no_database(database, 401, f" that `{database.user}` may use")
    if database.login_set_in:
        advice = f"Correct the user name or the password in {database.login_set_in}."
    else:
        advice = (
            "It may have been changed or taken away. The fleet's administrator can mend that, by"
            " running the playbook while this machine is on, or with a new file for"
            f" `khipumaq join`. The login is in {database.set_in}."
        )
    return ServerError(
        f"{named(database)} refused the password of `{database.user}`. {advice}", 401
    )


def of_status(database: Database, status: int, body: bytes) -> FleetError:
    store = named(database)
    if status in (502, 503, 504):
        return UnreachableError(
            f"{store} is unreachable: it is starting, stopping or overloaded (HTTP {status})."
            " Check the server if that goes on."
        )
    try:
        error = msgspec.json.decode(body, type=_Body)
    except msgspec.DecodeError:
        if status != 413:
            return not_arangodb(database)
        error = _Body(status, "the request is too large")
    if error.error_num == NO_DATABASE:
        return _no_database(database, status, "")
    if error.error_num == QUERY_KILLED:
        # The server keeps to `maxRuntime`, and may do so before this machine gives up.
        return slow(database)
    reason = reason_of(error.error_num, error.error_message)
    if error.error_num == NO_COLLECTION:
        message = f"{store} has not been set up for khipumaq, or lacks a part. {INIT}"
    elif status == 403 and error.error_num in (FORBIDDEN, READ_ONLY):
        message = (
            f"{store} does not let `{database.user}` do this: {reason}. Have its administrator run"
            f" `khipumaq fleet add-user {database.user}`, and check that the server is not"
            " read-only, as it becomes over the licence's limit."
        )
    else:
        message = (
            f"{store} answered: {reason}. See the server's log, or run `khipumaq fleet check`."
        )
    return ServerError(message, status, error.error_num, reason)


def _no_database(database: Database, status: int, qualifier: str) -> FleetError:
    return ServerError(
        f"{named(database)} has no database `{database.name}`{qualifier}. Correct `database` in"
        f" {database.set_in}, or have its administrator run `khipumaq fleet init`.",
        status,
        NO_DATABASE,
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
