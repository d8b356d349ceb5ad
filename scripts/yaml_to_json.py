"""Build step: `yaml_to_json.py SOURCE TARGET` rewrites a YAML file as JSON, keeping the order of its keys."""

import json
import sys
from pathlib import Path

from ruamel.yaml import YAML

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_text(json.dumps(YAML(typ="safe").load(source), separators=(",", ":")), encoding="utf-8")
