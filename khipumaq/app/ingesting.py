"""The commands that read transcripts, and the steps that follow every change of the store."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from khipumaq import backup, semantic, times
from khipumaq.app.context import Context
from khipumaq.app.first_sweep import read_found
from khipumaq.app.uploading import upload_in_background
from khipumaq.brief.prepared import read_index
from khipumaq.check import repair
from khipumaq.check.repair import with_repair
from khipumaq.config import Settings
from khipumaq.errors import BackupError, ConfigError, UsageError
from khipumaq.ingest.job import Found, Job, Report
from khipumaq.ingest.profiles import newly_found, unread_profiles
from khipumaq.ingest.sweep import discover, read_changed
from khipumaq.model import Problem
from khipumaq.notices import Notice, distinct
from khipumaq.progress import Progress
from khipumaq.results import Answer, Result, Upload
from khipumaq.semantic import VectorsMade
from khipumaq.store.cards import DERIVED, changes_since, is_outdated
from khipumaq.store.local import LAST_SWEEP
from khipumaq.store.sqlite import open_store
from khipumaq.store.sqlite.connection import damage_mark
from khipumaq.sync import PushOutcome
from khipumaq.system import installed, upkeep
from khipumaq.system.files import is_locked, locked
from khipumaq.system.spool import EMBED, UPLOAD, is_timers_sweep, recorded

if TYPE_CHECKING:
    from khipumaq.app.visibility import Visibility

# How long the timer's sweep may spend on vectors.
_SERVICE_SECONDS = 600


class Ingested(Answer):
    # Files read.
    files: int
    unchanged: int
    excluded: int
    # New episodes.
    episodes: int
    problems: list[Problem]
    # None where there is no fleet, or the upload was left to the background.
    fleet: Upload | None


class Reindexed(Result):
    files: int
    episodes: int


class AfterIngest(NamedTuple):
    """What the steps after an ingest have to report."""

    notices: list[Notice]
    # None where nothing was uploaded.
    pushed: PushOutcome | None = None

    @property
    def upload(self) -> Upload | None:
        return self.pushed.view if self.pushed else None

    def all_notices(self, advice: str = "") -> list[Notice]:
        """Return the notices, with those of the upload. `advice` is added if the upload failed."""
        if not self.pushed:
            return self.notices
        return self.notices + self.pushed.failure_notices(advice) + self.pushed.notices


def after_ingest(
    context: Context, later: bool = False, compare: bool = False, is_idle: bool = False
) -> AfterIngest:
    """Back up what has changed, derive from it, upload it, and prepare the briefs.

    With `later`, the last two are only queued, so that the network cannot keep a client waiting.
    With `compare`, the upload sends whatever the fleet store lacks, however old.
    `is_idle` says that the caller has changed nothing.
    It may fork, so no store may be open in this process.
    """
    settings = context.settings
    notices = backup.update(settings)
    if later:
        UPLOAD.add()
    is_idle &= not with_repair(settings, Progress(), lambda: _derive(settings))
    if later:
        return AfterIngest(notices)
    is_idle &= not (settings.database_section or installed.file(context.dirs).exists())
    if is_idle and not _lacks_briefs(context):
        # The code is slow to load, and a sweep by hand that found nothing new can do without it.
        return AfterIngest(notices)
    from khipumaq.app.briefing import upload_and_prepare

    pushed = upload_and_prepare(context, compare)
    return AfterIngest(notices, pushed if settings.database_section else None)


def _lacks_briefs(context: Context) -> bool:
    index = read_index(context.dirs.briefs)
    return not (index and index.is_current and not index.fault)


def sweep(context: Context, thorough: bool = False, restored: Path | None = None) -> Ingested:
    """Read what is new in every transcript. `restored` is another store's backup to take first."""
    if restored:
        _take_in_backup(context, restored)
    report = read_everything(context, thorough, newest_first=is_timers_sweep())
    followup = after_ingest(context, compare=thorough, is_idle=not (restored or report.notices))
    report.notices += _notices_of_settings(context) + backup.take_news(context.dirs)
    report.notices += _notices_of_profiles(context, thorough)
    return _ingested(context, report, followup)


def after_sweep(context: Context) -> None:
    """Do the chores that only a sweep has time for, once its result has been shown."""
    settings = context.settings
    if any(context.dirs.claim_holders.glob("*")):
        from khipumaq.app.notes_and_claims import end_abandoned_claims

        end_abandoned_claims(context)
    # The timer's sweep cannot leave the vectors to a worker, so it makes some itself.
    if settings.semantic and is_timers_sweep() and not is_locked(semantic.lock_file(settings)):
        with recorded("making vectors"):
            from khipumaq.semantic.embedding import embed

            embed(settings, seconds=_SERVICE_SECONDS)


def read_everything(context: Context, thorough: bool = False, newest_first: bool = False) -> Report:
    """Repair the store if need be, read every transcript, and back that up, under one lock."""
    settings, dirs, progress = context.settings, context.dirs, context.progress
    job = Job(settings, context.machine, thorough, newest_first=newest_first)
    progress.stage("Reading", in_bytes=True)
    # Two sweeps at once would be correct, but each would do all the work.
    with locked(dirs.sweep_lock, progress.waiting):
        is_due = thorough or repair.is_examination_due(dirs)
        notices = repair.repair_store(settings, progress, is_due or repair.is_small(dirs))
        report = with_repair(settings, progress, lambda: _read_all(job, progress), has_lock=True)
        was_marked = damage_mark(dirs.store).exists()
        copied = backup.update(settings, is_due)
        if damage_mark(dirs.store).exists() and not was_marked:
            # Copying has met the damage.
            notices += repair.repair_store(settings, progress)
            report.add(_read_all(job, progress))
            copied = backup.update(settings)
        if is_due:
            repair.note_examined(dirs)
    report.notices = [*backup.take_news(dirs), *notices, *report.notices, *copied]
    return report


def ingest(context: Context, job: Job, found: Found, later: bool = False) -> Ingested:
    """Read what is new in these files. With `later`, the upload is left to the background."""
    report = read_files(context, job, found)
    followup = AfterIngest([]) if job.dry_run else after_ingest(context, later)
    if later and not job.dry_run:
        upload_in_background(context)
    return _ingested(context, report, followup)


def read_files(context: Context, job: Job, found: Found) -> Report:
    """Read these files, after repairing the store if need be. Call `after_ingest` next."""
    settings, progress, notices = context.settings, context.progress, []
    progress.stage("Reading", in_bytes=True)
    if job.dry_run:
        return read_changed(job, found, progress)
    if repair.needs_repair(settings):
        with locked(context.dirs.sweep_lock, progress.waiting):
            notices = repair.repair_store(settings, progress)
    report = with_repair(settings, progress, lambda: read_changed(job, found, progress))
    report.notices += notices
    return report


def reindex(context: Context) -> Reindexed:
    """Make everything that is derived again. It needs no settings, and nothing new is sent."""
    from khipumaq.app.deriving import derive
    from khipumaq.ingest.upgrading import rebuild_episodes

    context.progress.stage("Rebuilding")
    result = Reindexed(*rebuild_episodes(context.dirs, context.progress))
    derive(context.dirs, anew=True)
    return result


def make_vectors(context: Context) -> VectorsMade:
    """Fetch semantic search's model, and make the vectors that are missing."""
    from khipumaq.semantic import embedding

    settings, progress = context.settings, context.progress
    if not settings.semantic:
        raise ConfigError(
            "Semantic search is off. Put `semantic = yes` under [khipumaq] in"
            f" {context.dirs.config_file}."
        )
    progress.stage("Embedding")
    progress.start(sum(embedding.waiting(settings).values()))
    made = embedding.embed(settings, progress.advance, progress.waiting)
    upload_in_background(context)
    return VectorsMade(semantic.model_name(settings), made)


def _read_all(job: Job, progress: Progress) -> Report:
    dirs = job.settings.dirs
    report = read_found(job, discover(job.settings), progress)
    if dirs.store.with_name("set-aside").exists():
        from khipumaq.check.lost_lines import keep_outlines

        report.notices += keep_outlines(dirs)
    with open_store(dirs.store, create=True) as store:
        if job.thorough:
            report.problems += store.problems()
        ended = times.stamp(times.now())
        store.swap(LAST_SWEEP, store.value(LAST_SWEEP), ended)
    upkeep.note_sweep(dirs, ended)
    return report


def _take_in_backup(context: Context, folder: Path) -> None:
    """Take another store's backup into this store. The backup is only read."""
    from khipumaq.check.rebuilding import rebuild

    settings, progress = context.settings, context.progress
    progress.stage("Restoring")
    copy = backup.Copy(folder)
    try:
        if not (copy.header() or copy.has_records()):
            inside = ", ".join(str(file.parent) for file in sorted(folder.glob("*/backup.json")))
            advice = f"Give one of: {inside}." if inside else "Give a folder with a `backup.json`."
            raise UsageError(f"{folder} is not one store's backup. {advice}")
        with locked(settings.dirs.sweep_lock, progress.waiting):
            rebuild(settings, f"The backup {folder} was taken in.", None, progress, copy)
    except (OSError, BackupError) as error:
        raise BackupError(f"Could not restore {folder}: {error}") from None


def _derive(settings: Settings) -> bool:
    """Derive what is quick to, and leave the vectors to a process in the background.

    Returns whether there was anything new.
    """
    with open_store(settings.dirs.store) as store:
        is_behind = is_outdated(store) or bool(changes_since(store, DERIVED, 1))
    if is_behind:
        from khipumaq.app.deriving import derive
        from khipumaq.insight import tool_hook

        derive(settings.dirs)
        tool_hook.tidy(time.time())
    if settings.semantic and not is_timers_sweep():
        EMBED.add()
        EMBED.start_worker()
    return is_behind


def _ingested(context: Context, report: Report, followup: AfterIngest) -> Ingested:
    problems = sorted(set(report.problems), key=lambda problem: (problem.file, problem.line))
    if problems:
        # A transcript's path often holds the name of its project, which may be local-only.
        with _visibility(context) as rules:
            problems = [structs.replace(each, file=rules.file(each.file)) for each in problems]
    return Ingested(
        files=report.files,
        unchanged=report.unchanged,
        excluded=report.excluded,
        episodes=report.episodes,
        problems=problems,
        fleet=followup.upload,
        notices=distinct(report.notices + followup.all_notices()),
    )


def _notices_of_profiles(context: Context, thorough: bool) -> list[Notice]:
    """Name the profiles that are not read: to a person each time, and to a script only once."""
    if is_timers_sweep():
        return []
    profiles = unread_profiles(context.settings)
    if not (thorough or context.caller.is_trusted):
        profiles = newly_found(profiles, context.dirs)
    return [profile.notice for profile in profiles]


def _notices_of_settings(context: Context) -> list[Notice]:
    if not context.settings.entries:
        return list(context.settings.doubts)
    with _visibility(context) as rules:
        return rules.notices_of_settings()


@contextmanager
def _visibility(context: Context) -> Iterator["Visibility"]:
    # It loads the redaction rules, which a sweep with nothing new does without.
    from khipumaq.app.visibility import Visibility

    with open_store(context.dirs.store) as local:
        yield Visibility(context.settings, context.caller, local)
