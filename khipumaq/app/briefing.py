"""Prepares each project's brief, and gives it to a person who asks.

A brief is made from the local store, which has the other machines' handovers as of the last upload.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from khipumaq import __version__, times
from khipumaq.app.asking import Request
from khipumaq.app.brief_contents import BriefSources, ProjectBrief, fleet_asks
from khipumaq.app.context import Context
from khipumaq.app.status import as_last_heard
from khipumaq.app.stores import Stores, with_stores
from khipumaq.app.uploading import upload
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
from khipumaq.sync import PushOutcome
from khipumaq.sync.pull import last_pull
from khipumaq.system.files import locked
from khipumaq.system.spool import recorded
from khipumaq.text import one_line

_WHOLE = 10**6


def upload_and_prepare(
    context: Context, compare: bool = False, is_awaited: bool = True
) -> PushOutcome:
    """Upload, and prepare the briefs from what that has fetched on its way."""
    pushed = PushOutcome()
    try:
        asks = fleet_asks(Shelf(context.dirs.briefs))
        pushed = upload(context, compare, is_awaited, asks if context.settings.brief else ())
    finally:
        # Also after a failure, which the briefs then tell of.
        prepare(context, pushed)
    return pushed


def prepare(context: Context, pushed: PushOutcome | None = None) -> None:
    """Write the briefs where the next session's hook will read them. It never raises.

    After a push it makes no request of its own, and looks for faults. Otherwise what was last
    found to be wrong with the store stands.
    """
    with_faults = pushed is not None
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
            write = partial(_write, context, shelf, index)
            with_stores(context, write, alone=with_faults, opened=pushed.fleet if pushed else None)
        except KhipumaqError as error:
            fault = BAD_SETTINGS if isinstance(error, ConfigError) else UNREADABLE
            shelf.finish(index._replace(fault=fault, has_failed=True))
            return
        # Last, since the next session may be starting and this takes the longest.
        if with_faults:
            _look_for_faults(context, shelf)


def _write(context: Context, shelf: Shelf, index: Index, stores: Stores) -> Answer:
    request = Request(context, stores)
    sources = BriefSources(request, shelf)
    if request.stores.fleet:
        shelf.keep_notes(sources.shared_notes)
    entries = list(_entries(request, sources, shelf))
    share = request.stores.settings.share
    shelf.finish(index._replace(entries=entries, pulled=_pulled(request.stores), share=share))
    return Answer()


def _entries(request: Request, sources: BriefSources, shelf: Shelf) -> Iterator[Entry]:
    settings, local = request.stores.settings, request.stores.local
    # Nobody asked for a brief, so it minds `local_only` even before the machine is in a fleet.
    rules = partial(Visibility, settings, UNKNOWN, local, as_in_fleet=True)
    views = [sources.projects(rules(for_team=False))]
    views.append(sources.projects(rules(for_team=True)) if settings.share else views[0])

    def put(project: ProjectBrief) -> str:
        return shelf.put(project.made_from, lambda: items_of(project.brief()))

    for label, whole in sources.projects(Visibility(settings, TRUSTED, local)).items():
        personal, team = (put(view.get(label) or whole.emptied()) for view in views)
        private = put(whole), whole.private_names, whole.private_folders
        yield Entry(name(label), whole.names, team, personal, *private)


def _pulled(stores: Stores) -> str:
    return last_pull(stores.settings.dirs) if stores.database else ""


def _look_for_faults(context: Context, shelf: Shelf) -> None:
    fault = fault_of(as_last_heard(context), context.clock())
    if (index := read_index(context.dirs.briefs)) and index.fault != fault:
        shelf.finish(index._replace(fault=fault))


def brief(context: Context, scope: str | None = None, is_whole: bool = False) -> Brief:
    """Make the brief of the caller's project, or of another. `is_whole` lifts the limit."""
    fault = fault_of(as_last_heard(context), context.clock())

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
        entries = [Entry(label, each.names) for label, each in projects.items()]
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
