"""Runs `khipumaq ingest` as `python -m khipumaq.ingest`."""

import sys

from khipumaq.cli.main import main

main(["ingest", *sys.argv[1:]])
