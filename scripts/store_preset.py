"""Build step: `store_preset.py SOURCE TARGET` parses a preset, as liteshield/policy/stored_tree.py describes."""

import sys
from pathlib import Path

from liteshield.policy.stored_tree import store

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_text(store(source.read_text(encoding="utf-8")), encoding="utf-8")
