"""Turns a recording into the text of a policy file."""

import os
from collections.abc import Iterable

from liteshield.compiler.planner import compile_policy
from liteshield.errors import LiteShieldError
from liteshield.policy.loader import load_policy
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.writer import render_policy
from liteshield.profile.merge import unite
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.recorder import Recording


def check_output(path: str, append: bool) -> MergedPolicy | None:
    """Fails before a long recording is made that could not be kept. Returns the policy to append to, if any."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    folder = os.path.dirname(os.path.realpath(path))
    can_write = os.access(path, os.W_OK) if is_special else os.path.isdir(folder) and os.access(folder, os.W_OK)
    if os.path.isdir(path) or not can_write:
        raise LiteShieldError(f"cannot write {path}", "name a file in a folder that exists and is writable")
    if not append or not os.path.isfile(path):
        return None
    earlier = load_policy(os.path.abspath(path))
    compile_policy(earlier)
    return earlier


def render_recording(recording: Recording, append_to: str | None, notes: Notes) -> str:
    header = ["Recorded by `liteshield profile record`. It permits what the workload did, so review it."]
    if recording.summary.lost:
        header.append(f"{recording.summary.lost} events were lost: files or connections may be missing.")
    header += (f"Note: {message}." for message in notes.lasting)
    if not append_to or not os.path.isfile(append_to):
        return render_policy(recording.policy, header)
    earlier, added = load_policy(os.path.abspath(append_to)), dict(recording.policy)
    if earlier.command and not added.get("command"):
        # A running process may have left the folder that the command has to start in.
        added.pop("workdir", None)
    # The policy may by now say where each secret really is.
    added["secrets"] = {
        name: each for name, each in (added.get("secrets") or {}).items() if name not in earlier.secrets
    }
    if earlier.allow and not _has_group(earlier.allow) and _has_group(added["syscalls"]["allow"]):
        hint = "append with `--syscalls exact` to keep a policy to the calls seen"
        notes.add(f"{append_to} allowed single syscalls, and now allows whole groups", hint)
    united = unite([os.path.abspath(append_to), added], append_to)
    for note in united.notes:
        notes.add(note)
    return render_policy(united.policy, [*united.header, *(line for line in header if line not in united.header)])


def _has_group(entries: Iterable[object]) -> bool:
    return any(str(entry).startswith("@") for entry in entries)
