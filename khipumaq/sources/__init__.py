"""One source per format: it finds a client's files and turns their records into episodes."""
