"""The queries that compare failures and sessions. NumPy is loaded only where one needs it.

A secret cannot be recognised once it is cut into words and put in lower case, as a session's
profile has it. So such a word is shown only if it can still be read in some episode.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from khipumaq.app.asking import Question, ask_within, looking_up
from khipumaq.app.context import Context
from khipumaq.app.stores import Stores
from khipumaq.errors import UsageError
from khipumaq.insight import predict
from khipumaq.insight.results import (
    NO_CAUSE,
    NOTHING_COMPARABLE,
    FailureMatch,
    FailureMatches,
    Predictions,
    SimilarSessions,
    Topology,
    match_view,
    neighbour_view,
    prediction_view,
)
from khipumaq.insight.seen import Seen, seen_before
from khipumaq.insight.signature import signature_of
from khipumaq.model import Episode, Session
from khipumaq.notices import Notice
from khipumaq.search import lookup
from khipumaq.search.filters import Criteria, page_of, require_range
from khipumaq.search.find import lens_weights
from khipumaq.search.results import session_view
from khipumaq.slices import slices
from khipumaq.store.cards import PROFILE
from khipumaq.store.protocol import EVERYTHING, Filter, Match, Phrase, Readable
from khipumaq.store.terms import Analyzer, texts_of
from khipumaq.text import counted, encodable

if TYPE_CHECKING:
    from khipumaq.insight.reworded import Reworded
    from khipumaq.insight.space import Space

_WORDS_AT_ONCE = 32
_EPISODES_READ = 8

# Of more sessions, the latest are compared.
MAX_SESSIONS = 20_000
MAX_EXAMPLES = 20

# Reads the profiles of these sessions into a space, with notices of what that lacks.
Gather = Callable[
    [Stores, Sequence[Session], Filter, Mapping[str, float]], tuple["Space", list[Notice]]
]


def readable_words(stores: Stores, words: set[str]) -> set[str]:
    """Return those of these lower-case words that occur in an episode that the caller may see."""
    analyzer = Analyzer()
    phrases = {word: Phrase(terms) for word in words if (terms := analyzer.terms(word))}
    found = _found_in(stores.own, phrases, analyzer)
    if stores.remote:
        # A word that this machine has and does not show may be a secret, so it is not sent.
        others = {
            word: phrase
            for word, phrase in phrases.items()
            if word not in found and not stores.local.count(Match(((phrase,),)), EVERYTHING, 1)
        }
        keys = sorted({max(phrase.terms, key=len) for phrase in others.values()})
        text = _text_of(stores.visibility.episodes(stores.remote.examples(keys) if keys else ()))
        found.update(word for word in others if word in text)
        rest = {word: phrase for word, phrase in others.items() if word not in found}
        found |= _found_in(stores.store, rest, analyzer)
    return found


def _text_of(episodes: Iterable[Episode]) -> str:
    return "\n".join(part.text for each in episodes for part in texts_of(each)).lower()


def _found_in(store: Readable, phrases: dict[str, Phrase], analyzer: Analyzer) -> set[str]:
    """Return the words that the store has. Most are found in one query, the rest one by one."""
    missing = set(phrases)
    for some in slices(sorted(phrases), _WORDS_AT_ONCE):
        while left := [word for word in some if word in missing]:
            match = Match(tuple((phrases[word],) for word in left))
            episodes = store.get(
                [hit.key for hit in store.match(match, EVERYTHING, _EPISODES_READ)]
            )
            text = _text_of(episodes.values())
            missing = {word for word in missing if word not in text}
            if missing.issuperset(left):
                break
    return {w for w in phrases if w not in missing or _is_readable(phrases[w], store, analyzer)}


def _is_readable(phrase: Phrase, store: Readable, analyzer: Analyzer) -> bool:
    """Whether an episode shows these terms. The index also has those of text that is masked."""
    hits = store.match(Match(((phrase,),)), EVERYTHING, _EPISODES_READ)
    texts = (text for e in store.get([hit.key for hit in hits]).values() for text in texts_of(e))
    return any(phrase.spelled in analyzer.indexed(each.text) for each in texts)


def gather_space(
    stores: Stores, sessions: Sequence[Session], where: Filter, weights: Mapping[str, float]
) -> tuple["Space", list[Notice]]:
    from khipumaq.insight.space import gather

    return gather(stores.store, stores.settings, sessions, where, weights)


def seen_error(
    context: Context, text: str, criteria: Criteria, limit: int = 5, by_meaning: bool = True
) -> FailureMatches:
    """Find the earlier failures that are close to an error, each with what fixed it."""
    require_range("limit", limit, 1, 100)
    if not (text := encodable(text)).strip():
        raise UsageError("The error is empty. Give the text that the command printed.")

    def answer_to(question: Question, where: Filter) -> FailureMatches:
        stores = question.stores
        # What is stored was redacted, and no secret may be sent to the fleet store.
        redacted, store = stores.visibility.redactor.text(text), stores.store_for(where)
        asked = signature_of(redacted)
        found: list[Seen | Reworded] = [*seen_before(store, stores.own, redacted, where)]
        notices = [] if asked.telling or found else [NO_CAUSE]
        if by_meaning and stores.settings.semantic and asked.lines:
            from khipumaq.insight.reworded import reworded

            more, notices = reworded(store, stores.settings, redacted, asked, where)
            by_words = {each.card.id for each in found}
            found += (each for each in more if each.card.id not in by_words)
        matches = [match_view(each, question.projects) for each in found[:limit]]
        if question.claim_filter:
            _withhold_explanations(question, matches)
        sessions = len({each.card.session_id for each in found})
        return FailureMatches(len(found), matches, sessions, notices=notices)

    return ask_within(context, criteria, answer_to, FailureMatches, subject=text)


def _withhold_explanations(question: Question, matches: Sequence[FailureMatch]) -> None:
    """Take out each that is from a claimed episode. `ask` judges only the failure's own."""
    episodes = question.store.get([key for each in matches if (key := each.explanation_key)])
    for match in matches:
        episode = episodes.get(match.explanation_key or "")
        if episode and question.claim_filter.hides_episode(episode):
            match.explanation = match.explanation_key = None


def similar(
    context: Context,
    like: Sequence[str],
    unlike: Sequence[str],
    criteria: Criteria,
    limit: int = 50,
    offset: int = 0,
    lenses: Mapping[str, float] | None = None,
    gather: Gather = gather_space,
) -> SimilarSessions:
    """List the sessions that are most like some and least like others."""
    from khipumaq.insight.space import neighbours

    page = page_of(limit, offset)
    if len(like) + len(unlike) > MAX_EXAMPLES:
        raise UsageError(f"Give at most {MAX_EXAMPLES} sessions to compare with.")
    weights = lens_weights(lenses or {})

    def answer_to(question: Question, where: Filter) -> SimilarSessions:
        near, far = (_named(question.store, ids) for ids in (like, unlike))
        if both := near.keys() & far.keys():
            raise UsageError(f"The session {min(both)} is given as both like and unlike. Choose.")
        latest, notices = _latest(question.store, where, MAX_SESSIONS)
        rows = list(({row[0].session_id: row for row in latest} | near | far).values())
        row_of = {session.session_id: number for number, (session, _) in enumerate(rows)}
        space, more = gather(question.stores, [session for session, _ in rows], where, weights)
        found = neighbours(space, [row_of[i] for i in near], [row_of[i] for i in far])
        views = [
            neighbour_view(n, session_view(*rows[n.row], question.projects)) for n in found[page]
        ]
        next_offset = page.stop if found[page.stop :] else None
        return SimilarSessions(len(found), next_offset, views, notices=notices + more)

    first = [ask for each in (*like, *unlike) for ask in looking_up(each, of_episodes=False)]
    return ask_within(context, criteria, answer_to, SimilarSessions, first=first)


def next_actions(
    context: Context,
    session_id: str,
    criteria: Criteria,
    turns: int = 2,
    horizon: int = 1,
    neighbours: int = 30,
    limit: int = 5,
    at: str | None = None,
) -> Predictions:
    """Rank what was done next where other sessions were like this one's last turns."""
    require_range("turns", turns, 1, 10)
    require_range("horizon", horizon, 1, 10)
    require_range("neighbours", neighbours, 1, 200)
    require_range("limit", limit, 1, 50)

    def read_session(stores: Stores) -> None:
        start, store = encodable(session_id).strip(), stores.store
        if not (start and stores.remote):
            return
        if not (own := lookup.sessions_starting(stores.own, start)):
            stores.remote.read_session(start)
            return
        # Only an end that is still open is asked for, which another machine may have finished.
        keys = [member.key for member in stores.own.members(own[0][0].session_id)]
        listed = partial(store.members, own[0][0].session_id)
        store.together([listed, partial(store.read_ahead, keys)])
        store.read_ahead(keys)

    def answer_to(question: Question, where: Filter) -> Predictions:
        store = question.store
        read_session(question.stores)
        session, _ = lookup.session_by_id(store, session_id)
        last = predict.last_turns(store, _keys_up_to(store, session, at), turns)
        where = structs.replace(where, without=session.session_id)
        found, notices = _predictions(question.stores, last, where, horizon, neighbours)
        return Predictions(
            session_id=session.session_id,
            after=last[-1].key if last else None,
            predictions=[prediction_view(each, question.projects) for each in found[:limit]],
            notices=notices + ([] if found else [NOTHING_COMPARABLE]),
        )

    first = [*looking_up(session_id, of_episodes=False), *looking_up(at or ""), read_session]
    return ask_within(context, criteria, answer_to, Predictions, first=first)


def topology(
    context: Context,
    criteria: Criteria,
    neighbours: int = 5,
    limit: int = 10_000,
    lenses: Mapping[str, float] | None = None,
    with_graph: bool = True,
) -> Topology:
    """Find clusters of sessions, and the bridges and gaps between projects."""
    from khipumaq.insight.topology import topology_of

    require_range("neighbours", neighbours, 1, 20)
    require_range("limit", limit, 1, MAX_SESSIONS)
    weights = lens_weights(lenses or {})

    def answer_to(question: Question, where: Filter) -> Topology:
        stores = question.stores
        rows, notices = _latest(stores.store, where, limit)
        space, more = gather_space(stores, [session for session, _ in rows], where, weights)
        sessions = [session_view(*row, question.projects) for row in rows]
        del rows
        answer = topology_of(space, sessions, neighbours, partial(_fit_to_show, stores))
        answer.notices = notices + more
        return answer if with_graph else structs.replace(answer, nodes=[], edges=[])

    return ask_within(context, criteria, answer_to, Topology)


def _fit_to_show(stores: Stores, terms: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the terms of a profile, each with its lens, that today's redaction rules leave."""
    whole = {term for term in terms if term[0] in ("tool", "path")}
    words = readable_words(stores, {word for _, word in terms - whole})
    redacted = stores.visibility.redactor.text
    return {t for t in terms if (redacted(t[1]) == t[1] if t in whole else t[1] in words)}


def _predictions(
    stores: Stores, last: list[Episode], where: Filter, horizon: int, neighbours: int
) -> tuple[list[predict.Prediction], list[Notice]]:
    if not last:
        return [], []
    # The words of a local-only session must not be sent as a query.
    own = stores.local.get([episode.key for episode in last]).values()
    is_private = any(stores.stays_here(each.origin) for each in own)
    store = stores.own if is_private else stores.store_for(where)
    meaning, notices = None, list[Notice]()
    if stores.settings.semantic:
        from khipumaq.semantic.meaning import meaning_of

        meaning, notices = meaning_of(store, stores.settings, predict.gist(last), where)
    found = predict.predict(store, last, where, horizon, neighbours, meaning)
    return found, meaning.coverage() if meaning else notices


def _keys_up_to(store: Readable, session: Session, at: str | None) -> list[str]:
    """Return the keys of the main conversation, or with `at` those of that episode's agent."""
    members = store.members(session.session_id)
    if at is None:
        main = [member for member in members if not member.agent_id]
        return [member.key for member in main or members]
    episode = lookup.episode_by_key(store, at)
    agents = {member.key: member.agent_id for member in members}
    if episode.key not in agents:
        raise UsageError(
            f"The episode {episode.key} is not in the session {session.session_id}."
            " `khipumaq show` lists those that are."
        )
    keys = [key for key, agent in agents.items() if agent == agents[episode.key]]
    return keys[: keys.index(episode.key) + 1]


def _named(store: Readable, ids: Sequence[str]) -> dict[str, tuple[Session, int]]:
    rows = (lookup.session_by_id(store, session_id) for session_id in ids)
    return {row[0].session_id: row for row in rows}


def _latest(
    store: Readable, where: Filter, limit: int
) -> tuple[list[tuple[Session, int]], list[Notice]]:
    latest = partial(store.sessions, where, limit + 1)
    store.together([latest, partial(store.card_versions, PROFILE, where)])
    rows = latest()
    notice = Notice(
        "incomplete",
        f"Only the latest {counted(limit, 'session')} were compared; a filter chooses others.",
    )
    return rows[:limit], [notice] if rows[limit:] else []
