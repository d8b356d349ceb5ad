import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: propose
short_description: Merge events into the policies of the current release
description: [It runs profile merge and profile diff on a copy. Its action writes the result on the controller.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  events: {description: The events of all hosts., type: list, elements: dict, required: true}
"""

# What a composition adds to a policy, and what events can add to one.
_COMPOSITION_KEYS = (
    "depends_on",
    "env_file",
    "healthcheck",
    "job",
    "replicas",
    "restart",
    "stop_signal",
    "stop_timeout",
)
_GRANTED_KEYS = ("syscalls", "filesystem", "network")
# The host's own Python may have no YAML parser.
_YAML_TO_JSON = (
    "import json, sys, ruamel.yaml as y; print(json.dumps(y.YAML(typ='safe').load(open(sys.argv[1], 'rb'))))"
)


def propose(step: Step) -> Result:
    release = step.layout.running()
    record, command = release.record(), step.layout.command(release)
    workloads, changes = dict(record["workloads"]), {}
    with tempfile.TemporaryDirectory(prefix=".liteshield-stage-", dir=step.layout.root) as temporary:
        folder = shutil.copytree(release.path / "files", Path(temporary).resolve() / "files", symlinks=True)
        for name, workload in record["deployed"].items():
            if events := [event for event in step.params["events"] if event["workload"] == name]:
                merged, changes[name] = _merge(command, folder, name, workload, events)
                if merged:
                    workloads[name] = _adopt(workloads[name], merged, folder)
                    changes[name] += _unwritable(workloads[name])
    masked = step.mask(workloads)
    return {"changed": False, "workloads": masked, "masked": masked != workloads, "changes": step.mask(changes)}


def _merge(command: Path, folder: Path, name: str, workload: Result, events: list[Result]) -> tuple[Result, list[str]]:
    """The policy with the grants, if there are any, and the lines that describe them."""
    old, new, reported = f"./{name}.deployed.json", f"./{name}.proposed.yaml", f"./{name}.events"
    policy = {"version": 1} | {key: value for key, value in workload.items() if key not in _COMPOSITION_KEYS}
    (folder / old).write_text(json.dumps(policy, indent=1, ensure_ascii=False), "utf-8")
    (folder / reported).write_text("".join(json.dumps(event) + "\n" for event in events))

    def output(*words: str | Path) -> tuple[str, str]:
        result = run(*words, cwd=folder, failure=f"cannot merge the events of {name}")
        return result.stdout, result.stderr

    _, notes = output(command, "profile", "merge", old, "--events", reported, "-o", new)
    diff = json.loads(output(command, "profile", "diff", old, new, "--format", "json")[0])
    lines = ["{effect}s {key}: {what}".format(**change) for change in diff["changes"]]
    lines += [note.removeprefix("liteshield: ") for note in notes.splitlines()]
    merged = (
        json.loads(output(command.with_name("python"), "-I", "-c", _YAML_TO_JSON, new)[0]) if diff["changed"] else {}
    )
    return merged, [line.replace(str(folder), ".") for line in lines]


def _adopt(stated: Result, merged: Result, folder: Path) -> Result:
    """The workload as the user stated it, but for the keys that events change."""

    def granted(key: Any) -> bool:
        return str(key).partition(".")[0] in _GRANTED_KEYS

    for mount in merged.get("filesystem", ()):
        if Path(mount.get("source", "")).is_relative_to(folder):
            mount["source"] = f"./{Path(mount['source']).relative_to(folder)}"
    replaced = [key for key in stated.get("replace", ()) if not granted(key)]
    replaced += filter(granted, merged.get("replace", ()))
    adopted = stated | {key: merged.get(key) for key in _GRANTED_KEYS} | {"replace": replaced or None}
    return {key: value for key, value in adopted.items() if value is not None}


def _unwritable(workload: Result) -> list[str]:
    return [
        f"note: {mount['path']} stays unwritable, as it is in the release; move it to one of liteshield_directories"
        for mount in workload.get("filesystem", ())
        if mount.get("mode") == "rw" and not mount.get("source", "/").startswith("/")
    ]


if __name__ == "__main__":
    perform(propose, events={"type": "list", "elements": "dict", "required": True})
