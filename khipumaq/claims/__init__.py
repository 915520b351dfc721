"""Claims: what someone is working on now, on which other agents get no answer."""
