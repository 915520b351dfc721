"""Types the examples of the README and the guides into a terminal, each page from the top."""

import configparser
import re
import shutil
import textwrap
from pathlib import Path

import pytest

from khipumaq.clients.table import load_settings
from tests.arangodb import Server
from tests.docs import example_home
from tests.docs.terminal import Laptop
from tests.support.fleet import made_up_password

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs/guides"
# Their commands need hosts of their own. tests/ansible runs the same playbooks.
FOR_THE_RIG = ("playbook.md", "playbook-options.md", "recover-the-server.md")
# These start without a fleet, and with one that has Ada's laptop.
NEW_FLEET, IN_A_FLEET = ("fleet.md",), ("team.md", "containers.md", "upgrade-a-fleet.md")
# Lines that cannot run here. docs/internals/tested.md says what covers them.
NOT_RUN = ("python3 -m venv", "docker compose up", "ssh ")
# With these a command succeeds, but its example shows nothing.
IN_VAIN = (
    r"Nothing (?:matches|was said)|The store has no|No stored failure"
    r"|nothing to (?:forget|redact)|\n0 of "
)

PAGES = [ROOT / "README.md", ROOT / "docs/getting-started.md", *sorted(GUIDES.glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^ *```(\w+)\n(.*?)^ *```", page.read_text())
    return [(kind, textwrap.dedent(text)) for kind, text in found if kind in languages]


def plain(text):
    """The lines of an output, without blank ones and with every date and time the same."""
    text = re.sub(r"\d\d:\d\d", "TIME", re.sub(r"\d{4}-\d\d-\d\d", "DAY", text))
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def shows(expected, shown):
    lines = (r"(?:.*\n)*" if line == "..." else re.escape(f"{line}\n") for line in plain(expected))
    return re.fullmatch("".join(lines), "".join(f"{line}\n" for line in plain(shown)))


class Reader:
    """Follows a page. They start in the bakery on Ada's laptop, which has the invented sessions."""

    def __init__(self, folder, server_url=""):
        self._folder, self._url, self.typed = folder, server_url, 0
        self.at = Laptop(folder / "laptop", "laptop")
        self.at.folder = example_home.fill(self.at)
        self.machines = {"laptop": self.at}

    def follow(self, page):
        for language, text in blocks(page, "sh", "console", "ini"):
            if language == "ini":
                self._go_where_told(text)
                self._add_settings(text)
            elif language == "sh":
                for line in text.splitlines():
                    self._go_where_told(line)
                    self.type(line)
            else:
                for line, expected in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text):
                    shown = self.type(line)
                    assert shows(expected, shown), f"`{line}` now shows:\n{shown}"

    def type(self, line):
        if line.startswith(("#", *NOT_RUN)):
            return ""
        # The script needs a package index, and ends by running this.
        line = line.replace("python3 install.py", "khipumaq install")
        # The stand-in has a port of its own.
        line = re.sub(r" --url \S+", "", line)
        line = re.sub(r"fleet (init|add-user)", rf"\g<0> --url {self._url}", line)
        code, shown = self.at.type(line)
        assert code == 0, f"`{line}` failed:\n{shown}"
        assert not re.search(IN_VAIN, shown), f"`{line}` found nothing:\n{shown}"
        if re.match("khipumaq (install|join)", line):
            self.at.settle()
        self.typed += 1
        return shown

    def _go_where_told(self, text):
        """Change the machine at a comment such as `# On the desk:`, and take files along."""
        if not (found := re.match(r"# On the (\w+)", text)):
            return
        if (name := found[1]) not in self.machines:
            self.machines[name] = Laptop(self._folder / name, name)
            example_home.add_session(self.machines[name])
        laptop, self.at = self.machines["laptop"], self.machines[name]
        if self.at is not laptop:
            for file in [*laptop.path.glob("*.ini"), *laptop.path.glob("*.snapshot")]:
                shutil.copy(file, self.at.path)
            if (laptop.path / "Sync").exists():
                shutil.copytree(laptop.path / "Sync", self.at.path / "Sync", dirs_exist_ok=True)

    def _add_settings(self, text):
        file = self.at.path / ".config/khipumaq/db-config.ini"
        settings = configparser.RawConfigParser()
        settings.read(file)
        settings.read_string(text)
        with self.at.configure("").open("w") as written:
            settings.write(written)
        assert load_settings(self.at.env).doubts == ()


def case(page):
    marks = [pytest.mark.slow] * (page.name != "README.md")
    marks += [pytest.mark.fleet] * (page.name in NEW_FLEET + IN_A_FLEET)
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if page.name not in FOR_THE_RIG])
def test_the_examples_work(page, tmp_path):
    with Server(password := made_up_password()) as server:
        reader = Reader(tmp_path, server.url)
        try:
            if page.name in NEW_FLEET + IN_A_FLEET:
                reader.at.variables["ARANGO_ROOT_PASSWORD"] = password
            if page.name in IN_A_FLEET:
                reader.type("khipumaq fleet init --person Ada && khipumaq sweep")
            if page.name == "new-laptop.md":
                reader.at.configure("[backup]\nfolder = ~/Sync/khipumaq\n")
            reader.typed = 0
            reader.follow(page)
            assert reader.typed
        finally:
            for machine in reader.machines.values():
                machine.close()


def test_an_output_that_differs_is_noticed():
    assert shows("a 2026-01-01\n...\nd\n", "a 2030-12-31\n\nb\nc\nd\n")
    assert not shows("a\n...\nd\n", "a\nb\nc\n")
    assert not shows("a\n", "a\nb\n")


@pytest.mark.parametrize("name", [*FOR_THE_RIG, "upgrade-a-fleet.md"])
def test_what_the_playbooks_guides_name_exists_and_the_rig_runs_their_playbooks(name):
    text, ansible = (GUIDES / name).read_text(), ROOT / "ansible"
    specified = "".join(
        file.read_text() for file in ansible.glob("roles/*/meta/argument_specs.yml")
    )
    variables = re.findall(r"(?<![\w./'-])(?:khipumaq|arangodb|backup|agent)_[a-z_]+", text)
    assert variables
    # That one is a Docker volume.
    assert {each for each in variables if f" {each}:" not in specified} <= {"khipumaq_data"}
    rig = "".join(file.read_text() for file in (ROOT / "tests/ansible").glob("*.py"))
    rig += (ROOT / "tests/rig/fleet.py").read_text()
    for playbook in re.findall(r"ansible-playbook(?: -i \S+)? ([\w.]+)", text):
        assert re.search(rf"\b{re.escape(playbook)}\b", rig), playbook
    for file in re.findall(r"\b(?:examples|roles)/[\w/]+\.(?:yml|py)", text):
        assert (ansible / file).exists()
    for listed in re.findall(r"`--tags (.*)` runs", text):
        for tag in re.findall(r"\w+", listed.replace(" or ", " ")):
            assert re.search(rf"tags: .*\b{tag}\b", (ansible / "site.yml").read_text())
