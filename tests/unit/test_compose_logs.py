"""A composition's own events file says in the log what it loses."""

from pathlib import Path

import pytest

from liteshield.compose.logger import Logger
from liteshield.compose.state import State

MEBIBYTE_OF_EVENTS = [b"x" * 1023] * 1024


@pytest.fixture
def state(tmp_path: Path) -> State:
    state = State(tmp_path)
    state.logs.mkdir()
    return state


def test_the_log_says_when_old_events_are_removed(state: State) -> None:
    logger = Logger(state, is_audit=False)
    for _ in range(8):
        logger.events("web", MEBIBYTE_OF_EVENTS)
    assert not (state.logs / "web.log").exists()
    logger.events("web", MEBIBYTE_OF_EVENTS)
    assert "its oldest part was removed" in (state.logs / "web.log").read_text()


def test_an_audit_keeps_every_event(state: State) -> None:
    logger = Logger(state, is_audit=True)
    for _ in range(9):
        logger.events("web", MEBIBYTE_OF_EVENTS)
    assert state.events.stat().st_size == 9 << 20


def test_the_log_counts_events_that_cannot_be_written(state: State) -> None:
    state.events.symlink_to("/dev/full")
    Logger(state, is_audit=False).events("web", [b"{}", b"{}"])
    assert "lines lost so far: 2" in (state.logs / "web.log").read_text()
