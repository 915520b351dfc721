"""Do faults to khipumaq in scratch homes, and judge what they leave.

Exits with 1 if a fault did harm, and else with 3 if one could not be run.
"""

import argparse
import os
import sys
import tempfile
import traceback
from pathlib import Path

from tests.faults import mounts, process
from tests.faults.lab import Lab
from tests.faults.table import FAULTS
from tests.support import isolation


def main():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--quick", action="store_true", help="a few trials of each")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FAULTS))
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in FAULTS]:
        parser.error(f"There is no fault {unknown[0]}. Choose from: {', '.join(FAULTS)}.")
    mounts.enter_namespace()
    with tempfile.TemporaryDirectory(prefix="khipumaq-faults-") as scratch:
        isolation.enforce(scratch)
        process.prepare()
        os.chdir(scratch)
        verdicts = {run(name, options, Path(scratch, name)) for name in options.names or FAULTS}
    return 1 if "FAILED" in verdicts else 3 if "NOT RUN" in verdicts else 0


def run(name, options, folder):
    fault, full, quick = FAULTS[name]
    try:
        with Lab(folder, f"{options.seed} {name}") as lab:
            verdict, detail = "ok", fault(lab, quick if options.quick else full)
    except mounts.NoPrivilegeError as error:
        verdict, detail = "NOT RUN", str(error)
    except Exception:
        verdict, detail = "FAILED", traceback.format_exc()
    print(f"{name}: {verdict}: {detail}", flush=True)
    return verdict


if __name__ == "__main__":
    sys.exit(main())
