"""Runs the hooks that belong in the runtime's own namespaces.

What a hook mounts does not reach the sandbox. If one fails, the container is deleted and the command fails, except that
a failed `poststop` is only a warning.
"""

import json
import subprocess
import tempfile
from typing import Any

from liteshield.errors import LiteShieldError
from liteshield.oci.state import Record, State, Status

_SHOWN_BYTES = 500


def run_hooks(state: State, record: Record, kind: str, status: Status) -> None:
    for index, hook in enumerate(record.hooks.get(kind, ())):
        if problem := _run(hook, json.dumps(state.describe(record, status)).encode()):
            raise LiteShieldError(f"hooks.{kind}[{index}], {hook['path']}, {problem}")


def _run(hook: dict[str, Any], described: bytes) -> str | None:
    # A pipe would be held open by whatever the hook leaves running.
    with tempfile.TemporaryFile() as output:
        try:
            code = subprocess.run(
                hook["args"] or [hook["path"]],
                executable=hook["path"],
                env={name: value for name, _, value in (entry.partition("=") for entry in hook["env"])},
                input=described,
                stdout=output,
                stderr=output,
                timeout=hook["timeout"],
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            return f"took over {hook['timeout']} s"
        except OSError as error:
            return f"cannot be run: {error.strerror}"
        output.seek(0)
        return f"ended with {code}: {output.read(_SHOWN_BYTES).decode(errors='replace').strip()}" if code else None
