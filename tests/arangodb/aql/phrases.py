"""PHRASE(). A phrase is a list of slots: an offset, and the set of terms that may stand there."""

from tests.arangodb import errors, values
from tests.arangodb.errors import ArangoError


def slots(field, analyzer, arguments):
    """`arguments` alternate between phrase parts and numbers of tokens to skip."""
    if not all(map(values.is_number, arguments[1::2])) or any(
        map(values.is_number, arguments[::2])
    ):
        raise _bad_phrase("parts and skip counts must alternate")
    parts = [part for each in arguments for part in (each if isinstance(each, list) else [each])]
    found, offset = [], 0
    for part in parts:
        if values.is_number(part):
            offset += int(part)
            continue
        for terms in _alternatives(field, analyzer, part):
            found.append((offset, terms))
            offset += 1
    return found


def _alternatives(field, analyzer, part):
    if isinstance(part, str):
        return [{token} for token in analyzer.tokens(part)]
    if isinstance(part, list):
        part = {"TERMS": part}
    if not isinstance(part, dict) or len(part) != 1:
        raise _bad_phrase("a part is a string, an array or an object with one attribute")
    ((kind, operand),) = part.items()
    match kind.upper(), operand:
        case "TERM", str(term) | [str(term)]:
            return [{term}]
        case "STARTS_WITH", str(prefix) | [str(prefix)]:
            return [set(field.terms_from(prefix))]
        case "TERMS", [*texts] if all(isinstance(text, str) for text in texts):
            return [{token for text in texts for token in analyzer.tokens(text)}]
        case (("IN_RANGE" | "LEVENSHTEIN_MATCH" | "WILDCARD"), _):
            raise errors.unsupported(f"the phrase token {kind}")
    raise _bad_phrase(f"bad object token {kind}")


def scores(field, phrase, boost):
    if not phrase or not {"frequency", "position"} <= field.features:
        return {}
    holders = [{term: field.frequencies(term) for term in terms} for _, terms in phrase]
    candidates = set.intersection(*(set().union(*each.values()) for each in holders))
    frequencies = {}
    for number in candidates:
        if count := sum(_count(tokens, phrase) for tokens in field.token_lists(number)):
            frequencies[number] = count
    idf = sum(field.idf(len(found)) for each in holders for found in each.values() if found)
    return field.bm25(frequencies, boost * idf)


def _count(tokens, phrase):
    (first, first_terms), *rest = phrase
    starts = [place - first for place, token in enumerate(tokens) if token in first_terms]
    for offset, terms in rest:
        starts = [
            s for s in starts if 0 <= s + offset < len(tokens) and tokens[s + offset] in terms
        ]
    return len(starts)


def _bad_phrase(reason):
    return ArangoError(errors.BAD_PARAMETER, f"'PHRASE' AQL function: {reason}")
