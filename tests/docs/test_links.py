"""What the documents point to must exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "ansible/README.md", "*/*/*/README.md", "*/*/README.md")
    for page in ROOT.glob(pattern)
    if not any(part.startswith(".") for part in page.relative_to(ROOT).parts)
)
_ANY_PATH = r"`(\w+/[\w/]*(?:\.(?:py|js|md))?)`"
_OUR_PATH = r"`((?:khipumaq|tests|tools)/[\w/]+\.py)`"


def links_of(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchors_of(target).count(anchor) == 1, f"{target.name}#{anchor}"


def test_no_line_of_the_manual_installs_by_name():
    """That name on PyPI is khipumaq 0.1."""
    manual = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    by_name = r"(?:(?<!claude plugin )install|uvx|pipx run)(?: -\S+)* ['\"]?khipumaq"
    assert [page for page in manual if re.search(by_name, page.read_text())] == []


def test_every_page_is_listed_in_the_readme_or_among_the_internals():
    lists = (ROOT / "README.md", ROOT / "docs/internals/README.md")
    listed = {target for page in lists for target, _ in links_of(page)}
    assert set((ROOT / "docs").rglob("*.md")) <= listed


def test_each_file_that_a_contributor_is_sent_to_exists():
    pages = [ROOT / "CONTRIBUTING.md", ROOT / "docs/internals/architecture.md"]
    paths = [p for page in pages for p in re.findall(_ANY_PATH, page.read_text())]
    paths += [p for page in PAGES for p in re.findall(_OUR_PATH, page.read_text())]
    assert len(paths) > 50
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "khipumaq" / p).exists())] == []


def test_each_page_that_the_code_names_exists():
    files = [*(ROOT / "khipumaq").rglob("*.py"), *(ROOT / "ansible/roles").rglob("*.*")]
    texts = (file.read_text(errors="replace") for file in files if file.suffix != ".pyc")
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    # That one is in the person's own repository.
    assert {name for name in named if not (ROOT / name).exists()} == {"docs/decisions.md"}
