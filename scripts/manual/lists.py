"""Short lists that the product or its tests keep: lint rules, metrics, the role's variables and test markers."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from liteshield.compose.metrics import FAMILIES
from liteshield.lint.rule import all_rules
from scripts.manual.markdown import table

_ROOT = Path(__file__).resolve().parents[2]


def lint_rules() -> str:
    rows = [
        (f"`{rule.id}`", rule.severity, f"{rule.summary}. {(rule.check and rule.check.__doc__) or ''}")
        for rule in all_rules().values()
    ]
    return table(("rule", "severity", "what it finds"), rows)


def metrics() -> str:
    return table(("metric", "value"), [(f"`liteshield_{name}`", text) for name, text in FAMILIES.items()])


def role_variables() -> str:
    entries = YAML(typ="safe").load(_ROOT / "ansible/roles/liteshield/meta/argument_specs.yml")["argument_specs"]
    options = {name: option for entry in entries.values() for name, option in entry["options"].items()}
    rows = [(f"`{name}`", _default(option), _from_ansible(option["description"])) for name, option in options.items()]
    return table(("variable", "default", "meaning"), rows)


def _default(option: dict[str, Any]) -> str:
    default = option.get("default")
    return "" if default in (None, "", [], {}) else f"`{str(default).lower()}`"


def _from_ansible(description: str | list[str]) -> str:
    text = description if isinstance(description, str) else " ".join(description)
    return re.sub(r"\b[CO]\(([^)]*)\)", r"`\1`", text)


def markers() -> str:
    settings = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    lines = (line.split(": ", 1) for line in settings["tool"]["pytest"]["ini_options"]["markers"])
    return table(("marker", "meaning"), [(f"`{name}`", text) for name, text in lines])
