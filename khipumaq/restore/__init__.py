"""Writes an archived session back for its client, and spells the commands that resume it."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from khipumaq.clients.client import Resuming
from khipumaq.clients.lines import peek_records
from khipumaq.clients.restoring.staging import Staging
from khipumaq.clients.restoring.versions import Archives, Version
from khipumaq.clients.restoring.work import (
    ClientWriter,
    Consent,
    LeftOut,
    RestoreJob,
    current_checkout,
    host_of,
    is_plain,
    is_safe_to_paste,
    known_folder,
)
from khipumaq.clients.table import CLIENTS, main_source
from khipumaq.config import Settings
from khipumaq.errors import KhipumaqError, NotFoundError
from khipumaq.model import Session
from khipumaq.notices import Notice
from khipumaq.results import Answer
from khipumaq.system.paths import Dirs
from khipumaq.text import counted, one_line

_RECORDS_SEARCHED = 2000


def resuming_of(client: str) -> Resuming | None:
    return CLIENTS[client].resuming if client in CLIENTS else None


def restore_command(client: str, session_id: str) -> str | None:
    """Return what brings the session back on any machine, or None if nothing does."""
    can_be = resuming_of(client) and is_plain(session_id)
    return f"khipumaq restore {session_id}" if can_be else None


def resume_command(
    client: str,
    session_id: str,
    folder: str = "",
    environ: Mapping[str, str] | None = None,
    is_archived: bool = False,
) -> str | None:
    """Return what resumes a session whose files are in place, or None if no client does.

    If `environ` moves the client's files, so does the command: it may be run in another shell.
    """
    if not ((resuming := resuming_of(client)) and is_plain(session_id)):
        return None
    variable, program = CLIENTS[resuming.client].folder_variable, resuming.command
    moved = str(Dirs(environ or {}).variable(variable) or "")
    setting = f"{variable}={shlex.quote(moved)} " if is_safe_to_paste(moved) else ""
    steps = [f"cd {shlex.quote(folder)}"] if is_safe_to_paste(folder) else []
    if is_archived:
        steps.append(f"{setting}codex unarchive {session_id}")
    return " && ".join([*steps, f"{setting}{program} {session_id}"])


def resumes_in_place(client: str) -> bool:
    """Whether a client resumes its own sessions. One that another takes up must be restored."""
    resuming = resuming_of(client)
    return resuming is not None and resuming.client == client


@dataclass(frozen=True)
class RestoreRequest:
    # The id, or any unambiguous start of it.
    session: str
    cwd: str | None = None
    # Take the transcript as this machine had it.
    host: str | None = None
    # Take a transcript even if the archive has only its start.
    partial: bool = False


class Restored(Answer):
    session_id: str
    client: str
    title: str
    person: str
    # The machine whose version was taken.
    host: str
    cwd: str | None
    # The session's own transcript.
    file: str
    written: list[str]
    # Transcripts that were there already.
    kept: list[str]
    left_out: LeftOut
    # The line that resumes it.
    command: str | None


def restore_session(
    session: Session,
    settings: Settings,
    request: RestoreRequest,
    folder: str,
    consent: Consent,
    open_archives: Callable[[], AbstractContextManager[Archives]],
) -> Restored:
    """Write the session's files for its client. If it raises, it has written nothing."""
    resuming = _resuming(session)
    source = main_source(resuming.client)
    root = source.roots(settings.dirs)[0]
    staging = Staging([root / name for name in source.folders])
    with open_archives() as archives, staging:
        work = RestoreJob(
            session, settings, archives, source, root, staging, consent, request.partial, folder
        )
        return _restore(work, resuming.writer(work), request)


def _resuming(session: Session) -> Resuming:
    client, name = session.origin.client, one_line(session.session_id, 80)
    if not (resuming := resuming_of(client)):
        raise _unrestorable(session, f"it is of {client}, and only Claude Code and Codex resume")
    if not is_plain(session.session_id):
        raise KhipumaqError(
            f"Session {name!r} cannot be restored: no client makes such an id, and it is not safe"
            " as a file's name. `khipumaq show` prints the session."
        )
    return resuming


def _unrestorable(session: Session, reason: str) -> NotFoundError:
    return NotFoundError(
        f"Session {one_line(session.session_id, 80)} cannot be restored: {reason}."
        " `khipumaq show` prints what is kept of it."
    )


def _restore(work: RestoreJob, writer: ClientWriter, request: RestoreRequest) -> Restored:
    session = work.session
    if session.session_id in work.archives.forgotten:
        raise NotFoundError(f"Session {session.session_id} was forgotten here, and stays so.")
    everything = work.archives.of_session(session.session_id)
    versions = [v for v in everything if not v.chain.of_outlines and _is_of(v, session)]
    wanted = _from_host(versions, request.host)
    own = writer.transcripts(wanted)
    if not own:
        raise _unrestorable(session, _what_there_is(everything))
    main = work.choose(own)
    if not next(main.lines(), None):
        reason = f"its transcript is damaged, or has not arrived from {host_of(main)}"
        raise _unrestorable(session, reason)
    if not work.folder:
        work.folder = _usual_folder(work, main, versions, writer.copies(main))
    file = writer.write(main, wanted, request.cwd is not None)
    written = work.staging.commit(last=file)
    if caveat := CLIENTS[session.origin.client].resume_caveat:
        work.notices.append(Notice("restore", caveat))
    is_archived = file.parent.name == "archived_sessions"
    environ = work.settings.dirs.environ
    return Restored(
        session_id=session.session_id,
        client=work.source.client,
        title=session.title,
        person=session.origin.person,
        host=main.chain.origin.host,
        cwd=work.folder or None,
        file=str(file),
        written=list(map(str, written)),
        kept=list(map(str, work.kept)),
        left_out=work.left_out,
        command=resume_command(
            session.origin.client, session.session_id, work.folder, environ, is_archived
        ),
        notices=work.notices + _left_out_notices(work.left_out, host_of(main)),
    )


def _is_of(version: Version, session: Session) -> bool:
    return resuming_of(version.chain.origin.client) == resuming_of(session.origin.client)


def _from_host(versions: list[Version], host: str | None) -> list[Version]:
    if host is None or not versions:
        return versions
    if found := [v for v in versions if v.chain.origin.host.casefold() == host.casefold()]:
        return found
    hosts = ", ".join(sorted(set(map(host_of, versions))))
    raise NotFoundError(f"The session was never on {host!r}. Give --host one of: {hosts}.")


def _what_there_is(versions: list[Version]) -> str:
    names = [version.name for version in versions if not version.chain.of_outlines]
    if versions and not names:
        return "it came from khipumaq 0.1, which kept its prompts and replies but no transcript"
    if any(name.endswith(".json") for name in names):
        return "it is of the first, TypeScript, Codex, whose files no later Codex reads"
    if any(name.startswith(("agent-", "rollout-")) for name in names):
        return "the archive has its subagents' transcripts, but not its own"
    if "audit.jsonl" in names:
        return "Cowork left only an audit log of it, and no transcript"
    if any("history" in name for name in names):
        return "its transcript was gone before it was read, and only its prompts are left"
    return "the archive has no transcript of it; if its machine has one, run `khipumaq sweep` there"


def _usual_folder(
    work: RestoreJob, main: Version, versions: list[Version], copies: list[Path]
) -> str:
    """Return where the session has been on this machine, or else the checkout that the person is
    in.
    """
    source = main_source(main.chain.origin.client)
    places = (
        source.starting_place(copy, record)
        for copy in copies[:1]
        for record in islice(peek_records(copy, source), _RECORDS_SEARCHED)
    )
    named = [next((place.cwd for place in places if place and place.cwd), "")]
    # Another machine's folder may exist here too, and be something else.
    own = [version for version in reversed(versions) if version.is_local]
    named += [version.chain.origin.cwd for version in (*own, main, *versions)]
    if folder := known_folder(dict.fromkeys(named), work.settings):
        return folder
    was = one_line(main.chain.origin.cwd, 300)
    gone = f"Its folder, {was}, is not on this machine." if was else "It names no folder."
    if folder := current_checkout(work.session.origin, work.settings.dirs):
        work.notices.append(
            Notice(
                "restore", f"{gone} It goes on in the current one, which is of the same project."
            )
        )
    else:
        work.notices.append(
            Notice(
                "restore",
                f"{gone} Run the command in the folder where it should go on, or name one with"
                " --cwd.",
            )
        )
    return folder


def _left_out_notices(left_out: LeftOut, host: str) -> list[Notice]:
    elsewhere = (
        "A note stands for {} that this machine does not have. Images and PDFs stay on the machine"
        " where they were attached ({host}). To have them here, import a snapshot that was made"
        " there, move the restored file away, and restore again."
    )
    dropped = "A note stands for {} that the archive did not keep, such as a tool's."
    notices = {
        "attachment": (left_out.attachments, elsewhere),
        "image": (left_out.images - left_out.attachments, dropped),
        "block": (left_out.reasoning, "Left out: {} of reasoning that redaction had altered."),
        "line": (left_out.damaged_lines, "Left out: {} that had been damaged."),
    }
    return [
        Notice("restore", form.format(counted(n, noun), host=host))
        for noun, (n, form) in notices.items()
        if n
    ]
