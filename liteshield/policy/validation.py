"""Checks a document against the models, and rewrites pydantic's findings as errors with a place and a fix."""

import re
from typing import TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.policy.docker_keys import COUNTERPARTS
from liteshield.policy.document import Location, Node, Null
from liteshield.policy.models import (
    ArgumentCheck,
    ConditionalSyscall,
    HttpRule,
    Lint,
    Network,
    Policy,
    Resources,
    Scheduling,
    Secret,
    SecretWord,
    Services,
    Suppression,
    Syscalls,
    Tap,
    Tuning,
)
from liteshield.policy.mount_models import AnyMount
from liteshield.policy.section import Section

_Model = TypeVar("_Model", bound=Section)

_MAX_REPORTED = 10
_SECTIONS: dict[str | int, type[Section]] = {
    "syscalls": Syscalls,
    "network": Network,
    "lint": Lint,
    "resources": Resources,
    "secrets": Secret,
    "scheduling": Scheduling,
    "services": Services,
}
_MOUNTS: dict[str | int, type[Section]] = {
    name: model for model in get_args(AnyMount) for name in get_args(model.model_fields["type"].annotation)
}
_EXAMPLES = {
    "command": "command: [echo, hello]",
    "environment": "environment: {NAME: value}",
    "filesystem": "filesystem: [{path: /data, type: host, source: ./data}]",
    "network": 'network: {mode: proxy, publish: ["8080:80"]}',
    "syscalls": 'syscalls: {allow: ["@basic", "@file-io"], block: [flock]}',
    "resources": "resources: {memory: 256M, cpus: 1.5, pids: 64}",
    "secrets": "secrets: {password: {file: ./password}}",
    "secret": '{secret: password, template: "--password={}"}',
    "users": "users: [www-data]",
    "capabilities": "capabilities: [net_raw]",
    "sysctls": "sysctls: {net.core.somaxconn: 1024}",
    "scheduling": 'scheduling: {policy: batch, cpus: "0-1"}',
    "services": "services: {fs: {cpus: 3, spin: 200us}}",
    "tap": 'tap: {name: tap0, addresses: ["192.0.2.2/24"]}',
    **dict.fromkeys(("http", "host"), "http: [{host: api.example.org}]"),
    "methods": "methods: [GET, POST]",
    "paths": 'paths: ["/v1/*"]',
    "headers": 'headers: {Authorization: {secret: token, template: "Bearer {}"}}',
    "program": "program: ./archive",
    "extends": "extends: [base]",
    "replace": "replace: [network.publish]",
    "version": "version: 1",
    "workloads": "workloads: {web: {extends: [base], command: [python3, app.py]}}",
    "depends_on": "depends_on: [cache]",
    "env_file": "env_file: [web.env]",
    "healthcheck": "healthcheck: {command: [redis-cli, -e, ping], interval: 1s}",
    "path": "path: /data",
    "source": "source: ./data",
    "lint": "lint: {ignore: [{rule: open-egress, reason: a crawler}]}",
    **dict.fromkeys(("rule", "reason"), "{rule: open-egress, reason: a crawler}"),
    **dict.fromkeys(("name", "args", "index", "op", "value"), "{name: socket, args: [{index: 0, op: eq, value: 2}]}"),
}


def validate(document: Node) -> Policy:
    return validate_as(Policy, document)


def validate_as(root: type[_Model], document: Node) -> _Model:
    try:
        return root.model_validate(document.plain())
    except ValidationError as failure:
        findings = sorted(failure.errors(include_url=False), key=lambda finding: _rank(finding, document, root))
        errors = [_translate(finding, document, root) for finding in findings[:_MAX_REPORTED]]
        raise LiteShieldError.together(errors) from None


def _rank(finding: ErrorDetails, document: Node, root: type[Section]) -> tuple[bool, Origin]:
    """The file's order, except that missing keys come last: the cause is often a misspelt one."""
    return finding["type"] == "missing", document.find(_locate(finding["loc"], root)[0]).origin


def _translate(finding: ErrorDetails, document: Node, root: type[Section]) -> LiteShieldError:
    location, model = _locate(finding["loc"], root)
    node = document.find(location)
    key = next((step for step in reversed(location) if isinstance(step, str)), "")
    context = finding.get("ctx", {})
    match finding["type"]:
        case "value_error":
            origin = document.key_origin(location[:-1]) if key == "[key]" else node.origin
            message, hint = context["error"].args
            return LiteShieldError(message, hint, origin)
        case "extra_forbidden":
            return LiteShieldError(f"unknown key {quoted(key)}", _instead_of(key, model), document.key_origin(location))
        case "missing":
            example = _EXAMPLES["tap" if model is Tap else key]
            return LiteShieldError(f'missing key "{key}"', f"add it, as in `{example}`", node.origin)
        case "union_tag_not_found":
            return LiteShieldError('missing key "type"', f"add one of {', '.join(map(str, _MOUNTS))}", node.origin)
        case "union_tag_invalid":
            return _unknown_choice("mount type", document.find([*location, "type"]), list(map(str, _MOUNTS)))
        case "literal_error":
            return _unknown_choice(f'"{key}" value', node, re.findall("'([^']*)'", context["expected"]))
        case "bool_parsing" | "bool_type":
            return _unknown_choice(f'"{key}" value', node, ["true", "false"])
    return _wrong_shape(finding["type"], location, key, document)


def _instead_of(key: str, model: type[Section]) -> str:
    if key in COUNTERPARTS and "filesystem" in model.model_fields:
        return COUNTERPARTS[key]
    return suggestion(key, model.model_fields) or f"the keys here are {', '.join(model.model_fields)}"


def _locate(steps: Location, root: type[Section]) -> tuple[Location, type[Section]]:
    """The place in the document, without the step that pydantic adds for a union's member, and the model there."""
    if len(steps) > 2 and steps[0] == "workloads":
        inner, model = _locate(steps[2:], get_args(root.model_fields["workloads"].annotation)[1])
        return [*steps[:2], *inner], model
    depth = 2 if steps and steps[0] == "healthcheck" else 1
    if len(steps) > depth + 1 and steps[depth - 1] == "command":
        return [*steps[: depth + 1], *steps[depth + 2 :]], SecretWord
    if len(steps) > 1 and steps[0] == "healthcheck":
        return steps, get_args(root.model_fields["healthcheck"].annotation)[0]
    if len(steps) > 2 and steps[0] == "filesystem":
        return [*steps[:2], *steps[3:]], _MOUNTS[steps[2]]
    if len(steps) > 3 and steps[0] == "syscalls":
        return [*steps[:3], *steps[4:]], ArgumentCheck if len(steps) > 5 else ConditionalSyscall
    if len(steps) > 2 and tuple(steps[:2]) == ("network", "tap"):
        return steps, Tap
    if len(steps) > 3 and tuple(steps[:2]) == ("network", "http"):
        is_in_value = len(steps) > 5 and steps[3] == "headers" and steps[5] != "[key]"
        return ([*steps[:5], *steps[6:]], SecretWord) if is_in_value else (steps, HttpRule)
    if len(steps) > 2 and steps[0] == "services":
        return steps, Tuning
    if len(steps) > 3 and steps[0] == "lint":
        return steps, Suppression
    return steps, _SECTIONS.get(steps[0], Policy) if len(steps) > 1 else root


def _unknown_choice(subject: str, node: Node, choices: list[str]) -> LiteShieldError:
    hint = f"use {' or '.join(choices)}" if len(choices) < 3 else f"use one of {', '.join(choices)}"
    if not isinstance(node.value, str):
        return LiteShieldError(f"the {subject} must be one word", hint, node.origin)
    hint = suggestion(node.value, choices) or hint
    return LiteShieldError(f"unknown {subject} {quoted(node.value)}", hint, node.origin)


def _wrong_shape(kind: str, location: Location, key: str, document: Node) -> LiteShieldError:
    node = document.find(location)
    if not location:
        return LiteShieldError("a policy must be a mapping of keys", "start it with `version: 1`", node.origin)
    subject = f"an entry of {quoted(key)}" if isinstance(location[-1], int) else quoted(key)
    if kind == "string_type":
        hint = 'put quotes around text that holds ": " or starts with [ or {'
        return LiteShieldError(f"{subject} must be a single value", hint, node.origin)
    section = location[2] if len(location) > 2 and location[0] == "workloads" else location[0]
    has_own_example = key in ("args", "tap", "http", "methods", "paths", "headers")
    hint = f"write it as in `{_EXAMPLES[key if has_own_example else str(section)]}`"
    if isinstance(node.value, Null):
        return LiteShieldError(f"{subject} has no value", hint, document.key_origin(location))
    shape = "a list" if kind == "tuple_type" else "a mapping"
    return LiteShieldError(f"{subject} must be {shape}", hint, node.origin)
