"""python -m tests.arangodb PROGRAM [OPTION ...]"""

import sys

from tests.arangodb.programs import arangod, arangodump, arangorestore
from tests.arangodb.programs.options import ProgramError

PROGRAMS = {
    "entrypoint": arangod.entrypoint,
    "arangod": arangod.main,
    "arangodump": arangodump.main,
    "arangorestore": arangorestore.main,
}


def main(name=None, *arguments):
    if name not in PROGRAMS:
        sys.exit(f"usage: python -m tests.arangodb {{{','.join(PROGRAMS)}}} [OPTION ...]")
    try:
        PROGRAMS[name](list(arguments))
    except (ProgramError, OSError) as error:
        print(f"FATAL {name}: {error}", file=sys.stderr)
        sys.exit(error.status if isinstance(error, ProgramError) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
