"""Works out the tokens of a Copilot CLI session, which its releases report in two ways.

Later ones write an event for each request. Earlier ones put only the output on each message, and
write totals when the program ends.
"""

from msgspec import field, structs

from khipumaq.clients.fields import State, mapping, number
from khipumaq.model import Json, Tokens


def tokens_of(usage: Json) -> Tokens:
    read, written = number(usage.get("cacheReadTokens")), number(usage.get("cacheWriteTokens"))
    fresh = max(number(usage.get("inputTokens")) - read - written, 0)
    return Tokens(fresh, number(usage.get("outputTokens")), read, written)


class Totals(State):
    """What has been counted of a session that has no event for each request."""

    # As of the last time that the program ended.
    by_model: dict[str, Tokens] = field(default_factory=dict)
    requests: int = 0
    # The output of each request since the program was started.
    outputs: dict[str, int] = field(default_factory=dict)

    def rest(self, metrics: Json) -> dict[str, Tokens]:
        """Take the totals at an end, and return for each model what was not counted before."""
        reports = {model: mapping(report) for model, report in metrics.items()}
        totals = {model: tokens_of(mapping(r.get("usage"))) for model, r in reports.items()}
        requests = sum(number(mapping(r.get("requests")).get("count")) for r in reports.values())
        # Totals that are too few to hold the earlier runs began anew with this one.
        earlier = self.by_model if requests >= self.requests + len(self.outputs) else {}
        counted, rest = sum(self.outputs.values()), {}
        for model, total in totals.items():
            pairs = zip(*map(structs.astuple, (total, earlier.get(model, Tokens()))), strict=True)
            added = Tokens(*(max(now - before, 0) for now, before in pairs))
            rest[model] = structs.replace(added, output=max(added.output - counted, 0))
            counted = max(counted - added.output, 0)
        if totals:
            self.by_model, self.requests, self.outputs = totals, requests, {}
        return rest
