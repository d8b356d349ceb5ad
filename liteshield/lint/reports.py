"""Findings as text, JSON, SARIF 2.1.0 and GitHub's workflow commands. In none can a policy's text act as markup."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from liteshield.errors import printable
from liteshield.lint.rule import Finding, all_rules

_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def _text(findings: Sequence[Finding]) -> str:
    lines = []
    for each in findings:
        lines.append(f"{each.file}:{each.line}:{each.column}: {each.severity}: {each.message} [{each.rule}]")
        lines += [f"  hint: {each.hint}"] if each.hint else []
    return "".join(f"{printable(line)}\n" for line in lines)


def _json(findings: Sequence[Finding]) -> str:
    return json.dumps([finding._asdict() for finding in findings], indent=2) + "\n"


def _github(findings: Sequence[Finding]) -> str:
    lines = []
    for each in findings:
        file = _command_text(_from_here(each.file)).replace(":", "%3A").replace(",", "%2C")
        message = _command_text(each.message) + (f"%0Ahint: {_command_text(each.hint)}" if each.hint else "")
        lines.append(f"::{each.severity} file={file},line={each.line},col={each.column},title={each.rule}::{message}\n")
    return "".join(lines)


def _command_text(text: str) -> str:
    return printable(text).replace("%", "%25")


def _from_here(file: str) -> str:
    """Annotations attach to paths within the checkout."""
    path = Path(os.path.abspath(file))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _sarif(findings: Sequence[Finding]) -> str:
    rules = [
        {"id": rule.id, "shortDescription": {"text": rule.summary}, "defaultConfiguration": {"level": rule.severity}}
        for rule in all_rules().values()
    ]
    run = {
        "tool": {"driver": {"name": "liteshield", "version": version("liteshield"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(finding) for finding in findings],
    }
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_result(finding: Finding) -> dict[str, object]:
    path = _from_here(finding.file)
    text = printable(finding.message + (f"; hint: {finding.hint}" if finding.hint else ""))
    scheme = "file://" if os.path.isabs(path) else ""
    location = {
        "artifactLocation": {"uri": scheme + quote(os.fsencode(path))},
        "region": {"startLine": finding.line, "startColumn": finding.column},
    }
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(all_rules()).index(finding.rule),
        "level": finding.severity,
        # SARIF reads [text](target) as a link and {0} as a placeholder.
        "message": {"text": re.sub(r"\{(\d+)\}", r"{{\1}}", text.replace("](", "\\]("))},
        "locations": [{"physicalLocation": location}],
    }


REPORTS: Mapping[str, Callable[[Sequence[Finding]], str]] = {
    "text": _text,
    "json": _json,
    "sarif": _sarif,
    "github": _github,
}
