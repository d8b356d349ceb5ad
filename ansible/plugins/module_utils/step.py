"""What the role's modules share: their two common options, running commands, and reporting failure."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .layout import DeploymentError, Layout
from .masking import Mask

Result = dict[str, Any]


class Step:
    def __init__(self, module: AnsibleModule, mask: Mask) -> None:
        self.params: dict[str, Any] = module.params
        self.check_mode: bool = module.check_mode
        self.layout = Layout(self.params["root"], self.params["name"])
        self.mask = mask
        self._module = module
        mask.learn(release.path for release in self.layout.releases())

    def warn(self, message: str) -> None:
        self._module.warn(self.mask(message))


def run(*command: str | Path, failure: str = "", **options: Any) -> subprocess.CompletedProcess[str]:
    """With `failure`, a status other than 0 raises that message, with the command's output."""
    options.setdefault("cwd", "/")
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", **options
    )
    if failure and result.returncode:
        raise DeploymentError(failure, result.stdout + result.stderr)
    return result


def perform(action: Callable[[Step], Result], **options: dict[str, Any]) -> None:
    """Runs `action` as a module. It must mask any text from a release or a workload that it returns."""
    required = {"type": "str", "required": True}
    module = AnsibleModule({"root": required, "name": required, **options}, supports_check_mode=True)
    mask = Mask()
    os.umask(0o022)
    try:
        result = action(Step(module, mask))
    except DeploymentError as error:
        failure = {"msg": str(error), "details": error.details}
    except OSError as error:
        failure = {"msg": str(error)}
    else:
        module.exit_json(**result)
    # Outside the handlers, or Ansible would attach the exception and its unmasked text.
    module.fail_json(**mask(failure))
