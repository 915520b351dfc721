"""A session that meets an error and fixes it."""

from tests.support.transcripts import Claude

FIX = "pip install pyyaml"


def missing(module="yaml", folder="/srv/shop", line=3):
    return (
        "Traceback (most recent call last):\n"
        f'  File "{folder}/tools/load.py", line {line}, in <module>\n'
        f"    import {module}\n"
        f"ModuleNotFoundError: No module named '{module}'"
    )


def fixed(session=None, error=None, fix=FIX, command="python tools/load.py"):
    session = (session or Claude()).user("Load the prices")
    session.bash(command, error or missing(), failed=True).bash("cat requirements.txt", "click")
    return session.bash(fix, "Installed").bash(command, "12 prices").reply("Loaded.")
