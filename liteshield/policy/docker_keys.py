"""Hints for those who give LiteShield a Docker Compose file, or write one of its keys in a policy."""

import os
import shlex

_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_IMAGE = "filesystem: [{path: /, type: image, source: %s, mode: rw}]"

COUNTERPARTS = {
    key: f"Docker's `{key}` is written as in `{example}`"
    for key, example in {
        "image": _IMAGE % '"docker://redis:7"',
        "build": _IMAGE % "./saved-image.tar",
        "ports": 'network: {mode: proxy, publish: ["8080:80"]}',
        "volumes": "filesystem: [{path: /data, type: host, source: ./data, mode: rw}]",
        "tmpfs": "filesystem: [{path: /run, type: tmpfs}]",
        "networks": 'network: {mode: proxy, allow: ["db:5432"]}',
        "links": 'network: {mode: proxy, allow: ["db:5432"]}',
        "entrypoint": "command: [/entry.sh, serve]",
        "working_dir": "workdir: /srv",
        "mem_limit": "resources: {memory: 256M}",
        "cpus": "resources: {cpus: 1.5}",
        "pids_limit": "resources: {pids: 64}",
    }.items()
}
"""The hint for each key of a service that a policy spells otherwise."""


def import_hint(file: str) -> str:
    return f"translate it with `liteshield compose import {shlex.quote(file)} -o liteshield.yaml`"


def compose_file_beside(file: str) -> str | None:
    """The one that Docker would take in the folder of `file`."""
    return next(filter(os.path.isfile, (os.path.join(os.path.dirname(file), name) for name in _FILES)), None)
