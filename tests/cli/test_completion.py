"""In the real bash."""

import shlex
import subprocess

import pytest

from tests.support.home import COMMAND
from tests.support.transcripts import Claude


@pytest.fixture
def completed(home):
    program = home.write("bin/khipumaq", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o755)

    def complete(*words):
        script = f"""
            PATH={shlex.quote(str(program.parent))}:$PATH
            eval "$(khipumaq completion bash)"
            COMP_WORDS=(khipumaq {shlex.join(words)}) COMP_CWORD={len(words)}
            _khipumaq_completion khipumaq
            echo "${{COMPREPLY[*]}}"
        """
        done = subprocess.run(["bash", "-c", script], env=home.env, capture_output=True, text=True)
        assert done.stderr == ""
        return sorted(done.stdout.split())

    return complete


@pytest.mark.slow
def test_commands_options_and_stored_names_are_completed(home, completed):
    assert completed("search", "--scope", "") == []
    session = Claude("/srv/shop").turn("One", "Uno.")
    home.swept(session, Claude("/srv/sh$(id)").turn("Two", "Dos."))
    assert completed("se") == ["search", "seen-error", "serve", "sessions"]
    assert completed("search", "--sc") == ["--scope"]
    assert completed("search", "--scope", "sh") == ["shop"]
    assert completed("restore", session.id[:8]) == [session.id]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script_of_their_own(home, shell):
    assert f"_KHIPUMAQ_COMPLETE={shell}_complete" in home.run("completion", shell).stdout
