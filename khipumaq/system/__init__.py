"""All that depends on the operating system: paths, files, locks, processes, the timer and WSL.

A hook imports from here, so this module imports nothing that is not loaded already.
"""

import sys

IS_MAC = sys.platform == "darwin"
