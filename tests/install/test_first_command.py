"""`python3 install.py`, and the command that it leaves on the PATH."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.home import said
from tests.support.source import Pip, copy_source
from tests.support.transcripts import Claude
from tests.support.workstation import PATIENCE

pytestmark = pytest.mark.slow

COMMAND, PROGRAM = ".local/bin/khipumaq", ".local/share/khipumaq-program"


@pytest.fixture
def pip(home):
    return Pip(home)


@pytest.fixture
def clone(tmp_path, pip):
    return copy_source(tmp_path / "it's a clone")


def run(home, *command, code=0, cwd=None):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    done = subprocess.run(command, env=home.env, cwd=cwd or home.path, **options)
    assert done.returncode == code, done.stdout + done.stderr
    home.settle()
    return done.stdout + done.stderr


def install(home, clone, *options, code=0):
    return run(home, "python3", "install.py", *options, cwd=clone, code=code)


def test_all_goes_on_working_without_the_clone_and_uninstall_leaves_only_the_store(home, clone):
    home.variables["SHELL"] = "/bin/bash"
    home.with_systemd()
    home.write(".bashrc", b"alias caf\xe9=ls")
    home.save(Claude().turn("Why does the walrus invoice drift?", "Floats."))
    before = home.files()
    printed = install(home, clone)
    assert 'For this one, run: export PATH="$HOME/.local/bin:$PATH"' in printed
    assert printed.count("Try: ~/.local/bin/khipumaq search walrus invoice drift\n") == 1
    shutil.rmtree(clone)

    assert "Floats." in run(home, "bash", "-c", printed.partition("Try: ")[2].splitlines()[0])
    for start in (". ~/.bashrc", ". ~/.profile; . ~/.bashrc"):
        path, version = run(home, "bash", "-c", f"{start}; echo $PATH; khipumaq --version").split(
            "\n", 1
        )
        assert (path.count(".local/bin"), version.split()[0]) == (1, "khipumaq,")
    home.fire("Stop", home.save(Claude().turn("Two", "Dos.")))
    home.settle()
    assert ("Two", "Dos.") in said(home.dump())
    server = home.read(".claude.json")["mcpServers"]["khipumaq"]
    assert "search" in home.tools_of([server["command"], *server["args"]])
    # As the manual says to start afresh.
    shutil.rmtree(home.store.parent)
    shutil.rmtree(home.state / "stores")
    run(home, home.path / COMMAND, "sweep")
    assert "All is well." in run(home, home.path / COMMAND, "doctor")

    run(home, home.path / COMMAND, "uninstall")
    assert {name: home.files()[name] for name in home.files() if "projects" not in name} == {
        ".bashrc": before[".bashrc"]
    }
    assert not (home.path / COMMAND).exists()
    assert not (home.path / PROGRAM).exists()
    assert len(home.dump()) == 2


def test_running_it_again_upgrades_and_a_failure_leaves_what_was_there(home, clone, pip):
    home.variables["PATH"] += f":{home.path}/.local/bin"
    home.have(".claude")
    printed = install(home, clone)
    assert "Try: khipumaq demo" in printed
    wired = home.files()
    assert sorted(wired) == [".claude.json", ".claude/settings.json"]

    (clone / "khipumaq/__init__.py").write_text('__version__ = "9.0.0"\n')
    pip.offline.touch()
    failure = install(home, clone, code=1)
    assert "nothing has changed" in failure
    assert "No matching distribution" in failure
    assert "9.0.0" not in run(home, "khipumaq", "--version")

    pip.offline.unlink()
    (packages,) = (home.path / PROGRAM).glob("lib/*/site-packages")
    (packages / "onnxruntime").mkdir()
    assert "Nothing to change." in install(home, clone)
    assert "9.0.0" in run(home, "khipumaq", "--version")
    assert pip.asked() == ["khipumaq", "khipumaq[semantic]"]
    assert home.files() == wired


def test_a_dry_run_shows_what_it_would_do_and_writes_nothing(home, clone):
    home.variables["SHELL"] = "/bin/zsh"
    shown = install(home, clone, "--dry-run")
    for name in (COMMAND, ".zshrc", PROGRAM):
        assert f"would be created  {home.path / name}\n" in shown
    assert list(home.path.iterdir()) == []


@pytest.mark.parametrize(
    ("shell", "file"),
    [("zsh", ".zshrc"), ("fish", ".config/fish/conf.d/khipumaq.fish"), ("dash", ".profile")],
)
def test_each_shell_gets_its_line_once_and_an_earlier_command_comes_back(home, clone, shell, file):
    home.variables["SHELL"] = f"/bin/{shell}"
    home.have(".local/bin")
    (command := home.path / COMMAND).symlink_to("../share/uv/tools/khipumaq/bin/khipumaq")
    assert "`crontab -e`:\n*/15 " in install(home, clone)
    run(home, command, "install")
    assert list(home.files()) == [file]
    assert (home.path / file).read_text().count("\n") == 1
    run(home, command, "uninstall")
    assert home.files() == {}
    assert str(command.readlink()).startswith("../share/uv")


def test_another_command_that_comes_first_on_the_path_is_named(home, clone):
    home.variables["PATH"] += f":{home.path}/.local/bin"
    home.script("khipumaq", "exit 1")
    printed = install(home, clone)
    assert f"Another `khipumaq` comes first on your PATH: {home.bin}/khipumaq" in printed
    assert "Try: ~/.local/bin/khipumaq demo" in printed


def test_where_the_command_cannot_be_written_all_else_is_done(home, clone):
    home.with_systemd()
    home.write(".local/bin", "No folder.")
    home.save(Claude().turn("Why does the walrus invoice drift?", "Floats."))
    printed = install(home, clone, code=1)
    assert f"Error: Cannot write {home.path / COMMAND}: " in printed
    assert "timer (sweep every 15 minutes)" in printed
    assert "Floats." in run(home, "bash", "-c", printed.partition("Try: ")[2].splitlines()[0])
    assert ".profile" not in home.files()


@pytest.mark.parametrize("is_editable", [False, True])
def test_an_environment_in_the_clone_is_copied_out_unless_it_is_editable(home, clone, is_editable):
    venv.create(clone / ".venv", symlinks=True)
    (packages,) = clone.glob(".venv/lib/*/site-packages")
    # Under another name, or the libraries would be copied too.
    (libraries := home.system / "libraries").symlink_to(sysconfig.get_path("purelib"))
    (packages / "all.pth").write_text(f"{libraries}\n" + f"{clone}\n" * is_editable)
    if not is_editable:
        shutil.copytree(clone / "khipumaq", packages / "khipumaq")
    home.have(".claude")
    run(home, clone / ".venv/bin/python", "-m", "khipumaq", "install")
    wired = home.read(".claude.json")["mcpServers"]["khipumaq"]["command"]
    assert wired.startswith(str(clone)) == is_editable
    assert (home.path / COMMAND).exists() != is_editable


def test_an_old_python_looks_for_a_new_one_or_says_what_to_install(home, clone):
    script = (
        "import sys, install; sys.version_info = (3, 9, 6); install._USUAL_FOLDERS = ()\n"
        "try: print(install.find_python())\n"
        "except install.InstallError as error: print(error)"
    )
    assert "needs Python 3.11" in run(home, sys.executable, "-c", script, cwd=clone)
    home.script("python3.14", "exit 127")
    home.script("python3.12", "exit 0")
    assert run(home, sys.executable, "-c", script, cwd=clone) == f"{home.bin}/python3.12\n"
