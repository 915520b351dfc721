"""The commands that take something out of the record: `forget` and `redact`.

Both sweep first. What is on disk and not yet stored would otherwise be missing from what the
person agrees to, and come in right after.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from khipumaq.app.context import Context
from khipumaq.app.ingesting import after_ingest, read_everything
from khipumaq.app.visibility import Visibility
from khipumaq.forget.forgetting import ForgetRequest, ForgetResult, forget_sessions
from khipumaq.forget.matching import TextMatcher, files_holding
from khipumaq.forget.redacting import RedactJob, RedactResult
from khipumaq.notices import distinct
from khipumaq.store.sqlite import open_store
from khipumaq.system.files import locked

if TYPE_CHECKING:
    from khipumaq.store.arango import Fleet


def forget(
    context: Context,
    request: ForgetRequest,
    confirm: Callable[[ForgetResult, bool], None],
    administered: "Fleet | None" = None,
) -> ForgetResult:
    settings, swept = context.settings, read_everything(context)
    context.progress.stage("Looking")
    with open_store(context.dirs.store, create=True) as local:
        rules = Visibility(settings, context.caller, local)
        answer = forget_sessions(
            settings, local, administered, request, rules, confirm, context.progress
        )
    followup = after_ingest(context)
    notices, pushed = answer.notices + swept.notices + followup.notices, followup.pushed
    if pushed and not pushed.failure:
        notices += pushed.notices
    elif pushed and not administered:
        notices += pushed.failure_notices(
            "It keeps its copy until a sweep of this machine reaches it."
        )
    answer.fleet, answer.notices = followup.upload, distinct(notices)
    return answer


def redact(
    context: Context,
    matcher: TextMatcher | None,
    confirm: Callable[[RedactResult, bool], None],
    administered: "Fleet | None" = None,
) -> RedactResult:
    """Replace a text wherever it is stored, or without one whatever today's rules would take."""
    settings, dirs, progress = context.settings, context.dirs, context.progress
    swept = read_everything(context)
    progress.stage("Looking")
    with (
        locked(dirs.state / "redact.lock", progress.waiting),
        open_store(dirs.store, create=True) as local,
    ):
        job = RedactJob(settings, local, administered, matcher, progress)
        answer = job.run(Visibility(settings, context.caller, local), confirm)
    followup = after_ingest(context)
    notices, pushed = swept.notices + answer.notices + followup.notices, followup.pushed
    if pushed and pushed.failure:
        notices += pushed.failure_notices("Its copy is redacted once a sweep reaches it.")
    elif pushed:
        notices += pushed.notices + ([] if administered else job.copies_elsewhere())
    progress.stage("Looking")
    files = files_holding(matcher, settings, progress) if matcher else job.source_files()
    with open_store(dirs.store) as local:
        answer.files = list(map(Visibility(settings, context.caller, local).file, files))
    answer.fleet, answer.notices = followup.upload, distinct(notices)
    return answer
