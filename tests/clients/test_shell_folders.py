"""The folders that a shell command goes to."""

import random

import pytest

from khipumaq.clients.trail import folders_in


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("cd ~/diary && cat may.md", ["~/diary"]),
        ('ls; (cd "$HOME/My diary"; ls)', ["~/My diary"]),
        (r"pushd /srv/My\ diary >/dev/null", ["/srv/My diary"]),
        ("if true; then cd -P -- ../diary; fi", ["../diary"]),
        ("cd /srv && cd diary", ["/srv", "diary", "/srv/diary"]),
        ("cd /srv/diary/$month", ["/srv/diary"]),
        ("git --no-pager -C /srv/diary log", ["/srv/diary"]),
        ("bash -lc 'cd /srv/diary && ls'", ["/srv/diary"]),
        (r"cd C:\Users\ada\diary; dir", [r"C:\Users\ada\diary"]),
        ("cat > README.md <<'END'\ncd diary\nEND\ncd shop", ["shop"]),
        ('git commit -C HEAD -m "first; cd diary"', []),
        ("echo cd diary; cd -; cd $there; ssh box 'cd diary' # ; cd diary", []),
    ],
)
def test_a_commands_folders_are_those_that_it_goes_to(command, folders):
    assert list(folders_in(command)) == folders


def test_any_text_can_be_read():
    pieces = ["cd ", "git ", "-C ", "sh -c ", "'", '"', "\\", "<<", "a", "$", ";", "\n", " ", "/"]
    rng = random.Random(1)
    for _ in range(2000):
        assert all(folders_in("".join(rng.choices(pieces, k=rng.randrange(20)))))
