import json
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest

from khipumaq.clients.projects import identify, renamed
from khipumaq.model import Origin
from tests.support.transcripts import Claude, Codex


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *args], check=True, capture_output=True)


def repository(folder, remote=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "First")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def projects(episodes):
    return sorted({episode["project"] for episode in episodes})


def claude(cwd):
    return Claude(str(cwd)).turn(f"walrus in {cwd}", "Done.")


def codex(cwd, remote):
    return Codex(cwd, git={"repository_url": remote}).turn("walrus", "Done.")


@pytest.mark.parametrize("remote", ["git@example.com:acme/deja-vu.git", None])
def test_subfolders_and_worktrees_have_one_label_with_both_clients(home, remote):
    clone = repository(home.path / ("checkout" if remote else "deja-vu"), remote)
    git(clone, "worktree", "add", home.path / "elsewhere")
    folders = [clone, clone / "src/deleted", home.path / "elsewhere", clone / ".claude/worktrees/x"]
    episodes = home.swept(*map(claude, folders), codex("/gone/deja-vu", remote))
    assert (len(episodes), projects(episodes)) == (5, ["deja-vu"])


@pytest.mark.parametrize(
    ("cwd", "remote", "name", "where"),
    [
        ("/gone/app/.claude/worktrees/fix/src", "", "app", ""),
        ("/gone/app/.worktrees/1", "", "app", ""),
        ("/gone/.codex/worktrees/a1b2/app/src", "", "app", ""),
        ("/gone/.claude-worktrees/app/calm-otter", "", "app", ""),
        ("C:\\Users\\ada\\source\\repos\\App", "", "App", ""),
        (
            "/gone/x",
            "https://user:pw@Example.com:8443/acme/api.git/",
            "api",
            "example.com/acme/api",
        ),
        ("/gone/x", "ssh://git@example.com:22/acme/api", "api", "example.com/acme/api"),
        ("/gone/x", "/srv/git/api.git", "api", ""),
        ("", "", "unknown", ""),
        ("/\0", "", "\0", ""),
    ],
)
def test_a_folder_that_is_not_on_disk_is_named_from_what_the_transcript_says(
    home, cwd, remote, name, where
):
    assert identify(cwd, remote, home.path)[:2] == (name, where)


def test_a_repository_of_dotfiles_does_not_swallow_the_home(home):
    repository(home.path, "git@example.com:ada/dotfiles.git")
    assert projects(home.swept(claude(home.path / "notes"), claude(home.path))) == [
        "dotfiles",
        "notes",
    ]


def test_two_directories_that_share_a_project_folder_stay_apart(home):
    assert projects(home.swept(claude("/srv/合計"), claude("/srv/東京"))) == ["合計", "東京"]


def test_only_names_that_collide_are_qualified(home):
    episodes = home.swept(
        codex("/a/api", "git@example.com:acme/api.git"),
        codex("/b/api", "https://example.com/acme/api"),
        codex("/c/api", "git@example.com:other/api.git"),
        codex("/d/web", "git@example.com:acme/web.git"),
        codex("/d/web", "git@example.com:renamed/web.git"),
    )
    assert projects(episodes) == ["acme/api", "other/api", "web"]
    totals = [
        home.search("walrus", "--scope", scope)["total"] for scope in ("acme/api", "api", "web")
    ]
    assert totals == [2, 3, 2]


def test_the_clients_variables_move_their_roots(home):
    home.variables |= {
        "CLAUDE_CONFIG_DIR": str(home.path / "a/.claude"),
        "CODEX_HOME": "~/b/.codex",
    }
    home.write(f"a/{(session := claude('/srv/one')).name}", session)
    home.write(f"b/{(rollout := codex('/srv/two', '')).name}", rollout)
    assert projects(home.swept(claude("/srv/not-read"))) == ["one", "two"]


def test_both_of_claude_codes_usual_roots_and_added_ones_are_read(home):
    home.configure("[sources]\nclaude_code = ~/old disk/.claude\ncodex =\n  ~/b/.codex\n  ~/typo\n")
    home.write((session := claude("/srv/one")).name.replace(".claude", ".config/claude"), session)
    home.write(f"old disk/{(session := claude('/srv/two')).name}", session)
    home.write(f"b/{(rollout := codex('/srv/three', '')).name}", rollout)
    home.save(claude("/srv/four"))
    assert [problem["file"] for problem in home.sweep()["problems"]] == [str(home.path / "typo")]
    assert projects(home.dump()) == ["four", "one", "three", "two"]


@pytest.mark.parametrize("pattern", ["payroll", "PAY*", "/srv/private", "/srv/private/payroll/"])
def test_an_excluded_project_reaches_neither_episodes_nor_archive(home, pattern):
    home.configure(f"[sources]\nexclude = other, {pattern}\n")
    parent = Claude("/srv/private/payroll").turn("narwhal", "Done.")
    child = Claude("/srv/private/payroll", session=parent.id, agent="a1")
    child.cwd = "/tmp"
    no_cwd = Claude("/srv/private/payroll").queue("enqueue", content="narwhal")
    rollout = Codex("/srv/private/payroll").turn("narwhal", "Done.")
    home.save(parent, child.turn("narwhal", "Done."), no_cwd, rollout, claude("/srv/shop"))
    assert home.sweep()["excluded"] == 4
    assert projects(home.dump()) == ["shop"]
    assert b"narwhal" not in home.everything_stored()
    assert home.sweep()["unchanged"] == 5
    home.configure("")
    assert home.sweep()["episodes"] == 4


@pytest.mark.parametrize(
    "cwd",
    [
        "/home/ada/conductor/workspaces/shop/lisbon",
        "/home/ada/src/shop/.conductor/lisbon",
        "/home/ada/.superset/worktrees/shop/fix-tax/api",
        "/home/ada/.cursor/worktrees/shop/a1b",
        "/home/ada/worktrees/shop/fix-tax",
        "/home/ada/src/.worktrees/shop/fix-tax",
        "/home/ada/src/shop/worktrees/fix-tax",
        "/home/ada/src/shop/worktrees/feature/tax",
        "/home/ada/src/shop/worktrees/fix-tax/backend",
        "/home/ada/src/shop/worktrees/ada/fix-tax",
        "/home/ada/.cline/worktrees/ab12c/shop",
        "/home/ada/.config/a-tool/worktrees/shop/fix-tax",
        "/home/ada/src/my-worktrees/shop/fix-tax",
        "/home/ada/src/shop.worktrees/fix-tax",
        "/home/ada/src/shop__worktrees/fix-tax",
        "/var/tmp/vibe-kanban/worktrees/a1b2-fix-tax/shop",
        "C:\\Users\\ada\\src\\shop\\.worktrees\\fix-tax",
    ],
)
def test_a_deleted_worktree_belongs_to_its_repository(home, cwd):
    assert identify(cwd, "", home.path).name == "shop"


@pytest.mark.parametrize("name", ["desktop", "git", "code"])
@pytest.mark.parametrize("inside", [".claude/worktrees/a", ".claude/worktrees/a/b", ".worktrees/a"])
def test_a_repository_may_be_named_like_a_folder_of_many(home, name, inside):
    assert identify(f"/home/ada/src/{name}/{inside}", "", home.path).name == name


@pytest.mark.parametrize("folder", ["worktrees/shop/a", ".cline/worktrees/ab12c/shop"])
def test_an_upgrade_names_a_worktree_as_a_first_reading_does(home, folder):
    cwd, file = f"/data/ada/{folder}", "/data/ada/.claude/projects/a/b.jsonl"
    old = Origin("claude-code", "Ada", "laptop", "m1", file, project="worktrees", cwd=cwd)
    assert renamed(old).project == identify(cwd, "", Path("/data/ada")).name == "shop"


def test_a_folder_of_many_repositories_names_no_worktree(home):
    assert identify("/home/ada/src/worktrees/fix-tax", "", home.path).name == "fix-tax"


def test_names_that_differ_in_case_are_one_project(pair):
    laptop, asker = pair
    laptop.swept(claude("/srv/Shop"), claude("/opt/shop"))
    assert len(projects(asker.dump())) == 1
    assert asker.search("walrus", "--scope", "SHOP")["total"] == 2


JOINED = "[projects]\ngit-sync = gitsync, git_sync\n"
SPELLINGS = ("/srv/git-sync", "/srv/gitsync", "/srv/git_sync")


def add_settings(home, text):
    file = home.path / ".config/khipumaq/db-config.ini"
    home.configure((file.read_text() if file.exists() else "") + text)


def test_the_settings_join_what_is_already_stored(pair):
    laptop, asker = pair
    laptop.swept(*map(claude, (*SPELLINGS, "/srv/api")))
    add_settings(asker, JOINED)
    assert projects(asker.dump()) == ["api", "git-sync"]
    for scope in ("git-sync", "gitsync"):
        assert asker.search("walrus", "--scope", scope)["total"] == 3
    assert asker.json("describe")["projects"][0] == {"project": "git-sync", "count": 3}


@pytest.mark.parametrize(("entry", "left"), [("gitsync", 2), ("git-sync", 0)])
def test_an_exclusion_covers_what_it_covered_and_a_joined_name_all_of_it(home, entry, left):
    home.configure(f"{JOINED}[sources]\nexclude = {entry}\n")
    episodes = home.swept(*map(claude, SPELLINGS))
    assert len(episodes) == left
    assert not home.has_trace_of("/srv/gitsync")


def test_a_local_only_name_stays_local_when_it_is_joined(standin):
    laptop = standin.join("laptop")
    laptop.add_settings(f"{JOINED}[sources]\nlocal_only = gitsync")
    laptop.swept(*map(claude, SPELLINGS))
    assert standin.has_trace_of("in /srv/git-sync")
    assert not standin.has_trace_of("in /srv/gitsync")


def test_a_note_is_found_under_the_joined_name(home):
    home.configure(JOINED)
    old, new = (repository(home.path / name) for name in ("gitsync", "git-sync"))
    with chdir(old):
        home.run("remember", "Walruses are counted twice")
    with chdir(new):
        assert len(home.json("notes")["notes"]) == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("shop =", "joins nothing"),
        ("a = shop\nb = Shop", "is in two lines"),
        ("shop = ~/src/store", "is a folder"),
    ],
)
def test_a_mistaken_join_is_named(home, lines, cause):
    home.configure(f"[projects]\n{lines}\n")
    assert cause in home.run("sweep", code=1).stderr


def test_doctor_suggests_names_until_they_are_joined(home):
    def suggestions():
        with home.start("doctor", "--json") as doctor:
            checks = json.loads(doctor.stdout.read())["checks"]
        return [check["detail"] for check in checks if check["name"] == "projects"]

    home.swept(*map(claude, (*SPELLINGS, "/srv/shop", "/srv/shop.fix-tax", "/srv/shopping")))
    (detail,) = suggestions()
    assert "`git-sync = git_sync, gitsync`; `shop = shop.fix-tax`." in detail
    home.configure(f"{JOINED}shop = shop.*\n")
    assert suggestions() == []
