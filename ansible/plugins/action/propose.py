"""Gives all hosts' events to the propose module, and writes its proposal on the controller."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail

from ansible.plugins.action import ActionBase

from ..module_utils.layout import replace_file
from ..module_utils.masking import MASK
from ..plugin_utils.text import printable, to_yaml


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        audits, folder = arguments.pop("audits"), Path(arguments.pop("dest")).expanduser().absolute()
        events = [{**event, "host": host} for host, audit in audits.items() for event in audit["events"]]
        result: dict[str, Any] = self._execute_module(
            "liteshield.fleet.propose", arguments | {"events": events}, task_vars=task_vars
        )
        if result.get("failed"):
            return result
        summary = [printable(line) for line in _summary(result, audits, (task_vars or {})["inventory_hostname"])]
        files = {
            folder / "workloads.yml": to_yaml({"liteshield_workloads": _plain(result["workloads"])}, for_ansible=True),
            folder / "changes.txt": "".join(f"{line}\n" for line in summary),
            folder / "events.jsonl": "".join(json.dumps(event) + "\n" for event in events),
        }
        try:
            diff = [entry for path, text in files.items() for entry in self._write(path, text)]
        except OSError as error:
            raise AnsibleActionFail(f"cannot write the proposal: {error}") from None
        return {"changed": bool(diff), "diff": diff, "summary": summary, "folder": str(folder)}

    def _write(self, path: Path, text: str) -> list[dict[str, str]]:
        before = path.read_text("utf-8", "replace") if path.exists() else None
        if before == text:
            return []
        if not self._task.check_mode:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, text.encode())
        return [{"before": before or "", "after": text, "before_header": str(path), "after_header": str(path)}]


def _plain(data: Any) -> Any:
    """Without the subclasses in which Ansible wraps values."""
    return json.loads(json.dumps(data))


def _summary(result: dict[str, Any], audits: dict[str, Any], first: str) -> Iterator[str]:
    changes = [f"{workload}: {line}" for workload, lines in result["changes"].items() for line in lines]
    yield from changes or ["the events ask for no change"]
    if others := [host for host in audits if audits[host]["workloads_digest"] != audits[first]["workloads_digest"]]:
        yield f"note: this starts from the workloads of {first}; those of {', '.join(others)} differ"
    if result["masked"]:
        yield f"note: workloads.yml has {MASK} where liteshield_workloads holds a secret; put that back before use"
