"""The file behind `lint --config`: severities, and the rules that a policy may not suppress."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.lint.rule import Severity, all_rules
from liteshield.policy.document import Node, parse_document
from liteshield.policy.source import read_text

_SEVERITIES: Mapping[str, Severity | None] = {"error": "error", "warning": "warning", "off": None}
_EXAMPLE = "write `rules: {open-egress: error}`, and `forbid_suppressions:` with true or a list of rules"


@dataclass(frozen=True)
class Config:
    severities: Mapping[str, Severity | None] = field(default_factory=dict)
    """None turns a rule off."""
    unsuppressible: frozenset[str] = frozenset()


def load_config(path: str) -> Config:
    origin = Origin.named(path)
    text = read_text(origin)
    if all(line.lstrip()[:1] in ("", "#") for line in text.splitlines()):
        return Config()
    document = parse_document(text, origin)
    settings = _mapping(document)
    for key in settings:
        if key not in ("rules", "forbid_suppressions"):
            raise LiteShieldError(f"unknown key {quoted(key)}", _EXAMPLE, document.keys[key])
    # As in a policy, a key with no value counts as left out.
    settings = {key: node for key, node in settings.items() if node.value != ""}
    return Config(
        _severities(settings["rules"]) if "rules" in settings else {},
        _forbidden(settings["forbid_suppressions"]) if "forbid_suppressions" in settings else frozenset(),
    )


def unknown_rule_hint(name: str) -> str:
    return suggestion(name, all_rules()) or f"the rules are {', '.join(all_rules())}"


def _mapping(node: Node) -> dict[str, Node]:
    if not isinstance(node.value, dict):
        raise LiteShieldError("a mapping is needed here", _EXAMPLE, node.origin)
    return node.value


def _known(name: object, origin: Origin) -> str:
    if not isinstance(name, str) or name not in all_rules():
        text = name if isinstance(name, str) else "..."
        raise LiteShieldError(f"unknown rule {quoted(text)}", unknown_rule_hint(text), origin)
    return name


def _severities(node: Node) -> dict[str, Severity | None]:
    severities = {}
    for name, level in _mapping(node).items():
        if all_rules()[_known(name, node.keys[name])].fixed:
            raise LiteShieldError(f"{name} is always an error", "remove this entry", node.keys[name])
        if not isinstance(level.value, str) or level.value not in _SEVERITIES:
            raise LiteShieldError(f"unknown severity for {name}", "use error, warning or off", level.origin)
        severities[name] = _SEVERITIES[level.value]
    return severities


def _forbidden(node: Node) -> frozenset[str]:
    if isinstance(node.value, list):
        return frozenset(_known(item.value, item.origin) for item in node.value)
    switch = node.value.lower() if isinstance(node.value, str) else None
    if switch not in ("true", "false"):
        raise LiteShieldError("forbid_suppressions takes true, false or a list of rules", _EXAMPLE, node.origin)
    return frozenset(all_rules() if switch == "true" else ())
