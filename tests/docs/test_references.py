"""What the manual points at exists: pages, headings, files, make targets and markers."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, ROOT, blocks, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def test_every_marker_is_explained() -> None:
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["pytest"]["ini_options"]["markers"]
    explained = set(re.findall(r"\w+", (ROOT / "docs/testing.md").read_text()))
    assert {re.split(r"[:(]", line)[0] for line in declared} - explained == set()


def test_the_readme_lists_every_page() -> None:
    readme = ROOT / "README.md"
    assert set(PAGES) - {ROOT / link for link in links(readme)} == {readme}
