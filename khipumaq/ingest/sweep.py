"""Finds the transcripts, and has those that changed read."""

from khipumaq.ingest.changes import changed_files
from khipumaq.ingest.job import Found, Job, Report
from khipumaq.notices import Notice
from khipumaq.progress import Progress
from khipumaq.store.local import FOLDERS_NOTED
from khipumaq.store.sqlite import open_store
from khipumaq.text import counted


def read_changed(job: Job, found: Found, progress: Progress) -> Report:
    if job.settings.patterns:
        from khipumaq.redaction import Redactor

        # A bad pattern is refused now, not on the day that a file changes.
        Redactor(job.settings)
    transcripts = list(dict.fromkeys(found.transcripts))
    with open_store(job.settings.places.store, create=not job.dry_run) as store:
        if not job.dry_run and not store.value(FOLDERS_NOTED):
            from khipumaq.ingest.earlier_folders import note_folders

            note_folders(store)
        with store.snapshot():
            changed = changed_files(job, store, transcripts)
    progress.start(sum(signature.size for signature in changed.values()))
    report = Report()
    if changed:
        from khipumaq.ingest.shares import read

        report = read(job, changed, progress.advance)
    report.unchanged = len(transcripts) - len(changed)
    report.problems += found.problems
    if turns := len(report.left_out_turns):
        report.notices.append(
            Notice("private", f"Left out {counted(turns, 'turn')} that ran in an excluded folder.")
        )
    return report
