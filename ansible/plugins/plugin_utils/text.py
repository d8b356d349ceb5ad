"""Writes plain data as YAML that means the same to LiteShield (YAML 1.2) and to Ansible (YAML 1.1, with templates)."""

import re
from typing import Any

import yaml

_BARE = re.compile(r"(?:[A-Za-z_/]|\.\.?/)[A-Za-z0-9_./-]*")
_TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")
_STRING = "tag:yaml.org,2002:str"


def to_yaml(data: Any, *, for_ansible: bool = False) -> str:
    """With `for_ansible`, text that looks like a template is marked so that it is never run as one."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def represent(dumper: Dumper, text: str) -> yaml.ScalarNode:
        tag = "!unsafe" if for_ansible and _TEMPLATE.search(text) else _STRING
        return dumper.represent_scalar(tag, text, None if _BARE.fullmatch(text) else '"')

    Dumper.add_representer(str, represent)
    # Unfolded, so that a secret in it is found and masked.
    text: str = yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    return text


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
