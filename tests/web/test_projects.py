"""A project's page, and the charts of tokens."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from khipumaq.app import projects
from khipumaq.app.context import Context
from khipumaq.caller import TRUSTED, Caller
from khipumaq.search.filters import Criteria
from tests.support.browsing import expect, serving, settled
from tests.support.checkout import Clone
from tests.support.team import share
from tests.support.transcripts import START, Claude

KINDS = ("input", "output", "cache_read", "cache_write")


def editing(prompt, *paths, folder="/srv/shop", days=0):
    session = Claude(folder, at=START + timedelta(days=days)).user(prompt)
    for path in paths:
        session.tool("Edit", file_path=path, old_string="before", new_string=f"after {prompt}")
    return session


def billed(folder, at, model, size):
    session = Claude(folder, at=at).user("Go")
    counts = {"input_tokens": size, "output_tokens": 2 * size + 1}
    counts |= {"cache_read_input_tokens": 1000 * size, "cache_creation_input_tokens": 7}
    return session.billed("Done.", session.id, model, **counts)


def counted(context, scope="shop"):
    found = projects.changed_files(context, Criteria(scope))
    return [(file.path, file.sessions, file.edits) for file in found.files]


def test_a_file_is_counted_once_in_whatever_clone_and_as_its_history_has_it(pair):
    writer, reader = pair
    tree, apart = "/srv/shop/.claude/worktrees/tax", "/home/bo/worktrees/shop/tax"
    writer.swept(
        editing("One", *["/srv/shop/a.py"] * 4, "/srv/shop/src/cart.py", "/tmp/x").reply("Done."),
        editing("Two", "/home/bo/shop/src/cart.py", folder="/home/bo/shop").reply("Done."),
        editing("Three", f"{tree}/src/cart.py", folder=tree).bash("rm *.pyc").reply("Done."),
        editing("Four", f"{apart}/src/cart.py", folder=apart).reply("Done."),
        editing("Other", "/srv/api/src/cart.py", folder="/srv/api").reply("Done."),
    )
    context = Context(reader.variables, TRUSTED)
    assert counted(context) == [("src/cart.py", 4, 4), ("a.py", 1, 4)]
    (history,) = projects.file_history(context, "shop", "src/cart.py").histories
    assert {each.title for each in history.sessions} == {"One", "Two", "Three", "Four"}


def test_a_programs_output_and_a_folder_that_files_move_to_are_no_changed_files(home):
    session = editing("Go", "/srv/shop/a.py").bash("cp /tmp/a.py a.py")
    for command in (
        "go test ./... > coverage.out; python report.py > report.txt; make | tee make.log",
        "git mv todo/one.md done; rm coverage.out",
        "sed -i.old s/a/b/ b.py && rm b.py.old; echo '*.out' >> .gitignore",
        "cat > c.py <<'EOF'\npass\nEOF",
    ):
        session.bash(command)
    home.swept(session.reply("Done."))
    found = counted(Context(home.variables, TRUSTED))
    assert found == [("a.py", 1, 2), (".gitignore", 1, 1), ("b.py", 1, 1), ("c.py", 1, 1)]


def test_what_another_agent_has_claimed_is_withheld(home):
    shop = Clone.new(home)
    paths = [f"{shop.path}/{name}" for name in ("rota.py", "cart.py")]
    home.swept(*(editing("Go", path, folder=str(shop.path)).reply("Done.") for path in paths))
    shop.json("remember", "rota.py is generated")
    shop.json("claim", "rota.py")
    agent, person = Context(home.variables, Caller(connection="c1")), Context(home.variables)
    assert [len(counted(each)) for each in (agent, person)] == [1, 2]
    assert [len(projects.notes_in(each, "shop").notes) for each in (agent, person)] == [0, 1]


def test_the_fleet_store_hears_nothing_of_a_local_only_projects_page(standin):
    laptop = standin.join("laptop")
    laptop.add_settings("[sources]\nlocal_only = moonshot")
    private = editing("Go", "/srv/moonshot/rocket.py", folder="/srv/moonshot").reply("Done.")
    laptop.swept(private, Claude().turn("Go", "Done."))
    with serving(laptop, "web", "--no-open", "--include-local-only") as site:
        for name in ("work", "files", "history"):
            assert "rocket.py" in str(site.ask(name, scope="moonshot", path="rocket.py"))
        for name in ("brief", "notes", "usage"):
            site.ask(name, scope="moonshot")
    sent = b"".join(request.body for request in standin.server.requests)
    assert not any(word.encode() in sent for word in ("moonshot", "rocket", private.id))


@pytest.mark.browser
def test_a_projects_page_tells_where_its_work_stands(home, visit):
    shop = Clone.new(home)
    cart, options = f"{shop.path}/src/cart.py", {"folder": str(shop.path)}
    done = editing("Round the tax", cart, **options).bash("pytest", "3 passed")
    done.bash("git commit -am Round", "[main 1a2b3c4] Round once")
    done.billed("It rounds once now.", "r1", output_tokens=40)
    cut = editing("Split the cart", cart, days=2, **options)
    home.swept(done, cut, Claude("/srv/api").turn("Elsewhere", "Yes."))
    shop.json("remember", "Prices are Decimal.")
    with serving(home) as site:
        page = visit(site)
        page.get_by_role("link", name="Projects").click()
        page.locator("a.row", has_text="shop").click()
        rows = page.get_by_label("Recent sessions").locator("a.row")
        expect(rows).to_contain_text(["No reply is on record", "It rounds once now."])
        expect(rows.last).to_contain_text("Round once")
        expect(page.get_by_label("Notes")).to_contain_text("Prices are Decimal.")
        expect(page.get_by_label("Tokens", exact=True)).to_contain_text("40 tokens in 1 request")
        page.get_by_text("as the agent gets it").click()
        expect(page.locator(".verbatim")).to_have_text(
            home.json("brief", "--scope", "shop")["text"]
        )
        file = page.locator(".file summary")
        expect(file).to_contain_text("src/cart.py2 sessions, 2 edits")
        file.press("Enter")
        expect(page.locator(".history h3")).to_have_text(["Split the cart", "Round the tax"])
        page.locator("a.change", has_text="1a2b3c4").click()
        expect(page.locator(".target")).to_contain_text("It rounds once now.")
        page.go_back()
        expect(page.locator(".history h3")).to_have_count(2)
        page.get_by_role("link", name="Split the cart", exact=True).click()
        page.locator(".heading").get_by_role("link", name="shop").click()
        expect(page.locator("h1")).to_have_text("shop")
        page.goto(f"{site.base}/project?name=gone")
        expect(page.locator("main")).to_contain_text("No session is of this project")


@pytest.mark.browser
def test_the_charts_have_the_command_lines_figures_in_the_browsers_zone(home, visit):
    late = datetime(2026, 3, 1, 18, 16, tzinfo=UTC)
    home.swept(
        billed("/srv/shop", late - timedelta(minutes=5), "large", 1000),
        billed("/srv/api", late, "small", 500),
        *(billed(f"/srv/p{n}", late + timedelta(days=100), "small", n + 1) for n in range(10)),
    )
    with serving(home) as site:
        page = visit(site, "/usage", timezone_id="Asia/Kathmandu")
        home.variables["TZ"] = "Asia/Kathmandu"
        with home.start("describe", "--json") as describing:
            told = json.load(describing.stdout)["usage"]
        assert [each["day"] for each in told["days"]] == ["2026-06-10", "2026-03-02", "2026-03-01"]
        page.get_by_role("button", name="Show 2 more of 12").click()
        page.get_by_text("The figures of each day").click()
        for title, rows in {"Day": "days", "Project": "projects", "Model": "models"}.items():
            lines = page.get_by_role("group", name=f"By {title}").locator("tbody tr")
            expect(lines).to_have_count(len(told[rows]))
            for line, row in zip(lines.all_inner_texts(), told[rows], strict=True):
                counts = [row[f"{kind}_tokens"] for kind in KINDS]
                figures = [sum(counts), *counts, row["requests"]]
                assert line.split()[-6:] == [f"{each:,}" for each in figures]
        drawn = page.locator(".bar > span")
        assert drawn.nth(0).bounding_box()["height"] == pytest.approx(
            2 * drawn.nth(1).bounding_box()["height"], abs=1
        )
        page.get_by_label("What the charts show").select_option("Requests")
        expect(page.get_by_role("group", name="By Model").locator("tbody th").first).to_have_text(
            "small"
        )
        page.locator(".bar[tabindex='0']").press("ArrowLeft")
        expect(page.locator(".readout")).to_contain_text("2 Mar 2026 501,508 tokens in 1 request")
        page.keyboard.press("Enter")
        expect(page.get_by_role("group", name="By Project").locator("tbody th")).to_have_text(
            ["api"]
        )
        settled(page).get_by_role("link", name="api").click()
        expect(page.locator("h1")).to_have_text("api")


@pytest.mark.browser
def test_a_project_and_the_topology_say_whose_a_session_is_and_who_can_read_it(standin, visit):
    ada, bob = standin.join("laptop", person="Ada"), standin.join("tower", person="Bob")
    ada.swept(editing("Mine", "/srv/shop/cart.py").reply("Done."))
    bob.save(editing("Theirs", "/srv/shop/cart.py", days=1).reply("Done."))
    share(bob, "shop")
    with serving(ada) as site:
        page = visit(site, "/project?name=shop&file=cart.py")
        for rows in (page.locator(".outcome"), page.locator(".history article")):
            expect(rows).to_contain_text(["Bob on", "yours, private"])
            expect(rows.first).to_contain_text("shared with you")
        page.goto(f"{site.base}/topology?list=projects&pick=shop")
        expect(page.locator(".inside a.row")).to_contain_text(["shared with you", "yours, private"])
