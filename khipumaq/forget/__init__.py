"""Takes sessions and secrets out of the record: `forget`, `redact`, and the orders of a fleet."""
