"""Finds episodes: reads a query, relaxes it, ranks the matches and makes their snippets."""
