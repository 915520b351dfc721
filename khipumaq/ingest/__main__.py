import sys

from khipumaq.cli.main import main

main(["ingest", *sys.argv[1:]])
