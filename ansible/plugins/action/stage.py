"""Sends a release to the stage module.

The workloads and the secrets come from the role's variables and travel in an archive. They are never the arguments of a
task or a module, which Ansible shows and logs.
"""

import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.template import trust_as_template

from ansible.plugins.action import ActionBase

from ..module_utils.layout import DeploymentError, Layout
from ..plugin_utils.packing import checked_secrets, describe, find_wheels, installation_name, pack


class ActionModule(ActionBase):  # type: ignore[misc]
    TRANSFERS_FILES = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            with tempfile.TemporaryDirectory() as folder:
                return self._stage(Path(folder, "release.tar"), task_vars or {})
        except (DeploymentError, OSError) as error:
            raise AnsibleActionFail(str(error)) from None
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def _stage(self, archive: Path, task_vars: dict[str, Any]) -> dict[str, Any]:
        arguments = self._task.args
        layout = Layout(str(arguments["root"]), str(arguments["name"]))
        self._check_variables()
        wheels = find_wheels(self._path("wheel") or Path(), self._path("wheelhouse"))
        installation = installation_name(wheels)
        settings = {"installation": installation, "user": arguments["user"], "mode": arguments["mode"]}
        secrets = checked_secrets(self._variable("secrets"))
        described = describe(layout.name, self._variable("workloads"), secrets, self._variable("metrics"), **settings)
        command = layout.installations / installation / "bin/liteshield"
        installed = self._execute_remote_stat(str(command), task_vars, follow=False, checksum=False)["exists"]
        pack(archive, described, self._path("files"), {} if installed else wheels)

        remote = self._connection._shell.join_path(self._connection._shell.tmpdir, archive.name)
        self._transfer_file(str(archive), remote)
        result: dict[str, Any] = self._execute_module(
            "liteshield.fleet.stage", {**arguments, "archive": remote}, task_vars=task_vars
        )
        return result

    def _variable(self, name: str) -> Any:
        return self._templar.evaluate_expression(trust_as_template(f"liteshield_{name}"))

    def _check_variables(self) -> None:
        """What `argument_specs` cannot say."""
        for name in ("workloads", "wheel"):
            if not self._variable(f"{name} is defined"):
                raise DeploymentError(f"liteshield_{name} is required, unless liteshield_state is absent")
        if int(self._variable("max_denials")) < 0:
            raise DeploymentError("liteshield_max_denials must be at least 0")
        if int(self._variable("keep_releases")) < 1:
            raise DeploymentError("liteshield_keep_releases must be at least 1, for the release that runs")
        folders = [PurePosixPath(str(folder)) for folder in self._variable("directories")]
        for folder in folders:
            if not folder.is_absolute():
                raise DeploymentError(f"liteshield_directories has {str(folder)!r}, which is not an absolute path")
            # A workload could put a link on the way to it, and root would give it whatever that leads to.
            if outer := next((str(other) for other in folders if other in folder.parents), None):
                raise DeploymentError(f"liteshield_directories has {str(folder)!r} inside {outer!r}; list only one")

    def _path(self, name: str) -> Path | None:
        """Found as `copy` finds its source, or else from the current folder."""
        if not (given := self._variable(name)):
            return None
        try:
            return Path(self._find_needle("files", str(given)))
        except AnsibleError:
            if not Path(given).exists():
                raise DeploymentError(f"liteshield_{name} is {given}, which the controller does not have") from None
            return Path(given)
