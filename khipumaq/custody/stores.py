"""Lists what one store or two hold."""

from collections.abc import Callable, Sequence

from khipumaq.errors import NotFoundError, UsageError
from khipumaq.model import Origin, Session
from khipumaq.search.projects import Projects, nearest_names
from khipumaq.store.protocol import EVERYTHING, Store
from khipumaq.text import encodable, one_line

_NO_LIMIT = 2**31 - 1


def sessions_of(store: Store) -> dict[str, tuple[Session, int]]:
    return {row[0].session_id: row for row in store.sessions(EVERYTHING, _NO_LIMIT)}


def project_named(
    name: str, origins: Sequence[Origin], withholds: Callable[[Origin], bool]
) -> set[tuple[str, str]]:
    """The pairs of project and repository that are this one project.

    An error suggests no name that `withholds` keeps from the caller.
    """
    projects, name = Projects(origins), encodable(name).strip()
    if not name:
        # It would be the repository of every project that has no remote.
        raise UsageError("The project's name is empty. `khipumaq describe` lists them.")
    if not (pairs := set(projects.named(name))):
        shown = Projects([origin for origin in origins if not withholds(origin)])
        nearest = ", ".join(nearest_names(name, shown.names))
        advice = f"Nearest: {nearest}." if nearest else "`khipumaq describe` lists them."
        advice = advice if origins else "The store is empty."
        raise NotFoundError(f"There is no project `{one_line(name, 60)}`. {advice}")
    by_label: dict[str, set[tuple[str, str]]] = {}
    for origin in origins:
        if (pair := (origin.project, origin.repository)) in pairs:
            by_label.setdefault(projects.label(origin), set()).add(pair)
    if len(by_label) > 1 and name not in by_label:
        hidden = {projects.label(origin) for origin in origins if withholds(origin)}
        labels = ", ".join("a local-only one" if n in hidden else n for n in sorted(by_label))
        raise NotFoundError(f"`{name}` could be any of {labels}. Give one of those.")
    return by_label.get(name, pairs)
