"""What the manual points at exists: pages, headings, files, make targets and markers."""

import re
from pathlib import Path

import pytest

from scripts.manual.pages import with_fresh_tables
from tests.docs.pages import PAGES, ROOT, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page: Path) -> set[str]:
    """As GitHub derives them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[str]:
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


@each_page
def test_links_lead_to_files_and_headings(page: Path) -> None:
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_named_sources_exist(page: Path) -> None:
    folders = "examples|liteshield|native|policies|runtime|scripts|templates|tests"
    for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", prose(page)):
        assert (ROOT / path).exists(), path


def test_named_make_targets_exist() -> None:
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    named = {target for page in PAGES for target in re.findall(r"`make ([a-z][\w-]*)", prose(page))}
    named |= {target for block in blocks("sh") for target in re.findall(r"^make ([\w-]+)", block.text, re.MULTILINE)}
    assert named - targets == set()
    assert {target for target in targets if target.startswith("test-")} - named == set()


@each_page
def test_generated_tables_are_current(page: Path) -> None:
    """The sizes of programs change with most commits, so tests/native/test_layout.py compares them loosely."""
    text = page.read_text()
    if text != with_fresh_tables(text, leaving={"trusted-code"}):
        pytest.fail(f"{page.name} is out of date: run `make docs`")


def test_the_glossary_has_at_most_fifteen_terms() -> None:
    assert 0 < len(re.findall(r"^\| \*\*", (ROOT / "docs/glossary.md").read_text(), re.MULTILINE)) <= 15


def test_the_readme_lists_every_page() -> None:
    readme = ROOT / "README.md"
    assert set(PAGES) - {ROOT / link for link in links(readme)} == {readme}
