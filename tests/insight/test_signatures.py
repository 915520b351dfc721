"""What makes two failures the same, and what a shell line does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from khipumaq.insight import commands
from khipumaq.insight.signature import MAX_LINES, signature_of
from tests.support.failures import missing

SAME = [
    (missing(), missing(folder="/home/ada/src/clone", line=71)),
    (
        "src/cart.ts(12,7): error TS2322: Type 'string' is not assignable to type 'number'.",
        "lib/pay/total.ts(340,19): error TS2322: Type 'string' is not assignable to type 'number'.",
    ),
    (
        "Error: listen EADDRINUSE: address already in use :::3000",
        "Error: listen EADDRINUSE: address already in use :::8080",
    ),
    ("fatal: bad object 9b7cfc91d0", "fatal: bad object 03aa17e5f2c4b1d09e8877665544332211aabbcc"),
    ("bash: line 1: pnpm2: command not found", "(eval):1: command not found: pnpm2"),
    ("\x1b[31merror\x1b[0m: linker `cc` not found", "Exit code 101\nerror: linker `cc` not found"),
    (
        "cp: cannot stat '/srv/a/.env.example': No such file or directory",
        "cp: cannot stat 'C:\\src\\b\\.env.example': No such file or directory",
    ),
]
DIFFERENT = [
    (missing("yaml"), missing("numpy")),
    ("curl: the server returned error: 404", "curl: the server returned error: 503"),
    ("error TS2322: Type is wrong here", "error TS2345: Type is wrong here"),
    ("cat: /a/one.txt: No such file or directory", "cat: /a/two.txt: No such file or directory"),
    ("error: cannot find package github.com/a/b", "error: cannot find package github.com/a/c"),
]
NO_CAUSE = [
    "",
    "Exit code 1",
    "Command failed with exit code 2",
    "error: process exited with status 137",
    "1 failed, 12 passed in 0.31s",
    "npm ERR! code ELIFECYCLE",
    "Traceback (most recent call last):",
    "The user doesn't want to proceed with this tool use. The tool use was rejected.",
    "Permission to use Bash with command rm -rf build has been denied.",
    "<tool_use_error>File has not been read yet. Read it first.</tool_use_error>",
    "String to replace not found in file.\nString: walrus",
    "[Request interrupted by user for tool use]",
]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_paths_numbers_and_hashes_do_not_part_two_failures(one, other):
    assert signature_of(one).lines
    assert signature_of(one) == signature_of(other)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_what_is_missing_or_wrong_does(one, other):
    assert signature_of(one).lines
    assert set(signature_of(one).lines).isdisjoint(signature_of(other).lines)


@pytest.mark.parametrize("output", NO_CAUSE)
def test_refusals_misuse_and_generic_lines_name_no_cause(output):
    assert not signature_of(output).telling


def test_source_code_about_errors_is_not_an_error():
    source = "def load():\n    raise ValueError('missing price')\n# cannot fail\nreturn error"
    assert not signature_of(source, has_failed=False).telling


names = st.text("abcdefghijklmnopqrstuvwxyz_-.", min_size=1, max_size=12)


@given(st.lists(names, min_size=1, max_size=5), st.integers(1, 10**6), st.uuids())
def test_no_folder_line_or_id_changes_a_signature(folders, line, job):
    def output(folder, line, job):
        return f"/{folder}/queue.go:{line}:4: job {job} cannot be leased after {line}ms"

    expected = signature_of(output("srv", 1, "0123abcd"))
    assert signature_of(output("/".join(folders), line, job)) == expected != signature_of("")


pieces = st.sampled_from(
    [*"'\"\\|;&()<>#\n :/", "<<EOF", "EOF", "error", "git", "sudo", "-u", "=1"]
)
messy = st.lists(pieces | st.text(max_size=6), max_size=40).map("".join)


@given(messy, st.booleans())
def test_any_output_has_a_bounded_signature(output, has_failed):
    signature = signature_of(output * 20, has_failed)
    assert len(signature.lines) <= MAX_LINES >= len(signature.labels)
    assert all(line == line.strip() and "\n" not in line for line in signature.telling)
    assert bool(signature.tags()) == bool(signature.telling)


@pytest.mark.parametrize(
    ("line", "action", "only_looks"),
    [
        ("cd /srv/shop && FOO=1 uv run pytest -x tests 2>&1 | tail -20", "pytest", False),
        ("git -C repo commit -m 'fix; then && more'", "git commit", False),
        ("git status && git diff", "git status", True),
        ("ls; timeout 60 npm run build", "npm run build", False),
        ("sudo -u ada /usr/bin/make install", "make install", False),
        ("cat <<'EOF' > notes.txt\nrm -rf /\nEOF", "cat", False),
        ("sed -n 1,5p a.py", "sed", True),
        ("sed -i s/a/b/ a.py", "sed", False),
        ("gh pr create --fill", "gh pr create", False),
        ("# only a comment", "", True),
    ],
)
def test_a_shell_line_is_named_for_its_work(line, action, only_looks):
    assert (commands.action(line), commands.only_looks(line)) == (action, only_looks)


@given(messy)
def test_any_line_has_a_plain_name_that_its_folder_does_not_change(line):
    action = commands.action(line)
    assert len(action.split()) <= 3
    assert not set(action) & set("\n;&|'\"")
    assert commands.action(f"cd /srv; {line}") == action
