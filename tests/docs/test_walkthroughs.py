"""Each walk-through is followed from its first `console` block to its last, in one shell."""

import pytest

from tests.docs.following import Reader, assert_shows, typed
from tests.docs.pages import ROOT, blocks

PAGES = sorted((ROOT / "docs/guides").glob("*.md"))
NEXT_STEP = "--- next step ---"
# The reader has a /srv of their own, which needs no rights.
PREPARATION = 'USER=$(id -u); sudo() { "$@"; }'


@pytest.mark.needs_namespaces
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_step_prints_what_the_page_shows(page, reader: Reader) -> None:
    """tests/containers follows the steps with Podman, and tests/fleet those with Ansible."""
    followed = [block for block in blocks("console") if block.page == page and "podman" not in block.text]
    steps = [(typed(block, command), shown) for block in followed for command, shown in block.steps()]
    output = reader.follow(PREPARATION, *(f"echo {NEXT_STEP}\n{command}" for command, _ in steps))
    for (_, shown), printed in zip(steps, output.split(NEXT_STEP)[1:], strict=True):
        assert_shows(printed, shown)
