"""Prepares each project's brief, and gives it to a person who asks.

A brief is made from the local store, which has the other machines' handovers as of the last upload.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from khipumaq import __version__, times
from khipumaq.app.asking import Request
from khipumaq.app.brief_contents import BriefSources, ProjectBrief
from khipumaq.app.context import Context
from khipumaq.app.status import described_or_none
from khipumaq.app.stores import Stores, with_stores
from khipumaq.app.visibility import Visibility
from khipumaq.brief.contents import Brief, items_of, keep_only, name
from khipumaq.brief.greeting import BAD_SETTINGS, UNREADABLE, fault_of
from khipumaq.brief.layout import MAX_LENGTH, Here, lay_out, without_history
from khipumaq.brief.prepared import Entry, Index, entry_for, label_at, mark_of, read_index
from khipumaq.brief.shelf import Shelf
from khipumaq.caller import TRUSTED, UNKNOWN
from khipumaq.clients.projects import Identity
from khipumaq.errors import ConfigError, KhipumaqError, NotFoundError, UsageError
from khipumaq.notices import Notice
from khipumaq.results import Answer
from khipumaq.search.filters import HERE, scope_name
from khipumaq.sync.pull import last_pull
from khipumaq.system.files import locked
from khipumaq.system.spool import recorded
from khipumaq.text import one_line

# Describing a store reads an index of every episode. If that takes longer than this, it is too
# much to do at every turn of every machine.
_SLOW_SECONDS = 3
_SLOW_PAUSE_SECONDS = 600
_WHOLE = 10**6


def prepare(context: Context, with_faults: bool = True, unless_slow: bool = False) -> None:
    """Write the briefs where the next session's hook will read them. It never raises.

    Without `with_faults`, what was last found to be wrong with the store stands.
    """
    dirs, context = context.dirs, replace(context, caller=TRUSTED)
    with recorded("preparing the briefs"), locked(dirs.state / "briefs.lock"):
        # Before the settings are read, so that a change in between makes the briefs outdated.
        index = Index(__version__, str(dirs.config_file), mark_of(str(dirs.config_file)))
        index, shelf = index._replace(ts=times.stamp(context.clock())), Shelf(dirs.briefs)
        if (before := read_index(dirs.briefs)) and before.is_current:
            index = index._replace(fault=before.fault, ts=index.ts if with_faults else before.ts)
        else:
            shutil.rmtree(dirs.briefs, ignore_errors=True)
        try:
            if not context.settings.brief:
                shelf.finish(index._replace(is_on=False))
                return
            with_stores(context, lambda stores: _write(Request(context, stores), shelf, index))
        except KhipumaqError as error:
            fault = BAD_SETTINGS if isinstance(error, ConfigError) else UNREADABLE
            shelf.finish(index._replace(fault=fault, has_failed=True))
            return
        # Last, since the next session may be starting and this takes the longest.
        if with_faults and not (unless_slow and _was_slow(context)):
            _look_for_faults(context, shelf)


def _write(request: Request, shelf: Shelf, index: Index) -> Answer:
    sources = BriefSources(request, shelf)
    if request.stores.fleet:
        shelf.keep_notes(sources.shared_notes)
    entries = list(_entries(request, sources, shelf))
    shelf.finish(index._replace(entries=entries, pulled=_pulled(request.stores)))
    return Answer()


def _entries(request: Request, sources: BriefSources, shelf: Shelf) -> Iterator[Entry]:
    settings, local = request.stores.settings, request.stores.local
    # Nobody asked for a brief, so it minds `local_only` even before the machine is in a fleet.
    shared = sources.projects(Visibility(settings, UNKNOWN, local, as_in_fleet=True))

    def put(project: ProjectBrief) -> str:
        return shelf.put(project.made_from, lambda: items_of(project.brief()))

    for label, whole in sources.projects(Visibility(settings, TRUSTED, local)).items():
        files = put(shared.get(label) or whole.emptied()), put(whole)
        yield Entry(name(label), whole.names, *files, whole.private_names, whole.private_folders)


def _pulled(stores: Stores) -> str:
    return last_pull(stores.settings.dirs) if stores.database else ""


def _slow_mark(context: Context) -> Path:
    return context.dirs.state / "describing-is-slow"


def _was_slow(context: Context) -> bool:
    with suppress(OSError):
        return abs(time.time() - _slow_mark(context).stat().st_mtime) < _SLOW_PAUSE_SECONDS
    return False


def _look_for_faults(context: Context, shelf: Shelf) -> None:
    began, fault = time.monotonic(), fault_of(described_or_none(context), context.clock())
    if time.monotonic() - began > _SLOW_SECONDS:
        _slow_mark(context).touch(0o600)
    if (index := read_index(context.dirs.briefs)) and index.fault != fault:
        shelf.finish(index._replace(fault=fault))


def brief(context: Context, scope: str | None = None, is_whole: bool = False) -> Brief:
    """Make the brief of the caller's project, or of another. `is_whole` lifts the limit."""
    fault = fault_of(described_or_none(context), context.clock())

    def work(stores: Stores) -> Brief:
        request = Request(context, stores)
        checkout, project = request.checkout, project_brief(request, scope)
        if not project:
            text = without_history(fault)
            return Brief(checkout.project.name, text, notices=stores.privacy_notices)
        answer, is_here = project.brief(), project.is_of(checkout.project)
        here = Here(str(checkout.folder), checkout.branch * is_here, "", request.now)
        room, items = _WHOLE if is_whole else MAX_LENGTH, items_of(answer)
        names = project.names if is_here else ()
        label = label_at(name(answer.project), names, checkout.project.repository)
        answer.text, keys = lay_out(label, items, here, fault, _pulled(stores), room)
        keep_only(answer, keys)
        if not stores.settings.brief:
            answer.notices = [Notice("settings", "Agents get none of this, since `brief = no`.")]
        return answer

    return with_stores(context, work)


def project_brief(request: Request, scope: str | None) -> ProjectBrief | None:
    """Return what is known of the project that a scope names, or else of the caller's."""
    sources = BriefSources(request, Shelf(request.context.dirs.briefs))
    stores, caller = request.stores, request.context.caller
    projects = sources.projects(Visibility(stores.settings, caller, stores.local, as_in_fleet=True))
    if scope is None or scope.strip() == HERE:
        entries = [Entry(label, each.names, "", "", (), ()) for label, each in projects.items()]
        entry = entry_for(entries, Identity(*request.checkout.project))
        return projects[entry.label] if entry else None
    if not (wanted := scope_name(scope)):
        raise UsageError("A brief is of one project. Give its name, as `khipumaq describe` does.")
    named = sorted(label for label, each in projects.items() if each.is_called(wanted))
    if exact := [label for label in named if label.casefold() == wanted.casefold()]:
        return projects[exact[0]]
    if len(named) > 1:
        raise UsageError(f"Several projects are called so. Give one of: {', '.join(named)}.")
    if not named:
        raise NotFoundError(
            f"You have no session or note in a project {one_line(wanted, 80)!r}."
            " `khipumaq describe` lists the projects."
        )
    return projects[named[0]]
