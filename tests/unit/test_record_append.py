"""Adding a recording to an existing policy."""

from unittest.mock import Mock

from liteshield.profile.record.notes import Notes
from liteshield.profile.record.output import render_recording
from liteshield.profile.record.recorder import Recording


def appended(path, allow, **keys):
    """The new text and the warnings."""
    notes = Notes()
    text = render_recording(Recording({"syscalls": {"allow": allow}, **keys}, Mock(lost=0)), path, notes)
    return text, [note.message for note in notes]


def test_a_running_process_does_not_move_the_commands_workdir(save):
    policy = save("command: [server, --dir, data]\nworkdir: /app\nsyscalls: {allow: [read]}")
    text, warnings = appended(policy, ["write"], command=None, workdir="/app/data")
    assert ("workdir: /app\n" in text, warnings) == (True, [])


def test_adding_groups_to_single_calls_gives_a_warning(save):
    assert "now allows whole groups" in appended(save("syscalls: {allow: [read]}"), ["@file-io"])[1][0]
    assert not appended(save('syscalls: {allow: ["@basic"]}'), ["@file-io"])[1]


def test_the_opening_comment_stays_and_is_not_repeated(save):
    text, _ = appended(save(b"# 3 events were lost\nversion: 1\n"), ["read"])
    assert text.startswith("# 3 events were lost\n# Recorded by")
    assert appended(save(text.encode()), ["read"])[0] == text
